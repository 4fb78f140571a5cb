"""An index as the ``scoring`` of scikit-learn's searches."""

import copy
import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gpuclust.clusterers.estimator_metrics import read_own_metric
from gpuclust.clusterers.pipelines import get_parameters, join_steps, split_steps
from gpuclust.inputs.metrics import read_metric
from gpuclust.selection.catalog import AGAINST_TRUTH, BY_REFITTING, LOWER_IS_BETTER, read_indices
from gpuclust.selection.evaluate import evaluate

# A step with one of these parameters chooses the number of its output features.
DIMENSION_PARAMETERS = {"n_components", "n_clusters", "n_features_to_select", "max_features", "k", "percentile"}


def _reduces_dimension(step: Any) -> bool:
    # The max_features of a text vectorizer limits the features that it creates.
    is_vectorizer = hasattr(step, "build_analyzer")
    return not is_vectorizer and not DIMENSION_PARAMETERS.isdisjoint(get_parameters(step))


def _remove_nested_reductions(step: Any) -> Any:
    """Return an unfitted copy of a composite ``step`` without its dimension reductions, or None if it has none."""
    from sklearn.base import clone

    if not (hasattr(step, "transformers") or hasattr(step, "transformer_list")):
        return None
    keys = [key for key, value in step.get_params().items() if _reduces_dimension(value)]
    outer_keys = [key for key in keys if not any(key.startswith(f"{other}__") for other in keys)]
    return clone(step).set_params(**dict.fromkeys(outer_keys, "passthrough")) if keys else None


def _apply_steps(steps: Sequence[Any], X: Any) -> Any:
    """Apply fitted ``steps`` to a copy of ``X``, since some write to their input."""
    for step in steps:
        X = step.transform(copy.deepcopy(X))
    return X


@dataclass(frozen=True)
class _Scorer:
    index: str
    after_reduction: bool
    options: dict[str, Any]

    def _accept_sample_weight(self) -> bool:
        """A search with several scorers asks each of them this."""
        return True

    def get_metadata_routing(self) -> Any:
        """Request ``sample_weight`` from a search that has metadata routing enabled."""
        from sklearn.utils.metadata_routing import MetadataRequest

        request = MetadataRequest(owner=type(self).__name__)
        request.score.add_request(param="sample_weight", alias=True)
        return request

    def __call__(self, estimator: Any, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        from sklearn.base import clone
        from sklearn.utils.validation import has_fit_parameter

        preprocessing, clustering = split_steps(estimator)
        options = self.options
        if "metric" not in options and (metric := read_own_metric(clustering[0])):
            options = {"metric": metric.name, **metric.options, **options}
        scored_step_count, unreduced_step = 0, None
        for step in [] if options.get("metric") == "precomputed" else preprocessing:
            if not self.after_reduction:
                unreduced_step = _remove_nested_reductions(step)
                if unreduced_step is not None or _reduces_dimension(step):
                    break
            scored_step_count += 1
        features = _apply_steps(preprocessing[:scored_step_count], X)
        scored_features = (
            features if unreduced_step is None else unreduced_step.fit_transform(copy.deepcopy(features), y)
        )
        if options.get("metric") == "precomputed" and len(set(getattr(X, "shape", ()))) > 1:
            raise ValueError(
                "A search cuts precomputed distances to test rows by training rows, but a score needs those among the "
                "test rows. Fit and score on all rows, by cv=[(rows, rows)] with rows = np.arange(len(X))."
            )
        X, estimator = _apply_steps(preprocessing[scored_step_count:], features), join_steps(clustering)
        if hasattr(estimator, "predict"):
            labels = estimator.predict(X)
        else:
            is_weighted = sample_weight is not None and has_fit_parameter(estimator, "sample_weight")
            weighting = {"sample_weight": sample_weight} if is_weighted else {}
            labels = clone(estimator).fit_predict(copy.deepcopy(X), **weighting)
        truth = y if self.index in AGAINST_TRUTH else None
        report = evaluate(
            scored_features, labels, indices=self.index, truth=truth, sample_weight=sample_weight, **options
        )
        return report.candidates[0].scores[self.index] * (-1 if self.index in LOWER_IS_BETTER else 1)


def scorer(index: str = "silhouette", *, after_reduction: bool = False, **options: Any) -> Any:
    """Make the ``scoring`` of a ``GridSearchCV`` or ``cross_validate`` over a clusterer, or a pipeline ending in one.

    Rows are scored after the pipeline's preprocessing, up to the first step that reduces their dimension, and by the
    clusterer's own metric unless ``metric`` is passed. They are labelled by ``predict`` or, if there is none, by
    fitting a copy to them. An undefined index gives NaN, which a search ranks last.

    Parameters
    ----------
    index : str
        One of the ``indices`` of `evaluate`. Those where lower is better are negated. Those that need the true classes
        take them from ``y``.
    after_reduction : bool, default False
        Whether to score on the output of steps such as PCA. Fewer dimensions give higher scores, so set this only if
        the search does not vary those steps.
    **options
        Other keywords of `evaluate`, such as ``metric``.

    Examples
    --------
    >>> from sklearn.cluster import KMeans
    >>> X = [[0], [1], [10], [11]]
    >>> scorer("dunn")(KMeans(2, random_state=0).fit(X), X)
    9.0
    """
    if index in BY_REFITTING:
        raise ValueError(f"{index} compares several fits, and so cannot score one. Use sweep.")
    for key in options.keys() & {"sample_weight", "truth", "indices"}:
        raise ValueError(f"scorer takes no {key}. Name one index, and give y and sample_weight to the search's fit.")
    read_indices([index], has_truth=True, is_sampled=False, has_density=False)
    own = inspect.signature(evaluate).parameters
    read_metric(options.get("metric", "euclidean"), {key: options[key] for key in options.keys() - own.keys()})
    return _Scorer(index, after_reduction, options)
