"""Cutting work into patches, and patches into tasks for the threads."""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.patch import Scratch
from gpuclust.inputs.forms import Form
from gpuclust.inputs.points import Points
from gpuclust.runtime.workspace import Array, HostArray, Workspace, library_of, slices

# A patch prepares its rows once, so larger ones waste less; but Ctrl-C and the last thread wait for a whole one.
LONGEST_PATCH_NS = 2e8
LONGEST_SIDE = 4096
# Python's share of any patch.
PATCH_NS = 8e4
# Small patches travel to a thread together, since the journey takes about 50 microseconds.
SHORTEST_TASK_NS = 3e6
# Neighbouring runs share a patch up to about this side. Its unwanted pairs cost less than more patches would.
SHARED_SIDE = 160
# What each feature of a pair costs without a matrix product.
FEATURE_NS, MINKOWSKI_NS = {Form.MANHATTAN: 0.37, Form.CHEBYSHEV: 0.37, Form.HAMMING: 0.1}, 2.5


def pair_ns(points: Points) -> float:
    """What one distance costs, as measured on an AVX2 core."""
    if points.form.sums_squares:
        return (
            5 + 0.02 * points.width
            if points.is_sparse
            else (0.85 + 0.022 * points.width) * points.precision.itemsize / 4
        )
    if points.form.measure is not None:
        return points.form.pair_ns
    return 0.7 + FEATURE_NS.get(points.form, MINKOWSKI_NS) * points.width


def row_ns(points: Points) -> float:
    """What it costs to prepare one row of a patch."""
    return 10 + 0.2 * points.width * points.precision.itemsize


class Piece(NamedTuple):
    """The rows and columns of one patch, and what its operation needs to know about them."""

    rows: HostArray
    columns: HostArray
    note: Any = None
    is_mirrored: bool = False
    """Whether each distance also counts for its column."""


class Tasks:
    """Runs the pieces of one operation."""

    def __init__(self, workspace: Workspace, scratch: Scratch, points: Points) -> None:
        self.workspace, self.scratch, self.points = workspace, scratch, points
        self.pair_ns = pair_ns(points)
        in_memory = workspace.most_entries // max(points.width // 2, points.form.n_features // 2, 16)
        in_time = math.isqrt(int(LONGEST_PATCH_NS / self.pair_ns))
        # Work of any size is cut in six each way, so that small data still keeps several threads busy.
        in_parallel = max(len(points) // 6, math.isqrt(int(SHORTEST_TASK_NS / self.pair_ns)))
        self.side = max(16, min(LONGEST_SIDE, in_memory, in_time, in_parallel))

    def grid(self, rows: HostArray, columns: HostArray) -> Iterator[tuple[slice, HostArray, slice, HostArray]]:
        """Cut rows by columns into patches. If they are one array, the part below the diagonal is left out."""
        across = [(part, columns[part]) for part in slices(len(columns), self.side)]
        if rows is columns:
            return ((*down, *each) for first, down in enumerate(across) for each in across[first:])
        return ((part, rows[part], *each) for part in slices(len(rows), self.side) for each in across)

    def _bundles(self, pieces: Iterable[Piece]) -> Iterator[list[Piece]]:
        bundle, cost = [], 0.0
        for piece in pieces:
            bundle.append(piece)
            cost += PATCH_NS + len(piece.rows) * len(piece.columns) * self.pair_ns
            if cost >= SHORTEST_TASK_NS:
                yield bundle
                bundle, cost = [], 0.0
        if bundle:
            yield bundle

    def run[Result](self, work: Callable[[Piece], Result], pieces: Iterable[Piece]) -> Iterator[tuple[Piece, Result]]:
        """Yield each piece with its result, in order."""
        for results in self.workspace.map(
            lambda bundle: [(each, work(each)) for each in bundle], self._bundles(pieces)
        ):
            for piece, result in results:
                copies = 2 if piece.is_mirrored and piece.rows is not piece.columns else 1
                self.workspace.progress.advance(copies * len(piece.rows) * len(piece.columns))
                yield piece, result


def run_cuts(keys: Array) -> Array:
    """Where each run of equal keys starts, and where the last ends."""
    xp = library_of(keys)
    is_cut = xp.ones(len(keys) + 1, bool)
    is_cut[1:-1] = keys[1:] != keys[:-1]
    return xp.flatnonzero(is_cut)


def pack(sizes: HostArray, limit: int) -> Iterator[tuple[int, int]]:
    """Cut items into consecutive ranges that each total at most ``limit``, or hold one item."""
    ends = sizes.cumsum()
    first = 0
    while first < len(sizes):
        last = max(first + 1, int(ends.searchsorted(ends[first] - sizes[first] + limit, side="right")))
        yield first, last
        first = last


def shared_runs(
    cuts: HostArray, starts: HostArray, stops: HostArray, side: int
) -> Iterator[tuple[HostArray, HostArray]]:
    """Requests ``cuts[i]:cuts[i + 1]`` want columns ``starts[i]:stops[i]``. Yield run cuts and their columns."""
    for first, last in pack(np.maximum(np.diff(cuts), stops - starts), min(side, SHARED_SIDE)):
        if last - first == 1 or (starts[first + 1 : last] <= stops[first : last - 1]).all():
            columns = np.arange(starts[first], stops[last - 1])
        else:
            ends = [0, *stops[first:last].tolist()]
            spans = zip(starts[first:last].tolist(), pairwise(ends), strict=True)
            columns = np.concatenate([np.arange(max(start, seen), stop) for start, (seen, stop) in spans])
        yield cuts[first : last + 1], columns
