"""Any object with ``fit_predict`` and ``set_params`` as a method."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any

from gpuclust.clusterers import estimator_metrics
from gpuclust.clusterers.estimator_metrics import METRIC_PARAMETERS, to_estimator_input, to_euclidean_input
from gpuclust.clusterers.method import Axes, Family, Fit, Fits, Method, Params
from gpuclust.clusterers.pipelines import (
    PipelineSteps,
    get_parameters,
    join_steps,
    list_steps,
    seed_estimator,
    split_steps,
)
from gpuclust.indices.dataset import Dataset
from gpuclust.inputs.labels import read_labeling
from gpuclust.inputs.metrics import EUCLIDEAN, Metric
from gpuclust.inputs.tables import Table, read_table
from gpuclust.inputs.weights import refuse_weights

# scikit-learn, cuML and the hdbscan package all use these names.
DENSITY_BASED = {"DBSCAN", "HDBSCAN", "OPTICS"}


class Estimator(Method):
    def __init__(self, estimator: Any, name: str, noise: Any) -> None:
        self._estimator, self.name, self._noise = estimator, name, noise
        self.keys = list(estimator.get_params()) if hasattr(estimator, "get_params") else None
        self.applied_step_count = 0
        """The leading pipeline steps that have already transformed the data set."""
        if DENSITY_BASED & {kind.__name__ for kind in type(list_steps(estimator)[-1]).__mro__}:
            self.family = Family.DENSITY

    def complete(self, axes: Axes, table: Table, metric: Metric) -> Axes:
        fit = getattr(self._estimator, "fit", self._estimator.fit_predict)
        if "sample_weight" not in inspect.signature(fit).parameters:
            refuse_weights(table.weights, self.name)
        if metric.is_precomputed:
            for steps in self.iterate_configurations(axes):
                estimator_metrics.check_accepts_distances([*steps.preprocessing, *steps.clustering][0])
        return axes

    def copy_with(self, params: Params) -> Any:
        """Return an unfitted copy of the estimator, with ``params`` set."""
        from sklearn.base import clone

        estimator = clone(self._estimator, safe=False)
        if params:
            estimator.set_params(**clone(params, safe=False))
        return estimator

    def iterate_configurations(self, axes: Axes) -> Iterator[PipelineSteps]:
        """Yield the steps for the first point of the grid, and for each point that differs from it in one key."""
        if self.keys is None:
            yield split_steps(self._estimator)
            return
        first_params = {key: values[0] for key, values in axes.items()}
        for change in [{}, *({key: value} for key, values in axes.items() for value in values[1:])]:
            yield split_steps(self.copy_with(first_params | change))

    def find_metrics(self, axes: Axes) -> Iterator[Metric]:
        """Yield each metric that the user has chosen for the estimator, directly or in the grid."""
        for steps in self.iterate_configurations(axes):
            metric = estimator_metrics.read_own_metric(steps.clustering[0])
            if metric is not None or self._sets_metric(axes, steps):
                yield metric or EUCLIDEAN

    def _sets_metric(self, grid_keys: Params, steps: PipelineSteps) -> bool:
        """Return whether one of ``grid_keys`` may be a metric parameter of the step that reads the features."""
        parameters = get_parameters(steps.clustering[0])
        return "metric" in parameters and any(key.split("__")[-1] in METRIC_PARAMETERS for key in grid_keys)

    def _fit_labels(self, dataset: Dataset, params: Params, seed: int, read_input: Callable[..., Any]) -> Any:
        """Each fit gets a copy of the data, since some estimators write to theirs."""
        estimator, metric = self.copy_with(params), dataset.metric
        seed_estimator(estimator, seed)
        steps = split_steps(estimator)
        preprocessing, clustering = steps.preprocessing[self.applied_step_count :], steps.clustering
        weighting = {} if dataset.table.weights is None else {"sample_weight": dataset.table.weights.copy()}
        is_configured = estimator_metrics.has_own_metric(clustering[0]) or self._sets_metric(params, steps)
        is_euclidean = metric.form.sums_squares and not metric.on_sphere

        if metric.is_precomputed:
            estimator_metrics.set_metric([*preprocessing, *clustering][0], dataset)
        if metric.is_precomputed or metric == EUCLIDEAN or is_configured:
            if self.applied_step_count:
                estimator = join_steps([*preprocessing, *clustering])
            return estimator.fit_predict(read_input(False).copy(), **weighting)

        if preprocessing:
            features = join_steps(preprocessing).fit_transform(read_input(False).copy())
            dataset = Dataset(dataset.backend, read_table(features, metric), metric)
            read_input = partial(_read_input, dataset)
        has_metric = estimator_metrics.set_metric(clustering[0], dataset)
        # Only scikit-learn's clusterers are known to be Euclidean. Any other may rely on the meaning of its columns.
        is_known_euclidean = len(clustering) == 1 and type(clustering[0]).__module__.startswith("sklearn.")
        needs_embedding = not (has_metric or is_euclidean) and (dataset.has_exact_embedding or is_known_euclidean)
        return join_steps(clustering).fit_predict(read_input(needs_embedding).copy(), **weighting)

    def fit(self, dataset: Dataset, grid: Sequence[Params], seed: int) -> Fits:
        """Parameters that do not suit the data cost their own row, and not the whole sweep."""
        read_input = cache(partial(_read_input, dataset))
        for index, params in enumerate(dataset.backend.progress.over(f"Fitting {self.name}", grid, len(grid))):
            try:
                labels = self._fit_labels(dataset, params, seed, read_input)
            except (ValueError, TypeError, ArithmeticError) as error:
                yield index, Fit(None, f"the fit failed: {error}")
            else:
                yield index, Fit(read_labeling(labels, self._noise, None, len(dataset), f"the result of {self.name}"))


def _read_input(dataset: Dataset, needs_embedding: bool) -> Any:
    return to_euclidean_input(dataset) if needs_embedding else to_estimator_input(dataset.table)
