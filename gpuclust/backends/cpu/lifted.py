"""Lower bounds on squared distances from one float32 product, with a proven margin."""

import math
from typing import NamedTuple

import numpy as np

from gpuclust.inputs.points import FLOAT32
from gpuclust.runtime.workspace import HostArray

# Lengths about the centre are scaled to 2**this at most. Underflow then costs a square under UNDERFLOW.
TOP_EXPONENT, UNDERFLOW = 50, 2.0**-70


class Frame(NamedTuple):
    """A centre and a scale. The product of `columns` and `rows`, times `unit`, is at most the squared distance.

    The distance in turn is at most that plus the row's `slack`, and a share `error` more.
    """

    centre: HostArray
    scale: float

    @classmethod
    def holding(cls, centre: HostArray, largest_norm: float) -> "Frame":
        """Scales go in coarse steps, so that similar points get the same one."""
        return cls(centre, 2.0 ** min(400, TOP_EXPONENT - math.frexp(largest_norm)[1] // 16 * 8))

    @property
    def _shrink(self) -> float:
        """Squared lengths are shrunk by the most that rounding can add."""
        return (len(self.centre) + 6) * 2.0**-23

    @property
    def unit(self) -> float:
        return self.scale**-2

    @property
    def error(self) -> float:
        return 5 * self._shrink

    def slack(self, norms: HostArray) -> HostArray:
        return 6 * self._shrink * norms + 2 * UNDERFLOW * self.unit

    def columns(self, centred: HostArray, norms: HostArray, out: HostArray | None = None) -> HostArray:
        """[v, 1, |v|^2], for points less the centre and their squared lengths."""
        out = np.empty((len(centred), len(self.centre) + 2), FLOAT32) if out is None else out
        np.multiply(centred, self.scale, out=out[:, :-2])
        out[:, -2], out[:, -1] = 1, (1 - self._shrink) * self.scale**2 * norms
        return out

    @staticmethod
    def rows(columns: HostArray) -> HostArray:
        """[-2u, |u|^2, 1], for the same points."""
        rows = -2 * columns
        rows[:, -2], rows[:, -1] = columns[:, -1] - UNDERFLOW, 1
        return rows


def centred(values: HostArray, centre: HostArray) -> tuple[HostArray, HostArray]:
    """The values less the centre, and their squared lengths."""
    offsets = values - centre
    return offsets, np.vecdot(offsets, offsets)
