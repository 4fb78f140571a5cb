"""Reading float32 values under 1.2e-38 on a GPU, where CuPy's arithmetic and casts flush them to zero.

Integer views of the bits are not flushed.
"""

from typing import Any

import numpy as np

from gpuclust.runtime.workspace import Array

MAGNITUDE_MASK, INFINITY_BITS = 0x7FFFFFFF, 0x7F800000
# The bits of a subnormal magnitude are under this, and count multiples of the smallest subnormal value.
MIN_NORMAL_BITS, MIN_SUBNORMAL = 2**23, 2.0**-149
MIN_NORMAL = MIN_NORMAL_BITS * MIN_SUBNORMAL


def is_flushed(xp: Any, dtype: np.dtype[Any]) -> bool:
    return xp is not np and dtype == np.float32


def compute_magnitude_bits(values: Array) -> Array:
    """Return the bits of the absolute float32 ``values`` as int32. They sort as the values do, with NaN last."""
    return values.view(np.int32) & MAGNITUDE_MASK


def widen_to_float64(xp: Any, values: Array) -> Array:
    """Convert float32 ``values`` exactly."""
    magnitudes = compute_magnitude_bits(values)
    steps = xp.where(values.view(np.int32) < 0, -MIN_SUBNORMAL, MIN_SUBNORMAL)
    return xp.where(magnitudes < MIN_NORMAL_BITS, magnitudes * steps, values.astype(np.float64))
