"""The distinct rows of a table, arranged so that near ones are neighbours in order too."""

import copy
import math
from dataclasses import replace

import numpy as np

from gpuclust.backends.base import Backend
from gpuclust.backends.graph import Graph
from gpuclust.engine.distinct import distinct_rows, sparse_ranks
from gpuclust.engine.leaves import Balls, into_leaves
from gpuclust.engine.on_host import on_host
from gpuclust.inputs.forms import Form
from gpuclust.inputs.points import FLOAT64, Points
from gpuclust.inputs.rows import Rows
from gpuclust.runtime.workspace import Array, HostArray, to_host

# Small leaves are ruled out more often, above all with few features. Large ones make larger tiles.
LEAF_ROWS_PER_FEATURE, LEAF_ROWS = 80, (256, 1024)


class Space:
    """Copies of a row are one point, so that no amount of them slows a search. Nothing depends on the rows' order.
    Neither holds where dense rows are known only by their numbers.

    Arrays are on the host and have an entry for each point. Distances are scaled, rootless and float64.
    """

    def __init__(self, backend: Backend, source: Points, homes: HostArray | None = None) -> None:
        """Points of different ``homes`` are kept apart, even where they coincide."""
        self.backend, self.source, (values, self.form) = backend, source, on_host(backend, source)
        homes = np.zeros(len(source), np.int64) if homes is None else homes
        is_sparse = isinstance(source.values, Rows) and source.values.is_sparse
        firsts, counts, of_rows = distinct_rows(sparse_ranks(backend, source)[:, None] if is_sparse else values, homes)
        distinct = values.take(firsts, axis=0).astype(FLOAT64, copy=False)
        # Leaves grow with the data, or comparing them all would come to cost the most.
        usual = min(max(LEAF_ROWS_PER_FEATURE * self.n_features, LEAF_ROWS[0]), LEAF_ROWS[1])
        self.leaf_rows = max(usual, int(3 * math.cbrt(len(distinct))))
        guides = np.arange(len(firsts), dtype=FLOAT64)[:, None] if is_sparse else distinct
        self.ranks, self.cuts = into_leaves(guides, homes[firsts], self.leaf_rows)
        """Each point's place in the order of coordinates, and the cuts between leaves."""
        self.values = distinct.take(self.ranks, axis=0)
        self.firsts = firsts[self.ranks]
        """The first row of each point."""
        self.homes = homes[self.firsts].astype(np.int64)
        places = np.empty_like(self.ranks)
        places[self.ranks] = np.arange(len(places))
        self.counts = counts[self.ranks]
        self.of_rows = places[of_rows]
        """The point of each row."""
        self._place()

    def __len__(self) -> int:
        return len(self.values)

    @property
    def n_features(self) -> int:
        return self.source.n_features if self.form.measure is None else self.form.n_features

    def _place(self) -> None:
        placed = self.backend.asarray(self.values)
        self.points = replace(self.source, values=placed, form=self.form, precision=FLOAT64, unit=1.0)
        """The values on the backend's device."""
        self.leaf_cuts = self.backend.asarray(self.cuts)
        self.graph = Graph(self.backend.xp.arange(len(self)), self.backend.asarray(self.ranks))
        """On the device, like the cuts above. Each point is a part of its own."""
        self._balls: Balls | None = None

    @property
    def balls(self) -> Balls | None:
        """Around each leaf, if the form has a norm."""
        if self._balls is None and self.form.has_norm:
            self._balls = Balls.around(self.backend, self.points.values, self.form, self.leaf_cuts)
        return self._balls

    def only(self, kept: HostArray) -> "Space":
        """The ascending points ``kept``, in the same leaves. It serves for searches, and knows nothing of rows."""
        part = copy.copy(self)
        part.values, part.ranks, part.homes = self.values.take(kept, axis=0), self.ranks[kept], self.homes[kept]
        part.cuts = np.unique(kept.searchsorted(self.cuts))
        part._place()
        del part.firsts, part.counts, part.of_rows
        return part

    def restore(self, distances: HostArray) -> HostArray:
        """In the user's units."""
        return self.source.restore(self.source.form.rooted(distances))

    def threshold(self, distance: float) -> float:
        """The reverse of `restore`."""
        if self.source.form is Form.HAMMING:
            return float(np.searchsorted(np.arange(1, self.n_features + 1) / self.n_features, distance, "right"))
        scaled = distance / self.source.unit
        if self.source.form is Form.SQUARED:
            return scaled / self.source.unit
        return scaled * scaled if self.source.form is Form.EUCLIDEAN else scaled

    def refuse_unresolved(self, distances: Array) -> None:
        """Of distances between different points."""
        if self.source.resolution:
            self.source.refuse_unresolved(self.source.form.rooted(to_host(distances)))
