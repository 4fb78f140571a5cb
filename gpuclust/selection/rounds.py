"""Like steps of a run, each kept as it ends, wherever it ran."""

from collections.abc import Callable, Sequence
from typing import Any

from gpuclust.indices.dataset import Dataset
from gpuclust.storage.checkpoint import Steps


def rounds[Result](
    dataset: Dataset,
    steps: Steps,
    stage: str,
    names: Sequence[str],
    function: Callable[..., Result],
    common: Any,
    job: Callable[[int], tuple[Any, ...]] = lambda place: (place,),
) -> list[Result]:
    """For each of ``names``, what ``steps`` has kept, or else ``function(dataset, common, *job(place))``."""
    results: list[Any] = list(map(steps.recall, names))
    missing = [place for place, result in enumerate(results) if result is None]
    ended = dataset.map(function, common, list(map(job, missing)))
    for _ in dataset.backend.progress.over(stage, missing, len(missing)):
        number, result = next(ended)
        results[missing[number]] = result
        steps.keep(names[missing[number]], result)
    return results
