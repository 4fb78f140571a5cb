"""On a real cluster of separate processes on loopback."""

import _thread
import json
import pickle
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pandas
import pytest
from scipy.sparse import random_array
from scipy.spatial.distance import pdist
from support import oracle, workers
from support.samples import make
from support.targets import need

import gpuclust
from gpuclust.distributed.mapped import Mapped
from gpuclust.indices import silhouette

X, LABELS = make("blobs", 400, 5, 6)
NOISY = np.where(np.arange(400) % 9, LABELS, -1)


@pytest.fixture(scope="module")
def cluster():
    try:
        import distributed
    except ModuleNotFoundError:
        need("dask", False, "Dask is not installed.")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": "2GiB", "silence_logs": 50}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as made, made.get_client() as client:
        yield client


@pytest.fixture
def client(cluster):
    cluster.wait_for_workers(2)
    return cluster


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def tasks_run(client):
    return client.run(lambda dask_worker: dask_worker.state.executed_count)


def both(client, call):
    """The local result and the cluster's."""
    before = tasks_run(client)
    with gpuclust.config_context(client=client):
        theirs = call()
    assert sum(tasks_run(client).values()) > sum(before.values())
    return call(), theirs


def assert_idle(client):
    eventually(lambda: not any(client.run(lambda dask_worker: len(dask_worker.state.tasks)).values()))
    eventually(lambda: not any(client.run(workers.residents).values()))


CALLS = {
    "rows": lambda: gpuclust.silhouette(X, NOISY).to_frame(),
    "weights": lambda: gpuclust.silhouette_samples(X, LABELS, sample_weight=np.arange(400) % 3),
    "sample": lambda: gpuclust.silhouette(X, LABELS, sample_size=90, random_state=0).interval,
    "cosine": lambda: gpuclust.silhouette_samples(X, LABELS, metric="cosine"),
    "minkowski": lambda: gpuclust.silhouette_samples(X, LABELS, metric="minkowski", p=3),
    "lambda": lambda: gpuclust.silhouette_samples(X[:40], LABELS[:40], metric=lambda a, b: abs(a - b).max()),
    "precomputed": lambda: gpuclust.silhouette_samples(pdist(X), LABELS, metric="precomputed"),
    "sparse": lambda: gpuclust.silhouette_samples(random_array((400, 50), density=0.1, rng=0), LABELS),
    "dunn": lambda: gpuclust.dunn_table(X, NOISY, noise=-1),
    "dbcv": lambda: gpuclust.dbcv_score(X, LABELS),
    "linkage": lambda: gpuclust.linkage(X),
    "k_distances": lambda: gpuclust.k_distances(X, 3),
    "far noise": lambda: gpuclust.evaluate(X + 1e9 * (NOISY < 0)[:, None], NOISY).table.select_dtypes("number"),
}


@pytest.mark.parametrize("call", CALLS)
def test_results_equal_the_local_ones(client, call):
    np.testing.assert_allclose(*both(client, CALLS[call]), rtol=1e-9, atol=1e-9)


def test_a_sweep_with_its_checkpoint(client, tmp_path):
    def sweep(**options):
        indices = ["silhouette", "dunn", "inertia", "dbcv", "gap", "stability"]
        grid = {"k": range(2, 7), "n_init": 1, "eps": [0.5, 0.8]}
        return gpuclust.sweep(
            X[:150], ["kmeans", "ward", "dbscan"], indices=indices, standardize=True, **grid, **options
        )

    ours, theirs = both(client, lambda: sweep(checkpoint=tmp_path if gpuclust.get_config()["client"] else None))
    for found in (theirs, gpuclust.load_report(tmp_path)):
        pandas.testing.assert_frame_equal(found.table, ours.table, rtol=1e-9)
        assert found.settings == ours.settings
    assert_idle(client)


def test_labelings_that_share_a_pass(client):
    rows = make("noise", 3000, 20, 2)[0]
    labelings = [make("random_labels", 3000, 1, 3, seed=seed)[1] for seed in range(8)]
    ours, theirs = both(client, lambda: gpuclust.evaluate(rows, labelings, indices=["silhouette", "dunn"]).table)
    pandas.testing.assert_frame_equal(theirs, ours, rtol=1e-9)


def test_emulated_gpus_get_x_once_and_mix_with_cpus(client, monkeypatch):
    need("emulator", sys.platform == "linux", "The kernel emulator needs Linux.")
    monkeypatch.setattr(silhouette, "SHORTEST_TASK_NS", 1e4)
    rows, labels = make("blobs", 260, 12, 3, np.float32)
    first, second = client.nthreads()
    try:
        with gpuclust.config_context(client=client, backend="auto"):
            client.run(workers.emulate_a_gpu, workers=[first])
            mixed = gpuclust.silhouette(rows, labels)
            client.run(workers.emulate_a_gpu, workers=[second])
            gpuclust.silhouette(rows, labels)
            client.run(workers.card_counts)
            found, counts = gpuclust.silhouette(rows, labels), client.run(workers.card_counts)
    finally:
        client.run(workers.stop_emulating)
    assert (mixed.backend, found.backend) == ("cuda+numpy", "cuda")
    for each in (mixed, found):
        oracle.assert_close(each.values, oracle.silhouette(rows, labels).values, np.float32, absolute=True)
    for each in counts.values():
        assert each["launches"] > 2
        assert rows.nbytes < each["bytes_to_device"] < 2 * rows.nbytes


