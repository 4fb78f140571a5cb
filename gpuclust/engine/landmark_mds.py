"""Euclidean coordinates for points under any metric: landmark MDS, de Silva and Tenenbaum (2004)."""

from dataclasses import replace

import numpy as np

from gpuclust.backends.base import Backend
from gpuclust.inputs.points import FLOAT64, Points
from gpuclust.inputs.seeds import stream
from gpuclust.runtime.workspace import HostArray, to_host

# More landmarks represent smaller clusters, and each costs one distance for each row.
LANDMARK_COUNT = 400
# Negative eigenvalues measure how far the metric is from Euclidean. An axis whose eigenvalue is under this fraction of
# the most negative one would amplify that error in the rows that are not landmarks.
MIN_EIGENVALUE_RATIO = 0.1
# Coordinates are rounded to this many bits of the landmarks' diameter, so that duplicate rows remain duplicates.
COORDINATE_BITS = 36


def compute_mds_coordinates(backend: Backend, points: Points, max_axis_count: int) -> HostArray:
    """Return rows whose Euclidean distances approximate those of ``points``, in the units of the input.

    Axes are in descending order of the landmarks' variance. A squared form is represented by its root.
    """
    unscaled_points, row_count = replace(points, unit=1.0), len(points)
    landmark_indices = np.sort(stream(0, "landmarks").choice(row_count, min(row_count, LANDMARK_COUNT), replace=False))
    landmarks = unscaled_points.take(backend.asarray(landmark_indices))

    def compute_distances(block: Points) -> HostArray:
        return to_host(backend.tile(block, landmarks)).astype(FLOAT64) ** (1 / points.form.degree)

    landmark_distances = compute_distances(landmarks)
    diameter = landmark_distances.max() or 1.0
    mean_squares = np.square(landmark_distances / diameter).mean(axis=0)

    def compute_inner_products(distances: HostArray) -> HostArray:
        products = (mean_squares - np.square(distances / diameter)) / 2
        return products - products.mean(axis=1)[:, None]

    eigenvalues, eigenvectors = np.linalg.eigh(compute_inner_products(landmark_distances))
    rounding_error = len(landmarks) * np.finfo(FLOAT64).eps * eigenvalues[-1]
    axis_indices = np.flatnonzero(eigenvalues > max(rounding_error, -MIN_EIGENVALUE_RATIO * eigenvalues[0]))
    axis_indices = axis_indices[::-1][:max_axis_count]
    if not len(axis_indices):
        # All landmarks coincide, so the distance from them is the only known coordinate.
        return points.unit * to_host(backend.tile(unscaled_points, landmarks.take(slice(1)))).astype(FLOAT64)
    projection = eigenvectors[:, axis_indices] / np.sqrt(eigenvalues[axis_indices]) * 2.0**COORDINATE_BITS
    coordinates = np.empty((row_count, len(axis_indices)))
    for rows in backend.blocks(row_count, len(landmarks)):
        coordinates[rows] = np.rint(compute_inner_products(compute_distances(unscaled_points.take(rows))) @ projection)
    coordinates *= diameter * 2.0**-COORDINATE_BITS * points.unit
    return coordinates
