"""Accurate distances between two lists of rows, one cache-sized tile at a time.

Squared distances come from one matrix product, as |u|^2 + |v|^2 - 2 u.v about the columns' centroid. That cancels for
a pair that is close against |v|, so such pairs are found and recomputed from differences.
"""

import math
import threading
from enum import Enum, auto
from typing import Any

import numpy as np

from gpuclust.backends.cpu.differences import by_differences
from gpuclust.inputs.forms import Form
from gpuclust.inputs.points import FLOAT32, FLOAT64, Points
from gpuclust.runtime.workspace import HostArray, slices

# The sides of a tile. Larger ones leave the cache; smaller ones spend their time in Python, holding the GIL.
TILE_SIDE = 1024
# The product's error grows as sqrt(d) |v|^2. A square above this many times that is within the promised accuracy.
TRUSTED = {FLOAT32: 0.02, FLOAT64: 4e-6}
# BLAS restarts its running sums about this often, so the error stops growing.
BLAS_RUN = 1024
# With this share of a tile to repair, a float64 product is cheaper than differences.
WIDEN_SHARE = 0.02
# A pair picked out and repaired costs about this many pairs of a whole block of differences.
PICKING_COST = 6
# With this few features close pairs are so common that a float64 product beats repairs, but for means of large patches.
CROWDED_FEATURES = 4
# Unrepaired, a float64 product is off by at most sqrt(1.4e-15 (d + 4)) |v|. Up to this, a float32 mean can bear that.
HARMLESS_EXPOSURE = 1e4
# Up to this many features, arrays are laid out by column, which spares NumPy a short inner loop per row.
FEW_FEATURES = 8
SHORT_ROW = 64
# Beyond this many features, even the sums of BLAS could lose too much in float32.
MOST_FLOAT32_FEATURES = 4096
# A patch with up to this many pairs times features is done by differences before a product would be set up.
TINY_TERMS = 600_000

BOOL = np.dtype(bool)
NOWHERE = np.empty(0, np.int64)


class Accuracy(Enum):
    """What must be accurate. A mean over the columns is at least |u|, and so forgives errors in its small terms."""

    PAIRS = auto()
    ROW_MEANS = auto()
    ROW_AND_COLUMN_MEANS = auto()


class Scratch(threading.local):
    """Buffers that each thread reuses: touching fresh pages costs as much as filling a tile."""

    def __init__(self, most_entries: int) -> None:
        # An entry of a tile takes about a quarter of the memory of an entry of a block.
        self.tile_side = min(TILE_SIDE, max(16, math.isqrt(4 * most_entries)))
        self._buffers: dict[str, HostArray] = {}

    def get(self, name: str, shape: tuple[int, ...], dtype: np.dtype[Any], order: Any = "C") -> HostArray:
        size = shape[0] * shape[1] * dtype.itemsize
        if name not in self._buffers or len(self._buffers[name]) < size:
            self._buffers[name] = np.empty(size, np.uint8)
        return np.ndarray(shape, dtype, self._buffers[name], order=order)


def _squared_lengths(rows: HostArray) -> HostArray:
    """``vecdot`` keeps many running sums, and so stays accurate on long rows; ``einsum`` is faster on short ones."""
    return np.vecdot(rows, rows) if rows.shape[1] > SHORT_ROW else np.einsum("ij,ij->i", rows, rows)


def _distinct(values: HostArray) -> tuple[HostArray, HostArray]:
    """The distinct rows, and each row's place among them."""
    keys = values.view(np.dtype((np.void, values.strides[0])))[:, 0]
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return values[first], inverse


