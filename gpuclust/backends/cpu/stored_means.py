"""The dense pass over a stored square matrix. Its lines are added up whole, which reads it once and in order."""

import numpy as np

from gpuclust.backends.base import GroupMeans
from gpuclust.backends.cpu.tasks import pack
from gpuclust.inputs.points import FLOAT64, Points, numbers_in
from gpuclust.runtime.workspace import HostArray, Workspace, slices

# Groups in one product. Each costs a multiplication for every entry, also of the others' lines.
MOST_GROUPS = 16


def stored_means(workspace: Workspace, points: Points, matrix: HostArray, offsets: HostArray) -> GroupMeans:
    width, numbers, sizes = len(matrix), numbers_in(points.values), np.diff(offsets)
    weights = np.ones(len(points)) if points.weights is None else points.weights
    labels, masses = workspace.owners(offsets, len(points)), np.add.reduceat(weights, offsets[:-1])
    at_once = max(1, min(workspace.preferred_entries, workspace.most_entries) // width)

    def means_to(panel: tuple[int, int]) -> tuple[slice, GroupMeans]:
        """For the lines of several small groups, or of one of any size. The means stay in the matrix's order."""
        groups, own = np.arange(*panel), slice(*offsets[list(panel)])
        totals = np.zeros((len(groups), width))
        for part in slices(own.stop - own.start, at_once):
            rows = np.arange(own.start + part.start, own.start + part.stop)
            lines = matrix[numbers[rows]].astype(FLOAT64, copy=False)
            # The diagonal may hold rounding errors.
            lines[np.arange(len(rows)), numbers[rows]] = 0
            totals += ((groups[:, None] == labels[rows]) * weights[rows]) @ lines
            workspace.stop_if_cancelled()
        selves = labels[own] - groups[0], numbers[own]
        own_sums = totals.clip(0, out=totals)[selves]
        totals[selves] = np.inf
        totals /= masses[groups, None]
        return own, GroupMeans(own_sums, totals.min(axis=0), groups[0] + totals.argmin(axis=0))

    own_sum, least, closest = np.empty(len(points)), np.full(width, np.inf), np.zeros(width, np.int64)
    for own, part in workspace.map(means_to, pack(np.maximum(sizes, at_once // MOST_GROUPS), at_once)):
        own_sum[own] = part.own_sum
        np.copyto(closest, part.closest, where=part.least_mean < least)
        np.minimum(least, part.least_mean, out=least)
        workspace.progress.advance(len(points) * len(part.own_sum))
    return GroupMeans(own_sum, least[numbers], closest[numbers])
