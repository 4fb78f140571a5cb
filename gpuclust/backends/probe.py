"""Whether a GPU works, found by running a kernel on it, and the remedy if it does not."""

import ctypes
import os
import sys
from functools import cache
from typing import Any

from gpuclust.backends.cuda.self_check import KernelCheckError
from gpuclust.backends.retry import is_gpu_allocation_failure

MIN_DRIVER_VERSION, CUDA_13 = 12000, 13000
# Earlier versions recompile kernel templates in every process, and their sorts can continue after a failed allocation.
MIN_CUPY_VERSION = 14, 2
# NVRTC 13 compiles for this compute capability and later.
CUDA_13_MIN_COMPUTE_CAPABILITY = 7, 5
# Statuses of the CUDA runtime, and the driver's attributes for the major and minor compute capability.
INITIALIZATION_ERROR, DEVICE_BUSY, NO_DEVICE = 3, 46, 100
COMPUTE_CAPABILITY_ATTRIBUTES = 75, 76


class ForkError(RuntimeError):
    """This process was forked from one that had initialized CUDA."""


probe_results: dict[int | None, Exception | None] = {}
"""By device: the permanent failure, or None if it works. The key None holds a failure that concerns all devices."""


def _reset_after_fork() -> None:
    is_initialized = None in probe_results.values() or isinstance(probe_results.get(None), ForkError)
    probe_results.clear()
    if is_initialized:
        probe_results[None] = ForkError()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)


@cache
def _load_driver() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None


@cache
def get_driver_version() -> int | None:
    """Return the CUDA version of the NVIDIA driver, such as 13000, or None. This is far faster than importing CuPy."""
    version = ctypes.c_int()
    if (driver := _load_driver()) is not None:
        driver.cuDriverGetVersion(ctypes.byref(version))
    return version.value or None


def get_compute_capability(device_id: int) -> tuple[int, ...] | None:
    """Return the major and minor version from the driver, which works where CuPy does not."""
    driver, device, versions = _load_driver(), ctypes.c_int(), (ctypes.c_int(), ctypes.c_int())
    if driver is None or driver.cuInit(0) or driver.cuDeviceGet(ctypes.byref(device), device_id):
        return None
    for version, attribute in zip(versions, COMPUTE_CAPABILITY_ATTRIBUTES, strict=True):
        driver.cuDeviceGetAttribute(ctypes.byref(version), attribute, device)
    return tuple(version.value for version in versions)


def is_temporary(failure: Exception) -> bool:
    """Return whether ``failure`` ends when other processes release the GPU."""
    return is_gpu_allocation_failure(failure) or getattr(failure, "status", None) == DEVICE_BUSY


def has_no_device(failure: Exception) -> bool:
    return getattr(failure, "status", None) == NO_DEVICE


def probe_device(device: Any = None) -> Exception | None:
    """Return what prevents the use of a ``cupy.cuda.Device``, by default the current one, or None if it works."""
    if None in probe_results:
        return probe_results[None]
    device_id = None
    try:
        import cupy

        if tuple(map(int, cupy.__version__.split(".")[:2])) < MIN_CUPY_VERSION:
            required_version = ".".join(map(str, MIN_CUPY_VERSION))
            raise ImportError(f"CuPy {cupy.__version__} is installed, but {required_version} or later is required.")
        device = cupy.cuda.Device() if device is None else device
        if (device_id := device.id) not in probe_results:
            from gpuclust.backends.cuda.backend import CudaBackend

            CudaBackend(device).try_out()
            probe_results[device_id] = None
    except Exception as error:  # CuPy fails in many ways: on import, on finding a device, on loading NVRTC.
        if is_temporary(error):
            return error.with_traceback(None)
        probe_results[device_id] = error.with_traceback(None)
    return probe_results[device_id]


def explain_failure(failure: Exception, device: Any = None) -> str:
    """Return the cause and the remedy of a result of `probe_device`."""
    driver_version = get_driver_version()
    if isinstance(failure, KernelCheckError):
        return str(failure)
    if is_temporary(failure):
        return f"the GPU is full or busy ({failure}). The next call tries it again."
    if isinstance(failure, ForkError) or getattr(failure, "status", None) == INITIALIZATION_ERROR:
        return (
            "CUDA cannot be initialized, as in a process that was forked from one that had used it. Start processes "
            'with multiprocessing.get_context("spawn") or "forkserver".'
        )
    if driver_version is None:
        return (
            'no NVIDIA driver was found.\nOn a machine with one, install CuPy by: pip install "cupy-cuda13x[ctk]"\n'
            'Where nvidia-smi shows CUDA 12, and for GPUs older than Turing: pip install "cupy-cuda12x[ctk]"'
        )
    if driver_version < MIN_DRIVER_VERSION:
        return "the NVIDIA driver is too old for CUDA 12. Install version 525 or later."
    if has_no_device(failure):
        return "the NVIDIA driver sees no GPU. Check CUDA_VISIBLE_DEVICES, and that this job was given one."
    capability = get_compute_capability(0 if device is None else device.id) or CUDA_13_MIN_COMPUTE_CAPABILITY
    package = f"cupy-cuda{13 if driver_version >= CUDA_13 and capability >= CUDA_13_MIN_COMPUTE_CAPABILITY else 12}x"
    return (
        f"{type(failure).__name__}: {failure}\n"
        f'The CuPy for this driver and GPU is installed by: pip install --upgrade "{package}[ctk]"'
    )
