"""The backend's operations as launches of the kernels."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, Self

import cupy
import numpy as np

from gpuclust.backends.base import Costs, GroupMeans, Nearest, Reduction, Tally
from gpuclust.backends.cpu.neighbors import neighbors
from gpuclust.backends.cpu.patch import Scratch
from gpuclust.backends.cuda import streaming, symmetric
from gpuclust.backends.cuda.kernels import (
    C_TYPES,
    REDUCTIONS,
    SUM_PAIRS,
    TENSOR_FEATURES,
    TILE,
    Variant,
)
from gpuclust.backends.cuda.launch import launch
from gpuclust.backends.cuda.streaming import Ranges, is_away
from gpuclust.backends.cuda.variant_selection import VariantSelector
from gpuclust.backends.graph import Batches, Graph, Neighbors
from gpuclust.backends.retry import must_stream, register_device
from gpuclust.backends.streamed_nearest import StreamedNearest
from gpuclust.inputs.forms import Form
from gpuclust.inputs.points import FLOAT32, Points
from gpuclust.inputs.rows import Rows
from gpuclust.runtime.memory import gibibytes
from gpuclust.runtime.workspace import Array, HostArray, Workspace, is_on_gpu, slices, to_host

# These three are as in kernels/layout.cuh and kernels/ranges.cuh.
THREADS, RANGE_THREADS, VECTOR_BYTES = 256, 256, 16

# Blocks per multiprocessor that fill a card, and even out blocks of unequal length.
BLOCKS_PER_PROCESSOR = 8
# Longer launches waste less at their ends; shorter ones let Ctrl-C, progress and a display's watchdog through.
LONGEST_LAUNCH_NS = 1e8
# `cupy.asarray` copies through pinned host memory, which its pool then keeps. Larger arrays are copied directly.
MAX_PINNED_BYTES = 2**22
# A table on the card is there as it came, scaled (under cosine in float64), and sorted.
COPIES = 5


def _tiles(length: int) -> int:
    return -(-length // TILE)


def _padded(values: Array) -> Array:
    """Each point as whole, aligned vectors. The zeros add nothing to any distance."""
    n, d = values.shape
    spare = -d % (VECTOR_BYTES // values.itemsize)
    if not spare and values.data.ptr % VECTOR_BYTES == 0:
        return values
    wider = cupy.zeros((n, d + spare), values.dtype)
    wider[:, :d] = values
    return wider


def _joined(parts: list[Array]) -> Array:
    return parts[0] if len(parts) == 1 else cupy.concatenate(parts)


def _weights(points: Points) -> tuple[Array, int]:
    """A kernel's two arguments for them. Where there are none, any array of the right type stands in."""
    return (points.values, 0) if points.weights is None else (points.weights.astype(points.values.dtype), len(points))


