"""The nearest of a few centres, for rows that are prepared once and searched many times."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuclust.backends.base import Nearest
from gpuclust.backends.cpu.differences import by_differences
from gpuclust.backends.cpu.patch import Scratch
from gpuclust.inputs.forms import Form
from gpuclust.inputs.points import FLOAT64, Points
from gpuclust.runtime.workspace import HostArray, Workspace, slices

# Squares in one block. It is passed over four times, and so should stay in the second-level cache.
BLOCK_ENTRIES = 2**17
# BLAS is slow on fewer rows than this.
LEAST_BLOCK_ROWS = 256
# Less work than this does not repay the journey to a thread, and Ctrl-C waits for a task of the greater length.
TASK_NS = 4e5, 5e7
# A centre's number takes the place of the lowest bits of its square. A float32 can spare this many.
SPARE_BITS = 11


class ProductNearest(Nearest):
    """One product about a common centre, in the rows' type or else in float64. Where even that cancels, differences."""

    def __init__(self, workspace: Workspace, scratch: Scratch, points: Points, error_below: float) -> None:
        self._workspace, self._scratch, self._values = workspace, scratch, points.values
        self._centre = self._values[:: 1 + len(points) // 256].mean(axis=0, dtype=FLOAT64).astype(self._values.dtype)
        self._lifted: HostArray | None = None
        for dtype in dict.fromkeys([self._values.dtype, FLOAT64]):
            lifted, mean_square = self._lift(dtype)
            error = 2 * float(np.finfo(dtype).eps) * math.sqrt(points.n_features + 4) * mean_square
            if error < error_below:
                self._lifted, self.error = lifted, error
                break
        self._dtype = FLOAT64 if self._lifted is None else self._lifted.dtype

    def _lift(self, dtype: np.dtype[Any]) -> tuple[HostArray, float]:
        """Rows as [u, 1, |u|^2], and the mean of that square."""
        n, d = self._values.shape
        lifted = np.empty((n, d + 2), dtype)

        def fill(rows: slice) -> float:
            centred = np.subtract(self._values[rows], self._centre, out=lifted[rows, :d], dtype=dtype)
            lifted[rows, d], lifted[rows, d + 1] = 1, Form.SQUARED.lengths(np, centred)
            return float(lifted[rows, d + 1].sum(dtype=FLOAT64))

        return lifted, sum(self._workspace.map(fill, self._workspace.blocks(n, d))) / n

    def _measuring(self, centres: HostArray) -> Callable[[slice, HostArray], Any]:
        """A function that fills centres by some rows with squares."""
        lifted = self._lifted
        if lifted is None:
            return lambda rows, out: np.copyto(out, by_differences(centres, self._values[rows], Form.SQUARED))
        centred = np.subtract(centres, self._centre, dtype=FLOAT64)
        left = np.empty((len(centres), lifted.shape[1]), lifted.dtype)
        left[:, :-2], left[:, -2], left[:, -1] = -2 * centred, Form.SQUARED.lengths(np, centred), 1
        return lambda rows, out: np.matmul(left, lifted[rows].T, out=out)

    def _run(self, task: Callable[[slice], Any], n_centres: int) -> None:
        n, d = self._values.shape
        row_ns = (5 + 0.2 * d + n_centres * (0.3 + 0.02 * d)) * self._dtype.itemsize / 4
        task_ns = min(max(TASK_NS[0], n * row_ns / self._workspace.workers), TASK_NS[1])
        list(self._workspace.map(task, slices(n, math.ceil(task_ns / row_ns) + 1)))

    def squares(self, centres: HostArray) -> HostArray:
        measure, result = self._measuring(centres), np.empty((len(centres), len(self._values)), self._dtype)
        self._run(lambda rows: measure(rows, result[:, rows]), len(centres))
        return result

    def __call__(self, centres: HostArray) -> tuple[HostArray, HostArray]:
        """NumPy's argmin is slow on short lines. Floats sort like their bits, so an integer minimum gives both."""
        sets, k, d = centres.shape
        measure, bits = self._measuring(centres.reshape(-1, d)), (k - 1).bit_length()
        dtype = FLOAT64 if bits > SPARE_BITS else self._dtype
        least = np.empty((sets, len(self._values)), f"i{dtype.itemsize}")
        numbers = np.arange(k, dtype=least.dtype)[:, None]

        def search(task: slice) -> None:
            for block in slices(task.stop - task.start, max(LEAST_BLOCK_ROWS, BLOCK_ENTRIES // (sets * k))):
                rows = slice(task.start + block.start, task.start + block.stop)
                squares = self._scratch.get("tile", (sets * k, rows.stop - rows.start), dtype)
                measure(rows, squares)
                keys = squares.view(least.dtype).reshape(sets, k, -1)
                keys &= -1 << bits
                keys |= numbers
                keys.min(axis=1, out=least[:, rows])

        self._run(search, sets * k)
        nearest = least & (2**bits - 1)
        least ^= nearest
        return nearest, least.view(dtype)
