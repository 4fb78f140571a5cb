"""Centroids of sparse rows, and distances to them, in time that grows with the stored entries."""

import numpy as np

from gpuclust.engine.centroids import TRUSTED_SHARE, Centroids
from gpuclust.inputs.forms import Form
from gpuclust.inputs.points import Points
from gpuclust.inputs.rows import owners_of_entries
from gpuclust.runtime.memory import gibibytes, too_little_for
from gpuclust.runtime.workspace import HostArray, Workspace, slices

# Centroids are dense, and work on them holds about this many bytes for each of their entries.
BYTES_PER_ENTRY = 64


def sparse_centroids(points: Points, labels: HostArray, firsts: HostArray, masses: HostArray) -> Centroids:
    """A row differs from its cluster's anchor where it has an entry, and by the whole anchor wherever it has none."""
    (k, d), matrix = (len(firsts), points.n_features), points.values.matrix()
    if (free := too_little_for(BYTES_PER_ENTRY * k * d)) is not None:
        raise MemoryError(
            f"The centroids of {k:,} clusters in {d:,} columns are dense, and do not fit in the {gibibytes(free)} that "
            f"is free. About {free // (BYTES_PER_ENTRY * d):,} would."
        )
    anchors, owners = points.values[firsts], owners_of_entries(matrix)
    places, differences = labels[owners] * d + matrix.indices, matrix.data
    differences = differences - anchors.take(places)
    weights = None if points.weights is None else points.weights[owners]
    totals = np.bincount(places, differences if weights is None else differences * weights, k * d).reshape(k, d)
    absent = masses[:, None] - np.bincount(places, weights, k * d).reshape(k, d)
    if weights is not None:
        # Sums of weights in two orders differ in their last bits.
        absent[np.bincount(places, None, k * d).reshape(k, d) == np.bincount(labels)[:, None]] = 0
    return Centroids(anchors, (totals - absent * anchors) / masses[:, None])


def squares_to(workspace: Workspace, points: Points, labels: HostArray, centres: Centroids) -> HostArray:
    """From each row to its own cluster's one of ``centres``: over its entries, plus the rest of the centre."""
    d, whole = points.n_features, centres.anchors + centres.shifts
    lengths = np.vecdot(whole, whole)

    def squares(rows: slice) -> HostArray:
        matrix, own = points.values.matrix(rows), labels[rows]
        owners = owners_of_entries(matrix)
        places = own[owners] * d + matrix.indices
        differences = (matrix.data - centres.anchors.take(places)) - centres.shifts.take(places)
        found = lengths[own] + np.bincount(owners, differences**2 - whole.take(places) ** 2, len(own))
        close = np.flatnonzero(found < TRUSTED_SHARE * lengths[own])
        for part in slices(len(close), workspace.most_entries // d):
            residuals = centres.residuals(matrix[close[part]].toarray(), own[close[part]])
            found[close[part]] = Form.SQUARED.lengths(np, residuals)
        return found

    return workspace.by_rows(squares, len(points), points.width)
