"""Complete, average and Ward linkage that overwrite the condensed distances, which SciPy would copy.

This is the nearest-neighbor chain algorithm. Half of a cluster's distances lie in a column of the triangle, where each
is a cache miss, so the rows of recently used clusters are kept in a write-back cache.
"""

import numpy as np

from gpuclust.runtime.progress import Progress
from gpuclust.runtime.workspace import HostArray

# More cached rows save reads and writes of the triangle, but each must be updated at every merge.
CACHED_ROW_COUNT = 64
# Clusters are renumbered once this fraction of them has been merged away.
MAX_REMOVED_FRACTION = 0.1


class _DistanceRows:
    """The rows of a symmetric matrix, with infinity on the diagonal and in the columns of removed clusters."""

    def __init__(self, distances: HostArray, row_count: int) -> None:
        self._distances = distances
        self.row_ids = np.arange(row_count)
        """The row of the triangle that holds each cluster."""
        self._offsets = self.row_ids * (2 * row_count - self.row_ids - 3) // 2
        """The distance of clusters i < j is ``distances[offsets[i] + row_ids[j] - 1]``."""
        self._penalties = np.zeros(row_count)
        """Infinite for removed clusters."""
        # An unused slot belongs to the cluster -1, which is the extra column.
        self._cache = np.zeros((CACHED_ROW_COUNT, row_count + 1))
        self._slot_clusters = np.full(CACHED_ROW_COUNT, -1)
        self._slots: dict[int, int] = {}
        """By cluster, from the least recently used."""
        self._free_slots, self._dirty_slots = list(range(CACHED_ROW_COUNT)), set[int]()

    def _get_views(self, cluster: int) -> tuple[HostArray, HostArray]:
        """Return the views that give the column of ``cluster`` at the offsets, and its row at the row ids less 1."""
        return self._distances[max(0, self.row_ids[cluster] - 1) :], self._distances[self._offsets[cluster] :]

    def _evict_row(self) -> int:
        cluster = next(iter(self._slots))
        if (slot := self._slots.pop(cluster)) in self._dirty_slots:
            self._dirty_slots.remove(slot)
            column_view, row_view = self._get_views(cluster)
            column_view[self._offsets[:cluster]] = self._cache[slot, :cluster]
            row_view[self.row_ids[cluster + 1 :] - 1] = self._cache[slot, cluster + 1 : -1]
        return slot

    def get_row(self, cluster: int) -> HostArray:
        """Return a view, which merges keep current until the row is evicted."""
        if (slot := self._slots.pop(cluster, None)) is None:
            slot = self._free_slots.pop() if self._free_slots else self._evict_row()
            row, (column_view, row_view) = self._cache[slot], self._get_views(cluster)
            # In its default mode, take would buffer its output.
            column_view.take(self._offsets[:cluster], out=row[:cluster], mode="clip")
            row_view.take(self.row_ids[cluster + 1 :] - 1, out=row[cluster + 1 : -1], mode="clip")
            self._slot_clusters[slot] = cluster
            row[self._slot_clusters] = self._cache[:, cluster]
            row[:-1] += self._penalties
            row[cluster] = np.inf
        self._slots[cluster] = slot
        return self._cache[slot, :-1]

    def commit_merge(self, merged: int, removed: int) -> None:
        """Record that the cached row of ``merged`` now holds the distances of its union with ``removed``."""
        slot, removed_slot = self._slots[merged], self._slots.pop(removed)
        self._dirty_slots.add(slot)
        self._dirty_slots.discard(removed_slot)
        self._free_slots.append(removed_slot)
        self._slot_clusters[removed_slot] = -1
        self._cache[:, merged] = self._cache[slot].take(self._slot_clusters)
        self._cache[:, removed] = self._penalties[removed] = np.inf

    def renumber_clusters(self) -> tuple[HostArray, HostArray]:
        """Renumber the remaining clusters. Return a mask of them, and the new number for each old one."""
        is_remaining = self._penalties == 0
        new_numbers = np.append(is_remaining.cumsum() - 1, -1)
        self.row_ids, self._offsets = self.row_ids[is_remaining], self._offsets[is_remaining]
        self._penalties = self._penalties[is_remaining]
        self._cache = self._cache.compress(np.append(is_remaining, True), axis=1)
        self._slot_clusters = new_numbers[self._slot_clusters]
        self._slots = {int(new_numbers[cluster]): slot for cluster, slot in self._slots.items()}
        return is_remaining, new_numbers


def _update_row(method: str, rows: _DistanceRows, sizes: HostArray, merged: int, removed: int, height: float) -> None:
    """Apply the Lance-Williams formula in place, overwriting both rows. Ward's distances are squared."""
    merged_row, removed_row = rows.get_row(merged), rows.get_row(removed)
    merged_size, removed_size = sizes.item(merged), sizes.item(removed)
    sizes[merged] = size = merged_size + removed_size
    if method == "complete":
        np.maximum(merged_row, removed_row, out=merged_row)
    elif method == "average":
        merged_row *= merged_size / size
        removed_row *= removed_size / size
        merged_row += removed_row
    else:
        merged_row *= sizes + merged_size
        removed_row *= sizes + removed_size
        merged_row += removed_row - height * sizes
        merged_row /= sizes + size
    rows.commit_merge(merged, removed)


def find_merges(
    distances: HostArray, row_count: int, method: str, progress: Progress
) -> tuple[HostArray, HostArray, HostArray]:
    """Return a row of either cluster and the height of each merge, in order of height."""
    if method == "ward":
        np.square(distances, out=distances)
    rows, sizes, cluster_heights = _DistanceRows(distances, row_count), np.ones(row_count), np.zeros(row_count)
    pairs, heights = np.empty((2, row_count - 1), np.int64), np.empty(row_count - 1)
    chain = [0]
    progress.begin("Merging", row_count)
    for step in range(row_count - 1):
        while True:
            row = rows.get_row(chain[-1])
            nearest = int(row.argmin())
            if len(chain) > 1 and (height := row.item(chain[-2])) <= row.item(nearest):
                break
            if nearest in chain:
                # Rounding has made a merged cluster nearer than both of its halves were.
                del chain[:-1]
            chain.append(nearest)
        merged, removed = sorted((chain.pop(), chain.pop()))
        _update_row(method, rows, sizes, merged, removed, height)
        # Rounding must not put a merge below those that made its clusters.
        heights[step] = cluster_heights[merged] = max(height, cluster_heights[merged], cluster_heights[removed])
        pairs[0, step], pairs[1, step] = rows.row_ids[merged], rows.row_ids[removed]
        chain = chain or [merged]
        if (removed_count := len(sizes) - (row_count - 1 - step)) > MAX_REMOVED_FRACTION * len(sizes):
            is_remaining, new_numbers = rows.renumber_clusters()
            sizes, cluster_heights = sizes[is_remaining], cluster_heights[is_remaining]
            chain = new_numbers[chain].tolist()
            progress.advance(removed_count)
    order = heights.argsort(kind="stable")
    return pairs[0, order], pairs[1, order], np.sqrt(heights[order]) if method == "ward" else heights[order]
