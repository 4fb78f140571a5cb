"""Stability: how well a labeling agrees with its method's runs on resampled rows, under other seeds."""

import math
from collections.abc import Callable, Sequence
from statistics import fmean

import numpy as np

from gpuclust.clusterers.method import Fit
from gpuclust.indices.dataset import Dataset
from gpuclust.inputs.labels import Labeling
from gpuclust.inputs.seeds import stream
from gpuclust.runtime.workspace import HostArray
from gpuclust.selection.rounds import rounds
from gpuclust.selection.scoring import adjusted_rand
from gpuclust.storage.checkpoint import Steps

type Refit = Callable[[Dataset, int], Sequence[Fit]]
"""Gives each candidate's fit of other rows, under another seed."""

# Each costs nearly as much as fitting the sweep.
RUNS = 10
KEPT_SHARE = 0.8


def _agreement(first: Labeling | None, rows: HostArray, second: Fit) -> float | str:
    """Or why there is none. That of a degenerate labeling would be a trivial 1."""
    if first is None or first.is_degenerate:
        return "too few or too many clusters"
    if second.labeling is None:
        return f"on {KEPT_SHARE:.0%} of the rows, {second.note}"
    return adjusted_rand(first.codes[rows], second.labeling.codes)


def _agreements(dataset: Dataset, common: tuple[Sequence[Labeling | None], Refit, int], run: int) -> list[float | str]:
    labelings, refit, seed = common
    rng = stream(seed, "stability", run)
    rows = np.sort(rng.choice(len(dataset), math.ceil(KEPT_SHARE * len(dataset)), replace=False))
    with dataset.backend:
        fewer = dataset.subset(rows)
    fits = refit(fewer, int(rng.integers(2**32)))
    return [_agreement(first, rows, second) for first, second in zip(labelings, fits, strict=True)]


def _mean(agreements: Sequence[float | str]) -> tuple[float, str]:
    reason = next((each for each in agreements if isinstance(each, str)), "")
    return math.nan if reason else fmean(map(float, agreements)), reason


def stabilities(
    dataset: Dataset, labelings: Sequence[Labeling | None], refit: Refit, seed: int, steps: Steps
) -> list[tuple[float, str]]:
    """For each labeling, the mean adjusted Rand index on the rows of each run, or NaN and the reason."""
    names = [steps.name(f"stability-{run}", [each and each.codes for each in labelings]) for run in range(RUNS)]
    runs = rounds(dataset, steps, "Stability", names, _agreements, (labelings, refit, seed))
    return list(map(_mean, zip(*runs, strict=True)))
