"""The steps of an estimator that may be a pipeline: which preprocess the features, and which cluster them."""

from collections.abc import Sequence
from typing import Any, NamedTuple


class PipelineSteps(NamedTuple):
    preprocessing: list[Any]
    clustering: list[Any]
    """The last step, after any steps that precompute its distances or affinities. The first reads the features."""


def get_parameters(step: Any) -> dict[str, Any]:
    """Return the parameters of ``step`` itself, or none if it does not list them."""
    return step.get_params(deep=False) if hasattr(step, "get_params") else {}


def list_steps(estimator: Any) -> list[Any]:
    """Flatten nested pipelines, without their passthrough steps."""
    if not hasattr(estimator, "steps"):
        return [] if estimator is None or isinstance(estimator, str) else [estimator]
    return [leaf for _, step in estimator.steps for leaf in list_steps(step)]


def _takes_pairwise_input(step: Any) -> bool:
    return any(str(get_parameters(step).get(key)).startswith("precomputed") for key in ("metric", "affinity"))


def split_steps(estimator: Any) -> PipelineSteps:
    steps = list_steps(estimator)
    index = len(steps) - 1
    while index > 0 and _takes_pairwise_input(steps[index]):
        index -= 1
    return PipelineSteps(steps[:index], steps[index:])


def join_steps(steps: Sequence[Any]) -> Any:
    """Return one estimator that runs ``steps``, which are not copied."""
    from sklearn.pipeline import make_pipeline

    return steps[0] if len(steps) == 1 else make_pipeline(*steps)


def seed_estimator(estimator: Any, seed: int) -> None:
    """Set each ``random_state`` that is None, in place."""
    if hasattr(estimator, "get_params"):
        unset_keys = [key for key, value in estimator.get_params().items() if value is None]
        estimator.set_params(**{key: seed % 2**32 for key in unset_keys if key.split("__")[-1] == "random_state"})
