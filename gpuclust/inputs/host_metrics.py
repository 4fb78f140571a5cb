"""The metrics of scikit-learn that SciPy lacks. Each takes two float64 matrices and returns their distance matrix."""

import numpy as np

from gpuclust.runtime.workspace import HostArray, slices

# A squared distance under this fraction of the two squared norms has lost digits, and is recomputed from differences.
CANCELLATION_THRESHOLD = 1e-4


def compute_nan_euclidean(
    left: HostArray, right: HostArray, *, squared: bool = False, missing_values: float = np.nan
) -> HostArray:
    """Sum over the features that both rows have, scaled up to all features. A pair with no such feature gives NaN."""
    rows = np.vstack([left, right])
    rows[rows == missing_values] = np.nan
    # Scaling by a power of two is exact, and keeps the squares in range.
    exponent = int(np.frexp(np.fmax.reduce(np.abs(rows), axis=None))[1])
    rows = np.ldexp(rows, -exponent)
    centered = np.nan_to_num(rows - np.fmin.reduce(rows))
    left_centered, right_centered = np.vsplit(centered, [len(left)])
    left_mask, right_mask = np.vsplit(1.0 - np.isnan(rows), [len(left)])
    norms = left_centered**2 @ right_mask.T + left_mask @ (right_centered**2).T
    sums = norms - 2 * left_centered @ right_centered.T
    left_indices, right_indices = np.nonzero(sums < CANCELLATION_THRESHOLD * norms)
    for block in slices(len(left_indices), len(rows)):
        i, j = left_indices[block], right_indices[block]
        sums[i, j] = np.nansum((rows[i] - rows[len(left) + j]) ** 2, axis=1)
    sums *= rows.shape[1] / (left_mask @ right_mask.T)
    return np.ldexp(sums, 2 * exponent) if squared else np.ldexp(np.sqrt(sums), exponent)


def compute_haversine(left: HostArray, right: HostArray) -> HostArray:
    """Return the angles between points that are given as latitude and longitude in radians."""
    from sklearn.metrics.pairwise import haversine_distances

    if left.shape[1] != 2:
        raise ValueError(f"The haversine metric needs 2 features, latitude and longitude; X has {left.shape[1]}.")
    return haversine_distances(left, right)
