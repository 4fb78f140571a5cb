"""The host side of the kernels that compute each Euclidean pair once. ``kernels/group_tiles.cuh`` has the layout."""

from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np

from gpuclust.backends.base import Reduction, Tally
from gpuclust.backends.cuda.device import DeviceModel
from gpuclust.backends.cuda.kernels import DTYPES, TILE, Variant
from gpuclust.inputs.points import FLOAT32, FLOAT64, Points
from gpuclust.runtime.workspace import Array, HostArray

# Bytes of one point in one OperandStep, and values of one point in TileRecords, of which the last is its scale.
STEP_BYTES, RECORD_VALUES = 64, 5
# Fields of PointSummary.
SUMMARY_VALUES = 4
# Threads of the kernels that handle each point of a tile with one quad.
SETUP_THREADS = 4 * TILE
# More column tiles in a block amortize its startup, and lengthen its float32 sums.
MAX_TILES_PER_BLOCK = 16
# Blocks in flight times this many keep the last, partial wave a small fraction of a launch.
MIN_WAVES = 8
# Array operations in TiledGroups and in one batch of pairs, for the cost model.
SETUP_CALLS = 40


class Launcher(Protocol):
    """The part of the CUDA backend that this module uses."""

    xp: Any
    device_model: DeviceModel

    @property
    def most_entries(self) -> int: ...
    def asarray(self, array: Array) -> Array: ...
    def owners(self, cuts: Array, count: int) -> Array: ...
    def pad_features(self, values: Array) -> Array: ...
    def reduce_ranges(self, values: Array, cuts: Array, reduction: Reduction) -> Array: ...
    def tally(self, cuts: Array, members: Array, weights: Array | None = None) -> Tally: ...
    def launch_unverified(self, variant: Variant, grid: tuple[int, ...], threads: int, *arguments: Any) -> None: ...
    def split_launches(self, count: int, total_ns: float, multiple: int, progress_units: float) -> Iterator[slice]: ...


def compute_offsets(counts: HostArray) -> HostArray:
    """Return the boundaries of consecutive ranges of lengths ``counts``."""
    return np.concatenate([[0], counts.cumsum()])


def concatenate_ranges(starts: HostArray, counts: HostArray) -> HostArray:
    """Return ``starts[i]:starts[i] + counts[i]`` for all ``i``, end to end."""
    offsets = compute_offsets(counts)
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], counts)


