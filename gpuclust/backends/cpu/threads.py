"""A pool of threads that each call a single-threaded BLAS."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from itertools import chain, islice

import numpy as np

from gpuclust.backends.cpu.blas import limit_this_thread
from gpuclust.runtime.cgroups import read_cpu_quota

# Tasks queued per thread: enough to hide uneven tasks, few enough that waiting results take little memory.
QUEUE_DEPTH = 4
WAKING_SECONDS = 0.1

_local = threading.local()


def default_threads() -> int:
    """The cores of this process within its CPU quota, unless a scheduler such as joblib has given it a share."""
    share = os.environ.get("OMP_NUM_THREADS", "")
    if share.isdecimal() and int(share) > 0:
        return int(share)
    core_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return int(min(core_count, read_cpu_quota()))


def _start_worker() -> None:
    _local.is_worker = True
    limit_this_thread()
    np.seterr(all="ignore")


def _result[Result](future: Future[Result]) -> Result:
    """Once Polars has put in its own signal handler, Ctrl-C no longer ends a wait. So this one wakes by itself."""
    while not future.done():
        wait([future], WAKING_SECONDS)
    return future.result()


class Pool:
    """Threads start with the first parallel work and end with `close`, so none outlives a call or meets a fork."""

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._executor: ThreadPoolExecutor | None = None
        self._is_closing = False

    def stop_if_closing(self) -> None:
        if self._is_closing:
            raise CancelledError

    def map[Item, Result](self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        rest = iter(items)
        head = list(islice(rest, 2))
        if len(head) < 2 or self._threads == 1 or hasattr(_local, "is_worker"):
            for item in chain(head, rest):
                self.stop_if_closing()
                yield function(item)
            return
        if self._executor is None:
            self._executor = ThreadPoolExecutor(self._threads, "gpuclust", _start_worker)
        queued: deque[Future[Result]] = deque()
        for item in chain(head, rest):
            queued.append(self._executor.submit(function, item))
            if len(queued) > QUEUE_DEPTH * self._threads:
                yield _result(queued.popleft())
        while queued:
            yield _result(queued.popleft())

    def close(self) -> None:
        """Drop queued tasks. A running one is short, or soon meets `stop_if_closing`, so Ctrl-C is prompt."""
        if self._executor is not None:
            self._is_closing = True
            self._executor.shutdown(cancel_futures=True)
            self._executor, self._is_closing = None, False
