"""Reading an estimator's metric, and making it cluster under the metric of a run."""

from typing import Any

from gpuclust.clusterers.pipelines import get_parameters
from gpuclust.indices.dataset import Dataset
from gpuclust.inputs.foreign import complete_options
from gpuclust.inputs.metrics import Metric, read_metric
from gpuclust.inputs.tables import Table
from gpuclust.runtime.workspace import to_host

METRIC_PARAMETERS = ("metric", "metric_params", "p")
# SpectralClustering has no metric parameter. These values of its affinity imply a metric.
METRICS_BY_AFFINITY = {"cosine": "cosine", "precomputed_nearest_neighbors": "precomputed"}


def _get_metric_arguments(step: Any) -> tuple[Any, dict[str, Any]] | None:
    """Return the name and the options of the metric of ``step``, or None if it is the Euclidean one or absent."""
    parameters = get_parameters(step)
    if isinstance(affinity := parameters.get("affinity"), str) and affinity in METRICS_BY_AFFINITY:
        return METRICS_BY_AFFINITY[affinity], {}
    name, options = parameters.get("metric"), dict(parameters.get("metric_params") or {})
    if name == "minkowski" and parameters.get("p") is not None:
        options = {"p": parameters["p"]} | options
    is_euclidean = name in (None, "euclidean", "l2", "minkowski") and options.keys() <= {"p"}
    return None if is_euclidean and options.get("p", 2) == 2 else (name, options)


def has_own_metric(step: Any) -> bool:
    return _get_metric_arguments(step) is not None


def read_own_metric(step: Any) -> Metric | None:
    """Return the metric that ``step`` is configured with, or None if it is the Euclidean one or absent."""
    if (arguments := _get_metric_arguments(step)) is None:
        return None
    try:
        metric = read_metric(*arguments)
        if _accepts_metric(step, metric) or not callable(metric.name):
            return metric
    except (ValueError, TypeError):
        pass
    raise ValueError(
        f"{type(step).__name__} has metric={arguments[0]!r}, which gpuclust cannot score by. Pass metric= with a "
        "supported name, or with a function of two rows."
    )


def _accepts_metric(step: Any, metric: Metric) -> bool:
    parameters = get_parameters(step)
    if "metric" not in parameters or parameters.get("linkage") == "ward":
        return False
    # AgglomerativeClustering has no metric_params, and calls a function with all rows instead of with two.
    return "metric_params" in parameters or not (metric.options or callable(metric.name))


def check_accepts_distances(step: Any) -> None:
    """Raise unless ``step`` can read precomputed distances. One that lists no parameters is trusted to."""
    parameters, metric = get_parameters(step), read_metric("precomputed")
    if _accepts_metric(step, metric):
        is_accepted = not has_own_metric(step) or parameters["metric"] == "precomputed"
    else:
        # affinity="precomputed" means similarities.
        is_accepted = not parameters or parameters.get("affinity") == "precomputed_nearest_neighbors"
    if not is_accepted:
        raise ValueError(
            f'{step!r} cannot take distances, but metric is "precomputed". Pass the features, or use an estimator '
            'that accepts metric="precomputed", such as DBSCAN or average linkage.'
        )


def set_metric(step: Any, dataset: Dataset) -> bool:
    """Give ``step`` the metric of ``dataset``. Return False if it has no parameters for that metric."""
    metric = dataset.metric
    if not _accepts_metric(step, metric):
        return False
    parameters, options = get_parameters(step), complete_options(dataset.backend, [dataset.table], metric)
    updates = {"metric": metric.name}
    if metric.name == "minkowski" and "p" in parameters:
        updates["p"] = options.pop("p", 2)
    step.set_params(**updates, **({"metric_params": options} if options else {}))
    return True


def to_estimator_input(table: Table) -> Any:
    """Return ``table`` on the host; a DataFrame if the features have names, which a pipeline may select by."""
    return _name_columns(table.whole(), table)


def _name_columns(values: Any, table: Table) -> Any:
    if isinstance(table.columns, range) or table.is_distances or table.is_sparse:
        return values
    import pandas

    return pandas.DataFrame(values, columns=table.columns)


def to_euclidean_input(dataset: Dataset) -> Any:
    """Return the rows in the Euclidean space of the metric, for an estimator that knows no other."""
    with dataset.backend:
        points = dataset.euclidean_points
        values = (to_host(points.block(slice(None))) * points.unit).astype(points.precision, copy=False)
    return _name_columns(values, dataset.table) if dataset.has_exact_embedding else values
