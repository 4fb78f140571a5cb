"""Workers and schedulers that stop during a call. Each test starts its own cluster on loopback."""

import importlib.util
import os

import pytest
from support.samples import make
from support.targets import need

import gpuclust

X, LABELS = make("blobs", 400, 5, 6)


@pytest.fixture
def start_cluster():
    need("dask", importlib.util.find_spec("distributed"), "Dask is not installed.")
    from distributed import LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50, "threads_per_worker": 1}
    return lambda **overrides: LocalCluster(n_workers=1, **options | overrides)


def test_scatter_is_retried_after_the_receiving_worker_dies(start_cluster):
    def exit_on_scatter(dask_worker):
        dask_worker.handlers["update_data"] = lambda **_: os._exit(1)

    expected = gpuclust.silhouette_score(X, LABELS)
    with start_cluster() as cluster, cluster.get_client() as client, gpuclust.config_context(client=client):
        first_process_ids = set(client.run(os.getpid).values())
        client.run(exit_on_scatter)
        assert gpuclust.silhouette_score(X, LABELS) == pytest.approx(expected, abs=1e-9)
        assert first_process_ids.isdisjoint(client.run(os.getpid).values())


@pytest.mark.parametrize("method_name", ["scatter", "submit"])
def test_a_scheduler_that_stops_raises_connection_error(start_cluster, monkeypatch, method_name):
    import dask
    from distributed import Client

    # Closing the cluster waits for the stopped scheduler until this timeout.
    connect_timeout = dask.config.set({"distributed.comm.timeouts.connect": "2s"})
    with (
        connect_timeout,
        start_cluster(processes=False, protocol="tcp://") as cluster,
        Client(cluster.scheduler_address) as client,
        gpuclust.config_context(client=client),
    ):
        method = getattr(client, method_name)

        def stop_scheduler_and_call(*arguments, **options):
            cluster.sync(cluster.scheduler.close)
            return method(*arguments, **options)

        monkeypatch.setattr(client, method_name, stop_scheduler_and_call)
        # The second call starts with a client that has already lost its scheduler.
        for _ in range(2):
            with pytest.raises(ConnectionError, match="no connection to its scheduler"):
                gpuclust.silhouette_score(X, LABELS)
