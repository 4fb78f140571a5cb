"""The one metric and the one feature space of a sweep, as they follow from its estimators."""

import copy
from collections.abc import Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from gpuclust.backends.choice import backend_for
from gpuclust.clusterers.estimator import Estimator
from gpuclust.clusterers.estimator_metrics import to_estimator_input
from gpuclust.clusterers.method import Axes, Method
from gpuclust.clusterers.pipelines import join_steps, seed_estimator
from gpuclust.inputs.array_protocols import NotAnArrayError, is_instance
from gpuclust.inputs.metrics import EUCLIDEAN, Metric
from gpuclust.inputs.standardize import refuse_unsuited, standardized
from gpuclust.inputs.tables import read_table
from gpuclust.storage.digests import digest


def infer_metric(methods: Sequence[Method], axes: Sequence[Axes]) -> Metric:
    """Return the metric that the estimators among ``methods`` are configured with, or else the Euclidean one."""
    metrics = {
        digest([metric.name, metric.options]): metric
        for method, method_axes in zip(methods, axes, strict=True)
        if isinstance(method, Estimator)
        for metric in method.find_metrics(method_axes)
    }
    if len(metrics) > 1:
        names = ", ".join(f"{metric} {dict(metric.options) or ''}".strip() for metric in metrics.values())
        raise ValueError(
            f"The estimators use different metrics ({names}), whose scores cannot be compared. Pass metric= to "
            "score all of them by one."
        )
    return next(iter(metrics.values()), EUCLIDEAN)


class Preprocessing(NamedTuple):
    """The leading pipeline steps that all candidates have in common. Their output is the feature space of the run."""

    steps: Sequence[Any] = ()
    remarks: tuple[str, ...] = ()

    def transform(self, X: Any, standardize: bool, seed: int) -> Any:
        """Fit the steps to ``X``, after standardizing it if requested, and return their output."""
        if standardize:
            refuse_unsuited(table := read_table(X))
            with backend_for("numpy", EUCLIDEAN, table) as backend:
                X = to_estimator_input(standardized(backend, table))
        elif not is_instance(X, "pandas", "DataFrame"):
            try:
                X = to_estimator_input(read_table(X))
            except NotAnArrayError:
                raise
            except ValueError:
                # Only the output of the steps must be numeric: they may encode text or categories.
                pass
        transformer = join_steps(self.steps)
        seed_estimator(transformer, seed)
        return transformer.fit_transform(copy.deepcopy(X))


NO_PREPROCESSING = Preprocessing()


def extract_preprocessing(methods: Sequence[Method], axes: Sequence[Axes], metric: Metric) -> Preprocessing:
    """Find the common steps, and tell the estimators among ``methods`` to skip them."""
    estimators = [method for method in methods if isinstance(method, Estimator)]
    step_lists: list[list[Any]] = []
    for method, method_axes in zip(methods, axes, strict=True):
        if isinstance(method, Estimator) and "steps" in (method.keys or ()):
            step_lists += [steps.preprocessing for steps in method.iterate_configurations(method_axes)]
        else:
            step_lists.append([])
    common_positions = takewhile(lambda steps: len(set(map(digest, steps))) == 1, zip(*step_lists, strict=False))
    step_count = 0 if metric.is_precomputed else len(list(common_positions))
    for estimator in estimators:
        estimator.applied_step_count = step_count
    common_steps = step_lists[0][:step_count]
    skipped_names = dict.fromkeys(type(step).__name__ for steps in step_lists for step in steps[step_count:])
    if metric.is_precomputed or not skipped_names:
        return Preprocessing(common_steps)
    space = f"the output of {type(common_steps[-1]).__name__}" if common_steps else "X"
    remark = (
        f"The candidates differ in their preprocessing ({', '.join(skipped_names)}), so all are scored on {space}, the "
        "last feature space that they have in common."
    )
    return Preprocessing(common_steps, (remark,))
