"""Detection of values that float64 would round together, such as timestamps in nanoseconds."""

from decimal import Decimal
from numbers import Integral
from typing import Any

import numpy as np

from gpuclust.runtime.workspace import Array, HostArray, to_host

MAX_EXACT_INTEGER = 2**53
# The rounding error of a column may be this fraction of its range, which is the documented accuracy.
MAX_RELATIVE_ERROR = 1e-9


def _compute_errors_and_ranges(values: HostArray) -> tuple[HostArray, HostArray]:
    """Return the maximum rounding error and the range of each column, without relying on the width of longdouble."""
    rounded = values.astype(np.float64)
    if values.dtype.kind == "f":
        return np.abs(values - rounded).max(axis=0), np.ptp(values, axis=0)
    # The high and the low 32 bits each convert exactly.
    low_bits = values & 0xFFFFFFFF
    errors = (rounded - (values - low_bits).astype(np.float64)) - low_bits
    return np.abs(errors).max(axis=0), np.ptp(values, axis=0).astype(np.uint64)


def check_float64_conversion(values: Array, name: str) -> None:
    """Raise ``ValueError`` if converting ``values`` to float64 would change the differences within a column."""
    is_wide_integer = values.dtype.kind in "iu" and values.itemsize == 8
    if not (values.size and hasattr(values, "max") and (is_wide_integer or values.itemsize > 8)):
        return
    if is_wide_integer and max(int(values.max()), -int(values.min())) <= MAX_EXACT_INTEGER:
        return
    with np.errstate(all="ignore"):
        errors, ranges = np.atleast_1d(*_compute_errors_and_ranges(np.atleast_1d(to_host(values))))
    for error, value_range in zip(errors.tolist(), ranges.tolist(), strict=True):
        _check_rounding_error(error, value_range, name)


def _check_rounding_error(error: float, value_range: float, name: str) -> None:
    if 0 < MAX_RELATIVE_ERROR * value_range < error < np.inf:
        raise ValueError(
            f"{name} has values that float64 cannot tell apart: the rounding error, {float(error):g}, "
            f"exceeds 1e-9 times the range, {float(value_range):g}. Subtract the column minimum first."
        )


def check_python_integers(rows: Any, converted: HostArray, name: str) -> None:
    """Check the large integers and decimals of a sequence or an object array, which NumPy has already ``converted``."""
    if converted.dtype.kind != "f" or converted.ndim not in (1, 2) or not converted.size:
        return
    rounded = converted.reshape(len(converted), -1)
    columns = np.flatnonzero((np.abs(rounded) >= np.float64(MAX_EXACT_INTEGER)).any(axis=0))
    objects = np.asarray(rows, object).reshape(rounded.shape) if len(columns) else rounded
    for column in columns:
        is_finite = np.isfinite(rounded[:, column])
        values = rounded[is_finite, column]
        # The fractional part of a value over MAX_EXACT_INTEGER is under 1, and is ignored.
        errors = np.array(
            [
                float(int(exact) - int(value)) if isinstance(exact, Integral | Decimal) else 0.0
                for exact, value in zip(objects[is_finite, column], values.tolist(), strict=True)
            ]
        )
        if errors.any():
            with np.errstate(over="ignore", invalid="ignore"):
                value_range = np.ptp((values - values[0]) + errors)
            subject = name if converted.ndim == 1 else f"Column {column} of {name}"
            _check_rounding_error(np.abs(errors).max(), value_range, subject)
