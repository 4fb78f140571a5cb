"""Clustering over a grid of parameters, and scoring every result."""

import os
import warnings
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from functools import partial
from typing import Any

from gpuclust.backends.retry import retried
from gpuclust.clusterers.choice import read_methods
from gpuclust.clusterers.estimator import Estimator
from gpuclust.clusterers.method import Axes, Family, Fit, Method, Params, check_label_count, read_axes
from gpuclust.indices.dataset import Dataset
from gpuclust.inputs.labels import Default
from gpuclust.inputs.metrics import options_of, read_metric
from gpuclust.runtime.workspace import slices
from gpuclust.selection.feature_space import extract_preprocessing, infer_metric
from gpuclust.selection.records import from_fit, to_fit
from gpuclust.selection.report import Report
from gpuclust.selection.run import Entry, Run
from gpuclust.selection.stability import Refit
from gpuclust.storage.checkpoint import NO_STEPS, Steps

type Grid = dict[str, Params]


def _fit_there(dataset: Dataset, _: None, method: Method, grid: list[Params], seed: int) -> list[tuple[int, Fit]]:
    return list(method.fit(dataset, grid, seed))


def _fits(
    dataset: Dataset, wanted: dict[Method, dict[int, Params]], seed: int
) -> Generator[tuple[int, Fit], None, None]:
    """Yield each with its number as it ends. A worker gets as many at once as share work, or as it has threads."""
    if dataset.site is None:
        for method, grid in wanted.items():
            with closing(method.fit(dataset, list(grid.values()), seed)) as fitted:
                numbers = list(grid)
                yield from ((numbers[place], fit) for place, fit in fitted)
        return
    batches, threads = [], max(dataset.site.threads.values(), default=1)
    for method, grid in sorted(wanted.items(), key=lambda each: not each[0].shares_work):
        at_once = len(grid) if method.shares_work else min(threads, -(-len(grid) // dataset.n_workers))
        numbers = list(grid)
        # Grids mostly rise, and the dearest fits should start first.
        batches += [(method, numbers[part]) for part in reversed(slices(len(grid), at_once))]
    jobs = [(method, [wanted[method][each] for each in numbers], seed) for method, numbers in batches]
    for batch, fits in dataset.backend.progress.counting("Fitting", dataset.map(_fit_there, None, jobs), len(jobs)):
        yield from ((batches[batch][1][place], fit) for place, fit in fits)


def _entries(
    methods: Sequence[Method], grids: Sequence[Grid], dataset: Dataset, seed: int, steps: Steps
) -> list[Entry]:
    rows = [(method, *each) for method, named in zip(methods, grids, strict=True) for each in named.items()]
    fits = {number: to_fit(record) for number in range(len(rows)) if (record := steps.recall(f"fit-{number}"))}
    wanted: dict[Method, dict[int, Params]] = {}
    for number, (method, _, params) in enumerate(rows):
        if number not in fits:
            wanted.setdefault(method, {})[number] = params
    with closing(_fits(dataset, wanted, seed)) as fitted:
        for number, fit in fitted:
            fits[number] = fit
            # A failure is kept with the report alone, so that a call whose every fit fails leaves nothing.
            if fit.labeling is not None:
                steps.keep(f"fit-{number}", from_fit(fit))
    return [
        Entry(name, method.name, params, fits[number], method.family)
        for number, (method, name, params) in enumerate(rows)
    ]


def _grid(method: Method, axes: Axes, dataset: Dataset, steps: Steps) -> Grid:
    if not method.grid_needs_data:
        return method.named_grid(axes, dataset)
    work = partial(dataset.apply, lambda there, _: method.named_grid(axes, there), None)
    return steps.remember(steps.name(f"grid-{method.name}"), work)


def _fit_all(
    methods: Sequence[Method], axes: Sequence[Axes], seed: int, dataset: Dataset, steps: Steps
) -> tuple[list[Entry], Refit]:
    grids = [_grid(each, own, dataset, steps) for each, own in zip(methods, axes, strict=True)]
    check_label_count([params for grid in grids for params in grid.values()], len(dataset))
    entries = _entries(methods, grids, dataset, seed, steps)
    if failed := [f"{entry.name}: {entry.fit.note}" for entry in entries if entry.fit.labeling is None]:
        if len(failed) == len(entries):
            raise ValueError(f"Every fit failed. The first is {failed[0]}")
        warnings.warn(f"{len(failed)} of {len(entries)} fits failed. The first is {failed[0]}", stacklevel=5)
    return entries, lambda other, seed: [each.fit for each in _entries(methods, grids, other, seed, NO_STEPS)]


@retried
def sweep(
    X: Any,
    method: Any = "kmeans",
    *,
    indices: str | Iterable[str] | None = None,
    truth: Any = None,
    metric: Any = None,
    standardize: bool = False,
    sample_size: int | None = None,
    tolerance: float | None = None,
    random_state: Any = 0,
    sample_weight: Any = None,
    noise: Any = Default.NOISE,
    backend: str | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    **grid: Any,
) -> Report:
    """Cluster ``X`` with every combination of the grid's values, score the results, and choose among them.

    Parameters
    ----------
    X, indices, truth, standardize, sample_size, tolerance, random_state, sample_weight, noise, backend
        As for `evaluate`. "dbcv" joins the default indices if a method is density-based.
    metric : str or callable, optional
        The metric in which every method is fitted and every index is scored; a named one may be followed by its own
        keywords. Under "cosine" and "correlation", k-means is spherical. By default it is the metric that the
        estimators are configured with, or else "euclidean".
    checkpoint : path, optional
        As for `evaluate`: a killed sweep goes on where it stopped.
    method : str, estimator, or a list of those
        "kmeans", "single", "complete", "average", "ward", "dbscan", "hdbscan", or an object with ``fit_predict`` and
        ``set_params``. Pipelines are scored on the output of the leading steps that all candidates have in common.
    **grid
        A value or several for each parameter. Each method takes the keys that it knows:

        - k-means: ``k`` (by default 2 to 20), ``n_init`` (restarts; the smaller the problem, the more) and ``seed``
        - the trees: ``k`` (likewise) and ``height``
        - DBSCAN: ``eps`` (by default a grid around the knee of `k_distances`) and ``min_samples`` (by default 5)
        - HDBSCAN: ``min_cluster_size`` (by default 5 to 100), ``min_samples``, ``max_cluster_size``,
          ``cluster_selection_method``, ``cluster_selection_epsilon`` and ``allow_single_cluster``

    Returns
    -------
    Report

    Examples
    --------
    >>> r = sweep([1, 2, 3, 11, 12, 13, 21, 22, 23], k=range(2, 6))
    >>> r.best().name, r.choices["elbow"]
    ('kmeans k=3', 'kmeans k=3')
    """
    methods = read_methods(method, noise)
    metric_options = {key: grid.pop(key) for key in options_of(metric) if key in grid}
    axes = read_axes(methods, grid)
    metric_spec = infer_metric(methods, axes) if metric is None else read_metric(metric, metric_options)
    has_density = any(each.family is Family.DENSITY for each in methods)
    run = Run(
        X,
        indices=indices,
        truth=truth,
        metric=metric_spec,
        standardize=standardize,
        sample_size=sample_size,
        tolerance=tolerance,
        random_state=random_state,
        sample_weight=sample_weight,
        noise=noise,
        backend=backend,
        checkpoint=checkpoint,
        has_density=has_density,
        preprocessing=extract_preprocessing(methods, axes, metric_spec),
    )
    axes = [each.complete(own, run.table, metric_spec) for each, own in zip(methods, axes, strict=True)]
    asked = {"method": [each.copy_with({}) if isinstance(each, Estimator) else each.name for each in methods]}
    asked |= {f"{each.name} {key}": own[key] for each, own in zip(methods, axes, strict=True) for key in own}
    return run.report(asked, partial(_fit_all, methods, axes, run.seed))
