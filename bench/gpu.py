"""Time the CUDA backend beside chunked ``torch.cdist``, and cuML where installed, with the data on the device.

Each cell also records its kernel time, launches and error against float64, and the time of competing variants.
"""

import argparse
import math
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
from sklearn.cluster import KMeans
from sklearn.datasets import load_sample_image

import gpuclust
from bench import data, gpu_peers, peers
from bench.table import Row, shown
from bench.timing import best_time, write_record
from gpuclust.backends.cuda import symmetric

NEIGHBOR_COUNT = 10
# A cell that takes longer is run once, which includes the first use of any kernel that smaller cells have not used.
MAX_REPEATED_SECONDS = 5
# The documented error, by type.
MAX_ERRORS = {"float32": 1e-5, "float64": 1e-9}


class Cell(NamedTuple):
    job: str
    data: str
    labels: str
    n: int
    d: int
    k: int = 10
    dtype: str = "float32"


def plan_cells(n: int) -> Iterator[Cell]:
    """Small cells come first, so that a slow GPU that reaches the deadline still leaves figures."""
    for d, dtype in (2, "float32"), (32, "float32"), (384, "float32"), (32, "float64"), (384, "float64"):
        yield Cell("silhouette", "clustered", "random", n // 10, d, dtype=dtype)
        yield Cell("silhouette", "clustered", "k-means", n // 10, d, dtype=dtype)
        yield Cell("dunn", "clustered", "k-means", n // 10, d, dtype=dtype)
        yield Cell("pairwise", "clustered", "random", n // 50, d, dtype=dtype)
    for d in 32, 384:
        yield Cell("pairwise", "structureless", "random", n // 50, d)
        yield Cell("k_distances", "clustered", "random", n // 10, d, NEIGHBOR_COUNT)
    for d in 27, 192:
        yield Cell("silhouette", "image patches", "k-means", n // 10, d)
    yield Cell("silhouette", "clustered", "k-means", n, 32, 100)
    yield from (Cell("silhouette", "clustered", "random", n, d) for d in (2, 32))
    yield Cell("sweep", "clustered", "random", n // 100, 32, 20)
    yield Cell("sweep", "clustered", "random", n // 10, 384, 20)
    yield Cell("silhouette", "clustered", "random", n, 384)
    yield from (Cell("silhouette", "clustered", "random", n // 10, 3072, dtype=dtype) for dtype in MAX_ERRORS)
    yield Cell("silhouette", "clustered", "k-means", 10 * n, 32, 100)
    yield Cell("sweep", "clustered", "random", n, 32, 64)


def make_inputs(cell: Cell) -> tuple[np.ndarray, np.ndarray]:
    if cell.data == "image patches":
        side = round((cell.d / 3) ** 0.5)
        windows = np.lib.stride_tricks.sliding_window_view(load_sample_image("china.jpg"), (side, side), (0, 1))
        X = (np.resize(windows.reshape(-1, cell.d)[::2], (cell.n, cell.d)) / 255).astype(cell.dtype)
        return X, KMeans(cell.k, n_init=1, max_iter=30, random_state=0).fit_predict(X)
    X = data.points(cell.data, cell.n, cell.d).astype(cell.dtype)
    if cell.labels == "random":
        return X, data.random_labels(cell.n, cell.k)
    return X, data.kmeans_labels(cell.data, cell.n, cell.d, cell.k)


def create_call(cell: Cell, X: Any, labels: Any) -> Callable[[], Any]:
    return {
        "silhouette": lambda: gpuclust.silhouette_samples(X, labels),
        "dunn": lambda: gpuclust.dunn_score(X, labels),
        "pairwise": lambda: gpuclust.pairwise_distances(X),
        "k_distances": lambda: gpuclust.k_distances(X, cell.k),
        "sweep": lambda: gpuclust.sweep(X, k=range(2, cell.k + 1)).table["silhouette"].to_numpy(),
    }[cell.job]


def create_peer_calls(cell: Cell, X: Any, labels: Any, torch_device: str | None) -> dict[str, Callable[[], Any]]:
    calls: dict[str, Callable[[], Any]] = {}
    if torch_device and cell.job != "sweep":
        import torch

        points, codes = (torch.as_tensor(array.get(), device=torch_device) for array in (X, labels))
        calls["torch"] = {
            "silhouette": lambda: gpu_peers.compute_torch_silhouette(points, codes.long()),
            "dunn": lambda: gpu_peers.compute_torch_dunn(points, codes),
            "pairwise": lambda: torch.cdist(points, points),
            "k_distances": lambda: gpu_peers.compute_torch_k_distances(points, cell.k),
        }[cell.job]
    if cell.job == "silhouette" and peers.is_installed("cuml"):
        from cuml.metrics.cluster import silhouette_score

        calls["cuml"] = lambda: silhouette_score(X, labels)
    return calls


def create_competing_variants(cell: Cell, is_small: bool) -> dict[str, AbstractContextManager[Any]]:
    """Return contexts in which the backend makes another choice than its default."""
    backend_type, variants = sys.modules["gpuclust.backends.cuda.backend"].CudaBackend, {}
    if is_small and cell.job in ("silhouette", "pairwise"):
        variants["ordered_pairs"] = mock.patch.object(backend_type, "_find_pair_variant", return_value=None)
    if cell.job == "pairwise" and cell.dtype == "float32" and cell.d > 3:
        variants["split_float16"] = mock.patch.object(
            symmetric, "select_matrix_arithmetic", lambda _, split, *__: split
        )
    if cell.k == 100 or (cell.job == "sweep" and is_small):
        variants["working_memory_8192"] = gpuclust.config_context(working_memory=8192)
    return variants


def run_synchronized(call: Callable[[], Any]) -> Any:
    """PyTorch and CuPy both use the default stream here."""
    result = call()
    sys.modules["cupy"].cuda.get_current_stream().synchronize()
    return result


def profile_kernels(call: Callable[[], Any]) -> tuple[float, Any, Counter[str], int]:
    """Return the wall time of one run, its result, the seconds in each of gpuclust's kernels, and their launches."""
    cupy, backend_type = sys.modules["cupy"], sys.modules["gpuclust.backends.cuda.backend"].CudaBackend
    launch, events = backend_type.launch_unverified, []

    def launch_between_events(variant: Any, *arguments: Any) -> None:
        events.append((str(variant), start := cupy.cuda.Event(), stop := cupy.cuda.Event()))
        start.record()
        launch(variant, *arguments)
        stop.record()

    with mock.patch.object(backend_type, "launch_unverified", staticmethod(launch_between_events)):
        start_time = time.perf_counter()
        result = run_synchronized(call)
        seconds = time.perf_counter() - start_time
    kernel_seconds = Counter[str]()
    for name, start, stop in events:
        kernel_seconds[name] += cupy.cuda.get_elapsed_time(start, stop) / 1e3
    return seconds, result, kernel_seconds, len(events)


def compute_mean(result: Any) -> float:
    return float(result.sum()) / math.prod(result.shape) if hasattr(result, "sum") else result


def measure_cell(cell: Cell, is_small: bool, torch_device: str | None, repeat_seconds: float) -> Row:
    import cupy

    def measure_warm_call(call: Callable[[], Any]) -> tuple[float, Any]:
        if is_small:
            run_synchronized(call)
        return best_time(partial(run_synchronized, call), repeat_seconds)

    X, labels = map(cupy.asarray, make_inputs(cell))
    call = create_call(cell, X, labels)
    seconds, result, kernel_seconds, launch_count = profile_kernels(call)
    if is_small or seconds < MAX_REPEATED_SECONDS:
        seconds, result, kernel_seconds, launch_count = profile_kernels(call)
    if seconds < repeat_seconds:
        seconds = measure_warm_call(call)[0]
    ((main_kernel, main_seconds),) = kernel_seconds.most_common(1)
    row: Row = cell._asdict() | {"seconds": seconds, "kernel_seconds": kernel_seconds.total(), "launches": launch_count}
    row |= {"main_kernel": main_kernel, "main_kernel_seconds": main_seconds}
    if cell.job == "silhouette":
        row["error"] = gpu_peers.measure_silhouette_error(X, labels, result)
    elif cell.job == "pairwise":
        row["error"] = gpu_peers.measure_matrix_error(X, result)
    expected = compute_mean(result)
    del result

    for name, context in create_competing_variants(cell, is_small).items():
        with context:
            row[f"{name}_seconds"] = measure_warm_call(call)[0]
    for name, peer_call in create_peer_calls(cell, X, labels, torch_device).items() if is_small else ():
        row[f"{name}_seconds"], result = measure_warm_call(peer_call)
        # Peers lose accuracy to cancellation, so the difference of the means is recorded and is no failure.
        row[f"{name}_difference"] = abs(compute_mean(result) - expected)
    return shown({key: float(f"{value:.3g}") if isinstance(value, float) else value for key, value in row.items()})


def find_torch_device() -> str | None:
    if not peers.is_installed("torch"):
        return None
    import torch

    return "cuda" if torch.cuda.is_available() else None


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu", description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="the size that all others are in proportion to")
    parser.add_argument("--repeat-seconds", type=float, default=0.5, help="time for which a call is repeated")
    parser.add_argument("--torch-device", help="by default the GPU; PyTorch is left out if it has none")
    parser.add_argument("--out", type=Path, help="a JSON file, written again after each cell")
    options = parser.parse_args(arguments)
    torch_device, rows = options.torch_device or find_torch_device(), []
    with gpuclust.config_context(backend="cuda", progress=False):
        gpuclust.dunn_score([0, 1, 10, 11], [0, 0, 1, 1])  # This loads the CUDA backend, or explains its absence.
        for cell in plan_cells(options.rows):
            rows.append(measure_cell(cell, cell.n < options.rows, torch_device, options.repeat_seconds))
            if options.out:
                write_record(options.out, {"torch_device": torch_device, "cells": rows})
            if not rows[-1].get("error", 0) <= MAX_ERRORS[cell.dtype]:
                sys.exit(f"FAILED {cell}: its error of {rows[-1]['error']} exceeds the documented one.")


if __name__ == "__main__":
    main()
