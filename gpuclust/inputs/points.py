"""Points: finite floats on the backend's device, scaled so that squares stay in range."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gpuclust.inputs.errors import UndefinedError
from gpuclust.inputs.forms import Form
from gpuclust.inputs.rows import Rows, SparseRows, pick
from gpuclust.runtime.workspace import Array, HostArray, slices, to_host

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
# Products of integers with this many bits add up exactly in float64, over a million features.
GRID_BITS = 15
# Values that are tried at once for whether they lie on a grid. Most data fails in the first.
GRID_ENTRIES = 2**8, 2**17


def numbers_in(values: Array) -> HostArray:
    """The row numbers that stand as the coordinates of points whose form has a ``measure``."""
    return to_host(values)[:, 0].astype(np.int64)


@dataclass(frozen=True)
class Points:
    values: Array
    """Rows by features, float32 or float64: a C-contiguous array, or `Rows` that give such arrays."""
    form: Form
    precision: np.dtype[Any]
    """The type whose accuracy is promised. It may be narrower than that of ``values``."""
    unit: float = 1.0
    """The user's length of one scaled length: a power of two, but for Hamming's counts."""
    resolution: float = 0.0
    """Scaled distances below this may have underflowed. It is 0 unless the data spans some 190 powers of ten."""
    weights: Array | None = None
    """float64. None stands for ones."""
    dropped_column_count: int = 0
    """The empty columns of a sparse matrix that are not among ``values``."""

    def __len__(self) -> int:
        return len(self.values)

    @property
    def n_features(self) -> int:
        return int(self.values.shape[1])

    @property
    def dimension(self) -> int:
        """The number of features of the input, with the dropped ones."""
        return self.n_features + self.dropped_column_count

    @property
    def is_sparse(self) -> bool:
        return isinstance(self.values, SparseRows)

    @property
    def width(self) -> int:
        """About the numbers that a row takes while it is worked on."""
        return 1 + 2 * self.values.whole.nnz // self.values.whole.shape[0] if self.is_sparse else self.n_features

    @property
    def has_bounds(self) -> bool:
        """Whether centroids can rule out pairs. Sparse rows are too far from theirs for that."""
        return self.form.has_norm and not self.is_sparse

    @cached_property
    def step(self) -> float:
        """If the values are on the host, and are small integers times one power of two: that power. Otherwise 0."""
        if not isinstance(self.values, np.ndarray):
            return 0.0
        flat = self.values.reshape(-1)
        for values in flat[: GRID_ENTRIES[0]], flat:
            least, bits = 2.0 ** max(math.frexp(max(values.max(), -values.min()))[1] - GRID_BITS, -100), 2**GRID_BITS
            for part in slices(len(values), GRID_ENTRIES[1]):
                counts = (values[part] / least).astype(np.int32)
                if (counts * values.dtype.type(least) != values[part]).any():
                    return 0.0
                bits |= int(np.bitwise_or.reduce(counts))
        return least * (bits & -bits)

    def take(self, rows: slice | Array) -> "Points":
        values = self.values.subset(rows) if isinstance(self.values, Rows) else pick(self.values, rows)
        return replace(self, values=values, weights=None if self.weights is None else self.weights[rows])

    def loaded(self) -> "Points":
        """With the values in an array."""
        return replace(self, values=self.values[:]) if isinstance(self.values, Rows) else self

    def block(self, rows: slice | Array) -> Any:
        """Some values, sparse if all are."""
        return self.values.matrix(rows) if self.is_sparse else self.values[rows]

    def restore(self, distances: Any) -> Any:
        """Scaled distances in the user's units."""
        if self.form is Form.HAMMING:
            return distances / self.dimension
        with np.errstate(over="ignore", under="ignore"):
            return distances * self.unit * self.unit if self.form is Form.SQUARED else distances * self.unit

    def rescaled(self, distances: Any, unit: float) -> Any:
        """Scaled distances as they are for the same rows with another ``unit``."""
        return distances * (self.unit / unit) ** self.form.degree

    def distance(self, xp: Any, row: int, other: int) -> float:
        """Between two rows, from their differences in float64."""
        one, two = self.values[row : row + 1], self.values[other : other + 1]
        if self.form.measure is not None:
            return float(self.form.measure(numbers_in(one), numbers_in(two))[0, 0])
        return float(self.form.lengths(xp, one.astype(FLOAT64) - two)[0])

    def refuse_unresolved(self, distances: Array | float) -> None:
        """Raise if one of ``distances``, on which a result depends, cannot be told from 0."""
        if self.resolution and bool(np.any(to_host(distances < self.resolution))):
            raise UndefinedError(
                "X spans too wide a range for float64: the score depends on distances under 1e-200 of its largest "
                "value. Look for a placeholder such as 1e308, and drop or impute it."
            )
