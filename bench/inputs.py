"""CPU jobs on containers, sparse rows, files and weights, and their targets."""

import tempfile
import time
import tracemalloc
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas
from scipy.spatial.distance import cdist
from sklearn import metrics

import gpuclust
from bench import data, peers
from bench.memory import peak_memory
from bench.peers import SKLEARN
from bench.table import Cell, Row, Target, cells_of

PLAIN = "a plain array"


def _containers(X: np.ndarray) -> Iterator[tuple[str, object]]:
    columns = {f"x{place}": column.copy() for place, column in enumerate(X.T)}
    yield "by columns", np.asfortranarray(X)
    yield "pandas", pandas.DataFrame(columns)
    yield "pandas, nullable", pandas.DataFrame(columns).astype("Float32")
    for module, maker in ("polars", "DataFrame"), ("pyarrow", "table"), ("torch", "tensor"):
        if peers.check_installed(module):
            yield module, getattr(__import__(module), maker)(X if module == "torch" else columns)


def containers(n: int) -> Iterator[Cell]:
    for d in 32, 384:
        cell, X, labels = data.labelled("clustered", n, d, 10, "float32")
        for name, held in _containers(X):
            ours, plain = (partial(gpuclust.silhouette_score, each, labels) for each in (held, X))
            yield cell | {"container": name}, ours, {PLAIN: plain}


def more_metrics(n: int) -> Iterator[Cell]:
    """Random labels, so that no bound helps. Under Minkowski, scikit-learn would take minutes on all rows."""
    for metric, options, rows in (
        ("correlation", {}, n),
        ("hamming", {}, n),
        ("minkowski", {"p": 3}, n // 3),
        ("minkowski", {"p": 1.5}, n // 3),
        ("precomputed", {}, n * 2 // 3),
    ):
        X, labels = data.points("structureless", rows, 32), data.random_labels(rows, 10)
        X = {"hamming": np.round, "precomputed": lambda X: cdist(X, X)}.get(metric, np.asarray)(X)
        n_jobs = {} if metric == "precomputed" else {"n_jobs": -1}
        ours = partial(gpuclust.silhouette_score, X, labels, metric=metric, **options)
        theirs = partial(metrics.silhouette_score, X, labels, metric=metric, **options, **n_jobs)
        yield {"n": rows, "d": 32, "k": 10, "metric": metric} | options, ours, {SKLEARN: theirs}


def sparse(n: int) -> Iterator[Cell]:
    X, topics = data.tf_idf(n, n * 5 // 3)
    for metric in "cosine", "euclidean":
        ours, theirs = (partial(each.silhouette_score, X, topics, metric=metric) for each in (gpuclust, metrics))
        yield {"n": n, "d": X.shape[1], "entries": X.nnz, "metric": metric}, ours, {SKLEARN: theirs}


def _on_texts(function: str, n: int, metric: str) -> None:
    X, topics = data.tf_idf(n, n // 2)
    if function == "evaluate":
        gpuclust.evaluate(X, topics, metric=metric, backend="numpy")
    else:
        gpuclust.sweep(X, k=[10, 20, 30], metric=metric, backend="numpy")


def sparse_memory(n: int) -> Iterator[Row]:
    """The time and the memory include making the matrix."""
    for function, metric in ("evaluate", "euclidean"), ("sweep", "cosine"):
        cell = {"function": function, "n": n * 10 // 3, "d": n * 5 // 3, "metric": metric}
        yield cell | peak_memory(partial(_on_texts, function, cell["n"], metric))


def mapped_file(n: int) -> Iterator[Row]:
    """Resident memory would count the file's cached pages, so this counts what is allocated."""
    for metric in "euclidean", "cosine":
        cell, X, labels = data.labelled("clustered", n * 10, 224, 100, "float32")
        with tempfile.TemporaryDirectory() as folder, gpuclust.config_context(working_memory=X.nbytes / 4 / 2**20):
            np.save(path := Path(folder, "X.npy"), X)
            for held, values in ("in memory", X), ("mapped", np.load(path, mmap_mode="r")):
                score, start = partial(gpuclust.silhouette_score, values, labels, metric=metric), time.perf_counter()
                score()
                seconds = round(time.perf_counter() - start, 3)
                tracemalloc.start()
                score()
                sizes = {"file_megabytes": X.nbytes, "megabytes": tracemalloc.get_traced_memory()[1]}
                tracemalloc.stop()
                yield (
                    cell
                    | {"metric": metric, "held": held, "seconds": seconds}
                    | {key: round(size / 1e6) for key, size in sizes.items()}
                )


RACES = [containers, more_metrics, sparse]
PEAKS = [sparse_memory, mapped_file]
TARGETS = [
    Target("containers, against a plain array", cells_of("containers"), 0.833),
    *(
        Target(metric, cells_of("more_metrics", metric=metric), 2)
        for metric in ("correlation", "hamming", "minkowski", "precomputed")
    ),
    Target("sparse cosine silhouette", cells_of("sparse", metric="cosine"), 20),
    Target("sparse Euclidean silhouette", cells_of("sparse", metric="euclidean"), 2),
]
