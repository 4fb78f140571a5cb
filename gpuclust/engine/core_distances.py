"""DBCV's core distances: for each point, a power mean of its distances to all other rows of its home."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpuclust.backends.cpu.tasks import pack, run_cuts
from gpuclust.engine.space import Space
from gpuclust.inputs.forms import Form
from gpuclust.runtime.workspace import Array, HostArray, slices, to_host

# A sum under this may have lost terms to underflow.
LEAST_SUM = 1e-280
# Homes share a tile up to this share of its side. Its unwanted pairs cost less than more tiles would.
SHARED_SIDE = 0.4
# Core distances this close would be equal but for rounding.
TIED = 1e-11


def _raised(xp: Any, ratios: Array, twice: int) -> Array:
    """``ratios`` to the power ``twice / 2``, by squaring, which is far faster than ``power``. It overwrites."""
    result = xp.sqrt(ratios) if twice % 2 else None
    for bit in range(1, twice.bit_length()):
        if bit > 1:
            ratios *= ratios
        if twice >> bit & 1 and result is None:
            result = ratios if twice >> bit == 1 else ratios + 0
        elif twice >> bit & 1:
            result *= ratios
    return result


def _tiles(space: Space) -> Iterator[tuple[slice, slice]]:
    """Those on and above the diagonal."""
    backend, cuts = space.backend, run_cuts(space.homes)
    side = max(16, int(min(backend.most_entries, backend.preferred_entries) ** 0.5))
    for first, last in pack(np.diff(cuts), int(SHARED_SIDE * side)):
        start = int(cuts[first])
        parts = [slice(start + part.start, start + part.stop) for part in slices(int(cuts[last]) - start, side)]
        yield from ((down, across) for place, down in enumerate(parts) for across in parts[place:])


def _untied(cores: HostArray) -> HostArray:
    """Rounding must not break ties. Equal values get the same bits, a little under those of an equal distance."""
    order = cores.argsort()
    ascending = cores[order]
    is_first = np.concatenate([[True], ascending[1:] > ascending[:-1] * (1 + TIED)])
    cores[order] = ascending[is_first][is_first.cumsum() - 1] * (1 - TIED)
    return cores


def core_distances(space: Space) -> HostArray:
    """(The mean of distance ** -d) ** (-1 / d), for d features. Distances of 0 count, but add nothing."""
    backend, xp, points = space.backend, space.backend.xp, space.points
    twice = space.n_features * (1 if space.source.form is Form.EUCLIDEAN else 2)
    counts, homes = backend.asarray(space.counts.astype(np.float64)), backend.asarray(space.homes)

    def log_sums(sums: Array, scale: Array, tile: Array, weights: Array) -> Array:
        """The logarithm of each line's sum. Lines that lie too far beyond the tile's least get scales of their own."""
        if bool(sums.min() < LEAST_SUM):
            scale = xp.minimum(tile.min(axis=1), np.finfo(np.float64).max)
            sums = _raised(xp, scale[:, None] / tile, twice) @ weights
        return xp.log(sums) - twice / 2 * xp.log(scale)

    def work(sides: tuple[slice, slice]) -> list[tuple[slice, Array]]:
        down, across = sides
        left = points.take(down)
        tile = backend.tile(left, left if down == across else points.take(across))
        if down == across:
            tile.reshape(-1)[:: len(tile) + 1] = np.inf
            if space.homes[down.start] != space.homes[down.stop - 1]:
                xp.copyto(tile, np.inf, where=homes[down, None] != homes[down])
        if space.form.measure is not None:
            xp.copyto(tile, np.inf, where=tile == 0)
        scale = xp.minimum(tile.min(), np.finfo(np.float64).max)
        space.refuse_unresolved(scale)
        terms = _raised(xp, scale / tile, twice)
        found = [(down, log_sums(terms @ counts[across], scale, tile, counts[across]))]
        return (
            found if down == across else [*found, (across, log_sums(counts[down] @ terms, scale, tile.T, counts[down]))]
        )

    backend.progress.begin("Core distances", float(np.square(np.bincount(space.homes)).sum()) / 2)
    logs = xp.full(len(space), -np.inf)
    for found in backend.map(work, _tiles(space)):
        for rows, part in found:
            logs[rows] = xp.logaddexp(logs[rows], part)
    others = np.bincount(space.homes, space.counts)[space.homes] - 1
    logs = to_host(logs)
    return _untied(np.where(logs > -np.inf, np.exp((np.log(others) - logs) * 2 / twice), 0.0))