def count_tiles(offsets: HostArray) -> HostArray:
    return -(-np.diff(offsets) // TILE)


def count_tile_pairs(tile_counts: HostArray, row_groups: HostArray, column_groups: HostArray) -> HostArray:
    """Return the number of tile pairs that the kernels compute for each pair of groups."""
    row_tiles, column_tiles = tile_counts[row_groups], tile_counts[column_groups]
    return np.where(row_groups == column_groups, row_tiles * (row_tiles + 1) // 2, row_tiles * column_tiles)


def estimate_tile_pair_ns(device_model: DeviceModel, variant: Variant, feature_count: int) -> float:
    return TILE * TILE * device_model.estimate_tiled_pair_ns(feature_count, DTYPES[variant.arguments[1]] == FLOAT32)


class TiledGroups:
    """Points sorted by group, each group padded to whole tiles and stored as tensor-core operands about its centroid.

    A *record* belongs to one padded position and one target group. Records come in tiles too, so a point's record has
    the index ``TILE * first record tile of its group + its index in the group``.
    """

    def __init__(
        self,
        backend: Launcher,
        variant: Variant,
        points: Points,
        offsets: HostArray,
        used_groups: HostArray | None = None,
    ) -> None:
        """Groups that are not among ``used_groups``, if it is given, get no tiles."""
        xp, point_count = backend.xp, len(points)
        self._backend, self._variant, self._dtype = backend, variant, DTYPES[variant.arguments[1]]
        self._feature_count, self._sizes = points.n_features, np.diff(offsets)
        self.tile_counts = count_tiles(offsets)
        if used_groups is not None:
            self.tile_counts *= np.isin(np.arange(len(self._sizes)), used_groups)
        self.tile_offsets = compute_offsets(self.tile_counts)
        tile_count = int(self.tile_offsets[-1])

        tile_groups = np.repeat(np.arange(len(self._sizes)), self.tile_counts)
        first_points = offsets[tile_groups] + TILE * (np.arange(tile_count) - self.tile_offsets[tile_groups])
        point_counts = np.minimum(offsets[tile_groups + 1] - first_points, TILE)
        tiles = backend.asarray(np.stack([first_points, point_counts, tile_groups], axis=1))
        self.offsets, self.padded_offsets = backend.asarray(np.stack([offsets, TILE * self.tile_offsets]))

        values, weights = backend.pad_features(points.values), points.weights
        self.masses = (
            backend.asarray(self._sizes.astype(FLOAT64))
            if weights is None
            else backend.reduce_ranges(weights, self.offsets, "sum")
        )
        coordinate_sums = backend.tally(self.offsets, xp.arange(point_count), weights)(values)
        centroids = (coordinate_sums / self.masses[:, None]).astype(values.dtype)

        is_inline, step_length = not variant.uses_tensor_cores, STEP_BYTES // self._dtype.itemsize
        step_count = 0 if is_inline else -(-points.n_features // step_length)
        operands = xp.empty(max(1, tile_count * step_count * TILE * step_length), self._dtype)
        summaries = xp.empty((tile_count * TILE, SUMMARY_VALUES), FLOAT64)
        self._layout = values, values.shape[1], tiles, centroids, step_count
        # Without weights, any float64 array fills that parameter.
        weight_arguments = (self.masses, 0) if weights is None else (weights, point_count)
        self._launch_setup("build_operands", tile_count, *weight_arguments, operands, summaries)
        self._record_inputs = summaries, backend.reduce_ranges(summaries, self.padded_offsets, "sum")
        self._pair_inputs = values, values.shape[1], tiles, operands, step_count

    def _launch_setup(self, kernel: str, tile_count: int, *arguments: Any) -> None:
        variant = Variant(kernel, self._variant.arguments[:2])
        self._backend.launch_unverified(variant, (tile_count,), SETUP_THREADS, *self._layout, *arguments)

    def build_records(self, source_groups: HostArray, target_groups: HostArray) -> tuple[Array, HostArray]:
        """Return the records of each source group for its target group, end to end, and the first tile of each."""
        backend, counts = self._backend, self.tile_counts[source_groups]
        tiles = concatenate_ranges(self.tile_offsets[source_groups], counts)
        targets = backend.asarray(np.stack([tiles, np.repeat(target_groups, counts)], axis=1))
        records = backend.xp.empty((len(tiles), RECORD_VALUES * TILE), self._dtype)
        self._launch_setup("build_records", len(tiles), targets, *self._record_inputs, records)
        return records, compute_offsets(counts)[:-1]

    def launch_pairs(
        self, records: Array, groups: HostArray, first_records: HostArray, progress_units: float, *arguments: Any
    ) -> None:
        """Run the variant on pairs of groups.

        ``groups`` and ``first_records`` have shape (2, pair count): the side of the rows, then that of the columns.
        """
        backend, device_model = self._backend, self._backend.device_model
        tile_counts, tile_pair_count = self.tile_counts[groups], int(count_tile_pairs(self.tile_counts, *groups).sum())
        wave = 2 * device_model.processor_count
        tiles_per_block = max(1, min(MAX_TILES_PER_BLOCK, tile_pair_count // (MIN_WAVES * wave)))
        block_offsets = compute_offsets(tile_counts[0] * -(-tile_counts[1] // tiles_per_block))
        row_side, column_side = np.stack([self.tile_offsets[groups], tile_counts, first_records], axis=2)
        pairs = backend.asarray(np.column_stack([block_offsets[:-1], row_side, column_side]))
        total_ns = tile_pair_count * estimate_tile_pair_ns(device_model, self._variant, self._feature_count)
        thread_count = 32 * self._dtype.itemsize
        for blocks in backend.split_launches(int(block_offsets[-1]), total_ns, wave, progress_units):
            inputs = *self._pair_inputs, records, pairs, len(pairs), blocks.start, tiles_per_block
            backend.launch_unverified(self._variant, (blocks.stop - blocks.start,), thread_count, *inputs, *arguments)

    def compute_distance_sums(
        self, records: Array, groups: HostArray, first_records: HostArray, progress_units: float
    ) -> Array:
        """Return for each record the weighted sum of distances from its point to its target group, as float64."""
        sums = self._backend.xp.zeros((len(records), TILE), np.int64)
        self.launch_pairs(records, groups, first_records, progress_units, sums)
        return (sums.astype(FLOAT64) / records[:, -TILE:]).reshape(-1)
