import multiprocessing
import sys
import warnings

import numpy as np
import pytest
from support import cupy_stand_in, emulator
from support.samples import make
from support.targets import BOUND, emulated_cupy

from gpuclust import silhouette
from gpuclust.backends import choice, probe
from gpuclust.backends.retry import ALLOCATION_FAILURES

# Too many rows for "auto" to prefer the CPU.
X, LABELS = make("blobs", choice.SMALL_ROWS + 1, 2, 2)


@pytest.fixture
def machine(monkeypatch):
    """Describe a machine by its driver's version, and by whether CuPy can be imported."""

    def describe(driver, has_cupy, compute_capability=(9, 0)):
        monkeypatch.setattr(probe, "get_driver_version", lambda: driver)
        monkeypatch.setattr(probe, "get_compute_capability", lambda device_id: compute_capability)
        if not has_cupy:
            for name in BOUND:
                monkeypatch.delitem(sys.modules, name, raising=False)
            monkeypatch.setitem(sys.modules, "cupy", None)

    monkeypatch.setattr(probe, "probe_results", {})
    return describe


def run_auto_twice():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        (name,) = {silhouette(X, LABELS, backend="auto").backend for _ in range(2)}
    return name, [str(warning.message) for warning in caught]


def test_without_a_driver(machine):
    machine(None, has_cupy=False)
    assert run_auto_twice() == ("numpy", [])
    with pytest.raises(RuntimeError, match="no NVIDIA driver"):
        silhouette(X, LABELS, backend="cuda")


@pytest.mark.parametrize(
    ("driver", "compute_capability", "package"),
    [(12080, (9, 0), "cupy-cuda12x"), (13000, (7, 5), "cupy-cuda13x"), (13000, (7, 0), "cupy-cuda12x")],
)
def test_with_a_driver_but_no_cupy(machine, driver, compute_capability, package):
    machine(driver, has_cupy=False, compute_capability=compute_capability)
    name, (message,) = run_auto_twice()
    assert name == "numpy"
    assert "ModuleNotFoundError" in message
    assert f'pip install --upgrade "{package}[ctk]"' in message
    with pytest.raises(RuntimeError, match=package):
        silhouette(X, LABELS, backend="cuda")


def test_with_a_working_gpu(machine):
    machine(13000, has_cupy=True)
    with emulated_cupy():
        assert run_auto_twice() == ("cuda", [])


def test_auto_leaves_small_host_data_to_the_cpu(machine):
    machine(13000, has_cupy=True)
    with emulated_cupy():
        assert silhouette(X[:150], LABELS[:150], backend="auto").backend == "numpy"
        assert emulator.state.counts["launches"] == 0
        assert silhouette(cupy_stand_in.asarray(X[:150]), LABELS[:150], backend="auto").backend == "cuda"


def test_with_a_driver_but_no_visible_device(machine, monkeypatch):
    def no_device(*_):
        raise type("CUDARuntimeError", (RuntimeError,), {"status": 100})()

    machine(13000, has_cupy=True)
    monkeypatch.setattr(cupy_stand_in.cuda, "Device", no_device)
    with emulated_cupy():
        assert run_auto_twice() == ("numpy", [])


def test_old_cupy_is_rejected_by_version(machine, monkeypatch):
    machine(13000, has_cupy=True)
    monkeypatch.setattr(cupy_stand_in, "__version__", "14.0.1")
    with emulated_cupy():
        name, (message,) = run_auto_twice()
    assert name == "numpy"
    assert "CuPy 14.0.1 is installed, but 14.2 or later is required" in message


@pytest.mark.parametrize(
    "error",
    [
        None,
        *(
            type(name, (RuntimeError,), {"status": status})("out of memory")
            for name, status in ALLOCATION_FAILURES.items()
        ),
    ],
)
def test_full_gpu_is_probed_again(machine, error):
    machine(13000, has_cupy=True)
    with emulated_cupy():
        emulator.state.largest_array, emulator.state.allocation_error = 0, error
        name, messages = run_auto_twice()
        assert name == "numpy"
        assert "the GPU is full or busy" in messages[0]
        with pytest.raises(MemoryError, match="the GPU is full or busy"):
            silhouette(X, LABELS, backend="cuda")
        emulator.state.largest_array = np.inf
        assert run_auto_twice() == ("cuda", [])


def test_probe_uses_the_device_of_the_input(machine, monkeypatch):
    machine(13000, has_cupy=True)
    run_kernel = emulator.run

    def fail_on_first_device(*arguments):
        if emulator.state.device_stack[-1] == 0:
            raise RuntimeError("Device 0 is faulty.")
        run_kernel(*arguments)

    monkeypatch.setattr(emulator, "run", fail_on_first_device)
    with emulated_cupy(fresh=True):
        name, (message,) = run_auto_twice()
        assert name == "numpy"
        assert "Device 0 is faulty" in message
        with cupy_stand_in.cuda.Device(1):
            device_X = cupy_stand_in.asarray(X)
        assert silhouette(device_X, LABELS, backend="auto").backend == "cuda"


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_child_does_not_use_the_parents_gpu(cuda, monkeypatch):
    monkeypatch.setattr(probe, "get_driver_version", lambda: 13000)
    assert run_auto_twice() == ("cuda", [])
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sender.send(run_auto_twice()))
    child.start()
    sender.close()
    name, (message,) = receiver.recv()
    child.join()
    assert name == "numpy"
    assert "forked" in message
    assert run_auto_twice() == ("cuda", [])


def test_volta_runs_and_checks_no_tensor_core_kernel(monkeypatch):
    from gpuclust.cli import doctor  # The GPU check collects this file on hosts that may lack click.

    monkeypatch.setattr(cupy_stand_in.Device, "compute_capability", "70")
    tensor_variants = [variant for variant in doctor.VARIANTS if variant.uses_tensor_cores]
    monkeypatch.setattr(doctor, "VARIANTS", [doctor.VARIANTS[0], *tensor_variants])
    with emulated_cupy(fresh=True):
        assert doctor.examine("cuda", as_json=True) == 0
        from gpuclust.backends.cuda.backend import CudaBackend

        assert not any(map(CudaBackend()._is_variant_usable, tensor_variants))
        assert not any(emulator.state.counts[str(variant)] for variant in tensor_variants)
        assert emulator.state.counts[str(doctor.VARIANTS[0])]
