"""What a worker keeps between the tasks of one call. It lives as long as the Dask key that holds it."""

import pickle
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from dataclasses import replace
from typing import Any

from gpuclust.backends.retry import retried
from gpuclust.distributed.mapped import Mapped
from gpuclust.inputs.rows import SparseRows
from gpuclust.runtime.config import config_context, get_config

# Blocks of temporary results take at most this share of a worker's memory limit.
WORKING_SHARE = 1 / 8


# Seconds between looks at whether a call is over.
WATCH_SECONDS = 0.1


class LacksFileError(Exception):
    """The worker cannot see the file, and must be sent the data."""


class RestartedError(Exception):
    """The worker has lost what earlier tasks left."""


class Resident:
    """One task runs at a time, on all of the worker's threads."""

    def __init__(self, recipe: bytes, values: Any) -> None:
        """``recipe`` holds a table without its values, and the function that makes a data set of it."""
        table, is_sparse, self._open_dataset = pickle.loads(recipe)
        if (is_mapped := isinstance(values, Mapped)) and (values := values.open()) is None:
            raise LacksFileError
        self._table = replace(table, values=SparseRows(values) if is_sparse else values, is_mapped=is_mapped)
        self._lock = threading.Lock()
        self._dataset: Any = None
        self._common: tuple[bytes | None, Any] = None, None

    @retried
    def _call(self, job: bytes, common: bytes | None, check: Callable[[], None]) -> Any:
        if self._dataset is None or self._dataset.backend.settings != get_config():
            # That includes a retry with smaller blocks, for which the old arrays must go first.
            self._dataset, self._common = None, (self._common[0], None)
            self._dataset = self._open_dataset(self._table)
        if common is not None or self._common[1] is None:
            if (common := common or self._common[0]) is None:
                raise RestartedError
            self._common = common, pickle.loads(common)
        function, arguments = pickle.loads(job)
        self._dataset.backend.progress.check = check
        return function(self._dataset, self._common[1], *arguments)

    def run(self, job: bytes, common: bytes | None) -> tuple[str, Any]:
        """The backend's name, and the result. Without ``common``, that of the last task holds."""
        from distributed import get_worker
        from threadpoolctl import threadpool_limits

        worker = get_worker()
        task, threads = worker.state.tasks.get(worker.get_current_task()), worker.state.nthreads
        limit = WORKING_SHARE * (worker.memory_manager.memory_limit or float("inf")) / 2**20

        def check() -> None:
            # Dask cannot stop a running task. It only marks it, also when the client has died.
            if task is None or task.state == "cancelled":
                raise CancelledError

        settings = {"threads": threads, "working_memory": min(limit, get_config()["working_memory"])}
        with self._lock, config_context(client=None, progress=False, **settings), threadpool_limits(threads, "openmp"):
            result = self._call(job, common, check)
            return self._dataset.backend.name, result


_residents: dict[str, Resident] = {}
"""By key. As a task's result, one would be moved to disk when memory is short, and lose what it has on the GPU."""


def settle(recipe: bytes, values: Any) -> str:
    """Make a resident, and return this task's key. It leaves when Dask forgets that, also if the client has died."""
    from distributed import get_worker

    worker = get_worker()
    _residents[key := worker.get_current_task()] = Resident(recipe, values)

    def watch() -> None:
        while key in worker.state.tasks and worker.status.name != "closed":
            time.sleep(WATCH_SECONDS)
        _residents.pop(key, None)

    threading.Thread(target=watch, name="gpuclust-resident", daemon=True).start()
    return key


def run(key: str, job: bytes, common: bytes | None) -> tuple[str, Any]:
    if key not in _residents:
        raise RestartedError
    return _residents[key].run(job, common)
