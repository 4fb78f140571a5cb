"""The CUDA backend's operations on points that are not on the card: streamed ones, and stored distances.

Each is cut into pieces that are, and those go to the backend's own operations.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from gpuclust.backends.base import Backend
from gpuclust.backends.cpu.tasks import pack
from gpuclust.inputs.points import Points, numbers_in
from gpuclust.inputs.rows import Rows
from gpuclust.runtime.workspace import Array, slices, to_host

Ranges = tuple[Array, Array, Array]
"""Rows, and the start and stop of each one's columns."""


def is_away(points: Points) -> bool:
    return isinstance(points.values, Rows) or points.form.measure is not None


def side_of(backend: Backend, points: Points) -> int:
    """Rows and columns, and both joined, fit in the working memory."""
    return max(1, backend.memory // (4 * points.values.itemsize * points.n_features))


def _chunks(backend: Backend, points: Points, ranges: Ranges) -> Iterator[tuple[slice, int, Points, Ranges]]:
    """Yield some requests, the first of some columns, those columns with the requests' rows, and the ranges there."""
    xp, side, (rows, starts, stops) = backend.xp, side_of(backend, points), map(to_host, ranges)
    for chunk in slices(len(points), side):
        first, last = int(stops.searchsorted(chunk.start, "right")), int(starts.searchsorted(chunk.stop))
        columns = points.take(chunk).loaded() if first < last else points
        for part in slices(last - first, side):
            some = slice(first + part.start, first + part.stop)
            distinct, places = np.unique(rows[some], return_inverse=True)
            weights = None if columns.weights is None else xp.concatenate([columns.weights, xp.zeros(len(distinct))])
            joined = replace(columns, values=xp.concatenate([columns.values, points.values[distinct]]), weights=weights)
            ends = (backend.asarray(each[some].clip(chunk.start, chunk.stop) - chunk.start) for each in (starts, stops))
            yield some, chunk.start, joined, (backend.asarray(len(columns) + places), next(ends), next(ends))


def _stored(backend: Backend, points: Points, ranges: Ranges) -> Iterator[tuple[Array, Array, Array, Array]]:
    """For some requests at a time: their distances end to end, each one's request and column, and the cuts."""
    assert points.form.lookup is not None
    numbers, (rows, starts, stops) = numbers_in(points.values), map(to_host, ranges)
    for first, last in pack(stops - starts, backend.most_entries):
        sizes = (stops - starts)[first:last]
        cuts, owners = np.append(0, sizes.cumsum()), np.repeat(np.arange(last - first), sizes)
        columns = np.arange(cuts[-1]) + (starts[first:last] - cuts[:-1])[owners]
        distances = points.form.lookup(numbers[rows[first:last]][owners], numbers[columns])
        backend.progress.advance(len(distances))
        yield backend.asarray(distances), backend.asarray(owners), backend.asarray(columns), backend.asarray(cuts)


def sums(backend: Backend, points: Points, ranges: Ranges, on_card: Callable[[Points, Ranges], Array]) -> Array:
    if points.form.lookup is not None:
        weights, stored = points.weights, _stored(backend, points, ranges)
        terms = ((found if weights is None else found * weights[columns], cuts) for found, _, columns, cuts in stored)
        return backend.xp.concatenate([backend.reduce_ranges(*each, "sum") for each in terms])
    totals = backend.xp.zeros(len(ranges[0]))
    for some, _, joined, local in _chunks(backend, points, ranges):
        totals[some] += on_card(joined, local)
    return totals


def extremes(backend: Backend, points: Points, ranges: Ranges, greatest: bool) -> tuple[Array, Array]:
    xp = backend.xp
    if points.form.lookup is not None:
        values, places = [], []
        for found, owners, columns, cuts in _stored(backend, points, ranges):
            values.append(backend.reduce_ranges(found, cuts, "max" if greatest else "min"))
            places.append(backend.reduce_ranges(xp.where(found == values[-1][owners], columns, np.inf), cuts, "min"))
        return xp.concatenate(values), xp.concatenate(places).astype(np.int64)
    best, where = xp.full(len(ranges[0]), -np.inf if greatest else np.inf), xp.zeros(len(ranges[0]), np.int64)
    for some, first, joined, local in _chunks(backend, points, ranges):
        found, columns = backend.extremes(joined, *local, greatest)
        is_better = found > best[some] if greatest else found < best[some]
        xp.copyto(where[some], first + columns, where=is_better)
        xp.copyto(best[some], found, where=is_better)
    return best, where


def tile(backend: Backend, rows: Points, columns: Points) -> Array:
    if rows.form.measure is not None:
        return backend.asarray(rows.form.measure(numbers_in(rows.values), numbers_in(columns.values)))
    result = backend.xp.empty((len(rows), len(columns)), rows.precision)
    for down, across in product(*(slices(len(each), side_of(backend, each)) for each in (rows, columns))):
        result[down, across] = backend.tile(rows.take(down).loaded(), columns.take(across).loaded())
    return result


def tally(backend: Backend, cuts: Array, members: Array, weights: Array, values: Rows) -> Array:
    xp, totals = backend.xp, backend.xp.zeros((len(cuts) - 1, values.shape[1]))
    for part in backend.blocks(len(members), values.shape[1]):
        local = xp.minimum(xp.maximum(cuts, part.start), part.stop) - part.start
        totals += backend.tally(local, xp.arange(part.stop - part.start), weights[part])(values[members[part]])
    return totals
