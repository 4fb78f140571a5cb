"""A Dask cluster of one-thread workers on this machine."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from unittest import mock

import gpuclust
from bench import data
from bench.peers import check_installed
from bench.table import Row, Target, cells_of
from gpuclust.indices import silhouette


@contextmanager
def workers(count: int) -> Iterator[None]:
    from distributed import LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    cluster = LocalCluster(n_workers=count, threads_per_worker=1, **options)
    with cluster, cluster.get_client() as client, gpuclust.config_context(client=client):
        gpuclust.sweep(data.points("clustered", 200, 2))  # The workers import what they need.
        yield


def dask_scaling(rows: int) -> Iterator[Row]:
    """Two workers against one, with one thread of this process beside them."""
    cell, X, labels = data.labelled("clustered", rows * 100 // 3, 32, 100, "float32")
    jobs = {
        "silhouette": (cell, lambda: gpuclust.silhouette_score(X, labels)),
        "sweep of k = 2..40": (cell | {"n": 3 * rows, "k": 40}, lambda: gpuclust.sweep(X[: 3 * rows], k=range(2, 41))),
    }
    for name, (about, call) in jobs.items() if check_installed("distributed") else ():
        seconds = []
        for place in (workers(2), workers(1), gpuclust.config_context(threads=1)):
            with place:
                start = time.perf_counter()
                call()
                seconds.append(round(time.perf_counter() - start, 2))
        times = dict(zip(("seconds", "one_worker_seconds", "one_thread_seconds"), seconds, strict=True))
        yield about | {"call": name} | times | {"ratio": round(seconds[1] / seconds[0], 3)}


def dask_traffic(rows: int) -> Iterator[Row]:
    """All bytes on loopback, over those of X. What the client sends passes the scheduler, and so counts twice."""
    import psutil

    for count in (1, 2, 4) if check_installed("distributed") else ():
        with workers(count):
            for n, tasks in (2 * rows, 1), (2 * rows, 32), (4 * rows, 32):
                cell, X, labels = data.labelled("clustered", n, 32, 100, "float32")
                with mock.patch.multiple(silhouette, TASKS_PER_WORKER=tasks, SPARE_TASKS=1, SHORTEST_TASK_NS=1):
                    before = psutil.net_io_counters(pernic=True)["lo"].bytes_sent
                    gpuclust.silhouette_score(X, labels)
                    sent = psutil.net_io_counters(pernic=True)["lo"].bytes_sent - before
                yield cell | {"workers": count, "tasks": count * tasks, "copies_of_x": round(sent / X.nbytes, 2)}


RACES, PEAKS = (), (dask_scaling, dask_traffic)
TARGETS = [Target("two workers against one", cells_of("dask_scaling"), 1.7)]
