"""GPU memory and launch durations."""

import importlib.util
import sys

import numpy as np
import pytest
from support import cupy_stand_in, emulator, oracle
from support.operations import Case
from support.samples import make
from support.targets import emulated_cupy, need, running_on

import gpuclust
from gpuclust.backends import retry
from gpuclust.backends.choice import choose_backend
from gpuclust.backends.cuda.device import DeviceModel
from gpuclust.inputs.forms import Form, minkowski
from gpuclust.inputs.points import FLOAT32, FLOAT64, Points

ALLOCATION_ERRORS = {
    "pool": None,
    "thrust": MemoryError("std::bad_alloc"),
    "rmm": MemoryError("std::bad_alloc: out_of_memory: CUDA error"),
    "runtime": type("CUDARuntimeError", (RuntimeError,), {"status": 2})("cudaErrorMemoryAllocation"),
}


@pytest.mark.parametrize("allocator", ALLOCATION_ERRORS)
def test_every_allocation_failure_is_retried(emulated, allocator):
    X, labels = make("blobs", 120, 600, 3)
    emulated.largest_array, emulated.allocation_error = 0.6 * X.nbytes, ALLOCATION_ERRORS[allocator]
    with gpuclust.config_context(working_memory=2):
        result = gpuclust.silhouette(X, labels)
    assert result.backend == "cuda"
    oracle.assert_close(result.values, oracle.silhouette(X, labels).values, np.float64, absolute=True)


@pytest.mark.parametrize("error", [MemoryError("Unable to allocate 8 TiB"), RuntimeError("std::bad_alloc")])
def test_other_errors_are_not_retried(emulated, error):
    attempts = []

    @retry.retried
    def fail_on_gpu():
        with choose_backend("cuda", None) as backend:
            attempts.append(backend.name)
            raise error

    with pytest.raises(type(error), match=str(error)):
        fail_on_gpu()
    assert attempts == ["cuda"]


def test_free_memory_respects_the_pool_limit(emulated):
    emulated.pool_limit = 2**20
    backend = choose_backend("cuda", None)
    assert backend.free_memory() == 2**20
    with gpuclust.config_context(working_memory=0.1), pytest.raises(MemoryError, match="pairwise_distances_chunked"):
        gpuclust.pairwise_distances(backend.asarray(np.ones((1000, 2))))


def test_call_releases_the_pool(emulated, monkeypatch):
    emulated.caches_blocks = True
    X, labels = make("blobs", 60, 3, 3)
    gpuclust.silhouette(X, labels)
    assert emulated.pool_free_bytes[0] > X.nbytes
    monkeypatch.setattr(retry, "MAX_RETAINED_BYTES", X.nbytes)
    gpuclust.silhouette(X, labels)
    assert emulated.pool_free_bytes[0] == 0


@pytest.mark.parametrize(
    "layout", [np.ascontiguousarray, np.asfortranarray, lambda X: X[::2], lambda X: X.astype(">f8")]
)
def test_large_upload_pins_no_memory(cuda, layout):
    backend, X = choose_backend("cuda", None), layout(np.random.default_rng(0).normal(size=(2**18, 5)))
    emulator.state.counts.clear()
    assert np.array_equal(backend.asarray(X).get(), X)
    assert emulator.state.counts["pinned_bytes"] == 0


@pytest.mark.on_gpu
def test_pools_are_small_after_a_large_call():
    with running_on("gpu"):
        import cupy

        rng = np.random.default_rng(0)
        X, labels = rng.normal(size=(200_000, 512)).astype(np.float32), rng.integers(3, size=200_000)
        assert gpuclust.silhouette(X, labels).backend == "cuda"
        assert cupy.get_default_memory_pool().total_bytes() < X.nbytes


def test_cost_model_follows_the_device_and_the_metric():
    attributes = {"MultiProcessorCount": 132, "ClockRate": 1_980_000, "SingleToDoublePrecisionPerfRatio": 2}
    data_center = DeviceModel.from_attributes(attributes, "90")
    consumer = DeviceModel.from_attributes(
        attributes | {"MultiProcessorCount": 66, "SingleToDoublePrecisionPerfRatio": 64}, "86"
    )

    def estimate_pair_ns(model, dtype, form=Form.EUCLIDEAN):
        return model.estimate_costs(Points(np.ones((1, 1000), dtype), form, dtype)).pair

    assert estimate_pair_ns(consumer, FLOAT32) == pytest.approx(2 * estimate_pair_ns(data_center, FLOAT32))
    assert estimate_pair_ns(consumer, FLOAT64) == pytest.approx(64 * estimate_pair_ns(data_center, FLOAT64))
    assert estimate_pair_ns(data_center, FLOAT64, minkowski(3.0)) > 60 * estimate_pair_ns(data_center, FLOAT64)


@pytest.mark.parametrize("operation", ["tile", "sums", "group_means", "extremes", "neighbors"])
def test_slow_float64_gets_more_launches(monkeypatch, operation):
    """The limit is such that the whole case fits in few launches at the full float64 rate."""
    launch_counts = []
    for ratio in 2, 64:
        monkeypatch.setitem(cupy_stand_in.Device.attributes, "SingleToDoublePrecisionPerfRatio", ratio)
        with emulated_cupy(fresh=True):
            from gpuclust.backends.cuda.backend import CudaBackend

            monkeypatch.setattr(sys.modules[CudaBackend.__module__], "LONGEST_LAUNCH_NS", 2000)
            monkeypatch.setattr(CudaBackend, "trust", lambda *_: None)
            with CudaBackend() as backend:
                Case(backend, [200, 3, 250], 3, "manhattan", np.float64).check(operation)
            launch_counts.append(emulator.state.counts["launches"])
    assert launch_counts[1] > launch_counts[0]


def test_chunked_distances_shrink_their_blocks_when_memory_runs_out(emulated):
    X = make("blobs", 400, 3, 3)[0]
    gpuclust.pairwise_distances(X[:9])
    blocks = gpuclust.pairwise_distances_chunked(
        X, reduce_func=lambda block, start: (block, start + np.arange(len(block)))
    )
    emulated.largest_array = 400 * 400 * 8 / 3
    distances, row_indices = zip(*blocks, strict=True)
    assert len(distances) > 1
    assert np.array_equal(np.concatenate(row_indices), np.arange(400))
    oracle.assert_close(np.concatenate(distances), oracle.distances(X, X), np.float64)


def test_cupy_has_the_device_attributes_that_the_cost_model_reads():
    need("cupy", importlib.util.find_spec("cupy"), "CuPy is not installed.")
    runtime = importlib.import_module("cupy_backends.cuda.api.runtime")
    assert {f"cudaDevAttr{name}" for name in cupy_stand_in.Device.attributes} <= set(dir(runtime))
