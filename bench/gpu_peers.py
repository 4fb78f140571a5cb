"""The GPU benchmark's jobs in PyTorch, and their float64 references."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bench import peers

# Distances in one of PyTorch's chunks: 1 GiB of float32.
CHUNK_ENTRIES = 2**28
# Rows whose results are compared with float64 differences.
REFERENCE_ROWS = 32


def _iterate_chunks(X: Any) -> Iterator[tuple[slice, Any]]:
    import torch

    step = max(1, CHUNK_ENTRIES // len(X))
    return ((slice(start, start + step), torch.cdist(X[start : start + step], X)) for start in range(0, len(X), step))


def compute_torch_silhouette(X: Any, labels: Any) -> Any:
    import torch

    one_hot = torch.nn.functional.one_hot(labels).to(X.dtype)
    sums = torch.cat([distances @ one_hot for _, distances in _iterate_chunks(X)])
    return peers.widths_from_sums(torch, sums, one_hot > 0, labels.bincount())


def compute_torch_dunn(X: Any, labels: Any) -> Any:
    separations, spreads = [], []
    for rows, distances in _iterate_chunks(X):
        is_same = labels[rows, None] == labels
        spreads.append((distances * is_same).max())
        separations.append(distances.masked_fill_(is_same, np.inf).min())
    return min(separations) / max(spreads)


def compute_torch_k_distances(X: Any, k: int) -> Any:
    import torch

    return torch.cat([distances.topk(k + 1, largest=False).values[:, -1] for _, distances in _iterate_chunks(X)])


def _iterate_reference_rows(X: Any) -> Iterator[tuple[int, Any]]:
    """Yield evenly spaced rows of the CuPy array ``X``, each with its float64 distances to all rows."""
    import cupy

    for row in range(0, len(X), max(1, len(X) // REFERENCE_ROWS)):
        yield row, cupy.sqrt(cupy.square(X - X[row].astype(np.float64)).sum(axis=1))


def measure_silhouette_error(X: Any, labels: Any, values: Any) -> float:
    """Return the maximum absolute error of ``values`` on the reference rows."""
    import cupy

    host_labels, errors = labels.get(), []
    sizes = np.bincount(host_labels)
    for row, distances in _iterate_reference_rows(X):
        sums, is_own = cupy.bincount(labels, distances).get(), np.arange(len(sizes)) == host_labels[row]
        errors.append(abs(float(values[row]) - peers.widths_from_sums(np, sums[None], is_own[None], sizes)[0]))
    return float(np.max(errors))


def measure_matrix_error(X: Any, matrix: Any) -> float:
    """Return the maximum relative error of ``matrix`` on the reference rows."""
    import cupy

    rows = _iterate_reference_rows(X)
    errors = [float((cupy.abs(matrix[row] - exact) / cupy.maximum(exact, 1e-300)).max()) for row, exact in rows]
    return float(np.max(errors))
