"""Ward (1963), https://doi.org/10.1080/01621459.1963.10500845, in memory linear in the rows.

A merge never makes a cluster a cheaper partner than both of its halves were. So two clusters that are each other's
cheapest merge sooner or later, and all such pairs can merge at once. A cluster whose partner has merged is *stale*:
its old cost is a lower bound, until it searches again.
"""

import numpy as np

from gpuclust.backends.cpu.cheapest_merges import Centres
from gpuclust.clusterers.merges import tree_from_merges
from gpuclust.clusterers.ward_chains import ChainMerger
from gpuclust.engine.distinct import distinct_rows
from gpuclust.runtime.workspace import HostArray, Workspace

# A round searches for this many stale clusters, and this many more for each recent merge. Where all want the same
# partner, each merge makes all stale, and searching for every one of them would take cubic time.
LEAST_SEARCHES, SEARCHES_PER_MERGE = 16, 4
# Dead places are dropped once they are this share of all.
DEAD_SHARE = 0.15


def _merges(workspace: Workspace, values: HostArray, sizes: HostArray) -> tuple[HostArray, HostArray, HostArray]:
    """For each merge in order: a point of either side, and the height. The points are distinct, and have ``sizes``."""
    centres, n = Centres(workspace, values, sizes), len(values)
    names, partners, costs, floors = np.arange(n), np.arange(n), np.zeros(n), np.zeros(n)
    is_stale, is_alive, budget = np.ones(n, bool), np.ones(n, bool), n
    merges, chain_merger = [(names[:0], names[:0], costs[:0])], ChainMerger(centres)
    workspace.progress.begin("Merging", n)
    while n > 1:
        if len(stale := np.flatnonzero(is_stale)):
            stale = stale if len(stale) <= budget else np.sort(stale[costs[stale].argpartition(budget)[:budget]])
            (partners[stale], costs[stale]), is_stale[stale] = centres.cheapest(stale), False
        # Each round makes the cheapest known merge, or else lets its other side search first.
        first = np.where(is_stale, np.inf, costs).argmin()
        if is_stale[second := partners[first]]:
            costs[second] = -np.inf
        else:
            partners[second] = first
        places = np.arange(len(names))
        ones = np.flatnonzero((partners[partners] == places) & (places < partners) & ~(is_stale | is_stale[partners]))
        ones, dying = chain_merger.extend_pairs(ones, partners[ones], partners, costs, is_alive & ~is_stale)
        budget = max(LEAST_SEARCHES + SEARCHES_PER_MERGE * len(ones), budget // 2)
        # Rounding must not put a merge below those that made its sides.
        floors[ones] = np.maximum(costs[ones], np.maximum(floors[ones], floors[dying]))
        merges.append((names[ones], names[dying], floors[ones]))
        centres.merge(ones, dying)
        has_merged = np.zeros(len(names), bool)
        has_merged[ones] = has_merged[dying] = True
        is_alive[dying], costs[dying], partners[dying], n = False, np.inf, dying, n - len(ones)
        is_stale = (is_stale | has_merged | has_merged[partners]) & is_alive
        workspace.progress.advance(len(ones))
        if n < (1 - DEAD_SHARE) * len(names):
            centres.keep(kept := np.flatnonzero(is_alive))
            partners = np.where(is_stale, 0, (is_alive.cumsum() - 1)[partners])[kept]
            names, costs, floors = names[kept], costs[kept], floors[kept]
            is_stale, is_alive = is_stale[kept], is_alive[kept]
    ones, others, costs = map(np.concatenate, zip(*merges, strict=True))
    order = costs.argsort(kind="stable")
    return ones[order], others[order], np.sqrt(2 * costs[order])


def ward_tree(workspace: Workspace, values: HostArray) -> HostArray:
    firsts, sizes, of_rows = distinct_rows(values)
    with workspace:
        ones, others, heights = _merges(workspace, values.take(firsts, axis=0), sizes)
    return tree_from_merges(firsts[of_rows], firsts[ones], firsts[others], heights)
