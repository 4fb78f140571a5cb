"""Where array code runs: an array library, a memory budget and a way to work through blocks."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from typing import Any, Self

import numpy as np

from gpuclust.runtime.config import get_config
from gpuclust.runtime.progress import Progress

type Array = Any
"""A NumPy or a CuPy array, whichever the workspace uses."""
type HostArray = Any
"""A NumPy array. With ``np.ndarray`` here, mypy takes over ten minutes to resolve the overloads of nested calls."""

# Work on a block holds up to about eight float64 temporaries of the block's shape.
BYTES_PER_ENTRY = 64
# Matrix products over fewer rows than this cost more than staying in cache saves.
FEWEST_ROWS = 64


def is_on_gpu(array: object) -> bool:
    """Whether ``array`` is CuPy's, without importing CuPy to find out."""
    return isinstance(array, getattr(sys.modules.get("cupy"), "ndarray", ()))


def library_of(array: Array) -> Any:
    return sys.modules["cupy"] if is_on_gpu(array) else np


def to_host(array: Array) -> HostArray:
    return array.get() if is_on_gpu(array) else array


def beside(given: Array, result: Array) -> Array:
    """Put ``result`` where the user's array ``given`` is: on the host, or on its GPU."""
    if not is_on_gpu(given):
        return to_host(result)
    with given.device:
        return sys.modules["cupy"].asarray(result)


def slices(length: int, longest: int) -> list[slice]:
    """Cut ``range(length)`` into the fewest nearly equal slices of at most ``longest``."""
    count = -(-length // max(1, longest))
    return [slice(length * part // count, length * (part + 1) // count) for part in range(count)]


class Workspace(ABC):
    """The resources of one call. Work is done inside ``with workspace:``, which may be entered again later."""

    xp: Any
    workers: int
    """How many blocks are in work at once."""
    preferred_entries: int
    """The size of block that runs fastest, memory permitting."""

    def __init__(self) -> None:
        self.settings = get_config()
        self.memory = max(1, int(self.settings["working_memory"] * 2**20))
        self.progress = Progress(self.settings["progress"])
        self._held = ExitStack()

    def __enter__(self) -> Self:
        self._held.enter_context(np.errstate(all="ignore"))
        self._held.callback(self.progress.close)
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    @abstractmethod
    def asarray(self, array: Array) -> Array:
        """Return ``array`` in this workspace's library, copied only if it lives elsewhere."""

    @abstractmethod
    def map[Item, Result](self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Apply ``function`` lazily, perhaps in parallel. Results come in order, so sums of them repeat exactly."""

    def stop_if_cancelled(self) -> None:  # noqa: B027
        """A long task of `map` calls this now and then, so that Ctrl-C need not wait for its end."""

    def owners(self, cuts: Array, count: int) -> Array:
        """For each of the ``count`` items that ``cuts`` divide, from 0 on, the number of its range."""
        return np.repeat(np.arange(len(cuts) - 1), cuts[1:] - cuts[:-1])

    def streams(self, size: int, is_mapped: bool) -> bool:
        """Whether a table of ``size`` bytes is read by blocks whenever it is needed, instead of being copied."""
        return is_mapped and size > self.memory

    @property
    def most_entries(self) -> int:
        """The largest block that the memory budget allows."""
        return max(1, self.memory // (BYTES_PER_ENTRY * self.workers))

    def blocks(self, rows: int, width: int) -> list[slice]:
        """Cut ``rows`` rows, of ``width`` entries each, into blocks."""
        return slices(rows, min(self.most_entries // width, max(FEWEST_ROWS, self.preferred_entries // width)))

    def by_rows(self, function: Callable[[slice], Array], rows: int, width: int) -> Array:
        """Apply ``function`` to each block of rows, and join the results."""
        return self.xp.concatenate(list(self.map(function, self.blocks(rows, width))))
