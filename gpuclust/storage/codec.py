"""Python values as strict JSON, and back. What JSON lacks is an object with the keys "type" and "of"."""

import datetime
import math
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np

from gpuclust.inputs.array_protocols import is_instance
from gpuclust.runtime.workspace import HostArray


class _Kind(NamedTuple):
    covers: Callable[[Any], bool]
    take_apart: Callable[[Any], Any]
    build: Callable[[Any], Any]


def _of(kind: Any, take_apart: Callable[[Any], Any], build: Callable[[Any], Any]) -> _Kind:
    return _Kind(lambda value: isinstance(value, kind), take_apart, build)


def _of_pandas(name: str, take_apart: Callable[[Any], list[Any]]) -> _Kind:
    def build(parts: list[Any]) -> Any:
        import pandas

        return getattr(pandas, name)(*parts)

    return _Kind(lambda value: is_instance(value, "pandas", name), take_apart, build)


# The first that covers a value is used.
KINDS = {
    "float": _of(float, repr, float),
    "tuple": _of(tuple, list, tuple),
    "dict": _of(Mapping, lambda value: list(map(list, value.items())), dict),
    "objects": _of(np.ndarray, np.ndarray.tolist, lambda items: np.fromiter(items, object, len(items))),
    "bytes": _of(bytes, bytes.hex, bytes.fromhex),
    "decimal": _of(Decimal, str, Decimal),
    "uuid": _of(UUID, str, UUID),
    "timestamp": _of_pandas("Timestamp", lambda value: [value.isoformat()]),
    "datetime": _of(datetime.datetime, str, datetime.datetime.fromisoformat),
    "date": _of(datetime.date, str, datetime.date.fromisoformat),
    "interval": _of_pandas("Interval", lambda value: [value.left, value.right, value.closed]),
    "period": _of_pandas("Period", lambda value: [str(value), value.freqstr]),
}


def encode(value: Any, store: Callable[[HostArray], str]) -> Any:
    """``store`` saves an array and names it. An object of no known kind, such as an estimator, becomes its text."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if isinstance(value, list):
        return [encode(each, store) for each in value]
    if isinstance(value, Mapping) and all(isinstance(key, str) and key != "type" for key in value):
        return {key: encode(each, store) for key, each in value.items()}
    if isinstance(value, np.ndarray) and not value.ndim:
        return encode(value.item(), store)
    if isinstance(value, np.ndarray) and value.dtype.kind not in "OT":
        return {"type": "array", "of": store(value)}
    for name, kind in KINDS.items():
        if kind.covers(value):
            return {"type": name, "of": encode(kind.take_apart(value), store)}
    return getattr(value, "__name__", None) or str(value)


def decode(entries: dict[str, Any], fetch: Callable[[str], HostArray]) -> Any:
    """The ``object_hook`` of a JSON parser."""
    if "type" not in entries:
        return entries
    return (fetch if entries["type"] == "array" else KINDS[entries["type"]].build)(entries["of"])
