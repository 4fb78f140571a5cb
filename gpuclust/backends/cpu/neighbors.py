"""Exact neighbours. Tiles of quick lower bounds leave a few candidates for each row, and only those are measured."""

from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from gpuclust.backends.cpu.differences import by_differences
from gpuclust.backends.cpu.lifted import Frame, centred
from gpuclust.backends.cpu.patch import MOST_FLOAT32_FEATURES, Scratch
from gpuclust.backends.graph import SUMMED_IN_ORDER, Batches, Graph, Neighbors, exact_distances
from gpuclust.inputs.points import FLOAT32, FLOAT64, Points
from gpuclust.runtime.workspace import HostArray, Workspace, slices

# Columns fall into this many classes for each neighbour wanted. The least bounds of the classes show how far the last
# neighbour can be: more classes show it more sharply, and cost more to look through.
CLASSES_PER_NEIGHBOR = 4
# A tile is passed over several times, and so should stay in the second-level cache.
TILE_BYTES = 2**21
# Measuring a candidate costs as much as 1 / this many pairs of a whole tile of differences.
CANDIDATE_SHARE = 0.1
# Lowering the limits takes several passes over a tile. It does not pay where they leave this few candidates for a row.
FEW_PER_ROW = 4


class _Bounds(NamedTuple):
    """Columns by rows. A distance is at least its entry times ``unit``, and at most that plus its row's ``slack``."""

    tile: HostArray
    unit: float
    slack: HostArray | float
    error: float
    """Both of those hold to within this share. If it is 0, the entries are the distances."""

    def threshold(self, distances: HostArray) -> HostArray:
        """No pair within ``distances`` has a larger entry. Masked entries are larger."""
        entries = distances * ((1 + self.error) / self.unit)
        return np.minimum(entries, np.finfo(self.tile.dtype).max).astype(self.tile.dtype)


def _suits_product(points: Points) -> bool:
    return points.form.sums_squares and points.n_features <= MOST_FLOAT32_FEATURES


