"""How two points give a distance."""

import math
import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar

import numpy as np

from gpuclust.runtime.workspace import Array, HostArray, library_of

type Measure = Callable[[HostArray, HostArray], HostArray]


@dataclass(frozen=True, eq=False)
class Form:
    """Either a rule on differences of coordinates, or a function of row numbers, which are then the only coordinate."""

    policy: str = ""
    """Its name in ``kernels/forms.cuh``, if it is a rule on differences."""
    power: float = math.nan
    """The p of its Minkowski distance, or of the one that it is the square of."""
    measure: Measure | None = None
    """Otherwise, the float64 matrix for two lists of row numbers."""
    refine: Measure | None = None
    """If ``measure`` is not exact to the last bit: the exact distances of two lists of row numbers, pair by pair."""
    lookup: Measure | None = None
    """If distances are stored: those of two arrays of row numbers, entry by entry."""
    square: HostArray | None = None
    """If they are stored as a square matrix: that."""
    n_features: int = 0
    """Of the rows behind the numbers."""
    pair_ns: float = 0.0
    """About what ``measure`` takes for a pair."""

    EUCLIDEAN: ClassVar["Form"]
    SQUARED: ClassVar["Form"]
    MANHATTAN: ClassVar["Form"]
    CHEBYSHEV: ClassVar["Form"]
    HAMMING: ClassVar["Form"]
    """The number of coordinates that differ."""

    def __reduce__(self) -> tuple[Any, ...]:
        """Forms are told apart by identity, which must survive pickling."""
        return _named, (self.policy, self.power)

    @property
    def sums_squares(self) -> bool:
        return self.power == 2

    @property
    def is_minkowski(self) -> bool:
        """Of a power other than 1, 2 and infinity."""
        return self.power > 0 and not self.sums_squares and self not in NORMS

    @property
    def has_norm(self) -> bool:
        """Whether centroids mean something, and bounds hold."""
        return self.power >= 1

    @property
    def degree(self) -> int:
        """The power of the points' unit in a distance."""
        return 2 if self is Form.SQUARED else 1

    @property
    def rootless(self) -> "Form":
        """The cheapest form that puts pairs in the same order."""
        return Form.SQUARED if self.sums_squares else self

    @property
    def norm(self) -> "Form":
        """The form that puts pairs in the same order and obeys the triangle inequality."""
        return Form.EUCLIDEAN if self.sums_squares else self

    def rooted(self, distances: Array) -> Array:
        """Distances in the `rootless` form, in this one."""
        return library_of(distances).sqrt(distances) if self is Form.EUCLIDEAN else distances

    def lengths(self, xp: Any, differences: Array) -> Array:
        """The distance that each row of ``differences`` stands for."""
        if self.sums_squares:
            # CuPy's einsum would make a matrix product of each row.
            squares = np.einsum("ij,ij->i", differences, differences) if xp is np else xp.square(differences).sum(1)
            return self.rooted(squares)
        if self is Form.HAMMING:
            return (differences != 0).sum(axis=1).astype(np.float64)
        sizes = xp.abs(differences)
        if self is Form.MANHATTAN:
            return sizes.sum(axis=1)
        largest = sizes.max(axis=1)
        if self is Form.CHEBYSHEV:
            return largest
        return largest * ((sizes / xp.maximum(largest, 1e-300)[:, None]) ** self.power).sum(axis=1) ** (1 / self.power)


Form.EUCLIDEAN, Form.SQUARED = Form("Euclidean", 2), Form("Squared", 2)
Form.MANHATTAN, Form.CHEBYSHEV, Form.HAMMING = Form("Manhattan", 1), Form("Chebyshev", math.inf), Form("Hamming")
NORMS = Form.EUCLIDEAN, Form.MANHATTAN, Form.CHEBYSHEV
# Stands for a form with a ``measure``, which is made once the data is known.
BY_NUMBER = Form()


def _named(policy: str, power: float) -> Form:
    fixed = {form.policy: form for form in (*NORMS, Form.SQUARED, Form.HAMMING, BY_NUMBER)}
    return fixed.get(policy) or minkowski(power)


@cache
def minkowski(power: float) -> Form:
    """A template takes no float, so the policy holds the bits of one."""
    (bits,) = struct.unpack("q", struct.pack("d", power))
    return next((form for form in NORMS if form.power == power), Form(f"Minkowski<{bits}LL>", power))
