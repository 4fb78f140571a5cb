"""Which backend runs a call."""

import warnings
from typing import Any, Literal

from gpuclust.backends import probe
from gpuclust.backends.base import Backend
from gpuclust.backends.cpu.backend import NumpyBackend
from gpuclust.backends.retry import is_gpu_allocation_failure
from gpuclust.inputs.forms import BY_NUMBER
from gpuclust.inputs.metrics import Metric
from gpuclust.inputs.tables import Table
from gpuclust.runtime.config import BACKENDS, check_choice, get_config
from gpuclust.runtime.workspace import Array, is_on_gpu

# Threads cost more than they give up to this many rows and pairs times features, or in one pass, this many values.
SMALL_ROWS, SMALL_TERMS, SMALL_SIZE = 500, 30_000_000, 1_500_000
# A search for Euclidean neighbours takes many short steps, which hold the GIL, and so stays small for longer.
SMALL_SEARCH = 4000, 200_000_000

Work = Literal["pairs", "search", "one pass"]


_reported_failures: set[Exception] = set()
"""The permanent failures that a warning has already named."""


def is_gpu_usable(device: Any = None) -> bool:
    """Return whether "auto" selects a ``cupy.cuda.Device``, by default the current one. Warn once if it is faulty."""
    if probe.get_driver_version() is None:
        return False
    if (failure := probe.probe_device(device)) is None:
        return True
    # A driver with no visible device is a machine without a GPU, such as a CPU node of a cluster.
    if not probe.has_no_device(failure) and failure not in _reported_failures:
        if not probe.is_temporary(failure):
            _reported_failures.add(failure)
        message = 'The GPU cannot be used, so NumPy runs instead (backend="numpy" selects it without this warning): '
        warnings.warn(message + probe.explain_failure(failure, device), RuntimeWarning, stacklevel=2)
    return False


def _is_small(table: Table, work: Work, stays_sparse: bool) -> bool:
    size = table.values.whole.nnz if table.is_sparse and stays_sparse else table.values.size
    if work == "one pass" or table.is_distances:
        return size <= SMALL_SIZE
    rows, terms = SMALL_SEARCH if work == "search" and not stays_sparse else (SMALL_ROWS, SMALL_TERMS)
    return len(table) <= rows and len(table) * size <= terms


def backend_for(name: str | None, metric: Metric, *tables: Table, work: Work = "pairs") -> Backend:
    """As `choose_backend`. "auto" leaves to the CPU what a GPU would make dense, or could not compute.

    The kind of ``work`` decides how large a table must be for threads to pay.
    """
    name = get_config()["backend"] if name is None else name
    if name == "cuda" and metric.is_foreign:
        raise ValueError(f'The {metric} metric is computed by SciPy, and so cannot run with backend="cuda".')
    suits_cpu = metric.form is BY_NUMBER or (metric.form.sums_squares and any(table.is_sparse for table in tables))
    work = "pairs" if work == "search" and not metric.form.sums_squares else work
    is_small = not callable(metric.name) and all(_is_small(table, work, suits_cpu) for table in tables)
    data = max((table.values for table in tables), key=is_on_gpu)
    # For a small table on the host, the launches and transfers alone take longer than the CPU does.
    suits_cpu = suits_cpu or (is_small and not is_on_gpu(data))
    return choose_backend("numpy" if name == "auto" and suits_cpu else name, data, is_small)


def choose_backend(name: str | None, data: Array, is_small: bool = False) -> Backend:
    """The backend called ``name``, or that of the settings. A GPU backend works on the device that holds ``data``."""
    name = get_config()["backend"] if name is None else name
    check_choice("backend", name, BACKENDS)
    device = data.device if is_on_gpu(data) else None
    if name == "numpy" or (name == "auto" and not is_gpu_usable(device)):
        return NumpyBackend(is_small)
    if (failure := probe.probe_device(device)) is not None:
        error_type = MemoryError if is_gpu_allocation_failure(failure) else RuntimeError
        raise error_type(f'backend="cuda" cannot run: {probe.explain_failure(failure, device)}') from failure

    from gpuclust.backends.cuda.backend import CudaBackend

    return CudaBackend(device)
