"""The type and the scale of points, chosen so that squares neither overflow nor underflow."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuclust.inputs.forms import Form
from gpuclust.inputs.points import FLOAT32, FLOAT64, Points
from gpuclust.inputs.subnormals import INFINITY_BITS, compute_magnitude_bits, is_flushed
from gpuclust.inputs.tables import Table
from gpuclust.runtime.workspace import Array, HostArray

# The largest coordinate is scaled to about 2**this: high, to leave small distances room below, yet low enough for
# sums of squares, and in float64 for squares of those.
TOP_EXPONENT = {FLOAT32: 44, FLOAT64: 200}
# The square of a scaled distance this small still has all of its digits.
RESOLUTION = {FLOAT32: 2.0**-51, FLOAT64: 2.0**-480}
# A weight within this factor of 1, times a scaled distance, is in the range of float32.
FLOAT32_WEIGHT = 1e15


def precision_of(tables: Sequence[Table]) -> np.dtype[Any]:
    weights = tables[0].weights
    if weights is not None and not 1 / FLOAT32_WEIGHT < weights[weights > 0].min() <= weights.max() < FLOAT32_WEIGHT:
        return FLOAT64
    return FLOAT32 if all(each.values.dtype.kind == "f" and each.values.itemsize <= 4 for each in tables) else FLOAT64


def extents_of(xp: Any, values: Array) -> Array:
    """The largest magnitude, and the smallest that is not 0."""
    is_integer_view = is_flushed(xp, values.dtype)
    magnitudes = compute_magnitude_bits(values) if is_integer_view else xp.abs(values)
    extents = xp.empty((1, 2), magnitudes.dtype)
    extents[0, 0] = magnitudes.max()
    xp.copyto(magnitudes, INFINITY_BITS if is_integer_view else math.inf, where=magnitudes == 0)
    extents[0, 1] = magnitudes.min()
    return extents.view(values.dtype)


class Scaling(NamedTuple):
    precision: np.dtype[Any]
    scale: float
    is_resolved: bool
    """Whether the least possible difference stays above the resolution."""

    @classmethod
    def of(
        cls, precision: np.dtype[Any], extents: HostArray, is_safe: Callable[[float], bool] | None = None
    ) -> "Scaling":
        """``is_safe`` tells whether no two rows differ only in values under a floor."""
        largest, smallest = float(extents[:, 0].max()), float(extents[:, 1].min())
        exponent = min(TOP_EXPONENT[precision] - math.frexp(largest)[1], np.finfo(precision).maxexp - 24)
        scale, step = math.ldexp(1.0, exponent), float(np.finfo(precision).epsneg)
        is_resolved = smallest * scale * step >= RESOLUTION[precision]
        if is_resolved or precision == FLOAT64:
            return cls(precision, scale, is_resolved)
        floor = RESOLUTION[precision] / (scale * step)
        # The floor must itself be a normal float32, and not one that a GPU flushes to 0.
        if is_safe is not None and floor > float(np.finfo(FLOAT32).tiny) and is_safe(floor):
            return cls(precision, scale, True)
        return cls.of(FLOAT64, extents)

    def points(self, values: Array, form: Form) -> Points:
        if form is Form.HAMMING:
            return Points(values, form, self.precision, 1 / values.shape[1])
        # All norms agree on a line, and the Manhattan distance has a closed form.
        form = Form.MANHATTAN if values.shape[1] == 1 and form is not Form.SQUARED else form
        resolution = 0.0 if self.is_resolved else RESOLUTION[FLOAT64] ** form.degree
        return Points(values, form, self.precision, 1 / self.scale, resolution)
