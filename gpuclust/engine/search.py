"""Exact searches for neighbours, which skip the leaves that are too far.

The rows of one leaf form a group. A few rows are first searched in the closest leaves alone, which shows how far the
others need to look. Then each group visits the leaves whose balls meet its own, widened by that.
"""

import operator
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from gpuclust.backends.base import Backend
from gpuclust.backends.cpu.tasks import run_cuts
from gpuclust.backends.graph import Batches, Graph, Neighbors
from gpuclust.engine.clusters import MARGIN
from gpuclust.engine.leaves import Balls
from gpuclust.engine.space import Space
from gpuclust.runtime.workspace import Array, library_of

# A first search takes this many leaves, beyond those that it needs to find enough neighbours.
SPARE_LEAVES = 1
# It pays only where there are this many times more leaves than it takes.
PROBING_PAYS = 10
# Squares of lengths under this underflow, so bounds are widened by it too.
LEAST_LENGTH = 2.0**-500

Choice = Callable[[Array, Array], Array]
"""Takes groups by leaves of gaps between centres, which are infinite where there is no neighbour, and the gaps up to
which there may be one within the limits. Gives which leaves to visit."""
Sieve = Callable[[slice, Array], Array]
"""Takes a block of groups and which leaves are barred to them. Gives those and the ones that a `Choice` leaves out."""


def least_by(count: int, owners: Array, values: Array) -> Array:
    """For each of ``count`` owners, the least of its values, none of which is negative; or infinity."""
    xp = library_of(owners)
    least = xp.full(count, np.inf)
    # CuPy's atomic minimum of float64 rounds to float32. These floats sort like their bits, once no zero is negative.
    xp.minimum.at(least.view(np.uint64), owners, (values + 0.0).view(np.uint64))
    return least


def _only_part(backend: Backend, parts: Array, cuts: Array, mixed: int) -> Array:
    """Of each range. One that holds several parts gets the number ``mixed``, which matches nothing."""
    numbers = parts.astype(np.float64)
    low, high = backend.reduce_ranges(numbers, cuts, "min"), backend.reduce_ranges(numbers, cuts, "max")
    return backend.xp.where(low == high, low, mixed)


def _batches(space: Space, rows: Array, limits: Array, cuts: Array, wanted: Array) -> Iterator[tuple[Array, Batches]]:
    """Small groups share a batch, and those that want no leaf are dropped. Also gives the rows' places."""
    backend, xp = space.backend, space.backend.xp
    if not len(active := xp.flatnonzero(wanted.any(axis=1))):
        return
    sizes = cuts[active + 1] - cuts[active]
    ends = xp.concatenate([xp.zeros(1, np.int64), sizes.cumsum()])
    count = int(ends[-1])
    places = xp.arange(count) + (cuts[active] - ends[:-1])[backend.owners(ends, count)]
    # A group of over half a leaf's rows has its batch to itself.
    shared = run_cuts(ends[:-1] // (space.leaf_rows // 2) * 2 + (sizes > space.leaf_rows // 2))
    is_wanted = xp.zeros((len(shared) - 1, wanted.shape[1] + 2), bool)
    is_wanted[:, 1:-1] = backend.reduce_ranges(wanted[active].astype(np.float64), shared, "max") > 0
    owners, leaves = xp.nonzero(is_wanted[:, 1:] != is_wanted[:, :-1])
    ranges = space.leaf_cuts[leaves[::2]], space.leaf_cuts[leaves[1::2]], run_cuts(owners[::2])
    yield places, Batches(rows[places], limits[places], ends[shared], *ranges)


def _leaves_of(space: Space, rows: Array) -> Array:
    return space.backend.xp.searchsorted(space.leaf_cuts, rows, side="right")


def _unchosen(space: Space, rows: Array, cuts: Array, reach: Array, choose: Choice | None) -> Sieve:
    if choose is None or (balls := space.balls) is None:
        return lambda block, is_barred: is_barred
    backend, root = space.backend, 1 / space.form.degree
    groups = Balls.around(backend, space.points.values.take(rows, axis=0), space.form, cuts, reach**root)

    def sieve(block: slice, is_barred: Array) -> Array:
        centres = (replace(space.points, values=each) for each in (groups.centres[block], balls.centres))
        gaps = backend.xp.where(is_barred, np.inf, backend.tile(*centres) ** root)
        return is_barred | ~choose(gaps, (groups.radii[block, None] + balls.radii) * (1 + MARGIN) + LEAST_LENGTH)

    return sieve


def _visit(space: Space, graph: Graph, rows: Array, limits: Array, count: int, choose: Choice | None) -> Neighbors:
    """Without a choice, all leaves are visited."""
    backend, xp, leaf_cuts = space.backend, space.backend.xp, space.leaf_cuts
    result, cuts = Neighbors.none(len(rows), count, xp), run_cuts(_leaves_of(space, rows))
    reach = limits if graph.cores is None else xp.maximum(limits, graph.cores[rows])
    sieve = _unchosen(space, rows, cuts, reach, choose)
    own, other = _only_part(backend, graph.parts[rows], cuts, -1), _only_part(backend, graph.parts, leaf_cuts, -2)
    widest_limits = backend.reduce_ranges(limits, cuts, "max")
    least_cores = None if graph.cores is None else backend.reduce_ranges(graph.cores, leaf_cuts, "min")
    for block in backend.blocks(len(own), len(other)):
        is_barred = own[block, None] == other
        some = cuts[block.start : block.stop + 1]
        if graph.homes is not None:
            is_barred = is_barred | (graph.homes[rows[some[:-1]]][:, None] > graph.homes[leaf_cuts[1:] - 1])
            is_barred = is_barred | (graph.homes[rows[some[1:] - 1]][:, None] < graph.homes[leaf_cuts[:-1]])
        if least_cores is not None:
            is_barred = is_barred | (widest_limits[block, None] < least_cores)
        for places, batches in _batches(space, rows, limits, some, ~sieve(block, is_barred)):
            result.put(places, backend.neighbors(space.points, graph, batches, count))
    return result


def search(space: Space, graph: Graph, rows: Array, limits: Array, count: int = 1) -> tuple[Neighbors, Array]:
    """The first ``count`` neighbours of the ascending ``rows``, of those that weigh no more than their part's limit.

    An infinite limit is first lowered to one that some row of the part meets. The limits are returned too.
    """
    xp, parts = space.backend.xp, graph.parts[rows]
    n_leaves = min(len(space.cuts) - 1, 1 + SPARE_LEAVES + 4 * count // space.leaf_rows)

    def closest(gaps: Array, _: Array) -> Array:
        return gaps <= xp.sort(gaps, axis=1)[:, n_leaves - 1, None]

    is_probed = space.form.has_norm and len(space.cuts) > PROBING_PAYS * n_leaves
    if is_probed and len(open_rows := rows[limits[parts] == np.inf]):
        # One row of each part in each leaf.
        order = xp.argsort(keys := _leaves_of(space, open_rows) * len(space) + graph.parts[open_rows], kind="stable")
        probes = open_rows[xp.sort(order[run_cuts(keys[order])[:-1]])]
        columns, distances = _visit(space, graph, probes, limits[graph.parts[probes]], count, closest)
        met = graph.weights(probes, columns[:, -1], distances[:, -1])
        limits = xp.minimum(limits, least_by(len(limits), graph.parts[probes], met))
    space.backend.progress.begin("Neighbours", len(rows))
    is_limited = bool(limits[parts].min() < np.inf)
    return _visit(space, graph, rows, limits[parts], count, operator.le if is_limited else None), limits
