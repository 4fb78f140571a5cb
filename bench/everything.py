"""Time each public function, metric, kind of input and command beside its fastest peer, and list the worst ratios."""

import argparse
import importlib
import re
import tempfile
import time
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
import pandas
import pyarrow
from scipy.cluster import hierarchy
from scipy.sparse import csr_array
from sklearn import cluster, metrics
from sklearn.neighbors import NearestNeighbors

import gpuclust
from bench import commands, fresh_data, peers
from bench.table import Call, Row, shown
from bench.timing import RECORDS, best_time, describe_machine, write_record

Job = tuple[str, Call, dict[str, Call]]
# Jobs whose peer holds all distances, or is far slower than the others, take at most this many rows.
DEAR_ROWS = 10_000
METRICS = {"cosine": {}, "sqeuclidean": {}, "manhattan": {}, "chebyshev": {}, "correlation": {}, "hamming": {}}
METRICS |= {"minkowski": {"p": 3}, "canberra": {}}
KS = range(2, 7)
SHARED = ["silhouette", "calinski_harabasz", "davies_bouldin"]


def _loop(X: Any, labelings: Iterator[Any]) -> list[float]:
    """The indices `SHARED`."""
    scores = metrics.silhouette_score, metrics.calinski_harabasz_score, metrics.davies_bouldin_score
    return [score(X, labels) for labels in labelings if len(np.unique(labels)) > 1 for score in scores]


