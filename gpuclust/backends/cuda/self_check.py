"""A tiny case for each kernel variant, on which the GPU must agree with the NumPy backend before it is trusted."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpuclust.backends.base import Backend
from gpuclust.backends.cpu.backend import NumpyBackend
from gpuclust.backends.cuda.kernels import C_TYPES, PLANAR, REDUCTIONS, STORE_PAIRS, SUM_PAIRS, Variant
from gpuclust.backends.graph import SUMMED_IN_ORDER, Batches, Graph
from gpuclust.inputs.forms import Form
from gpuclust.inputs.points import FLOAT32, FLOAT64, Points
from gpuclust.runtime.workspace import Array, HostArray, to_host

# Ragged in rows and in features, with a group of one row, one that holds a whole tile, and more than one span.
OFFSETS = np.array([0, 1, 4, 263, 269])
CHECK_FEATURES = 133
# The distance from the centroid of each 64 rows in `_make_aligned_case`.
ALIGNED_RADII = 1, 0.45, 0.53, 0.6, 0.66, 0.77, 0.84


class KernelCheckError(RuntimeError):
    """A kernel gave a wrong answer on this GPU."""


def _hard_case(values: HostArray) -> HostArray:
    """Rows on which tensor cores err the most: flat ones, and ones with a spike in every 16 features, whose rounding
    errors line up; pairs from barely trusted down to copies; all far from the origin. Last, one beyond float16."""
    n, d = values.shape
    rng, shapes = np.random.default_rng(1), np.stack([np.ones(d), np.where(np.arange(d) % 16, 1e-3, 4)])
    hard = rng.normal(size=(n, 1)) * shapes[np.arange(n) // 64 % 2] + 1e-3 * values
    hard[1::8] = hard[:-1:8] + np.geomspace(1e-8, 1e-2, len(hard[1::8]))[:, None] * values[1::8]
    hard[-1] += 1e3
    return (hard + 20) * 2.0**38


def _make_aligned_case(feature_count: int) -> tuple[HostArray, HostArray]:
    """Return two groups of rows on the same two lines through their centroids, and the groups' offsets.

    The pair kernels recompute most of `_hard_case` from differences. Here each 64 rows of the second group are closer
    to the first, so that some are at the limit of what is accepted from a product whose rounding errors line up.
    """
    shapes = np.stack([np.ones(feature_count), np.where(np.arange(feature_count) % 16, 1e-3, 4)])
    jitter = np.random.default_rng(2).uniform(0.98, 1, 32 * len(ALIGNED_RADII))
    radii = np.outer(np.repeat(ALIGNED_RADII, 32) * jitter, [1, -1]).reshape(-1, 1)
    return (radii * shapes[np.arange(len(radii)) // 32 % 2] + 3) * 2.0**40, np.array([0, 64, len(radii)])


def _run_aligned_case(backend: Backend, variant: Variant, feature_count: int) -> Array:
    values, offsets = _make_aligned_case(feature_count)
    dtype = FLOAT64 if isinstance(backend, NumpyBackend) else FLOAT32
    points = Points(backend.asarray(values.astype(FLOAT32).astype(dtype)), Form.EUCLIDEAN, dtype)
    if variant.kernel == STORE_PAIRS:
        return backend.tile(points.take(slice(offsets[1])), points.take(slice(offsets[1], None)))
    rows = np.arange(offsets[1], offsets[2])
    return backend.sums(points, offsets, backend.asarray(rows), backend.asarray(np.zeros_like(rows)))


def _run(backend: Backend, variant: Variant, feature_count: int) -> list[HostArray]:
    place = backend.asarray
    values = np.random.default_rng(0).normal(size=(OFFSETS[-1], feature_count))
    results: Any
    if variant.kernel == "reduce_ranges":
        reduction: Any = next(key for key, name in REDUCTIONS.items() if (name,) == variant.arguments)
        return [to_host(backend.reduce_ranges(place(values[:, :3] ** 2), place(OFFSETS), reduction))]

    dtype = next(key for key, name in C_TYPES.items() if name == variant.arguments[0])
    if variant.kernel == "tally":
        tally = backend.tally(place(OFFSETS), place(np.arange(len(values)) * 7 % 50), place(values[:, 0] ** 2))
        return [to_host(tally(place(values[:, :3].astype(dtype) ** 2)))]

    assert variant.form is not None
    values = values.round() if variant.form is Form.HAMMING else values
    if variant.uses_tensor_cores:
        values = _hard_case(values)
    elif variant.is_special:
        values = values[:, : 2 if PLANAR in variant.arguments else int(variant.arguments[-1])]
    # The reference works in float64, so that all of the tolerance is the kernel's.
    wide = FLOAT64 if isinstance(backend, NumpyBackend) else dtype
    points = Points(place(values.astype(dtype).astype(wide, order="C")), variant.form, wide, unit=0.5)
    weighted = replace(points, weights=place(1 + np.arange(len(values)) % 7 / 3))
    groups, rows = np.divmod(np.arange(0, (len(OFFSETS) - 1) * len(values), 7), len(values))
    if variant.kernel == "tile":
        results = [backend.tile(points.take(slice(130)), points)]
    elif variant.kernel == STORE_PAIRS:
        results = [backend.tile(left, points) for left in (points, points.take(slice(130)))]
    elif variant.kernel == "sums":
        results = [backend.sums(each, OFFSETS, place(rows), place(groups)) for each in (points, weighted)]
    elif variant.kernel in ("group_means", SUM_PAIRS):
        results = [found for each in (points, weighted) for found in backend.group_means(each, OFFSETS)]
    elif variant.kernel == "neighbors":
        everyone, cores = np.arange(len(values)), np.abs(values[:, 0]) * np.median(points.form.lengths(np, values)) * 2
        graph = Graph(*map(place, (everyone // 3, everyone[::-1].copy(), everyone // 100, cores)))
        ranges = OFFSETS[[0, 2, 2]], OFFSETS[[1, 3, 4]], np.array([0, 2, 3])
        asked = everyone, np.full(len(values), np.inf), np.array([0, 135, len(values)]), *ranges
        batches = Batches(*map(place, asked))
        results = backend.neighbors(points, graph, batches, 3)
    else:
        starts, stops, results = OFFSETS[groups], OFFSETS[groups + 1], []
        for greatest in (False, True):
            distances, columns = map(
                to_host, backend.extremes(points, place(rows), place(starts), place(stops), greatest)
            )
            # Near copies may swap places, so a column is judged by its distance.
            ends = (to_host(points.values).astype(FLOAT64).take(each, 0, mode="clip") for each in (rows, columns))
            results += [
                distances,
                variant.form.lengths(np, next(ends) - next(ends)),
                (starts <= columns) & (columns < stops),
            ]
    if variant.kernel in (SUM_PAIRS, STORE_PAIRS) and variant.uses_tensor_cores and "double" not in variant.arguments:
        results.append(_run_aligned_case(backend, variant, feature_count))
    return [to_host(result) for result in results]


def check(unchecked: Backend, variant: Variant, feature_count: int = CHECK_FEATURES) -> None:
    """Raise unless ``unchecked``, a CUDA backend that does not itself call this, agrees with NumPy on ``variant``."""
    with NumpyBackend() as reference:
        expected = _run(reference, variant, feature_count)
    tolerance = 1e-5 if variant.arguments[0] == C_TYPES[FLOAT32] else 1e-11
    if variant.kernel in (SUM_PAIRS, STORE_PAIRS):
        # A silhouette has the errors of two means, so each may have half of the documented error.
        tolerance = (1e-5 if variant.arguments[0] == C_TYPES[FLOAT32] else 1e-9) / (
            2 if variant.kernel == SUM_PAIRS else 1
        )
    if variant.kernel == "neighbors" and variant.form in SUMMED_IN_ORDER:
        tolerance = 0
    for found, right in zip(_run(unchecked, variant, feature_count), expected, strict=True):
        if not np.allclose(found, right, rtol=tolerance, atol=0):
            raise KernelCheckError(
                f"The CUDA kernel {variant} disagrees with NumPy on this GPU, so its results are not used. "
                'Pass backend="numpy", and please report this with your GPU, driver and CuPy versions.'
            )
