"""Sums of chosen lines of a matrix, as products with sparse matrices."""

from functools import cached_property
from typing import Any

import numpy as np

from gpuclust.inputs.points import FLOAT32, FLOAT64
from gpuclust.inputs.rows import Rows, SparseRows
from gpuclust.runtime.workspace import HostArray, Workspace

# Terms summed in float32. If they are equal their rounding errors line up, and a longer run could break the promise.
LONGEST_RUN = 128


def _sparse(weights: Any, members: HostArray, cuts: HostArray, width: int) -> Any:
    from scipy.sparse import csr_array

    return csr_array((weights, members, cuts), (len(cuts) - 1, width))


class SparseTally:
    def __init__(self, workspace: Workspace, cuts: HostArray, members: HostArray, weights: HostArray | None) -> None:
        self._workspace, self._cuts, self._members, self._weights = workspace, cuts, members, weights
        self._matrices: dict[np.dtype[Any], Any] = {}

    def __call__(self, values: HostArray) -> HostArray:
        is_narrow = values.dtype == FLOAT32
        if isinstance(values, SparseRows):
            return (
                _sparse(self._weights, values.locate(self._members), self._cuts, values.whole.shape[0]) @ values.whole
            ).toarray()
        if (is_narrow or isinstance(values, Rows)) and self._weights is not None:
            return self._widening(values, self._weights)
        if values.dtype not in self._matrices:
            weights = np.ones(len(self._members), values.dtype) if self._weights is None else self._weights
            cuts = self._run_cuts if is_narrow else self._cuts
            self._matrices[values.dtype] = _sparse(weights, self._members, cuts, len(values))
        sums = self._matrices[values.dtype] @ values
        return self._runs_to_ranges @ sums if is_narrow else sums

    @cached_property
    def _run_cuts(self) -> HostArray:
        long = np.flatnonzero(np.diff(self._cuts) > LONGEST_RUN)
        inner = [np.arange(self._cuts[each], self._cuts[each + 1], LONGEST_RUN) for each in long]
        return np.unique(np.concatenate([self._cuts, *inner]))

    @cached_property
    def _runs_to_ranges(self) -> Any:
        count = len(self._run_cuts) - 1
        return _sparse(np.ones(count), np.arange(count), self._run_cuts.searchsorted(self._cuts), count)

    def _widening(self, values: HostArray, weights: HostArray) -> HostArray:
        """SciPy would widen all of ``values``, though few lines may be wanted."""

        def add_up(part: slice) -> tuple[slice, HostArray]:
            first, last = self._cuts.searchsorted(part.start, "right") - 1, self._cuts.searchsorted(part.stop)
            cuts, count = self._cuts[first : last + 1] - part.start, part.stop - part.start
            cuts[0], cuts[-1] = 0, count
            lines = values.take(self._members[part], axis=0).astype(FLOAT64)
            return slice(first, last), _sparse(weights[part], np.arange(count), cuts, count) @ lines

        totals = np.zeros((len(self._cuts) - 1, values.shape[1]))
        for ranges, sums in self._workspace.map(add_up, self._workspace.blocks(len(weights), values.shape[1])):
            totals[ranges] += sums
        return totals
