"""The backend's Euclidean operations with each pair computed once, on `TiledGroups`."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from gpuclust.backends.base import Costs, GroupMeans
from gpuclust.backends.cpu.tasks import pack, run_cuts
from gpuclust.backends.cuda.device import DeviceModel
from gpuclust.backends.cuda.kernels import TILE, Variant
from gpuclust.backends.cuda.tiled_groups import (
    SETUP_CALLS,
    Launcher,
    TiledGroups,
    compute_offsets,
    count_tile_pairs,
    count_tiles,
    estimate_tile_pair_ns,
)
from gpuclust.inputs.forms import Form
from gpuclust.inputs.points import FLOAT32, FLOAT64, Points
from gpuclust.runtime.workspace import Array, HostArray, to_host

# Planning one pair of groups on the host, in nanoseconds.
GROUP_PAIR_NS = 100
# Building one tile of records and reading its sums, relative to computing one pair of tiles.
RECORD_COST_RATIO = 4
# Recomputing one pair, and all pairs, relative to computing them from split float16 products.
RECOMPUTE_COST_RATIO, MAX_RECOMPUTE_SLOWDOWN = 100, 8
# Rows in each sample of `estimate_inexact_fraction`, and its array operations.
SAMPLE_ROWS, SAMPLE_CALLS = 256, 50
# About what compute_max_radius_ratio in kernels/recompute_pairs.cuh returns for a float32 matrix.
TYPICAL_RADIUS_RATIO = 3.5


def estimate_setup_ns(costs: Costs, points: Points) -> float:
    return SETUP_CALLS * costs.call + len(points) * (points.n_features + 20) * costs.entry


def estimate_all_pairs_ns(backend: Launcher, variant: Variant, points: Points, offsets: HostArray) -> float:
    """Return the time of `compute_group_means`, without its setup."""
    tile_count, group_count = int(count_tiles(offsets).sum()), len(offsets) - 1
    tile_pairs = tile_count * ((tile_count + 1) / 2 + RECORD_COST_RATIO * group_count)
    tile_pair_ns = estimate_tile_pair_ns(backend.device_model, variant, points.n_features)
    return tile_pairs * tile_pair_ns + group_count**2 / 2 * GROUP_PAIR_NS


def _merge_means(backend: Launcher, result: GroupMeans, sums: Array, masses: Array, own: Array, first: int) -> None:
    """Update ``result`` in place from ``sums``, whose rows are the groups from ``first`` on.

    ``own`` is the group of each column, and ``masses`` has one entry for each row.
    """
    xp = backend.xp
    is_own = xp.arange(first, first + len(sums))[:, None] == own
    result.own_sum[:] += xp.where(is_own, sums, 0.0).sum(axis=0)
    means = xp.where(is_own, xp.inf, sums / masses[:, None])
    minimum = means.min(axis=0)
    xp.copyto(result.closest, first + means.argmin(axis=0), where=minimum < result.least_mean)
    xp.minimum(result.least_mean, minimum, out=result.least_mean)


def _split_group_pairs(padded_sizes: HostArray, max_records: int) -> Iterator[tuple[range, range]]:
    """Yield pairs of ranges of groups that cover each unordered pair of groups once, in lexicographic order.

    Each needs at most ``max_records`` records, unless it is a single pair of groups.
    """
    group_count = len(padded_sizes)
    record_counts = padded_sizes[::-1].cumsum()[::-1] + padded_sizes * np.arange(group_count)[::-1]
    for first, stop in pack(record_counts, max_records):
        yield (batch := range(first, stop)), batch
        later_counts = len(batch) * padded_sizes[stop:] + padded_sizes[first:stop].sum()
        for later_first, later_stop in pack(later_counts, max_records):
            yield batch, range(stop + later_first, stop + later_stop)


def compute_group_means(backend: Launcher, variant: Variant, points: Points, offsets: HostArray) -> GroupMeans:
    """Compare every point with every group.

    Two ranges of groups give two rectangles of sums, from the points of each range to the groups of the other. Each
    point meets the groups in ascending order, so the first of equal means is kept.
    """
    xp, tiled, group_count = backend.xp, TiledGroups(backend, variant, points, offsets), len(offsets) - 1
    sizes, padded_offsets = np.diff(offsets), TILE * tiled.tile_offsets
    padded_count = int(padded_offsets[-1])
    own = backend.owners(tiled.padded_offsets, padded_count)
    result = GroupMeans(xp.zeros(padded_count), xp.full(padded_count, xp.inf), xp.zeros(padded_count, np.int64))
    for earlier, later in _split_group_pairs(np.diff(padded_offsets), backend.most_entries):
        rectangles = [(earlier, later)] if earlier == later else [(earlier, later), (later, earlier)]
        grids = [np.reshape(np.meshgrid(*ranges, indexing="ij"), (2, -1)) for ranges in rectangles]
        targets, sources = np.concatenate(grids, axis=1)
        records, first_records = tiled.build_records(sources, targets)

        keys = targets * group_count + sources
        forward = np.flatnonzero(sources >= targets)
        backward = keys.searchsorted(sources[forward] * group_count + targets[forward])
        sides = np.stack([forward, backward])
        pair_count = float(sizes[sources] @ sizes[targets])
        sums = tiled.compute_distance_sums(records, sources[sides], first_records[sides], pair_count)

        for target_range, source_range in rectangles:
            columns = slice(int(padded_offsets[source_range.start]), int(padded_offsets[source_range.stop]))
            size = len(target_range) * (columns.stop - columns.start)
            rectangle, sums = sums[:size].reshape(len(target_range), -1), sums[size:]
            block = GroupMeans(*(array[columns] for array in result))
            masses = tiled.masses[target_range.start : target_range.stop]
            _merge_means(backend, block, rectangle, masses, own[columns], target_range.start)
    shifts = (tiled.padded_offsets - tiled.offsets)[backend.owners(tiled.offsets, len(points))]
    padded_positions = xp.arange(len(points)) + shifts
    return GroupMeans(*(array[padded_positions] for array in result))


class RequestPlan:
    """Decides which requests of `Backend.sums` are computed as whole pairs of groups.

    A *run* is all requests from the rows of one group to one target group. A pair of groups is computed whole, which
    serves up to two runs, if that takes less time than their requests do one by one.
    """

    def __init__(
        self, backend: Launcher, variant: Variant, points: Points, offsets: HostArray, rows: Array, groups: Array
    ) -> None:
        self._backend, self._variant, self._points, self._offsets, self._rows = backend, variant, points, offsets, rows
        group_count, costs = len(offsets) - 1, backend.device_model.estimate_costs(points)
        keys = groups * group_count + backend.xp.searchsorted(backend.asarray(offsets[1:]), rows, side="right")
        run_offsets = run_cuts(keys)
        self._starts, run_keys = to_host(backend.xp.stack([run_offsets[:-1], keys[run_offsets[:-1]]]))
        self._lengths = np.diff(self._starts, append=len(rows))
        self._targets, self._sources = np.divmod(run_keys, group_count)

        pair_keys = np.maximum(self._sources, self._targets) * group_count + np.minimum(self._sources, self._targets)
        pair_keys, self._run_pairs = np.unique(pair_keys, return_inverse=True)
        self._pairs = np.stack(np.divmod(pair_keys, group_count))
        self._pair_counts = np.bincount(self._run_pairs, self._lengths * np.diff(offsets)[self._targets])
        tile_counts = count_tiles(offsets)
        self._record_tiles = tile_counts[self._pairs].sum(axis=0)
        tile_pairs = count_tile_pairs(tile_counts, *self._pairs) + RECORD_COST_RATIO * self._record_tiles
        tile_pair_ns = estimate_tile_pair_ns(backend.device_model, variant, points.n_features)
        self.savings_ns = self._pair_counts * costs.pair - tile_pairs * tile_pair_ns
        """For each pair of groups. It may be negative."""

    def _list_requests(self, runs: HostArray) -> tuple[Array, Array]:
        """Return the indices of the requests in ``runs``, and for each its index into ``runs``."""
        backend, offsets = self._backend, compute_offsets(self._lengths[runs])
        run_indices = backend.owners(backend.asarray(offsets), int(offsets[-1]))
        shifts = backend.asarray(self._starts[runs] - offsets[:-1])
        return backend.xp.arange(int(offsets[-1])) + shifts[run_indices], run_indices

    def compute_sums(self, is_selected: HostArray, sum_requests: Callable[[Array], Array]) -> Array:
        """Compute the selected pairs of groups whole. ``sum_requests`` takes the indices of all other requests."""
        backend, selected = self._backend, np.flatnonzero(is_selected)
        tiled, result = (
            TiledGroups(backend, self._variant, self._points, self._offsets, self._pairs[:, selected]),
            backend.xp.empty(len(self._rows)),
        )
        for first, stop in pack(TILE * self._record_tiles[selected], backend.most_entries):
            batch = selected[first:stop]
            groups = self._pairs[:, batch]
            records, first_records = tiled.build_records(groups.reshape(-1), groups[::-1].reshape(-1))
            first_records = first_records.reshape(2, -1)
            # Both directions of a group that is paired with itself add to the same sums.
            first_records[1] = np.where(groups[0] == groups[1], *first_records)
            sums = tiled.compute_distance_sums(records, groups, first_records, float(self._pair_counts[batch].sum()))

            runs = np.flatnonzero(np.isin(self._run_pairs, batch))
            sides = (self._sources[runs] < self._targets[runs]).astype(int)
            shifts = TILE * first_records[sides, batch.searchsorted(self._run_pairs[runs])]
            shifts -= self._offsets[self._sources[runs]]
            requests, run_indices = self._list_requests(runs)
            result[requests] = sums[self._rows[requests] + backend.asarray(shifts)[run_indices]]
        if not is_selected.all():
            requests, _ = self._list_requests(np.flatnonzero(~is_selected[self._run_pairs]))
            result[requests] = sum_requests(requests)
        return result


def estimate_matrix_ns(device_model: DeviceModel, variant: Variant, rows: Points, columns: Points) -> float:
    """Return the time of `compute_distance_matrix`, without its setup, if no pair must be recomputed."""
    row_tiles, column_tiles = -(-len(rows) // TILE), -(-len(columns) // TILE)
    tile_pairs = row_tiles * column_tiles / (2 if rows is columns else 1) + RECORD_COST_RATIO * (
        row_tiles + column_tiles
    )
    return tile_pairs * estimate_tile_pair_ns(device_model, variant, rows.n_features)


def estimate_inexact_fraction(backend: Launcher, rows: Points, columns: Points) -> float:
    """Return the fraction of pairs that split float16 products leave to be recomputed, from a sample."""
    xp, samples = backend.xp, []
    # The two samples start at different rows, so that they do not pair each row with itself.
    for points, start in (rows, 0), (columns, 1):
        sample = points.values[start % len(points) :: max(1, len(points) // SAMPLE_ROWS)].astype(FLOAT64)
        samples.append((sample, Form.EUCLIDEAN.lengths(xp, sample - sample.sum(axis=0) / len(sample))))
    (left, left_radii), (right, right_radii) = samples
    left, right = left - left[:1], right - left[:1]
    squares = Form.SQUARED.lengths(xp, left)[:, None] + Form.SQUARED.lengths(xp, right) - 2 * left @ right.T
    return int(xp.count_nonzero(left_radii[:, None] * right_radii > TYPICAL_RADIUS_RATIO * squares)) / squares.size


def select_matrix_arithmetic(backend: Launcher, variant: Variant, rows: Points, columns: Points) -> Variant:
    """Return ``variant``, which splits float32 points into float16, or its float64 counterpart if that is faster.

    Unlike a sum, a matrix needs each distance to be accurate. In clustered data, recomputing the close pairs then
    takes longer than float64 products do on a GPU that has fast ones.
    """
    wide = Variant.from_pair_kernel(variant.kernel, FLOAT32, FLOAT64, rows.n_features)
    split_ns, wide_ns = (
        estimate_matrix_ns(backend.device_model, candidate, rows, columns) for candidate in (variant, wide)
    )
    if wide_ns - split_ns < SAMPLE_CALLS * backend.device_model.estimate_costs(rows).call:
        return wide
    if wide_ns > MAX_RECOMPUTE_SLOWDOWN * split_ns:
        return variant
    slowdown = 1 + RECOMPUTE_COST_RATIO * estimate_inexact_fraction(backend, rows, columns)
    return wide if wide_ns < slowdown * split_ns else variant


def compute_distance_matrix(backend: Launcher, variant: Variant, rows: Points, columns: Points) -> Array:
    """Return the distances in the user's units. If ``rows is columns``, the matrix is exactly symmetric."""
    xp, shape = backend.xp, (len(rows), len(columns))
    values = rows.values if rows is columns else xp.concatenate([rows.values, columns.values])
    offsets, groups = np.unique([0, len(rows), len(values)]), np.array([[0], [0 if rows is columns else 1]])
    tiled = TiledGroups(backend, variant, replace(rows, values=values, weights=None), offsets)
    records, first_records = tiled.build_records(groups[:, 0], groups[::-1, 0])
    matrix = xp.empty(shape, values.dtype)
    tiled.launch_pairs(records, groups, first_records[:, None], matrix.size, *shape, rows.unit, matrix)
    return matrix