def _indices(X: np.ndarray, labels: np.ndarray) -> Iterator[Job]:
    for name in ("silhouette_score", "silhouette_samples", "calinski_harabasz_score", "davies_bouldin_score"):
        rivals = {peers.SKLEARN: partial(getattr(metrics, name), X, labels)}
        if name == "silhouette_score" and peers.check_installed("genieclust") and len(X) * X.size < 1e10:
            rivals["genieclust"] = partial(peers.genieclust, X, np.unique(labels, return_inverse=True)[1])
        yield name, partial(getattr(gpuclust, name), X, labels), rivals
    samples = partial(metrics.silhouette_samples, X, labels)
    yield "silhouette", partial(gpuclust.silhouette, X, labels), {peers.SKLEARN: samples}
    centred = lambda: X - pandas.DataFrame(X).groupby(labels).transform("mean").to_numpy()  # noqa: E731
    yield "inertia", partial(gpuclust.inertia, X, labels), {"pandas": lambda: np.square(centred()).sum()}
    truth = labels[::-1]
    table = partial(metrics.cluster.contingency_matrix, truth, labels, sparse=True)
    yield "purity_score", partial(gpuclust.purity_score, truth, labels), {peers.SKLEARN: lambda: table().max(0).sum()}
    X, labels = X[:DEAR_ROWS], np.unique(labels[:DEAR_ROWS], return_inverse=True)[1]
    if peers.check_installed("genieclust"):
        yield (
            "dunn_score",
            partial(gpuclust.dunn_score, X, labels),
            {"genieclust": partial(peers.genieclust_dunn, X, labels)},
        )
        few = X[: DEAR_ROWS // 3], np.unique(labels[: DEAR_ROWS // 3], return_inverse=True)[1]
        yield (
            "dunn_table",
            partial(gpuclust.dunn_table, *few),
            {"genieclust": partial(peers.genieclust_dunn_table, *few)},
        )
    if peers.check_installed("hdbscan") and labels.max() < 100:
        from hdbscan.validity import validity_index

        yield (
            "dbcv_score",
            partial(gpuclust.dbcv_score, X, labels),
            {"hdbscan": partial(validity_index, X.astype(float), labels)},
        )


def _distances(X: np.ndarray, labels: np.ndarray) -> Iterator[Job]:
    search = NearestNeighbors(n_neighbors=5, n_jobs=-1 if len(X) > 1000 else None)
    yield "k_distances", partial(gpuclust.k_distances, X, 5), {peers.SKLEARN: lambda: search.fit(X).kneighbors()}
    chunked = (
        lambda library=library: sum(map(len, library.pairwise_distances_chunked(X))) for library in (gpuclust, metrics)
    )
    yield "pairwise_distances_chunked", next(chunked), {peers.SKLEARN: next(chunked)}
    X = X[:DEAR_ROWS]
    yield (
        "pairwise_distances",
        partial(gpuclust.pairwise_distances, X),
        {peers.SKLEARN: partial(metrics.pairwise_distances, X)},
    )
    for method in ("single", "ward", "average", "complete"):
        rivals = peers.make_fastcluster_peer(X, method) | {"SciPy": partial(hierarchy.linkage, X, method)}
        if method in ("single", "ward") and X.shape[1] < 50 and "fastcluster" in rivals:
            rivals["fastcluster, on vectors"] = peers.make_fastcluster_peer(X, method, uses_vectors=True)["fastcluster"]
        yield f"linkage {method}", partial(gpuclust.linkage, X, method), rivals


def _metrics(X: np.ndarray, labels: np.ndarray) -> Iterator[Job]:
    def both(name: str, data: Any, **options: Any) -> Job:
        theirs = partial(
            metrics.silhouette_score, data, labels, n_jobs=-1 if len(X) > 1000 and options else None, **options
        )
        return (
            name,
            partial(gpuclust.silhouette_score, data, labels, **options),
            {peers.SKLEARN: theirs},
        )

    count = min(DEAR_ROWS, int(DEAR_ROWS * (12 / X.shape[1]) ** 0.5))
    X, labels = X[:count], labels[:count]
    for metric, options in METRICS.items():
        if metric != "correlation" or np.ptp(X, axis=1).all():
            yield both(f"metric {metric}", X + (metric == "cosine"), metric=metric, **options)
    yield both("metric precomputed", gpuclust.pairwise_distances(X), metric="precomputed")
    yield both("input DataFrame", pandas.DataFrame(X).rename(columns=str))
    yield both("input Arrow", pyarrow.table({str(place): column for place, column in enumerate(X.T)}))
    if peers.check_installed("polars"):
        yield both("input Polars", importlib.import_module("polars").DataFrame(X))
    if peers.check_installed("torch"):
        yield both("input tensor", importlib.import_module("torch").tensor(X))
    yield both("input list", X.tolist())
    spread = csr_array((X.ravel(), (np.arange(X.size) // X.shape[1], np.arange(X.size) % (40 * X.shape[1]))))
    yield both("input sparse", spread)
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "X.npy"), X)
        yield both("input mapped", np.load(Path(folder, "X.npy"), mmap_mode="r"))


def _selection(X: np.ndarray, labels: np.ndarray) -> Iterator[Job]:
    X, labels = X[:DEAR_ROWS], labels[:DEAR_ROWS]
    given = [labels, labels % 2, labels % 3]
    yield "evaluate", partial(gpuclust.evaluate, X, given, indices=SHARED), {peers.SKLEARN: partial(_loop, X, given)}
    model = cluster.KMeans(4, random_state=0).fit(X)
    theirs = {peers.SKLEARN: lambda: metrics.silhouette_score(X, model.predict(X))}
    yield "scorer", partial(gpuclust.scorer(), model, X), theirs
    eps = np.quantile(gpuclust.k_distances(X, 4), [0.7, 0.8, 0.9]) + 1e-6
    build_ward_tree = peers.make_fastcluster_peer(X, "ward").get("fastcluster", partial(hierarchy.ward, X))

    def cuts() -> Iterator[Any]:
        tree = build_ward_tree()
        return (hierarchy.fcluster(tree, k, "maxclust") for k in KS)

    fits = {
        # Our default is as good as ten restarts.
        "kmeans": ({"k": KS}, lambda: (cluster.KMeans(k, n_init=10, random_state=0).fit_predict(X) for k in KS)),
        "kmeans, one run": (
            {"k": KS, "n_init": 1},
            lambda: (cluster.KMeans(k, random_state=0).fit_predict(X) for k in KS),
        ),
        "ward": ({"k": KS}, cuts),
        "dbscan": ({"eps": eps}, lambda: (cluster.DBSCAN(each).fit_predict(X) for each in eps)),
    }
    for method, (grid, fit) in fits.items():
        theirs = {peers.SKLEARN: lambda fit=fit: _loop(X, fit())}
        yield f"sweep {method}", partial(gpuclust.sweep, X, method.partition(",")[0], indices=SHARED, **grid), theirs


def _commands(X: np.ndarray, labels: np.ndarray) -> Iterator[Job]:
    read = "from sklearn import cluster, metrics; X = pandas.read_csv('X.csv'); y = X.pop('label'); "
    scripts = {
        "score": (("--labels", "label"), "print(metrics.silhouette_score(X, y))"),
        "sweep": (
            ("--drop", "label", "--k", "2:6"),
            "print(max(metrics.silhouette_score(X, cluster.KMeans(k).fit_predict(X)) for k in range(2, 7)))",
        ),
    }
    with tempfile.TemporaryDirectory() as folder:
        pandas.DataFrame(X).assign(label=labels)[:DEAR_ROWS].to_csv(Path(folder, "X.csv"), index=False)
        for name, (options, script) in scripts.items():
            theirs = {"a script": partial(commands.by_script, folder, read + script)}
            yield f"command {name}", partial(commands.by_command, folder, name, "X.csv", *options), theirs


def _seconds(call: Call, patience: float) -> float:
    """The other side's idle threads first get time to stop spinning.

    Whoever goes first may pay for memory that the machine has not touched yet, so all but long calls run twice.
    """
    time.sleep(patience / 4)
    seconds = best_time(call, patience)[0]
    return min(seconds, best_time(call, 0)[0]) if patience <= seconds < 10 * patience else seconds


def cells(sizes: list[int], pattern: str, patience: float) -> Iterator[Row]:
    """From `DEAR_ROWS` on, and for the commands, the data sets take turns: each job gets every third."""
    for n in sizes:
        for place, kind in enumerate(fresh_data.MAKERS):
            X, labels = fresh_data.make(kind, n)
            jobs = (
                job for group in (_indices, _distances, _metrics, _selection, _commands) for job in group(X, labels)
            )
            for number, (name, ours, rivals) in enumerate(jobs):
                takes_turns = n >= DEAR_ROWS or name.startswith("command")
                if not re.search(pattern, f"{name} {kind}") or (takes_turns and (number + place) % 3):
                    continue
                seconds, times = _seconds(ours, patience), {}
                for peer, call in rivals.items():
                    # The hdbscan package fails on some repeated rows and small clusters.
                    with suppress(ValueError):
                        times[peer] = _seconds(call, patience)
                if times:
                    peer = min(times, key=times.__getitem__)
                    figures = {
                        "seconds": float(f"{seconds:.3g}"),
                        "peer": peer,
                        "ratio": round(times[peer] / seconds, 2),
                    }
                    yield shown({"job": name, "data": kind, "n": n} | figures)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.everything", description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[150, 3000, 30_000])
    parser.add_argument("--only", default="", help="a pattern for the job and the data set")
    parser.add_argument("--patience", type=float, default=0.2, help="seconds for which a call is repeated")
    parser.add_argument("--out", type=Path, default=RECORDS / "cpu-everything.json")
    options = parser.parse_args(arguments)
    if "sentences" not in fresh_data.MAKERS:
        peers.print_skip_message("sentence_transformers")
    with gpuclust.config_context(backend="numpy", progress=False), warnings.catch_warnings(action="ignore"):
        rows = list(cells(options.rows, options.only, options.patience))
    if not rows:
        print(f"No job that matches --only {options.only!r} has an installed peer, so no record is written.")
        return
    ratios = pandas.DataFrame(rows).groupby(["job", "n"], sort=False)["ratio"]
    print(ratios.agg(mean=geometric_mean, worst="min").round(2).unstack().to_string())
    packages = ["numpy", "scipy", "scikit-learn", "pandas", "fastcluster", "genieclust", "hdbscan"]
    write_record(options.out, describe_machine(packages) | {"cells": rows})


if __name__ == "__main__":
    main()
