"""The backend's operations in NumPy, on a pool of threads."""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Self

import numpy as np

from gpuclust.backends.base import Backend, Costs, GroupMeans, Nearest, Reduction, Tally
from gpuclust.backends.cpu.blas import one_thread
from gpuclust.backends.cpu.extremes import extremes
from gpuclust.backends.cpu.group_means import group_means
from gpuclust.backends.cpu.matrix import matrix
from gpuclust.backends.cpu.nearest import ProductNearest
from gpuclust.backends.cpu.neighbors import neighbors
from gpuclust.backends.cpu.patch import Scratch
from gpuclust.backends.cpu.sparse import SparseNearest
from gpuclust.backends.cpu.stored_means import stored_means
from gpuclust.backends.cpu.sums import sums
from gpuclust.backends.cpu.tally import SparseTally
from gpuclust.backends.cpu.tasks import PATCH_NS, Tasks, pair_ns
from gpuclust.backends.cpu.threads import Pool, default_threads
from gpuclust.backends.graph import Batches, Graph, Neighbors
from gpuclust.backends.streamed_nearest import StreamedNearest
from gpuclust.inputs.errors import counted
from gpuclust.inputs.points import Points
from gpuclust.inputs.rows import Rows
from gpuclust.runtime.memory import free_host_memory, gibibytes
from gpuclust.runtime.workspace import Array, HostArray, Workspace, to_host

UFUNCS: dict[Reduction, np.ufunc] = {"sum": np.add, "min": np.minimum, "max": np.maximum}
# ``reduceat`` walks down each column in turn. From this many entries in a range, a call per range is faster.
LARGE_RANGE = 4096
RECYCLED_BYTES = 30 * 2**20


class NumpyBackend(Backend):
    name = "numpy"
    xp = np
    preferred_entries = 2**18

    def __init__(self, is_small: bool = False) -> None:
        """Work on a small table stays in the calling thread."""
        super().__init__()
        self._is_small = is_small
        self.workers = int(self.settings["threads"] or default_threads())
        self._pool = Pool(1 if is_small else self.workers)
        self._scratch = Scratch(self.most_entries)
        # glibc hands freed pages back to the system until it has once freed a larger array than they add up to.
        # Touching them again for each block can double the time, and this untouched array prevents that.
        np.empty(min(RECYCLED_BYTES, self.memory // 4), np.uint8)

    def __enter__(self) -> Self:
        # held_briefly blocks other threads. A call with a Dask client waits for workers, which may be such threads.
        is_brief = self._is_small and self.settings["client"] is None
        self._held.enter_context(one_thread.held_briefly() if is_brief else one_thread.held())
        self._held.callback(self._pool.close)
        Workspace.__enter__(self)
        return self

    def asarray(self, array: Array) -> HostArray:
        return to_host(array)

    def map[Item, Result](self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        return self._pool.map(function, items)

    def stop_if_cancelled(self) -> None:
        self._pool.stop_if_closing()

    def describe(self) -> str:
        return f"{counted(self.workers, 'thread')}, with {gibibytes(self.free_memory())} free"

    def costs(self, points: Points) -> Costs:
        return Costs(pair_ns(points), entry=0.5, multiply_add=0.05, call=6e3, group=2 * PATCH_NS, shares_mirrors=True)

    def free_memory(self) -> int:
        return free_host_memory()

    def _tasks(self, points: Points) -> Tasks:
        return Tasks(self, self._scratch, points)

    def tile(self, rows: Points, columns: Points) -> HostArray:
        return matrix(self._tasks(max(rows, columns, key=len)), rows, columns)

    def sums(self, points: Points, offsets: HostArray, rows: HostArray, groups: HostArray) -> HostArray:
        return sums(self._tasks(points), offsets, rows, groups)

    def group_means(self, points: Points, offsets: HostArray) -> GroupMeans:
        if points.form.square is not None:
            return stored_means(self, points, points.form.square, offsets)
        return group_means(self._tasks(points), offsets)

    def extremes(
        self, points: Points, rows: HostArray, starts: HostArray, stops: HostArray, greatest: bool
    ) -> tuple[HostArray, HostArray]:
        return extremes(self._tasks(points), rows, starts, stops, greatest)

    def reduce_ranges(self, values: HostArray, cuts: HostArray, reduction: Reduction) -> HostArray:
        if values.ndim == 1 or values.size < LARGE_RANGE * (len(cuts) - 1):
            return UFUNCS[reduction].reduceat(values, cuts[:-1], axis=0)
        parts = [values[start:stop] for start, stop in pairwise(cuts.tolist())]
        if reduction == "sum":
            return np.stack([np.ones(len(part)) @ part for part in parts])
        return np.stack([UFUNCS[reduction].reduce(part, axis=0) for part in parts])

    def nearest(self, points: Points, error_below: float) -> Nearest:
        if points.is_sparse and (search := SparseNearest(self, points.values)).error < error_below:
            return search
        if isinstance(points.values, Rows):
            return StreamedNearest(self, points, error_below)
        return ProductNearest(self, self._scratch, points, error_below)

    def neighbors(self, points: Points, graph: Graph, batches: Batches, count: int) -> Neighbors:
        return neighbors(self, self._scratch, points, graph, batches, count)

    def tally(self, cuts: HostArray, members: HostArray, weights: HostArray | None = None) -> Tally:
        return SparseTally(self, cuts, members, weights)
