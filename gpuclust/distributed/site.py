"""The client's side of one call: which worker has the table, and which runs what.

Each worker is given one task at a time, and the next when that ends. Left to itself, Dask would keep tasks where the
data already is, so that a new worker got none, and would drop idle copies of the data, which would be sent again.
"""

import asyncio
import queue
import time
from collections import Counter, deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError, Future
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from gpuclust.distributed.mapped import Mapped
from gpuclust.distributed.resident import LacksFileError, RestartedError, run, settle
from gpuclust.inputs.containers import refuse_too_large
from gpuclust.inputs.tables import Table
from gpuclust.runtime.scheduler import get_workers

# Seconds between looks at which workers there are.
PATIENCE = 0.2
# A job that has seen this many workers die is taken to be the cause.
MOST_DEATHS = 3


@dataclass
class _Seat:
    resident: Any
    common: Any = None
    """The parcel that its last task had."""
    task: Any = None
    place: int = -1


class _Parcel:
    """A value that leaves the client once, unless the cluster loses it. Workers copy it from each other."""

    def __init__(self, client: Any, make: Callable[[], Any]) -> None:
        self._client, self._make = client, make
        self.future: Any = None

    def sent(self) -> Any:
        if self.future is None or self.future.status != "finished":
            self.future = self._scatter_value(self._make())
        return self.future

    def _scatter_value(self, value: Any) -> Any:
        for _ in range(MOST_DEATHS):
            try:
                return self._client.scatter([value], hash=False)[0]
            except OSError as error:  # A closed connection to the receiving worker, or a timeout without workers.
                cause = error
            while not any(worker["status"] == "running" for worker in get_workers(self._client).values()):
                time.sleep(PATIENCE)
        raise RuntimeError(
            f"{MOST_DEATHS} Dask workers died or left while they received the data. Check their memory."
        ) from cause


class Site:
    def __init__(self, client: Any, table: Table, open_dataset: Callable[[Table], Any]) -> None:
        import cloudpickle

        self._client, self._table, self._dumps = client, table, cloudpickle.dumps
        self._recipe = self._dumps((replace(table, values=None, index=None), table.is_sparse, open_dataset))
        self._mapped, self._values = Mapped.of(table.values), _Parcel(client, self._whole)
        self._seats: dict[str, _Seat] = {}
        self._needs_values: set[str] = set()
        self._common: tuple[Any, _Parcel | None] = None, None
        self._summons: Any = None
        self.threads = self._look()
        """By worker."""
        self.backends: set[str] = set()
        """The names of those that have run a task."""

    def _look(self) -> dict[str, int]:
        """The threads of the workers that can take a task or have one. One that is short of memory pauses."""
        workers = get_workers(self._client)
        threads = {
            address: each["nthreads"]
            for address, each in workers.items()
            if each["status"] == "running"
            or (address in self._seats and each["metrics"]["task_counts"].get("executing"))
        }
        # An adaptive cluster starts workers only for a task that waits.
        self._summons = None if threads else self._summons or self._client.submit(int, pure=False)
        return threads

    def _whole(self) -> Any:
        table = self._table
        values: Any = table.values.matrix() if table.is_sparse else table.read(slice(None))
        refuse_too_large(self._client, values.data.nbytes + values.indices.nbytes if table.is_sparse else values.nbytes)
        return values

    def _submit(self, worker: str, function: Callable[..., Any], *arguments: Any) -> Any:
        return self._client.submit(function, *arguments, workers=[worker], pure=False)

    def _seat(self, worker: str) -> _Seat:
        if worker not in self._seats:
            is_visible = self._mapped is not None and worker not in self._needs_values
            self._seats[worker] = _Seat(
                self._submit(worker, settle, self._recipe, self._mapped if is_visible else self._values.sent())
            )
        return self._seats[worker]

    def _fetch(self, task: Any) -> "Future[Any]":
        """Without blocking. The result of a worker that has died would be awaited for ever."""

        async def result() -> Any:
            return await task

        return asyncio.run_coroutine_threadsafe(result(), self._client.loop.asyncio_loop)

    def _dismiss(self, worker: str) -> None:
        seat = self._seats.pop(worker)
        self._client.cancel([each for each in (seat.task, seat.resident) if each is not None])

    def map(
        self, function: Callable[..., Any], common: Any, jobs: Sequence[tuple[Any, ...]]
    ) -> Generator[tuple[int, Any], None, None]:
        """Yield each job's position with ``function(dataset, common, *job)``, as they end. Early jobs start first.

        A worker unpickles ``common`` once for as long as it is the same object, and so may keep things in it.
        """
        try:
            yield from self._run_jobs(function, common, jobs)
        except Exception:
            # Dask reports a lost scheduler in many ways. This raises one clear error for all of them.
            get_workers(self._client)
            raise

    def _run_jobs(
        self, function: Callable[..., Any], common: Any, jobs: Sequence[tuple[Any, ...]]
    ) -> Generator[tuple[int, Any], None, None]:
        from distributed import KilledWorker

        if self._common[1] is None or self._common[0] is not common:
            self._common = common, _Parcel(self._client, lambda: self._dumps(common))
        parcel, waiting, deaths = self._common[1], deque(range(len(jobs))), Counter[int]()
        assert parcel is not None
        ended: queue.SimpleQueue[Any] = queue.SimpleQueue()
        looked = 0.0

        def note(*outcome: Any) -> None:
            ended.put(outcome)

        def again(worker: str, cause: BaseException | None) -> None:
            place, is_busy = self._seats[worker].place, self._seats[worker].task is not None
            self._dismiss(worker)
            if is_busy:
                waiting.appendleft(place)
                deaths[place] += not isinstance(cause, LacksFileError)
                if deaths[place] >= MOST_DEATHS:
                    raise RuntimeError(
                        f"{MOST_DEATHS} Dask workers died, left or paused in one task. Check their memory."
                    ) from cause

        while waiting or any(seat.task for seat in self._seats.values()):
            if time.monotonic() > looked + PATIENCE:
                self.threads, looked = self._look(), time.monotonic()
                for worker in self._seats.keys() - self.threads.keys():
                    again(worker, None)
            for worker in sorted(self.threads, key=lambda worker: worker not in self._seats):
                if waiting and (seat := self._seat(worker)).task is None:
                    seat.place = waiting.popleft()
                    job, news = (
                        self._dumps((function, jobs[seat.place])),
                        None if seat.common is parcel else parcel.sent(),
                    )
                    seat.task, seat.common = self._submit(worker, run, seat.resident, job, news), parcel
                    self._fetch(seat.task).add_done_callback(partial(note, worker, seat.task))
            try:
                worker, task, fetched = ended.get(timeout=PATIENCE)
            except queue.Empty:
                continue
            if worker not in self._seats or (seat := self._seats[worker]).task is not task:
                continue
            try:
                name, result = fetched.result()
            except (LacksFileError, RestartedError, KilledWorker, CancelledError) as error:
                self._needs_values |= {worker} if isinstance(error, LacksFileError) else set()
                looked = 0.0
                again(worker, error)
                continue
            seat.task = None
            self.backends.add(name)
            yield seat.place, result

    def close(self) -> None:
        """Cancel what runs, and free what the workers hold."""
        if self._client.status == "running":
            parcels = [each.future for each in (self._values, self._common[1]) if each and each.future]
            for worker in list(self._seats):
                self._dismiss(worker)
            self._client.cancel(parcels)
            self._summons = None
