"""The settings, for the whole process or for one ``with`` block."""

import math
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral, Real
from typing import Any, cast

BACKENDS = ("auto", "numpy", "cuda")

_process: dict[str, Any] = {"backend": None, "working_memory": 256, "threads": None, "progress": None, "client": None}
_block: ContextVar[dict[str, Any] | None] = ContextVar("gpuclust_settings", default=None)


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Raise unless ``value`` is one of ``choices``."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def check_count(name: str, value: Any, least: int) -> int:
    """Return ``value`` as an int, or raise unless it is a whole number from ``least`` up."""
    if isinstance(value, bool) or not (isinstance(value, Real) and least <= float(value) < math.inf and value % 1 == 0):
        raise ValueError(f"{name} must be a whole number, {least} or more; got {value!r}.")
    return int(cast(int, value))


def check_distance(name: str, value: Any, *, may_be_zero: bool = False) -> Any:
    """Return ``value``, or raise unless it is a finite number above 0."""
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not (is_number and (0 < float(value) < math.inf or (may_be_zero and value == 0))):
        raise ValueError(
            f"{name} must be a finite number{', 0 or more' if may_be_zero else ' above 0'}; got {value!r}."
        )
    return value


def _check(settings: dict[str, Any]) -> None:
    for name, value in settings.items():
        if name not in _process:
            raise TypeError(f"There is no setting {name!r}. The settings are {', '.join(_process)}.")
        if name == "backend" and value is not None:
            check_choice(name, value, BACKENDS)
        if name == "working_memory" and not (isinstance(value, Real) and 0 < float(value) < math.inf):
            raise ValueError(f"working_memory must be a positive number of MiB; got {value!r}.")
        if name == "threads" and value is not None and not (isinstance(value, Integral) and int(value) > 0):
            raise ValueError(f"threads must be a positive integer, or None for all cores; got {value!r}.")
        if name == "progress" and value not in (True, False, None):
            raise ValueError(f"progress must be True, False, or None for terminals and notebooks; got {value!r}.")
        if name == "client" and value is not None and (not hasattr(value, "nthreads") or value.asynchronous):
            raise ValueError(f"client must be a dask.distributed.Client that is not asynchronous; got {value!r}.")


def get_config() -> dict[str, Any]:
    """Return a copy of the settings in force. See `set_config`."""
    settings = _process | (_block.get() or {})
    if settings["backend"] is None:
        settings["backend"] = os.environ.get("GPUCLUST_BACKEND") or "auto"
        check_choice("GPUCLUST_BACKEND", settings["backend"], BACKENDS)
    return settings


def set_config(**settings: Any) -> None:
    """Change settings for the whole process or, inside `config_context`, until that block ends.

    Parameters
    ----------
    backend : {"auto", "numpy", "cuda"} or None
        None, the default, reads ``GPUCLUST_BACKEND``, and means "auto" where that is unset.
    working_memory : float, default 256
        MiB for blocks of temporary results.
    threads : int or None
        Threads of the NumPy backend. None, the default, is ``OMP_NUM_THREADS`` if set, else all cores
        within the CPU quota of a container.
    progress : bool or None
        Whether long work shows a progress bar. None, the default, shows one in a terminal or notebook.
    client : dask.distributed.Client or None
        Its workers then compute the blocks of rows and the fits.
    """
    _check(settings)
    block = _block.get()
    if block is None:
        _process.update(settings)
    else:
        _block.set(block | settings)


@contextmanager
def config_context(**settings: Any) -> Iterator[None]:
    """Change the settings of `set_config` inside a ``with`` block, for this thread alone.

    Examples
    --------
    >>> with config_context(working_memory=64):
    ...     get_config()["working_memory"]
    64
    """
    _check(settings)
    token = _block.set((_block.get() or {}) | settings)
    try:
        yield
    finally:
        _block.reset(token)
