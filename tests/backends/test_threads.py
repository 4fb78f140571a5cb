import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.samples import make
from threadpoolctl import threadpool_info, threadpool_limits

import gpuclust
from gpuclust.backends.cpu import group_means
from gpuclust.backends.cpu.backend import NumpyBackend
from gpuclust.backends.cpu.threads import QUEUE_DEPTH, default_threads
from gpuclust.clusterers import lloyd


def blas_threads():
    return {each["filepath"]: each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


@pytest.fixture(autouse=True)
def nothing_is_left_behind():
    before = blas_threads()
    yield
    assert blas_threads().items() >= before.items()
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("gpuclust")]


def test_the_callers_own_limit_comes_back():
    with threadpool_limits(3):
        before = blas_threads()
        gpuclust.silhouette_score(*make("blobs", 3000, 4, 3))
        assert blas_threads().items() >= before.items()


def test_blas_stays_limited_until_the_last_of_overlapping_calls_ends():
    first, second = NumpyBackend(), NumpyBackend()
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        one.submit(first.__enter__).result()
        other.submit(second.__enter__).result()
        one.submit(first.__exit__).result()
        during = other.submit(lambda: list(second.map(lambda _: blas_threads(), range(2)))).result()
        other.submit(second.__exit__).result()
    assert all(min(each.values()) == 1 for each in during)


def test_the_callers_code_between_blocks_has_its_own_blas():
    before = blas_threads()
    with gpuclust.config_context(working_memory=0.01):
        for _ in gpuclust.pairwise_distances_chunked(make("blobs", 100, 4, 3)[0]):
            assert blas_threads() == before


@pytest.mark.usefixtures("handle_sigint")
def test_ctrl_c_drops_the_work_that_has_not_started(monkeypatch):
    started, real = [], group_means.patch_sums

    def interrupting(*arguments):
        started.append(threading.current_thread().name)
        if len(started) == 3:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return real(*arguments)

    monkeypatch.setattr(group_means, "patch_sums", interrupting)
    with gpuclust.config_context(threads=2), pytest.raises(KeyboardInterrupt):
        gpuclust.silhouette_score(*make("random_labels", 100_000, 8, 3))
    assert started[0].startswith("gpuclust")
    assert len(started) <= 4 + 2 * QUEUE_DEPTH


def test_a_schedulers_share_of_the_cores_is_kept(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    assert default_threads() == 7


@pytest.mark.usefixtures("handle_sigint")
def test_ctrl_c_stops_fits_that_are_under_way(monkeypatch):
    steps, real = [], lloyd._Totals.move_to

    def interrupting(*arguments):
        steps.append(threading.current_thread().name)
        if len(steps) == 3:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            time.sleep(0.2)
        return real(*arguments)

    monkeypatch.setattr(lloyd._Totals, "move_to", interrupting)
    with gpuclust.config_context(threads=2), pytest.raises(KeyboardInterrupt):
        gpuclust.sweep(make("noise", 20_000, 8, 3)[0], k=[200, 201], n_init=10)
    assert steps[0].startswith("gpuclust")
    assert len(steps) < 20
