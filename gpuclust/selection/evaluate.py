"""Scoring labelings that the user brings."""

import os
from collections.abc import Iterable
from typing import Any

from gpuclust.backends.retry import retried
from gpuclust.clusterers.method import Fit
from gpuclust.inputs.labelings import read_labelings
from gpuclust.inputs.labels import Default
from gpuclust.inputs.metrics import read_metric
from gpuclust.selection.report import Report
from gpuclust.selection.run import Entry, Run


@retried
def evaluate(
    X: Any,
    labelings: Any,
    *,
    indices: str | Iterable[str] | None = None,
    truth: Any = None,
    metric: Any = "euclidean",
    standardize: bool = False,
    sample_size: int | None = None,
    tolerance: float | None = None,
    random_state: Any = 0,
    sample_weight: Any = None,
    noise: Any = Default.NOISE,
    backend: str | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Report:
    """Score any number of labelings of one table, and choose among them. They share what work they can.

    Parameters
    ----------
    X, metric, sample_size, tolerance, sample_weight, noise, backend, **options
        As for `silhouette`.
    labelings : labels, or a mapping, list, DataFrame or 2-d array of them
        Keys and columns give the names. Those in a list or an array are named by position.
    indices : str or list of str, optional
        By default "silhouette", "dunn" (unless sampling), "calinski_harabasz", "davies_bouldin" and "inertia". Also
        "dbcv", "gap", any Dunn variant as "dunn:average/centroid", and in a `sweep`, "stability".
    truth : array of shape (n,), optional
        The true classes. They add "purity", "purity_clustered", "ari" and "nmi", unless ``indices`` names one of those.
    standardize : bool, default False
        Whether each feature is first brought to mean 0 and standard deviation 1.
    random_state : int, Generator, RandomState or None, default 0
        Seeds every random choice.
    checkpoint : path, optional
        A new or empty directory that gets each result as it ends, and then the report, as from `Report.save`. The same
        call goes on from there; one with other data or settings is refused.

    Returns
    -------
    Report

    Examples
    --------
    >>> r = evaluate([0, 1, 10, 11], {"halves": [0, 0, 1, 1], "odd": [0, 1, 0, 1]})
    >>> r.best().name, r["halves"].scores["dunn"]
    ('halves', 9.0)
    """
    run = Run(
        X,
        indices=indices,
        truth=truth,
        metric=read_metric(metric, options),
        standardize=standardize,
        sample_size=sample_size,
        tolerance=tolerance,
        random_state=random_state,
        sample_weight=sample_weight,
        noise=noise,
        backend=backend,
        checkpoint=checkpoint,
    )
    if "stability" in run.indices:
        raise ValueError("stability clusters the data again, so it needs the method. Use sweep.")
    given = read_labelings(labelings, noise, X, run.n_rows, truth=truth, sample_weight=sample_weight)
    entries = [Entry(name, "given", {}, Fit(each)) for name, each in given.items()]
    asked = {"labelings": [(name, each.names, each.codes) for name, each in given.items()]}
    return run.report(asked, lambda dataset, steps: (entries, None))