class Patch:
    """Some ``rows`` of ``left``, in any order, against some ascending ``columns`` of ``right``."""

    def __init__(
        self, scratch: Scratch, left: Points, rows: HostArray, right: Points, columns: HostArray, accuracy: Accuracy
    ) -> None:
        self._scratch, self._accuracy, self._form = scratch, accuracy, left.form
        self._positions = (rows, columns) if left is right else None
        self.is_diagonal = left is right and rows is columns
        self._right = self._gather("right", right.values, columns)
        self._left = self._right if self.is_diagonal else self._gather("left", left.values, rows)
        self._is_product = left.form.sums_squares and len(rows) * len(columns) * (left.n_features + 2) > TINY_TERMS
        self.dtype = left.precision if self._is_product else FLOAT64
        if self._is_product:
            self._step = left.step and min(left.step, right.step)
            repairs_are_dear = accuracy is Accuracy.PAIRS or len(rows) * len(columns) < TILE_SIDE**2
            is_crowded = left.n_features <= CROWDED_FEATURES and repairs_are_dear
            self._lift(FLOAT64 if is_crowded or left.n_features > MOST_FLOAT32_FEATURES else self.dtype)
        # Tiles on the diagonal compute each pair twice, so where pairs are dear they are smaller.
        is_dear = self.is_diagonal and (left.n_features > FEW_FEATURES or accuracy is Accuracy.PAIRS)
        side = scratch.tile_side // (2 if is_dear else 1)
        self.column_tiles = slices(len(columns), side)
        # Against few columns a tile takes more rows, unless it is to be summed down its columns too.
        is_narrow = accuracy is Accuracy.ROW_MEANS and not self.is_diagonal
        self.row_tiles = slices(len(rows), side * side // self.column_tiles[0].stop if is_narrow else side)

    def _gather(self, name: str, values: HostArray, positions: HostArray) -> HostArray:
        first, last = int(positions[0]), int(positions[-1])
        if last - first + 1 == len(positions) and (name == "right" or (positions[1:] > positions[:-1]).all()):
            return values[first : last + 1]
        out = self._scratch.get(name, (len(positions), values.shape[1]), values.dtype)
        return values.take(positions, axis=0, out=out, mode="clip")

    def _lift(self, dtype: np.dtype[Any]) -> None:
        """Build [u, |u|^2, 1] and [-2v, 1, |v|^2] in ``dtype``."""
        left, right = self._left, self._right
        d = left.shape[1]
        order: Any = "F" if d <= FEW_FEATURES else "C"
        self._u = self._scratch.get("u", (len(left), d + 2), dtype, order)
        self._v = self._scratch.get("v", (len(right), d + 2), dtype, order)
        u, v = self._u[:, :d], self._v[:, :d]
        exact = np.promote_types(dtype, right.dtype)
        # Averaging offsets from one row keeps the centre accurate far from the origin, and exact for repeated rows.
        np.subtract(right, right[0], out=v, dtype=exact, order=order)
        centre = np.add(right[0], np.full(len(v), 1 / len(v), dtype) @ v, dtype=exact)
        centre = np.rint(centre / self._step) * self._step if self._step else centre
        np.subtract(left, centre, out=u, order=order)
        np.subtract(right, centre, out=v, order=order)
        norms = _squared_lengths(v)
        row_norms = norms if self.is_diagonal else _squared_lengths(u)
        # On a grid, every partial sum is a whole number of squared steps, and this bounds it.
        is_exact = 2 * (float(norms.max()) + float(row_norms.max())) < self._step**2 / float(np.finfo(dtype).epsneg)
        self._watch(self._positions, None if is_exact else self._find_floor(u, v, norms))
        self._v *= -2
        self._u[:, d], self._v[:, d + 1] = row_norms, norms
        # Unchecked squares are raised by more than their rounding error, so that none is negative.
        self._u[:, d + 1] = self._v[:, d] = 1 + (d + 4) * 2.0**-51 if self._floor is None and not is_exact else 1

    def _watch(self, positions: tuple[HostArray, HostArray] | None, floor: HostArray | None) -> None:
        """Look out for squares under their column's ``floor``, but for those of a row and itself."""
        self._floor, self._self_columns = floor, None
        if floor is not None and positions is not None:
            rows, columns = positions
            if rows.min() <= columns[-1] and rows.max() >= columns[0]:
                places = columns.searchsorted(rows)
                self._self_columns = np.where(columns.take(places, mode="clip") == rows, places, -1)

    def _find_floor(self, u: HostArray, v: HostArray, norms: HostArray) -> HostArray | None:
        """For each column, the square below which a pair is suspect. None if no pair can do harm."""
        d = u.shape[1]
        trusted: Any = TRUSTED[u.dtype] * math.sqrt(min(d, BLAS_RUN) + 4) * self._form.degree
        if self.dtype == FLOAT32 and self._accuracy is not Accuracy.PAIRS:
            # |v|^2 over the least that the square of a mean can be.
            exposure: Any = 1.0
            if self._accuracy is Accuracy.ROW_AND_COLUMN_MEANS and not self.is_diagonal:
                middle = np.full(len(u), 1 / len(u), u.dtype) @ u
                exposure = np.fmax(1, norms / np.abs(norms - 2 * (v @ middle) + middle @ middle))
            if u.dtype == FLOAT32:
                # Against a mean m, a pair's error is e |v|^2 / (2 distance m): the threshold falls with the square.
                trusted = np.minimum(trusted, trusted**2 / 4 * exposure)
            elif (d + 4) * np.max(exposure) < HARMLESS_EXPOSURE:
                return None
        return (trusted * norms).astype(u.dtype, copy=False)

    def distances(self, rows: slice, columns: slice) -> HostArray:
        """One tile, valid until the next is asked for."""
        found = self.rootless(rows, columns)
        if self._form is not Form.EUCLIDEAN:
            return found
        return np.sqrt(found, out=self._scratch.get("tile", found.shape, self.dtype), dtype=self.dtype)

    def rootless(self, rows: slice, columns: slice) -> HostArray:
        """As `distances`, but Euclidean ones are left squared, and may come in a wider type."""
        shape = (rows.stop - rows.start, columns.stop - columns.start)
        if not self._is_product:
            down, out = self._left[rows], self._scratch.get("tile", shape, FLOAT64)
            across = down if self.is_diagonal and rows == columns else self._right[columns]
            return by_differences(down, across, self._form.rootless, out)
        tile = self._scratch.get("tile" if self._u.dtype == self.dtype else "wide", shape, self._u.dtype)
        self._squares(rows, columns, tile)
        if self._floor is None:
            return tile

        flat, selves = tile.reshape(-1), self._selves(rows, columns)
        flat[selves] = np.inf
        places = self._suspects(tile, self._floor[columns])
        if tile.dtype == FLOAT32 and len(places) > WIDEN_SHARE * tile.size:
            self._lift(FLOAT64)
            return self.rootless(rows, columns)
        if len(places):
            self._repair(tile, places, rows, columns)
        flat[selves] = 0
        return tile

    def _squares(self, rows: slice, columns: slice, tile: HostArray) -> None:
        np.matmul(self._u[rows], self._v[columns].T, out=tile)

    def _selves(self, rows: slice, columns: slice) -> HostArray:
        """The places in a tile where a row meets itself."""
        if self._self_columns is None:
            return NOWHERE
        across = self._self_columns[rows] - columns.start
        width = columns.stop - columns.start
        (down,) = (across.view(np.uint64) < width).nonzero()
        return down * width + across[down]

    def _suspects(self, tile: HostArray, floor: HostArray) -> HostArray:
        """The places in a tile that are below their column's floor."""
        # Most tiles have none, and their least value shows that soonest.
        if tile.min() >= floor.max():
            return NOWHERE
        return np.flatnonzero(np.less(tile, floor, out=self._scratch.get("is_low", tile.shape, BOOL)))

    def _repair(self, tile: HostArray, places: HostArray, rows: slice, columns: slice) -> None:
        (i, j), left, right = np.divmod(places, tile.shape[1]), self._left[rows], self._right[columns]
        if len(places) > PICKING_COST * sum(tile.shape):
            # So many close pairs are usually copies of a few rows.
            some, others = np.flatnonzero(np.bincount(i)), np.flatnonzero(np.bincount(j))
            (down, at_down), (across, at_across) = _distinct(left[some]), _distinct(right[others])
            if len(down) * len(across) < PICKING_COST * len(places):
                tile[np.ix_(some, others)] = by_differences(down, across, Form.SQUARED)[at_down][:, at_across]
                return
        exact = np.promote_types(tile.dtype, left.dtype)
        step = max(tile.size // left.shape[1], *tile.shape)
        for start in range(0, len(places), step):
            part = slice(start, start + step)
            differences: HostArray = left.take(i[part], axis=0).astype(exact, copy=False)
            differences -= right.take(j[part], axis=0)
            tile.put(places[part], _squared_lengths(differences))
