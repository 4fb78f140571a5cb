"""The dense pass: every pair of rows once, serving both of them."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from gpuclust.backends.base import GroupMeans
from gpuclust.backends.cpu.patch_sums import patch_sums
from gpuclust.backends.cpu.tasks import Piece, Tasks, pack
from gpuclust.runtime.workspace import HostArray

# A panel's sums are groups by rows. Counting a tiny group as this many rows keeps them in cache.
LEAST_GROUP_ROWS = 4
# With this many groups of fewer rows than this, sorting them by size repays a copy of the points.
SMALL_GROUP = 64


def group_means(tasks: Tasks, offsets: HostArray) -> GroupMeans:
    sizes = np.diff(offsets)
    if np.count_nonzero(sizes < SMALL_GROUP) < SMALL_GROUP:
        return _by_panels(tasks, offsets, np.arange(len(sizes)))
    # Neighbouring groups of one size are summed together, so many small ones go in order of size.
    names, order = np.argsort(sizes, kind="stable"), np.argsort(np.repeat(sizes, sizes), kind="stable")
    reordered = Tasks(tasks.workspace, tasks.scratch, tasks.points.take(order))
    result = _by_panels(reordered, np.concatenate([[0], sizes[names].cumsum()]), names)
    for values in result:
        values[order] = values.copy()
    return result


def _by_panels(tasks: Tasks, offsets: HostArray, names: HostArray) -> GroupMeans:
    """Go by pairs of panels. A panel is several whole groups that fit one patch, or one group of any size."""
    sizes, n = np.diff(offsets), int(offsets[-1])
    labels = np.repeat(np.arange(len(sizes)), sizes)
    masses = sizes if tasks.points.weights is None else np.add.reduceat(tasks.points.weights, offsets[:-1])
    least_rows = max(LEAST_GROUP_ROWS, tasks.side**2 // tasks.workspace.most_entries)
    panels = [
        np.arange(offsets[first], offsets[last]) for first, last in pack(np.maximum(sizes, least_rows), tasks.side)
    ]

    def pieces() -> Iterator[Piece]:
        for first, down in enumerate(panels):
            for second, across in enumerate(panels[first:], first):
                for _, rows, _, columns in tasks.grid(down, across):
                    yield Piece(rows, columns, (first, second), is_mirrored=True)

    def local_groups(rows: HostArray) -> HostArray | None:
        return None if labels[rows[0]] == labels[rows[-1]] else labels[rows] - labels[rows[0]]

    def summarise(totals: HostArray, rows: HostArray, columns: HostArray) -> tuple[slice, GroupMeans]:
        """What ``columns`` add for ``rows``. The parts of one large group's mean add up like its sums."""
        first, everyone = labels[columns[0]], np.arange(len(rows))
        own = np.zeros(len(rows))
        if labels[rows[0]] == first:
            own = totals[labels[rows] - first, everyone]
            totals[labels[rows] - first, everyone] = np.inf
        totals /= masses[first : first + len(totals), None].astype(totals.dtype)
        least = totals.min(axis=0)
        # Only a row that may improve needs the search for its group, and after a few panels hardly any does.
        closest = np.full(len(rows), names[first])
        if len(totals) > 1:
            hopeful = np.flatnonzero(least <= result.least_mean[rows])
            is_least = totals.take(hopeful, axis=1) == least[hopeful]
            closest[hopeful] = np.where(is_least, names[first : first + len(totals), None], n).min(axis=0)
        return slice(rows[0], rows[-1] + 1), GroupMeans(own, least.astype(float), closest)

    def work(piece: Piece) -> list[tuple[slice, GroupMeans]]:
        along, down = patch_sums(tasks, piece, local_groups(piece.rows), local_groups(piece.columns))
        parts = [summarise(along, piece.rows, piece.columns)]
        return parts if down is None else [*parts, summarise(down, piece.columns, piece.rows)]

    result = GroupMeans(np.zeros(n), np.full(n, np.inf), np.zeros(n, np.int64))
    for _, finished in groupby(tasks.run(work, pieces()), key=lambda each: each[0].note):
        means: dict[tuple[int, int], GroupMeans] = {}
        for rows, part in (part for _, parts in finished for part in parts):
            result.own_sum[rows] += part.own_sum
            so_far = means.setdefault((rows.start, rows.stop), part)
            if so_far is not part:
                so_far.least_mean[:] += part.least_mean
        for (start, stop), part in means.items():
            least, closest = result.least_mean[start:stop], result.closest[start:stop]
            is_better = (part.least_mean < least) | ((part.least_mean == least) & (part.closest < closest))
            np.copyto(least, part.least_mean, where=is_better)
            np.copyto(closest, part.closest, where=is_better)
    return result