class CudaBackend(VariantSelector):
    name = "cuda"
    xp = cupy
    workers = 1
    preferred_entries = 2**27
    pad_features = staticmethod(_padded)
    launch_unverified = staticmethod(launch)

    def __init__(self, device: Any = None, *, on_trial: Variant | None = None) -> None:
        super().__init__(device, on_trial=on_trial)
        self._must_stream = must_stream.get()
        self._full_grid = BLOCKS_PER_PROCESSOR * self.device_model.processor_count

    def __enter__(self) -> Self:
        self._held.enter_context(cupy.cuda.Device(self._device_id))
        register_device(self._device_id)
        Workspace.__enter__(self)
        return self

    def asarray(self, array: Array) -> Array:
        register_device(self._device_id)
        if is_on_gpu(array):
            return cupy.asarray(array)
        array = array.astype(np.float64 if array.itemsize > 8 else array.dtype.newbyteorder("="), copy=False)
        if array.nbytes <= MAX_PINNED_BYTES:
            return cupy.asarray(array)
        is_transposed = array.flags.f_contiguous
        source = np.ascontiguousarray(array.T if is_transposed else array)
        result = cupy.empty(source.shape, source.dtype)
        result.set(source, stream=cupy.cuda.get_current_stream())
        return result.T if is_transposed else result

    def map[Item, Result](self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        return map(function, items)

    def owners(self, cuts: Array, count: int) -> Array:
        return cupy.searchsorted(cuts[1:], cupy.arange(count), side="right")

    def describe(self) -> str:
        name = cupy.cuda.runtime.getDeviceProperties(self._device_id)["name"].decode()
        return f"{name}, with {gibibytes(self.free_memory())} free"

    def costs(self, points: Points) -> Costs:
        return self.device_model.estimate_costs(points)

    def estimate_group_costs(self, points: Points, offsets: HostArray) -> Costs:
        costs = self.costs(points)
        if (variant := self._find_pair_variant(SUM_PAIRS, points)) is None:
            return costs
        point_count = int(offsets[-1])
        setup_ns = symmetric.estimate_setup_ns(costs, points)
        pair_ns = 2 * (symmetric.estimate_all_pairs_ns(self, variant, points, offsets) + setup_ns) / point_count**2
        return costs._replace(pair=pair_ns, shares_mirrors=True) if pair_ns < 2 * costs.pair else costs

    def is_symmetric(self, points: Points) -> bool:
        if points.form is not Form.EUCLIDEAN or is_away(points):
            return points.form is not Form.EUCLIDEAN
        uses_ordered_products = points.values.dtype == FLOAT32 and points.n_features in TENSOR_FEATURES
        return not uses_ordered_products or self._select_matrix_variant(points, points) is not None

    def free_memory(self) -> int:
        with cupy.cuda.Device(self._device_id) as device:
            pool = cupy.get_default_memory_pool()
            free_bytes = device.mem_info[0] + pool.free_bytes()
            return int(min(free_bytes, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free_bytes)

    def streams(self, size: int, is_mapped: bool) -> bool:
        return size > self.memory and (self._must_stream or COPIES * size + self.memory > self.free_memory())

    def try_out(self) -> None:
        """Raise unless CuPy can compile and run a kernel, and multiply matrices."""
        with self:
            self.trust(Variant.of("group_means", FLOAT32, Form.EUCLIDEAN))
            (cupy.ones((2, 2)) @ cupy.ones((2, 2))).get()

    def _launch(self, variant: Variant, grid: tuple[int, ...], threads: int, *arguments: Any) -> None:
        self.trust(variant)
        self.launch_unverified(variant, grid, threads, *arguments)

    def split_launches(self, count: int, total_ns: float, multiple: int, progress_units: float) -> Iterator[slice]:
        """Cut ``count`` items, which take ``total_ns``, into launches of a whole ``multiple`` of items.

        The host waits for each launch of long work, so that progress is accurate and Ctrl-C has no queue to wait for.
        """
        step = multiple * max(1, int(LONGEST_LAUNCH_NS * count / (multiple * total_ns)))
        for start in range(0, count, step):
            yield slice(start, stop := min(start + step, count))
            if total_ns > LONGEST_LAUNCH_NS / 2:
                cupy.cuda.get_current_stream().synchronize()
            self.progress.advance(progress_units * (stop - start) / count)

    def _split_rows(self, points: Points, row_count: int, pair_count: float) -> Iterator[slice]:
        """A partial wave of blocks takes as long as a whole one, so launches have whole waves if one is short enough.

        Otherwise they have fewer rows, and the kernel must spread the columns over blocks.
        """
        total_ns, wave = self.costs(points).pair * pair_count, 2 * TILE * self.device_model.processor_count
        multiple = wave if total_ns * wave / row_count <= LONGEST_LAUNCH_NS else TILE
        return self.split_launches(row_count, total_ns, multiple, pair_count)

    def _sharers(self, pairs: float, longest: int) -> int:
        """How many blocks share the columns of the same rows, so that none has over its share of a full card's work."""
        return max(1, min(math.ceil(longest * TILE * self._full_grid / pairs), _tiles(longest) // 2))

    def tile(self, rows: Points, columns: Points) -> Array:
        if is_away(rows) or is_away(columns):
            return streaming.tile(self, rows, columns)
        if (variant := self._select_matrix_variant(rows, columns)) is not None:
            if self._on_trial is None and variant.uses_tensor_cores and rows.precision == FLOAT32:
                fastest = symmetric.select_matrix_arithmetic(self, variant, rows, columns)
                variant = fastest if self._is_variant_usable(fastest, rows.n_features) else variant
            return symmetric.compute_distance_matrix(self, variant, rows, columns)
        dtype, right = rows.values.dtype, _padded(columns.values)
        result = cupy.empty((len(rows), len(columns)), rows.precision)
        units = rows.unit, rows.unit if rows.form is Form.SQUARED else 1.0
        # Distances that are computed in a wider type than the result's pass through a block of that type.
        for block in self.blocks(*result.shape) if dtype != result.dtype else [slice(0, len(rows))]:
            left = _padded(rows.values[block])
            out = result[block] if dtype == result.dtype else cupy.empty(result[block].shape, dtype)
            variant = self._variant("tile", rows, len(left), out.size)
            for launch_rows in self._split_rows(rows, len(left), out.size):
                row_count = launch_rows.stop - launch_rows.start
                grid = _tiles(row_count), min(_tiles(len(right)), -(-self._full_grid // _tiles(row_count)))
                arguments = left[launch_rows], row_count, right, len(right), rows.n_features, *units, out[launch_rows]
                self._launch(variant, grid, THREADS, *arguments)
            if dtype != result.dtype:
                result[block] = out
        return result

    def _by_requests(
        self, kernel: str, points: Points, ranges: Ranges, length: int | None, more: tuple[Any, ...], *results: type
    ) -> Iterator[list[Array]]:
        """Launch a kernel of requests. Yield its results, each with a line for every block that shared a request."""
        rows, starts, stops = ranges
        if length is None:
            pairs, length = cupy.stack([(lengths := stops - starts).sum(), lengths.max()]).tolist()
        else:
            pairs = length * len(rows)
        variant, values = self._variant(kernel, points, len(rows), pairs), _padded(points.values)
        for part in self._split_rows(points, len(rows), pairs):
            count = part.stop - part.start
            sharers = min(self._sharers(pairs * count / len(rows), length), -(-self.most_entries // count), 2**16 - 1)
            outputs = [cupy.empty((sharers, count), dtype) for dtype in results]
            arguments = values, points.n_features, rows[part], starts[part], stops[part], count
            self._launch(variant, (_tiles(count), sharers), THREADS, *arguments, *more, *outputs)
            yield outputs

    def sums(self, points: Points, offsets: HostArray, rows: Array, groups: Array) -> Array:
        cuts = self.asarray(offsets)
        ranges = rows, cuts[groups], cuts[groups + 1]
        if is_away(points):
            return streaming.sums(self, points, ranges, self._sums)
        variant = self._find_pair_variant(SUM_PAIRS, points)
        if variant is None or not self._is_planning_worthwhile(variant, points, offsets, ranges):
            return self._sums(points, ranges)
        plan = symmetric.RequestPlan(self, variant, points, offsets, rows, groups)
        is_selected = (plan.savings_ns > 0) | (self._on_trial is not None)
        if not (
            is_selected.any() and self._is_pair_variant_faster(variant, points, plan.savings_ns[is_selected].sum())
        ):
            return self._sums(points, ranges)
        starts, stops = ranges[1:]
        return plan.compute_sums(
            is_selected, lambda indices: self._sums(points, (rows[indices], starts[indices], stops[indices]))
        )

    def _is_planning_worthwhile(self, variant: Variant, points: Points, offsets: HostArray, ranges: Ranges) -> bool:
        """Return whether the requests are long enough to repay a `RequestPlan`, first by a bound from the host."""
        (rows, starts, stops), pair_ns = ranges, self.costs(points).pair
        planning_ns = min(len(rows), len(offsets) ** 2) * symmetric.GROUP_PAIR_NS
        max_pair_count = len(rows) * int(np.diff(offsets).max())
        return self._is_pair_variant_faster(
            variant, points, max_pair_count * pair_ns - planning_ns
        ) and self._is_pair_variant_faster(variant, points, float((stops - starts).sum()) * pair_ns - planning_ns)

    def _sums(self, points: Points, ranges: Ranges) -> Array:
        parts = self._by_requests("sums", points, ranges, None, _weights(points), np.float64)
        return _joined([shares.sum(axis=0) for (shares,) in parts])

    def group_means(self, points: Points, offsets: HostArray) -> GroupMeans:
        n, weights, pair_ns = len(points), points.weights, self.costs(points).pair
        if (variant := self._find_pair_variant(SUM_PAIRS, points)) is not None:
            savings_ns = n * n * pair_ns - symmetric.estimate_all_pairs_ns(self, variant, points, offsets)
            if self._is_pair_variant_faster(variant, points, savings_ns):
                return symmetric.compute_group_means(self, variant, points, offsets)
        cuts = self.asarray(offsets)
        masses = (
            (cuts[1:] - cuts[:-1]).astype(np.float64) if weights is None else self.reduce_ranges(weights, cuts, "sum")
        )
        if is_away(points):
            return self.means_by_sums(points, offsets, masses, cupy.arange(n), streaming.side_of(self, points))
        fixed = _padded(points.values), n, points.n_features, *_weights(points), cuts, masses
        result = GroupMeans(cupy.empty(n, np.float64), cupy.empty(n, np.float64), cupy.empty(n, np.int64))
        variant = self._variant("group_means", points, n, n * n)
        # One block visits all columns, so the shortest launch is one wave of blocks in one window of columns.
        wave, outputs = 2 * TILE * self.device_model.processor_count, (*result, cupy.empty(n, np.float64))
        for tiles in slices(_tiles(n), int(LONGEST_LAUNCH_NS / (pair_ns * wave * TILE))):
            start, stop = TILE * tiles.start, min(TILE * tiles.stop, n)
            window, pair_count = (start, stop, offsets.searchsorted(start, "right") - 1), n * (stop - start)
            for rows in self.split_launches(n, pair_count * pair_ns, wave, pair_count):
                row_count = rows.stop - rows.start
                arguments = *fixed, rows.start, row_count, *window, *(array[rows] for array in outputs)
                self._launch(variant, (_tiles(row_count),), THREADS, *arguments)
        return result

    def extremes(self, points: Points, rows: Array, starts: Array, stops: Array, greatest: bool) -> tuple[Array, Array]:
        if is_away(points):
            return streaming.extremes(self, points, (rows, starts, stops), greatest)
        return self.search(points.values, points, (rows, starts, stops), -1.0 if greatest else 1.0)

    def search(
        self, left: Array, points: Points, ranges: Ranges, sign: float, length: int | None = None
    ) -> tuple[Array, Array]:
        """As `extremes`, from rows of ``left``. Knowing the ``length`` of all ranges spares a wait for the device."""
        distances, columns, more = [], [], (_padded(left), sign)
        for values, places in self._by_requests("extremes", points, ranges, length, more, np.float64, np.int64):
            least = values[0] if len(values) == 1 else values.min(axis=0)
            distances.append(least if sign > 0 else -least)
            columns.append(
                places[0] if len(values) == 1 else cupy.where(values == least, places, len(points)).min(axis=0)
            )
        return _joined(distances), _joined(columns)

    def _by_ranges(self, variant: Variant, values: Array, more: tuple[Array, ...], cuts: Array, terms: int) -> Array:
        n_ranges = len(cuts) - 1
        result = cupy.empty((n_ranges, *values.shape[1:]), np.float64)
        # Enough threads for a result that each has some eight values, but no more than it takes to fill the card.
        wanted = min(terms // (8 * n_ranges), RANGE_THREADS * self._full_grid // result.size, RANGE_THREADS)
        team = 1 << max(0, wanted.bit_length() - 1)
        arguments = cupy.ascontiguousarray(values), *more, result.size // n_ranges, cuts, n_ranges, team, result
        self._launch(variant, (-(-result.size * team // RANGE_THREADS),), RANGE_THREADS, *arguments)
        return result

    def reduce_ranges(self, values: Array, cuts: Array, reduction: Reduction) -> Array:
        return self._by_ranges(Variant("reduce_ranges", (REDUCTIONS[reduction],)), values, (), cuts, len(values))

    def tally(self, cuts: Array, members: Array, weights: Array | None = None) -> Tally:
        more = members, cupy.ones(len(members)) if weights is None else weights

        def add_up(values: Array) -> Array:
            if isinstance(values, Rows):
                return streaming.tally(self, cuts, *more, values)
            return self._by_ranges(Variant("tally", (C_TYPES[values.dtype],)), values, more, cuts, len(members))

        return add_up

    def neighbors(self, points: Points, graph: Graph, batches: Batches, count: int) -> Neighbors:
        if points.form.measure is not None:
            # Its tiles come to the host in any case.
            on_host = replace(points, values=to_host(points.values))
            asked = Graph(*map(to_host, graph)), Batches(*map(to_host, batches))
            found = neighbors(self, Scratch(self.most_entries), on_host, *asked, count)
            return Neighbors(*map(self.asarray, found))
        n, cuts, ranges = len(points), batches.row_cuts, batches.range_cuts
        tiles = (cuts[1:] - cuts[:-1] + TILE - 1) // TILE
        ends = cupy.concatenate([cupy.zeros(1, np.int64), tiles.cumsum()])
        columns = cupy.concatenate([ends[:1], (batches.stops - batches.starts).cumsum()])[ranges]
        column_counts = columns[1:] - columns[:-1]
        n_blocks, swept, longest = cupy.stack([ends[-1], (column_counts * tiles).sum(), column_counts.max()]).tolist()
        owners = self.owners(ends, n_blocks)
        firsts = cuts[owners] + TILE * (cupy.arange(n_blocks) - ends[owners])
        lasts = cupy.minimum(firsts + TILE, cuts[owners + 1])
        blocks = cupy.ascontiguousarray(cupy.stack([firsts, lasts, ranges[owners], ranges[owners + 1]]).T)

        homes = cupy.zeros(n, np.int64) if graph.homes is None else graph.homes
        cores = cupy.zeros(n) if graph.cores is None else graph.cores
        given = graph.parts, graph.ranks, homes, cores, batches.rows, batches.limits, batches.starts, batches.stops
        arguments = _padded(points.values), points.n_features, *given
        result = Neighbors.none(len(batches.rows), count, cupy)
        variant = Variant.of("neighbors", points.values.dtype, points.form)
        # One block runs on one multiprocessor, so long ranges are visited in several windows of columns.
        pair_ns, processor_count = self.costs(points).pair, self.device_model.processor_count
        windows = slices(longest, max(TILE, int(LONGEST_LAUNCH_NS / (pair_ns * TILE * processor_count))))
        for window in windows:
            total_ns = pair_ns * TILE * min(swept, n_blocks * (window.stop - window.start))
            for launch_blocks in self.split_launches(
                n_blocks, total_ns, processor_count, len(batches.rows) / len(windows)
            ):
                outputs = window.start, window.stop, count, *result
                self._launch(
                    variant, (len(blocks[launch_blocks]),), THREADS, *arguments, blocks[launch_blocks], *outputs
                )
        return result

    def nearest(self, points: Points, error_below: float) -> Nearest:
        if is_away(points):
            return StreamedNearest(self, points, error_below)
        return _Nearest(self, Points(_padded(points.values), Form.SQUARED, points.values.dtype))


class _Nearest(Nearest):
    """The kernels work on differences or repair close pairs, and so lose nothing to cancellation."""

    def __init__(self, backend: CudaBackend, points: Points) -> None:
        self._backend, self._points = backend, points
        self._requests: dict[tuple[int, int], Ranges] = {}
        """Those of the last shape of centres, which stays the same for many steps."""

    def _as_points(self, centres: Array) -> Points:
        values = centres.astype(self._points.precision, order="C")
        return replace(self._points, values=_padded(values.reshape(-1, centres.shape[-1])))

    def squares(self, centres: Array) -> Array:
        return self._backend.tile(self._as_points(centres), self._points)

    def __call__(self, centres: Array) -> tuple[Array, Array]:
        (sets, k, _), n = centres.shape, len(self._points)
        if (sets, k) not in self._requests:
            requests = cupy.arange(sets * n)
            self._requests = {(sets, k): (requests % n, starts := requests // n * k, starts + k)}
        ranges = self._requests[sets, k]
        squares, columns = self._backend.search(self._points.values, self._as_points(centres), ranges, 1.0, k)
        return (columns - ranges[1]).reshape(sets, n), squares.reshape(sets, n)
