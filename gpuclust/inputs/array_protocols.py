"""Conversion of any object that implements an array protocol to a NumPy or CuPy array."""

import sys
from collections.abc import Buffer, Sequence
from numbers import Number
from typing import Any

import numpy as np

from gpuclust.runtime.workspace import Array, HostArray, is_on_gpu

# DLPack's device types for CUDA memory, plain and managed.
CUDA_DEVICES = (2, 13)
HOST_PROTOCOLS = ("__array__", "__array_interface__", "__array_struct__")
DEVICE_PROTOCOLS = ("__dlpack__", "__cuda_array_interface__")


class NotAnArrayError(TypeError, ValueError):
    """The argument is no array. It is also a ``ValueError``, like every other error about the input."""


def is_instance(data: Any, module: str, *names: str) -> bool:
    """Without importing ``module``: if nobody has, ``data`` is none of its types."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(data, tuple([getattr(loaded, name, ()) for name in names]))


def _has_protocol(data: Any, protocols: Sequence[str]) -> bool:
    return any(hasattr(data, protocol) for protocol in protocols)


def check_array_like(data: Any, name: str) -> None:
    """NumPy would index any object with ``__getitem__`` recursively, which never ends if its items are like itself."""
    is_array = isinstance(data, Sequence | Buffer | Number) or _has_protocol(data, HOST_PROTOCOLS + DEVICE_PROTOCOLS)
    is_anndata = is_instance(data, "anndata", "AnnData")
    if is_anndata or not is_array:
        advice = " Pass one of its arrays, such as .X, .obsm['X_pca'] or a column of .obs." if is_anndata else ""
        raise NotAnArrayError(f"{name} must be an array, a list or a data frame; got {type(data).__name__}.{advice}")
    if isinstance(data, list | tuple) and data and hasattr(data[0], "__getitem__") and not isinstance(data[0], str):
        check_array_like(data[0], f"{name}[0]")


def widen_extension_dtype(values: HostArray) -> HostArray:
    """Convert a numeric type that another package adds to NumPy, such as bfloat16 or int4, to a built-in one."""
    if values.dtype.isbuiltin == 2:
        for dtype in np.int8, np.float32:
            if np.can_cast(values.dtype, dtype):
                return values.astype(dtype)
    return values


def _get_dlpack_device(data: Any) -> tuple[int, int] | None:
    try:
        return data.__dlpack_device__() if hasattr(data, "__dlpack_device__") and hasattr(data, "dtype") else None
    except BufferError:  # The array is sharded over several devices.
        return None


def _wrap_device_array(data: Any, name: str) -> Array | None:
    """Return a CuPy view of an array in CUDA memory, or None if the array must be read through the host."""
    device = _get_dlpack_device(data)
    if not (device[0] in CUDA_DEVICES if device else hasattr(data, "__cuda_array_interface__")):
        return None
    try:
        import cupy
    except Exception as error:  # A broken installation also raises OSError or RuntimeError.
        if _has_protocol(data, HOST_PROTOCOLS):
            return None
        raise RuntimeError(f"{name} is on a GPU, and CuPy cannot be imported to read it: {error}") from error
    if device is None:
        return cupy.asarray(data)
    with cupy.cuda.Device(device[1]):
        return cupy.from_dlpack(data)


def as_array(data: Any, name: str) -> Array:
    """An array on a GPU stays there if CuPy works, and is ordered after the work that is queued for it."""
    if isinstance(data, np.ndarray):
        return widen_extension_dtype(np.asarray(data))
    if is_on_gpu(data):
        return data
    check_array_like(data, name)
    is_tensor = is_instance(data, "torch", "Tensor")
    data = data.detach() if is_tensor else data
    if any(dtype_name in str(getattr(data, "dtype", "")) for dtype_name in ("bfloat16", "float8")):
        data = data.float() if is_tensor else data.astype(np.float32)
    if (device_array := _wrap_device_array(data, name)) is not None:
        return device_array
    if hasattr(data, "__dlpack__") and not _has_protocol(data, HOST_PROTOCOLS):
        return np.from_dlpack(data)
    return widen_extension_dtype(np.asarray(data.cpu() if is_tensor else data))
