"""The metrics that users name."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

from gpuclust.inputs.forms import BY_NUMBER, Form, minkowski

# Below this, the root of a sum of powers can overflow.
LEAST_POWER = 0.1


@dataclass(frozen=True)
class Metric:
    name: Any = field(compare=False)
    """As scikit-learn would take it: a string, or a function of two rows."""
    form: Form
    on_sphere: bool = False
    """Whether rows are first brought to one length. Unlike 1 - cos, their squared distance does not cancel."""
    centres_rows: bool = False
    """Whether each row's mean is taken from it before that."""
    keeps_origin: bool = False
    """Whether a shift of all rows would change the result."""
    options: Mapping[str, Any] = field(default_factory=dict, compare=False)
    ensure_all_finite: bool | str = field(default=True, compare=False)
    """As in scikit-learn: "allow-nan" passes NaN on to the metric, and False passes infinity too."""

    @property
    def is_precomputed(self) -> bool:
        return self.name == "precomputed"

    @property
    def is_foreign(self) -> bool:
        """Whether SciPy or a Python function computes it, on the host."""
        return self.form is BY_NUMBER and not self.is_precomputed

    def __str__(self) -> str:
        return self.name if isinstance(self.name, str) else getattr(self.name, "__name__", repr(self.name))


METRICS = {
    metric.name: metric
    for metric in (
        Metric("euclidean", Form.EUCLIDEAN),
        Metric("sqeuclidean", Form.SQUARED),
        Metric("manhattan", Form.MANHATTAN),
        Metric("chebyshev", Form.CHEBYSHEV),
        Metric("minkowski", Form.EUCLIDEAN),
        Metric("cosine", Form.SQUARED, on_sphere=True, keeps_origin=True),
        Metric("correlation", Form.SQUARED, on_sphere=True, centres_rows=True, keeps_origin=True),
        Metric("hamming", Form.HAMMING),
        Metric("precomputed", BY_NUMBER),
    )
}
EUCLIDEAN = METRICS["euclidean"]
ALIASES = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan", "matching": "hamming"}
ON_BOOLEANS = ("dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule")
FROM_SCIPY = ("braycurtis", "canberra", "jensenshannon", "mahalanobis", "seuclidean", *ON_BOOLEANS)
# Of those, the ones that columns of zeros do not change.
IGNORING_ZERO_COLUMNS = ("braycurtis", "canberra", "dice", "jaccard", "jensenshannon", "sokalsneath")
FROM_SKLEARN = ("haversine", "nan_euclidean")
OPTIONS = {
    "euclidean": ("squared",),
    "mahalanobis": ("VI",),
    "minkowski": ("p", "w"),
    "nan_euclidean": ("squared", "missing_values"),
    "seuclidean": ("V",),
}
# Keywords of scikit-learn's metrics that only affect its speed.
IGNORED_OPTIONS = {"euclidean": ("X_norm_squared", "Y_norm_squared"), "nan_euclidean": ("copy",)}


def options_of(name: Any) -> tuple[str, ...]:
    return OPTIONS.get(name, ()) if isinstance(name, str) else ()


def read_metric(name: Any, options: Mapping[str, Any] | None = None) -> Metric:
    """``options`` are the keywords that the calling function did not know. scikit-learn's ``n_jobs`` is dropped."""
    options = {key: value for key, value in (options or {}).items() if key != "n_jobs"}
    ensure_all_finite = options.pop("ensure_all_finite", None)
    if ensure_all_finite not in (None, True, False, "allow-nan"):
        raise ValueError(f"ensure_all_finite must be True, False or 'allow-nan'; got {ensure_all_finite!r}.")
    if callable(name):
        ensure_all_finite = "allow-nan" if ensure_all_finite is None else ensure_all_finite
        return Metric(name, BY_NUMBER, options=options, ensure_all_finite=ensure_all_finite)
    known = [*METRICS, *ALIASES, *FROM_SCIPY, *FROM_SKLEARN]
    if not isinstance(name, str) or name not in known:
        raise ValueError(
            f"metric must be one of {', '.join(map(repr, known))}; got {name!r}. It may also be a function of two rows."
        )
    name = ALIASES.get(name, name)
    options = {key: value for key, value in options.items() if key not in IGNORED_OPTIONS.get(name, ())}
    for key in options.keys() - options_of(name):
        raise TypeError(f"{key!r} is not a keyword of this function, nor of the metric {name!r}.")
    if name == "euclidean":
        return METRICS["sqeuclidean" if options.get("squared") else name]
    if name == "nan_euclidean":
        return Metric(name, BY_NUMBER, options=options, ensure_all_finite="allow-nan")
    power = options.get("p", 2)
    if isinstance(power, bool) or not (isinstance(power, Real) and LEAST_POWER <= float(power) <= math.inf):
        raise ValueError(f"p must be a number from {LEAST_POWER} up; got {power!r}.")
    if name in (*FROM_SCIPY, *FROM_SKLEARN) or options.get("w") is not None:
        return Metric(name, BY_NUMBER, options=options)
    return replace(METRICS[name], form=minkowski(float(power)), options=options) if options else METRICS[name]
