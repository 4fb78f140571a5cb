"""Minimum spanning trees by Boruvka's method: each part takes its lightest edge out, until none is left.

Edges are ordered by weight and then by `Graph.ties`, so the tree is unique, and the same on every backend.
"""

from typing import NamedTuple

import numpy as np

from gpuclust.backends.graph import Graph, Neighbors
from gpuclust.engine.search import least_by, search
from gpuclust.engine.space import Space
from gpuclust.runtime.workspace import Array, HostArray, library_of, to_host


class Edges(NamedTuple):
    rows: Array
    columns: Array
    distances: Array
    weights: Array

    @classmethod
    def of(cls, graph: Graph, rows: Array, found: Neighbors) -> "Edges":
        spread = rows[:, None] + library_of(rows).zeros(found.columns.shape[1], np.int64)
        pairs = spread.reshape(-1), found.columns.reshape(-1), found.distances.reshape(-1)
        edges = cls(*pairs, graph.weights(*pairs))
        return edges.take(edges.columns >= 0) if (found.columns[:, -1:] < 0).any() else edges

    def take(self, which: Array) -> "Edges":
        places = library_of(which).flatnonzero(which) if which.dtype == bool else which
        return Edges(*(values.take(places) for values in self))

    def joined(self, *others: "Edges") -> "Edges":
        return Edges(*map(library_of(self.rows).concatenate, zip(self, *others, strict=True)))

    def on_host(self) -> "Edges":
        return Edges(*map(to_host, self))


def lightest(graph: Graph, edges: Edges, n_parts: int) -> Edges:
    """The first of ``edges`` out of each part that has any."""
    xp, owners = library_of(edges.rows), graph.parts[edges.rows]
    edges = edges.take(edges.weights == (least := least_by(n_parts, owners, edges.weights))[owners])
    if len(edges.rows) == int(xp.count_nonzero(least < np.inf)):
        return edges
    owners, kept = graph.parts[edges.rows], xp.arange(len(edges.rows))
    for key in [*graph.ties(*edges[:3]), kept]:
        kept = kept[key[kept] == least_by(n_parts, owners[kept], key[kept])[owners[kept]]]
    return edges.take(kept)


def _roots(n_parts: int, ones: Array, others: Array) -> Array:
    """Each of ``ones`` points to one of ``others``. For each part, the least on the cycle where its path ends.

    Two parts may choose one edge. More can choose in a ring, if a distance differs in its last bits by direction.
    """
    xp = library_of(ones)
    least, ahead = xp.arange(n_parts), xp.arange(n_parts)
    ahead[ones] = others
    for _ in range(n_parts.bit_length()):
        least, before, ahead = xp.minimum(least, least[ahead]), ahead, ahead[ahead]
        if (ahead == before).all():
            break
    return least[ahead]


def _idle_parts(graph: Graph, n_parts: int) -> Array:
    """The largest part of each home need not look: any tree is complete once all the others have joined it."""
    xp = library_of(graph.parts)
    numbers, homes = xp.arange(n_parts), xp.zeros(n_parts, np.int64)
    # Without weights, CuPy would keep a whole histogram for each block of threads.
    outside = len(graph.parts) - xp.bincount(graph.parts, xp.ones(len(graph.parts)))
    if graph.homes is None:
        return numbers == outside.argmin()
    homes[graph.parts] = graph.homes
    count = int(graph.homes[-1]) + 1
    largest = xp.where(outside == least_by(count, homes, outside)[homes], numbers, n_parts)
    return numbers == least_by(count, homes, largest)[homes]


def spanning_forest(space: Space, cores: HostArray | None = None, lists: Neighbors | None = None) -> Edges:
    """A tree for each home, under mutual reachability if there are ``cores``. ``lists`` spare most searches.

    The lists are on the backend's device, where all rounds run. Only the tree comes to the host.
    """
    backend, xp, n_parts, everyone = space.backend, space.backend.xp, len(space), space.graph.parts
    homes = backend.asarray(space.homes) if space.homes[0] != space.homes[-1] else None
    graph = space.graph._replace(homes=homes, cores=None if cores is None else backend.asarray(cores))
    known, taken = Edges.of(graph, everyone, lists or Neighbors.none(n_parts, 0, xp)), []
    # No edge out of a row's part that is missing from ``known`` weighs under its floor.
    floors = xp.zeros(n_parts) + (0 if cores is None else graph.cores)
    if lists is not None and lists.columns.size:
        floors = xp.maximum(floors, lists.distances[:, -1])
    # A row's first edge out remains that until its part holds the other end.
    targets = xp.arange(n_parts)

    while (is_looking := ~_idle_parts(graph, n_parts)).any():
        parts = graph.parts
        known = known.take(parts[known.rows] != parts[known.columns])
        limits = least_by(n_parts, parts[known.rows], known.weights)
        rows = xp.flatnonzero((floors <= limits[parts]) & (parts[targets] == parts) & is_looking[parts])
        if len(rows):
            found, limits = search(space, graph, rows, limits)
            floors[rows] = xp.maximum(floors[rows], limits[parts[rows]])
            new = Edges.of(graph, rows, found)
            targets[new.rows], floors[new.rows] = new.columns, new.weights
            known = known.joined(new)
        chosen = lightest(graph, known, n_parts)
        chosen = chosen.take(is_looking[parts[chosen.rows]])
        roots = _roots(n_parts, ones := parts[chosen.rows], parts[chosen.columns])
        taken.append(chosen.take(roots[ones] != ones))
        assert len(taken[-1].rows), "A round that merges nothing would repeat for ever."
        numbers = (roots == xp.arange(n_parts)).cumsum() - 1
        graph, n_parts = graph._replace(parts=numbers[roots][parts]), n_parts - len(taken[-1].rows)
    return known.take(everyone[:0]).joined(*taken).on_host()
