"""The closest and the farthest pairs of all rows, listed once for many labelings.

A labeling's closest pair between clusters is the first in one list that it separates, and its diameter is the first in
the other that it keeps together. Hardly anything is pruned in many dimensions, and there a short list nearly always
has such a pair. Where it has none, the labeling is searched alone.
"""

import math
from dataclasses import replace
from itertools import chain, starmap

import numpy as np

from gpuclust.backends.base import Backend
from gpuclust.engine.clusters import Link
from gpuclust.inputs.labels import Labeling
from gpuclust.inputs.points import Points
from gpuclust.runtime.workspace import Array, HostArray, slices, to_host

# Longer lists serve more labelings, and take longer to gather and to look through.
LISTED_PAIRS = 2**16
# A tile may hold this many times the entries of a block, having no temporaries of its size.
TILE_SHARE = 8


def _side(backend: Backend) -> int:
    return max(2, math.isqrt(TILE_SHARE * min(backend.most_entries, backend.preferred_entries)))


def listing_ns(backend: Backend, points: Points) -> float:
    costs, n = backend.costs(points), len(points)
    tiles = (1 + n // _side(backend)) ** 2 / 2
    return n * n / 2 * (costs.pair + costs.entry) + 30 * tiles * costs.call + 400 * LISTED_PAIRS * costs.entry


class _Shortlist:
    """Every pair whose ``sign`` times distance is under ``limit``, which falls as pairs come in."""

    def __init__(self, backend: Backend, sign: int, length: int) -> None:
        self._xp, self._sign, self._length, self._limit = backend.xp, sign, length, math.inf
        self._parts: list[tuple[Array, Array]] = []

    def screen(self, tile: Array) -> tuple[Array, Array]:
        """The keys and places of a tile's entries that may belong. Any thread may call this."""
        xp, flat = self._xp, tile.reshape(-1)
        places = xp.flatnonzero(flat < self._limit if self._sign > 0 else flat > -self._limit)
        return self._sign * flat[places], places

    def add(self, keys: Array, pairs: Array) -> None:
        self._parts.append((keys, pairs))
        if sum(len(keys) for keys, _ in self._parts) > 3 * self._length:
            self._trim()

    def _trim(self) -> tuple[Array, Array]:
        xp = self._xp
        keys, pairs = map(xp.concatenate, zip(*self._parts, strict=True))
        if len(keys) > self._length:
            self._limit = min(self._limit, float(xp.partition(keys, self._length)[self._length]))
        self._parts = [(keys[keys < self._limit], pairs[keys < self._limit])]
        return self._parts[0]

    def in_order(self) -> HostArray:
        keys, pairs = self._trim()
        return to_host(pairs[self._xp.argsort(keys, kind="stable")])


class ExtremePairs:
    def __init__(self, backend: Backend, points: Points) -> None:
        self._backend, self._points = backend, points
        xp, n, scaled = backend.xp, len(points), replace(points, unit=1.0)
        length = max(1, min(LISTED_PAIRS, backend.most_entries // 4))
        shortlists = [_Shortlist(backend, sign, length) for sign in (1, -1)]

        def screen(down: slice, across: slice) -> list[tuple[Array, Array]]:
            tile = backend.tile(scaled.take(down), scaled.take(across))
            if down == across:
                xp.copyto(tile, math.nan, where=xp.arange(len(tile))[:, None] >= xp.arange(len(tile)))
            width = tile.shape[1]
            found = (shortlist.screen(tile) for shortlist in shortlists)
            return [(keys, (down.start + at // width) * n + across.start + at % width) for keys, at in found]

        # Until the limits have fallen, whole tiles pass. So a few small tiles go first, one at a time.
        head = min(n, 4 * math.isqrt(length))
        parts = [
            *slices(head, head // 2 + 1),
            *(slice(head + p.start, head + p.stop) for p in slices(n - head, _side(backend))),
        ]
        tiles = [(down, across) for last, across in enumerate(parts) for down in parts[: last + 1]]
        for found in chain(starmap(screen, tiles[:3]), backend.map(lambda tile: screen(*tile), tiles[3:])):
            for shortlist, part in zip(shortlists, found, strict=True):
                shortlist.add(*part)
        self._pairs = [np.divmod(shortlist.in_order(), n) for shortlist in shortlists]

    def link(self, labeling: Labeling, greatest: bool) -> Link | None:
        """The diameter if ``greatest``, or else the closest pair, unless the list ends before it."""
        pairs = self._pairs[greatest]
        ones, others = (labeling.codes[rows] for rows in pairs)
        hits = np.flatnonzero(labeling.links(ones, others, together=greatest))
        if not len(hits):
            return None
        distance = self._points.distance(self._backend.xp, *(int(rows[hits[0]]) for rows in pairs))
        return Link(distance, *sorted((int(ones[hits[0]]), int(others[hits[0]]))))
