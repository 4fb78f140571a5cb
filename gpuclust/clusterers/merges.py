"""SciPy's format for a tree, from a list of merges."""

import numpy as np

from gpuclust.runtime.workspace import HostArray


def tree_from_merges(originals: HostArray, ones: HostArray, others: HostArray, heights: HostArray) -> HostArray:
    """Each copy of a row first joins its original. Then the clusters of these pairs of rows merge, in order."""
    n, copies = len(originals), np.flatnonzero(originals != np.arange(len(originals)))
    ones, others = np.append(copies, ones), np.append(originals[copies], others)
    heights = np.append(np.zeros(len(copies)), heights)
    parents, sizes = list(range(2 * n - 1)), [1] * n
    lines: list[int] = []
    for node, (one, other) in enumerate(zip(ones.tolist(), others.tolist(), strict=True), n):
        while (above := parents[one]) != one:
            parents[one] = one = parents[above]
        while (above := parents[other]) != other:
            parents[other] = other = parents[above]
        parents[one] = parents[other] = node
        sizes.append(sizes[one] + sizes[other])
        lines += one, other
    return np.column_stack([np.sort(np.array(lines).reshape(-1, 2)), heights, np.array(sizes[n:])])
