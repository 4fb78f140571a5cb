"""Centroids, and distances to them, accurate wherever the data lies."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpuclust.backends.base import Backend
from gpuclust.inputs.containers import is_sparse
from gpuclust.inputs.forms import Form
from gpuclust.inputs.points import FLOAT64, Points
from gpuclust.inputs.rows import middle_of
from gpuclust.runtime.workspace import Array, slices

# A gap under this share of the row's own distance from the centre has lost digits, and is recomputed.
TRUSTED_SHARE = 1e-4


@dataclass(frozen=True)
class Centroids:
    """Each is a row of its cluster plus a shift. As one float64, it would be rounded to the cluster's position."""

    anchors: Array
    shifts: Array

    def __len__(self) -> int:
        return len(self.anchors)

    def take(self, clusters: Array) -> "Centroids":
        return Centroids(self.anchors[clusters], self.shifts[clusters])

    def residuals(self, rows: Array, clusters: Array) -> Array:
        """Each of ``rows`` less the centroid of the matching one of ``clusters``."""
        differences = rows.astype(FLOAT64)
        differences -= self.anchors.take(clusters, axis=0)
        differences -= self.shifts.take(clusters, axis=0)
        return differences


class Gaps:
    """Matrices of distances from rows to every centroid, plus a non-negative number for each centroid."""

    def __init__(self, backend: Backend, centroids: Centroids, form: Form, added: Array | None = None) -> None:
        xp = backend.xp
        self._backend, self._centroids, self._form = backend, centroids, form
        self._added = xp.zeros(len(centroids)) if added is None else added
        self.centre = middle_of(centroids.anchors + centroids.shifts, 32)
        self.centred = (centroids.anchors - self.centre) + centroids.shifts

    @cached_property
    def _lifted(self) -> Array:
        xp = self._backend.xp
        constants = Form.SQUARED.lengths(xp, self.centred) + self._added
        return xp.concatenate([-2 * self.centred.T, xp.ones((1, len(constants))), constants[None]])

    @cached_property
    def _about_origin(self) -> tuple[Array, Array]:
        whole = self._centroids.anchors + self._centroids.shifts
        return np.multiply(whole.T, -2, order="C"), np.vecdot(whole, whole) + self._added

    def _rough(self, rows: Array, shifts: Array | None) -> tuple[Array, Array]:
        """Rootless gaps, and each row's own from the centre. Sparse rows have the origin as theirs."""
        xp, d = self._backend.xp, rows.shape[1]
        if is_sparse(rows):
            (factors, constants), lengths = self._about_origin, rows.power(2).sum(axis=1)
            return rows @ factors + constants + lengths[:, None], lengths
        lifted = xp.empty((len(rows), d + 2))
        centred = xp.subtract(rows, self.centre, out=lifted[:, :d])
        if shifts is not None:
            centred += shifts
        lengths = self._form.rootless.lengths(xp, centred)
        if self._form.sums_squares:
            lifted[:, d], lifted[:, d + 1] = lengths, 1
            return lifted @ self._lifted, lengths
        left = Points(xp.ascontiguousarray(centred), self._form, FLOAT64)
        return self._backend.tile(left, Points(self.centred, self._form, FLOAT64)) + self._added, lengths

    def __call__(self, rows: Array, shifts: Array | None = None) -> Array:
        """``shifts`` is for rows that are themselves centroids."""
        xp, d, (gaps, lengths) = self._backend.xp, rows.shape[1], self._rough(rows, shifts)
        floors = TRUSTED_SHARE * lengths
        if bool(gaps.min() < floors.max()):
            places = xp.flatnonzero(gaps < floors[:, None])
            for part in slices(len(places), max(1 if is_sparse(rows) else len(gaps), gaps.size // d)):
                i, clusters = places[part] // gaps.shape[1], places[part] % gaps.shape[1]
                residuals = self._centroids.residuals(
                    rows[i].toarray() if is_sparse(rows) else rows.take(i, axis=0), clusters
                )
                if shifts is not None:
                    residuals += shifts[i]
                gaps[i, clusters] = self._form.rootless.lengths(xp, residuals) + self._added[clusters]
        return self._form.rooted(gaps)
