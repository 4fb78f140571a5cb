"""Lists and ranges as they are typed."""

import math
from decimal import Decimal
from typing import Any

import click

MOST_VALUES = 100_000


class Numbers(click.ParamType[list[Any]]):
    """Such as 2,3,5 or 2:20 or 0.1:0.5:0.1. A range includes its end."""

    name = "values"

    def __init__(self, kind: type[int] | type[float]) -> None:
        self._kind = kind

    def _expanded(self, text: str) -> list[Any]:
        if not all(math.isfinite(self._kind(each)) for each in text.split(":")):
            raise ValueError
        # Decimal steps land on their end, which floats may miss.
        first, *rest = map(Decimal, text.split(":"))
        last, step = rest if len(rest) > 1 else (*(rest or [first]), Decimal(1))
        if self._kind is float and len(rest) == 1:
            self.fail(f"{text} needs a step, as in 0.1:0.5:0.1.")
        if step <= 0 or last < first:
            self.fail(f"{text} is empty. A range goes up, as FIRST:LAST or FIRST:LAST:STEP.")
        if (last - first) / step >= MOST_VALUES:
            self.fail(f"{text} has over {MOST_VALUES:,} values.")
        return [self._kind(first + place * step) for place in range(int((last - first) / step) + 1)]

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> list[Any]:
        try:
            return [number for text in value.split(",") for number in self._expanded(text)]
        except (ValueError, ArithmeticError):
            example = "2,3,5 or 2:20" if self._kind is int else "0.2,0.3 or 0.1:0.5:0.1"
            self.fail(f"{value!r} is not like {example}.", param, ctx)


def read_noise(text: str) -> Any:
    if text == "none":
        return None
    return int(text) if text.removeprefix("-").isdecimal() else text
