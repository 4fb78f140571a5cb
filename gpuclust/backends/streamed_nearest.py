"""The nearest centres of rows that are read by blocks for each search."""

from collections.abc import Callable, Iterator

from gpuclust.backends.base import Backend, Nearest
from gpuclust.inputs.points import Points
from gpuclust.runtime.workspace import Array, slices


class StreamedNearest(Nearest):
    def __init__(self, backend: Backend, points: Points, error_below: float) -> None:
        self._backend, self._points, self._error_below = backend, points, error_below
        self._blocks = slices(len(points), backend.most_entries // points.n_features)
        self.error = max(self._by_blocks(lambda nearest: nearest.error))

    def _by_blocks[Result](self, search: Callable[[Nearest], Result]) -> Iterator[Result]:
        def work(rows: slice) -> Result:
            return search(self._backend.nearest(self._points.take(rows).loaded(), self._error_below))

        return self._backend.map(work, self._blocks)

    def squares(self, centres: Array) -> Array:
        return self._backend.xp.concatenate(list(self._by_blocks(lambda nearest: nearest.squares(centres))), axis=1)

    def __call__(self, centres: Array) -> tuple[Array, Array]:
        labels, squares = zip(*self._by_blocks(lambda nearest: nearest(centres)), strict=True)
        return self._backend.xp.concatenate(labels, axis=1), self._backend.xp.concatenate(squares, axis=1)
