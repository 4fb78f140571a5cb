"""The frame of a public call: it releases the call's resources, and retries if the GPU runs out of memory."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any

from gpuclust.runtime.config import config_context, get_config

# For each further attempt: its fraction of the working memory, and whether it streams data that seemed to fit.
ATTEMPTS = (1 / 4, False), (1 / 16, True), (1 / 256, True)
# Other libraries cannot use CuPy's pool, so a call empties it. Up to this many bytes stay, since small calls would
# otherwise spend most of their time allocating.
MAX_RETAINED_BYTES = 2**28
# The status of a failed allocation, by the name of the exception that CuPy raises for that library.
ALLOCATION_FAILURES = {"CUDARuntimeError": 2, "CUDADriverError": 2, "CUBLASError": 3}

must_stream: ContextVar[bool] = ContextVar("gpuclust_must_stream", default=False)
held_by_call: ContextVar[ExitStack] = ContextVar("gpuclust_held_by_call")
"""It is closed when the innermost public call ends, however it does."""
_memory_fraction: ContextVar[float] = ContextVar("gpuclust_memory_fraction", default=1.0)
_used_devices: ContextVar[set[int] | None] = ContextVar("gpuclust_used_devices", default=None)


def register_device(device_id: int) -> None:
    """Record that the current public call allocates on this GPU."""
    if (device_ids := _used_devices.get()) is not None:
        device_ids.add(device_id)


def get_memory_fraction() -> float:
    """Return the fraction of the working memory that the current attempt has, for resources that outlive a call."""
    return _memory_fraction.get()


def is_gpu_allocation_failure(error: BaseException) -> bool:
    """CuPy's pool has its own exception. Thrust and RMM throw ``std::bad_alloc``, which becomes a ``MemoryError``."""
    name = type(error).__name__
    if isinstance(error, MemoryError):
        return name.endswith("OutOfMemoryError") or "bad_alloc" in str(error).partition(": ")[0]
    return name in ALLOCATION_FAILURES and getattr(error, "status", None) == ALLOCATION_FAILURES[name]


def _release_pools(device_ids: set[int], max_retained_bytes: int) -> None:
    for device_id in device_ids:
        cupy = sys.modules["cupy"]
        with cupy.cuda.Device(device_id):
            if (pool := cupy.get_default_memory_pool()).free_bytes() > max_retained_bytes:
                pool.free_all_blocks()


@contextmanager
def _track_devices() -> Iterator[set[int]]:
    """Yield the GPUs that the outermost public call has used, and release their pools when that call ends."""
    if (outer_device_ids := _used_devices.get()) is not None:
        yield outer_device_ids
        return
    token = _used_devices.set(device_ids := set[int]())
    try:
        yield device_ids
    finally:
        _used_devices.reset(token)
        _release_pools(device_ids, MAX_RETAINED_BYTES)


@contextmanager
def _reduce_memory(fraction: float, streams: bool) -> Iterator[None]:
    token, fraction_token = must_stream.set(streams), _memory_fraction.set(fraction)
    try:
        with config_context(working_memory=get_config()["working_memory"] * fraction):
            yield
    finally:
        must_stream.reset(token)
        _memory_fraction.reset(fraction_token)


def _convert_iterator(value: Any) -> Any:
    return list(value) if isinstance(value, Iterator) else value


def retried[**Parameters, Result](function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    @wraps(function)
    def call_with_retries(*arguments: Parameters.args, **options: Parameters.kwargs) -> Result:
        positional: Any = list(map(_convert_iterator, arguments))
        keywords: Any = {key: _convert_iterator(value) for key, value in options.items()}
        with _track_devices() as device_ids:
            for attempt in (None, *ATTEMPTS):
                try:
                    with ExitStack() as resources:
                        resources.callback(held_by_call.reset, held_by_call.set(resources))
                        if attempt:
                            _release_pools(device_ids, 0)
                            resources.enter_context(_reduce_memory(*attempt))
                        return function(*positional, **keywords)
                except (MemoryError, RuntimeError) as error:
                    if not (device_ids and is_gpu_allocation_failure(error)):
                        raise
                    # Only the message is kept, so that the arrays of the failed attempt are freed.
                    cause = str(error)
        raise MemoryError(
            "The GPU ran out of memory, also with smaller blocks and with X streamed through it. Free GPU memory, or "
            f'pass backend="numpy". The last allocation failed with: {cause}'
        )

    return call_with_retries