def scattered(client, monkeypatch):
    sizes, scatter = [], client.scatter
    monkeypatch.setattr(
        client, "scatter", lambda data, **options: sizes.append(len(data[0])) or scatter(data, **options)
    )
    return sizes


def test_a_mapped_file_is_opened_there_unless_it_differs(client, tmp_path, monkeypatch):
    np.save(tmp_path / "X.npy", np.pad(X, ((3, 0), (1, 0))))
    mapped, sizes = np.load(tmp_path / "X.npy", mmap_mode="r")[3:, 1:], scattered(client, monkeypatch)
    np.testing.assert_allclose(*both(client, lambda: gpuclust.silhouette_samples(mapped, LABELS)), atol=1e-9)
    assert len(X) not in sizes
    np.save(tmp_path / "other.npy", np.pad(X + (np.arange(400) == 77)[:, None], ((3, 0), (1, 0))))
    (tmp_path / "other.npy").replace(tmp_path / "X.npy")
    np.testing.assert_allclose(*both(client, lambda: gpuclust.silhouette_samples(mapped, LABELS)), atol=1e-9)
    assert sizes.count(len(X)) == 1


def test_a_dask_array_must_fit_one_worker(client):
    import dask.array

    lazy = dask.array.from_array(X, chunks=100)
    np.testing.assert_allclose(*both(client, lambda: gpuclust.silhouette_samples(lazy, LABELS)), atol=1e-9)
    with gpuclust.config_context(client=client), pytest.raises(MemoryError, match=r"limit of 2\.0 GiB"):
        gpuclust.sweep(dask.array.zeros((10**9, 32)))


def test_an_error_arrives_as_itself_and_frees_the_workers(client, tmp_path):
    with gpuclust.config_context(client=client), pytest.raises(KeyError, match="from the estimator") as caught:
        gpuclust.sweep(X, workers.Halves(tmp_path), act=[None, "raise"])
    assert caught.traceback
    assert_idle(client)


@pytest.mark.usefixtures("handle_sigint")
def test_ctrl_c_stops_running_tasks_and_frees_the_workers(client):
    """The tasks would take many minutes."""
    rows, labels = make("random_labels", 300_000, 16, 2)

    def interrupt():
        running = lambda dask_worker: any("run" in task.key for task in dask_worker.state.executing)  # noqa: E731
        eventually(lambda: all(client.run(running).values()))
        _thread.interrupt_main()

    threading.Thread(target=interrupt).start()
    with gpuclust.config_context(client=client), pytest.raises(KeyboardInterrupt):
        gpuclust.silhouette(rows, labels, metric="minkowski", p=3)
    assert_idle(client)


def test_the_command_line(client, tmp_path, capsys):
    from gpuclust.cli.main import main

    np.save(tmp_path / "X.npy", X)
    before, address = tasks_run(client), client.scheduler.address
    main(["sweep", str(tmp_path / "X.npy"), "--k", "5:7", "--json", "--scheduler", address], standalone_mode=False)
    assert json.loads(capsys.readouterr().out)["best"] == gpuclust.sweep(X, k=range(5, 8)).best().name
    assert all(count > before[worker] for worker, count in tasks_run(client).items())


def test_a_paused_worker_is_passed_over(client):
    def pause(dask_worker, is_paused):
        dask_worker.memory_manager.memory_pause_fraction = 1e-9 if is_paused else 0.8

    def statuses():
        return sorted(each["status"] for each in client.scheduler_info()["workers"].values())

    client.run(pause, is_paused=True, workers=list(client.nthreads())[:1])
    try:
        eventually(lambda: statuses() == ["paused", "running"])
        np.testing.assert_allclose(*both(client, CALLS["rows"]), atol=1e-9)
    finally:
        client.run(pause, is_paused=False)
        eventually(lambda: statuses() == ["running"] * 2)


def test_a_worker_that_dies_and_one_that_joins_change_nothing(client, tmp_path):
    """The fits wait until three processes have had one: the two, and the one that replaces the dead."""
    with gpuclust.config_context(client=client):
        report = gpuclust.sweep(X, [workers.Halves(tmp_path), "kmeans"], act=[0, 1, 2, "die"], k=[5, 6])
    assert (tmp_path / "died").exists()
    assert len(list(tmp_path.glob("ran-*"))) == 3
    expected = gpuclust.evaluate(X, [np.arange(400) % 2] * 4 + [each.labels for each in gpuclust.sweep(X, k=[5, 6])])
    np.testing.assert_allclose(report.table[["silhouette", "dunn"]], expected.table[["silhouette", "dunn"]], rtol=1e-9)


def test_a_mapped_path_is_sent_as_a_string(tmp_path):
    np.save(tmp_path / "X.npy", X)
    payload = pickle.dumps(Mapped.of(np.load(tmp_path / "X.npy", mmap_mode="r")))
    assert b"pathlib" not in payload
    np.testing.assert_array_equal(pickle.loads(payload).open(), X)


def test_nothing_imports_dask_without_a_client():
    code = (
        "import sys, gpuclust; gpuclust.sweep([1, 2, 8, 9], k=2); assert not {'dask', 'distributed'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[2], check=True)