class _Search:
    """The neighbours of a few rows, among the columns that it is shown."""

    def __init__(
        self, scratch: Scratch, points: Points, graph: Graph, rows: HostArray, limits: HostArray, count: int
    ) -> None:
        self._scratch, self._points, self._graph, self._count = scratch, points, graph, count
        self._rows, self._limits, self._values = rows, limits.copy(), points.values.take(rows, axis=0)
        self._parts, self._cores = graph.parts[rows], None if graph.cores is None else graph.cores[rows]
        self._uses_product = _suits_product(points)
        if self._uses_product:
            self._frame = Frame(np.full(len(rows), 1 / len(rows)) @ self._values, scale=0.0)
            self._centred, self._norms = centred(self._values, self._frame.centre)
        self._classes = np.full((1 if count == 1 else CLASSES_PER_NEIGHBOR * count, len(rows)), np.inf)
        self._shown = 0
        self._waiting: list[tuple[HostArray, ...]] = []
        """Candidates: their places among the rows, their columns, lower bounds, and whether those are exact."""
        self._found = np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0)

    def _by_differences(self, values: HostArray) -> _Bounds:
        out = self._scratch.get("tile", (len(values), len(self._rows)), FLOAT64)
        form = self._points.form
        if _suits_product(self._points) and self._points.step:
            # Such rows, as one-hot ones, tie in droves.
            np.matmul(-2 * values, self._values.T, out=out)
            out += np.vecdot(values, values)[:, None]
            return _Bounds(np.add(out, np.vecdot(self._values, self._values), out=out), 1.0, 0.0, 0.0)
        error = (self._points.n_features + 4) * 2.0**-51 if form in SUMMED_IN_ORDER else 1e-8 * bool(form.refine)
        return _Bounds(by_differences(values, self._values, form, out), 1.0, 0.0, error)

    def _by_product(self, values: HostArray) -> _Bounds:
        """About the rows' own centre, where their close pairs are told apart best."""
        offsets, norms = centred(values, self._frame.centre)
        frame = Frame.holding(self._frame.centre, max(norms.max(), self._norms.max()))
        if frame.scale != self._frame.scale:
            self._frame, self._lifted = frame, frame.rows(frame.columns(self._centred, self._norms)).T
        lifted = frame.columns(offsets, norms, self._scratch.get("v", (len(values), len(self._lifted)), FLOAT32))
        tile = np.matmul(lifted, self._lifted, out=self._scratch.get("tile", (len(values), len(self._rows)), FLOAT32))
        return _Bounds(tile, frame.unit, frame.slack(self._norms), frame.error)

    def _mask(self, tile: HostArray, columns: HostArray) -> None:
        parts, homes = self._graph.parts[columns], self._graph.homes
        (near,) = ((parts >= self._parts.min()) & (parts <= self._parts.max())).nonzero()
        if len(near):
            span = slice(near[0], near[-1] + 1)
            np.copyto(tile[span], np.inf, where=parts[span, None] == self._parts)
        if homes is not None and homes[min(columns.min(), self._rows[0])] != homes[max(columns.max(), self._rows[-1])]:
            np.copyto(tile, np.inf, where=homes[columns, None] != homes[self._rows])

    def _tighten(self, bounds: _Bounds, columns: HostArray) -> None:
        """Lower the limits to what the columns so far are sure to meet."""
        keys, classes = bounds.tile, self._classes
        if self._graph.cores is not None and self._cores is not None:
            surely_within = bounds.threshold((self._cores / (1 + bounds.error) ** 3) - bounds.slack)
            keys = np.multiply(keys, keys > surely_within, out=self._scratch.get("wide", keys.shape, keys.dtype))
            np.maximum(keys, (self._graph.cores[columns, None] / bounds.unit).astype(keys.dtype), out=keys)
        whole = len(keys) // len(classes) * len(classes)
        least = keys[:whole].reshape(-1, *classes.shape).min(axis=0) if whole else keys
        upper = (np.multiply(least, bounds.unit, dtype=FLOAT64) + bounds.slack) * (1 + bounds.error)
        np.minimum(classes[: len(upper)], upper, out=classes[: len(upper)])
        self._shown += 1
        # Limits fall ever more slowly, so they are looked up ever more rarely.
        if self._count == 1 or self._shown.bit_count() == 1:
            self._look_up_limits()

    def _look_up_limits(self) -> None:
        by_rows = self._classes.T.copy()
        by_rows.partition(self._count - 1)
        np.minimum(self._limits, by_rows[:, self._count - 1], out=self._limits)

    def wants(self, columns: HostArray) -> bool:
        """Of columns that are sorted by core distance."""
        return self._graph.cores is None or bool(self._graph.cores[columns[0]] <= self._limits.max())

    def _within_limits(self, bounds: _Bounds) -> HostArray:
        reach = self._limits if self._cores is None else np.maximum(self._limits, self._cores)
        return bounds.tile <= bounds.threshold(reach)

    def show(self, columns: HostArray) -> None:
        values = self._points.values.take(columns, axis=0)
        bounds = self._by_product(values) if self._uses_product else self._by_differences(values)
        self._mask(bounds.tile, columns)
        is_candidate = self._within_limits(bounds) if self._count == 1 and self._limits.max() < np.inf else None
        if is_candidate is None or np.count_nonzero(is_candidate) > FEW_PER_ROW * len(self._rows):
            self._tighten(bounds, columns)
            is_candidate = self._within_limits(bounds)
            if self._graph.cores is not None:
                is_candidate &= self._graph.cores[columns, None] <= self._limits
        (places,) = is_candidate.reshape(-1).nonzero()
        if self._uses_product and len(places) > CANDIDATE_SHARE * is_candidate.size + self._classes.size:
            # The neighbours are too close for the product to tell apart.
            self._uses_product = False
            return self.show(columns)
        across, down = np.divmod(places, len(self._rows))
        lower = np.multiply(bounds.tile.take(places), bounds.unit / (1 + bounds.error), dtype=FLOAT64)
        self._waiting.append((down, columns[across], lower, np.full(len(down), bounds.error == 0)))
        if sum(len(each[0]) for each in self._waiting) > is_candidate.size // 4 + 2 * self._classes.size:
            self._measure()

    def _measure(self) -> None:
        """Keep the best of the waiting candidates and those found before, sorted by row and then in order."""
        graph, points, rows = self._graph, self._points, self._rows
        self._look_up_limits()
        down, columns, lower, is_exact = map(np.concatenate, zip(*self._waiting, strict=True))
        kept = np.flatnonzero(graph.keys(rows[down], columns, lower) <= self._limits[down])
        rough, self._waiting = kept[~is_exact[kept]], []
        lower[rough] = exact_distances(points.values, points.form, rows[down[rough]], columns[rough])
        measured = down[kept], columns[kept], lower[kept]
        down, columns, distances = map(np.concatenate, zip(self._found, measured, strict=True))

        keys = graph.keys(rows[down], columns, distances)
        order = keys.argsort()
        order = order[(keys <= self._limits[down])[order]]
        order = order[down[order].astype(np.uint16).argsort(kind="stable")]
        if len(repeats := np.flatnonzero(np.diff(keys[order]) == 0)):
            tied = order[places := np.union1d(repeats, repeats + 1)]
            ties = graph.ties(rows[down[tied]], columns[tied], distances[tied])
            order[places] = tied[np.lexsort([*ties[::-1], keys[tied], down[tied]])]
        order = order[self._places(down[order]) < self._count]
        self._found = down[order], columns[order], distances[order]

    def _places(self, down: HostArray) -> HostArray:
        """Each one's place among those of its row."""
        counts = np.bincount(down)
        return np.arange(len(down)) - (counts.cumsum() - counts)[down]

    def finish(self, result: Neighbors) -> None:
        if self._waiting:
            self._measure()
        down, columns, distances = self._found
        at = down, self._places(down)
        result.columns[at], result.distances[at] = columns, distances


