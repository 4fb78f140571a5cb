"""What the layers share in reporting bad input."""

import unicodedata
from collections.abc import Iterable


class UndefinedError(ValueError):
    """An index has no value for this labeling. Among many labelings, that earns a note and stops nothing."""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Iterable[object], most: int = 12) -> str:
    texts = list(map(str, items))
    return ", ".join(texts[:most]) + (f", and {len(texts) - most:,} more" if len(texts) > most else "")


def printable(value: object) -> str:
    """A user's text on one line, with nothing in it that a terminal or an XML parser would act on."""
    is_control = ("Cc", "Cs", "Cn", "Zl", "Zp").__contains__
    return "".join(ascii(each)[1:-1] if is_control(unicodedata.category(each)) else each for each in str(value))
