"""Merges along chains of growing gaps, such as x = i ** 2, where a round would find only one reciprocal pair.

In such a chain each cluster's partner is its predecessor. Once the first two merge, the third turns to the fourth,
whose partner it already is, and so on. All of those pairs are guessed at once, and verified by one search.
"""

import numpy as np

from gpuclust.backends.cpu.cheapest_merges import Centres
from gpuclust.runtime.workspace import HostArray

# Guessing costs about one round, and so is tried only when under this fraction of the clusters are in reciprocal pairs.
SLOW_ROUND_FRACTION = 1 / 64
# A chain is followed for this many pairs, or for this factor more than were verified in any chain the last time.
MIN_PAIR_LIMIT, PAIR_LIMIT_GROWTH = 16, 8


def _find_successors(partners: HostArray, costs: HostArray, is_current: HostArray) -> HostArray:
    """For each cluster, the cheapest of those whose partner it is, other than its own partner; or -1."""
    clusters = np.flatnonzero(is_current & (partners[partners] != np.arange(len(partners))))
    lowest_costs, successors = np.full(len(partners), np.inf), np.full(len(partners), -1)
    np.minimum.at(lowest_costs, partners[clusters], costs[clusters])
    clusters = clusters[costs[clusters] == lowest_costs[partners[clusters]]]
    successors[partners[clusters]] = clusters
    return successors


class ChainMerger:
    """After an attempt that finds little, it skips twice as many slow rounds as after the one before."""

    def __init__(self, centres: Centres) -> None:
        self._centres, self._pair_limit = centres, MIN_PAIR_LIMIT
        self._backoff, self._rounds_to_skip = 1, 0

    def _guess_pairs(self, successors: list[int], left_indices: HostArray, right_indices: HostArray) -> HostArray:
        """Return columns of: position in the chain, a pair, and the pair before it, starting with the adjacent end."""
        guesses = []
        for left, right in zip(left_indices.tolist(), right_indices.tolist(), strict=True):
            for near, far in (left, right), (right, left):
                for position in range(self._pair_limit):
                    if (first := successors[near]) < 0 or (second := successors[first]) < 0:
                        break
                    guesses.append((position, first, second, near, far))
                    near, far = second, first
        return np.array(guesses, np.int64).reshape(-1, 5).T

    def extend_pairs(
        self,
        left_indices: HostArray,
        right_indices: HostArray,
        partners: HostArray,
        costs: HostArray,
        is_current: HostArray,
    ) -> tuple[HostArray, HostArray]:
        """Append the pairs that are reciprocal once the given ones have merged. ``costs[left]`` is a pair's cost."""
        if not 0 < len(left_indices) < SLOW_ROUND_FRACTION * len(partners):
            return left_indices, right_indices
        if self._rounds_to_skip:
            self._rounds_to_skip -= 1
            return left_indices, right_indices
        successors = _find_successors(partners, costs, is_current).tolist()
        positions, firsts, seconds, nears, fars = self._guess_pairs(successors, left_indices, right_indices)
        is_valid = self._centres.compute_costs_to_unions(firsts, nears, fars) > costs[seconds]
        if len(order := firsts.argsort()):
            # No other merge can make a cluster cheaper than both of its halves were.
            is_valid[order] &= self._centres.cheapest(firsts[order], nears[order])[0] == seconds[order]
        # A pair holds only if all before it in its chain do.
        indices = np.arange(len(positions))
        is_valid = np.maximum.accumulate(np.where(is_valid, -1, indices)) < indices - positions
        self._pair_limit = max(MIN_PAIR_LIMIT, PAIR_LIMIT_GROWTH * int(positions[is_valid].max(initial=0)))
        self._backoff = 1 if is_valid.sum() > len(left_indices) else 2 * self._backoff
        self._rounds_to_skip = self._backoff - 1
        return np.append(left_indices, seconds[is_valid]), np.append(right_indices, firsts[is_valid])
