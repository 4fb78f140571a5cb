"""A lower bound on the mean Euclidean distance to a cluster, much tighter than the distance to its centroid.

Take u = x - c and v = y - c about the centroid c, and split v into t along u and w across it. Then
|x - y| = |(|u| - t, w)|, and since that is convex and t has mean 0, its mean over y is at least |(|u|, mean w)|.
Now w = sqrt(|v|^2 - t^2) >= |v| - t^2 / |v|, and the mean of t^2 / |v| is u'Su / |u|^2, for S the mean of v v' / |v|.
So with the *inner radius* r = mean |v| - (the largest eigenvalue of S), for every x:

    mean distance >= sqrt(|u|^2 + r^2)

A long or flat cluster has a small r. Then a few *axes* A are taken out of S first: r comes from S - AA', and is
reduced for each x by |A'u|^2 / |u|^2. That holds for any A, so the axes need not be found exactly.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.engine.clusters import MARGIN, Clusters
from gpuclust.inputs.forms import Form
from gpuclust.runtime.workspace import Array, slices

# The Frobenius norm of a matrix's 2**this power bounds its eigenvalues. Each squaring halves the excess.
SQUARINGS = 3
# More axes fit more shapes, and each costs as much per row as the distance to the centroid.
AXES = 8


class Shapes(NamedTuple):
    radii: Array
    """Each cluster's inner radius."""
    axes: Array | None = None
    """Axes by features. Those of cluster ``c`` are ``axis_cuts[c]:axis_cuts[c + 1]``."""
    axis_cuts: Array | None = None


def _piece_length(clusters: Clusters) -> int:
    """Clusters go in pieces, padded so that any number takes one batched product. The pieces' eigenvalues add up."""
    return max(1, min(-(-3 * clusters.n // (2 * clusters.k)), 2 * clusters.backend.most_entries // clusters.d))


def shapes_ns(clusters: Clusters) -> float:
    length, d, costs = _piece_length(clusters), clusters.d, clusters.costs
    side = min(length, d)
    products = clusters.n * d * side + (clusters.n / length + clusters.k / 2) * SQUARINGS * side**3
    return products * costs.multiply_add + 6 * clusters.n * d * costs.entry + 30 * costs.call


def axes_ns(clusters: Clusters, count: int) -> float:
    """What it costs to apply ``count`` axes to every row."""
    costs = clusters.costs
    return clusters.n * (count * (clusters.d * costs.multiply_add + 2 * costs.entry) + 8 * clusters.k * costs.entry)


def _eigenvalue_bounds(xp: Any, matrices: Array) -> Array:
    for _ in range(SQUARINGS):
        matrices = matrices @ matrices.swapaxes(1, 2)
    return Form.EUCLIDEAN.lengths(xp, matrices.reshape(len(matrices), -1)) ** (0.5**SQUARINGS)


def _main_axes(xp: Any, matrices: Array) -> Array:
    """Matrices by axes by features: steps of a Cholesky factorisation, each along a direction of large variance."""
    count, d = min(AXES, matrices.shape[1]), matrices.shape[1]
    axes = xp.zeros((len(matrices), count, d))

    def times_rest(vectors: Array) -> Array:
        return vectors @ matrices - (vectors @ axes.swapaxes(1, 2)) @ axes

    for axis in range(count):
        direction = times_rest(times_rest(matrices[:, axis : axis + 1] + MARGIN))
        direction /= xp.sqrt(direction @ direction.swapaxes(1, 2)) + 1e-300
        image = times_rest(direction)
        axes[:, axis : axis + 1] = image / xp.sqrt(xp.abs(image @ direction.swapaxes(1, 2)) + MARGIN)
    return axes


def find_shapes(clusters: Clusters, with_axes: bool = False) -> list[Shapes]:
    """The inner radii, and then, if asked and if clusters have more rows than features, those with axes."""
    if with_axes not in clusters.shapes:
        clusters.shapes[with_axes] = _shapes(clusters, with_axes)
    return clusters.shapes[with_axes]


def _shapes(clusters: Clusters, with_axes: bool) -> list[Shapes]:
    backend, xp, d = clusters.backend, clusters.xp, clusters.d
    radii, centroids = clusters.radii(Form.EUCLIDEAN), clusters.centroids
    totals = clusters.reduce(clusters.weigh(radii), "sum")
    mean_radii = totals / clusters.masses
    # With these weights a cluster's matrix has trace 1, so its powers stay in range.
    weights = xp.where(radii > 0, xp.sqrt(clusters.weigh(1 / totals[clusters.labels]) / radii), 0.0)

    sizes = np.diff(clusters.offsets)
    counts = -(-sizes // _piece_length(clusters))
    firsts = np.concatenate([[0], counts.cumsum()])
    owners = np.repeat(np.arange(clusters.k), counts)
    starts = clusters.offsets[owners] + sizes[owners] * (np.arange(len(owners)) - firsts[owners]) // counts[owners]
    lengths = np.diff(starts, append=clusters.n)
    placed_starts, placed_lengths, cuts = map(backend.asarray, (starts, lengths, firsts))
    with_axes = with_axes and lengths.max() > d

    def describe(pieces: slice) -> list[Array]:
        steps = xp.arange(int(lengths[pieces].max()))
        rows = xp.minimum(placed_starts[pieces, None] + steps, clusters.n - 1).reshape(-1)
        scaled = centroids.residuals(clusters.points.values.take(rows, axis=0), clusters.labels[rows])
        scaled *= (weights[rows] * (steps < placed_lengths[pieces, None]).reshape(-1))[:, None]
        scaled = scaled.reshape(-1, len(steps), d)
        # Both products have the same eigenvalues.
        scaled = scaled.swapaxes(1, 2) if with_axes or len(steps) > d else scaled
        matrices = scaled @ scaled.swapaxes(1, 2)
        if not with_axes:
            return [_eigenvalue_bounds(xp, matrices)]
        axes = _main_axes(xp, matrices)
        return [_eigenvalue_bounds(xp, matrices), _eigenvalue_bounds(xp, matrices - axes.swapaxes(1, 2) @ axes), axes]

    def inner_radii(shares: Array) -> Array:
        return xp.maximum(1 - MARGIN - backend.reduce_ranges(shares, cuts, "sum"), 0.0) * mean_radii

    at_once = min(backend.preferred_entries, backend.most_entries) // (int(lengths.max()) * d)
    whole, *rest = map(xp.concatenate, zip(*backend.map(describe, slices(len(owners), at_once)), strict=True))
    if not rest:
        return [Shapes(inner_radii(whole))]
    shares, axes = rest
    axes *= xp.sqrt(mean_radii[backend.asarray(owners)])[:, None, None]
    return [Shapes(inner_radii(whole)), Shapes(inner_radii(shares), axes.reshape(-1, d), cuts * axes.shape[1])]