def _chunks(graph: Graph, rows: HostArray, columns: HostArray, width: int) -> list[HostArray]:
    """Those that lower the limits soonest come first: the ones of least core distance, or else the nearest in order."""
    if graph.cores is not None:
        columns = columns[graph.cores[columns].argsort()]
        return [columns[part] for part in slices(len(columns), width // 2)]
    chunks = [columns[part] for part in slices(len(columns), width)]
    return sorted(chunks, key=lambda chunk: max(chunk[0] - rows[0], rows[0] - chunk[-1]))


def neighbors(
    workspace: Workspace, scratch: Scratch, points: Points, graph: Graph, batches: Batches, count: int
) -> Neighbors:
    result, n_classes = Neighbors.none(len(batches.rows), count), CLASSES_PER_NEIGHBOR * count
    entries = min(TILE_BYTES // (4 if _suits_product(points) else 8), scratch.tile_side**2)

    def pieces() -> Iterator[tuple[slice, slice]]:
        cuts = batches.row_cuts.tolist()
        for batch, start in enumerate(cuts[:-1]):
            for part in slices(cuts[batch + 1] - start, min(2**16, max(16, entries // (2 * n_classes)))):
                yield slice(start + part.start, start + part.stop), slice(*batches.range_cuts[batch : batch + 2])

    def work(piece: tuple[slice, slice]) -> int:
        requests, ranges = piece
        rows, stops = batches.rows[requests], batches.stops[ranges]
        sizes = stops - batches.starts[ranges]
        columns = np.arange(sizes.sum()) + np.repeat(stops - sizes.cumsum(), sizes)
        width = max(2 * n_classes, min(entries // len(rows), workspace.most_entries // points.n_features))
        search = _Search(scratch, points, graph, rows, batches.limits[requests], count)
        for chunk in takewhile(search.wants, _chunks(graph, rows, columns, width)):
            search.show(chunk)
            workspace.stop_if_cancelled()
        search.finish(Neighbors(result.columns[requests], result.distances[requests]))
        return len(rows)

    for done in workspace.map(work, pieces()):
        workspace.progress.advance(done)
    return result
