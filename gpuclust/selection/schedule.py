"""The order of work on many labelings: passes that several share, what is too large for one worker, and the rest."""

from contextlib import suppress
from copy import copy
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpuclust.engine.clusters import Link
from gpuclust.engine.shared_links import SharedLinks
from gpuclust.engine.sharing import teams
from gpuclust.indices.dataset import Dataset
from gpuclust.indices.dunn_parts import SEPARATIONS, SPREADS, Parts
from gpuclust.indices.problem import LabelledWorkers
from gpuclust.indices.silhouette import blocks_for, team_totals
from gpuclust.inputs.errors import UndefinedError
from gpuclust.runtime.workspace import HostArray
from gpuclust.selection.rounds import rounds
from gpuclust.selection.scoring import Scorer, Sheet
from gpuclust.storage.checkpoint import Steps

# A labeling with over this share of one worker's load is cut up between all of them.
HEAVY_SHARE = 0.5


class _Known(NamedTuple):
    """What was computed ahead of a labeling's other indices."""

    total: float | None
    links: list[Link]
    """The closest pair and the diameter, or neither."""
    unit: float


def _teams(dataset: Dataset, scorer: Scorer) -> list[list[int]]:
    with dataset.backend as backend:
        return list(teams(backend, dataset.points(dataset.metric), scorer.labelings))


def _team_block(dataset: Dataset, scorer: Scorer, members: list[int], rows: slice) -> HostArray:
    with dataset.backend as backend:
        sums = scorer.team_sums(dataset, members)
        is_whole = rows.stop - rows.start == len(dataset)
        backend.progress.begin(f"Silhouettes of {len(members)} labelings", len(dataset) ** 2)
        return team_totals(backend, sums, None if is_whole else np.arange(rows.start, rows.stop))


def _team_pass(dataset: Dataset, scorer: Scorer, members: list[int]) -> list[float]:
    n, backend = len(dataset), dataset.backend
    ns = 0 if dataset.site is None else n * n * backend.costs(dataset.points(dataset.metric)).pair
    jobs = [(members, rows) for rows in blocks_for(n, dataset.n_workers, ns)]
    ended = dataset.map(_team_block, scorer, jobs)
    parts = dict(backend.progress.counting(f"Silhouettes of {len(members)} labelings", ended, len(jobs)))
    return np.sum([parts[place] for place in range(len(jobs))], axis=0).tolist()


def _heavy(dataset: Dataset, scorer: Scorer) -> list[int]:
    """Pruned work goes about by the pairs within clusters."""
    if dataset.site is None:
        return []
    loads = np.array(
        [0 if each.is_degenerate else np.square(each.sizes, dtype=float).sum() for each in scorer.labelings]
    )
    return np.flatnonzero(loads > HEAVY_SHARE * loads.sum() / dataset.n_workers).tolist()


def _by_all_workers(dataset: Dataset, scorer: Scorer, place: int, total: float | None) -> list[Any]:
    with dataset.backend:
        partition = (labeling := scorer.labelings[place]).partition()
        clusters, links = dataset.clusters(partition, dataset.metric, LabelledWorkers(dataset, labeling)), []
        if scorer.is_exact and total is None:
            with suppress(UndefinedError):
                total = scorer.estimate(dataset, labeling, clusters, partition).total
        if "dunn" in scorer.indices:
            parts = Parts(labeling, dataset.metric, clusters)
            links = [parts.link(SEPARATIONS["single"]), parts.link(SPREADS["diameter"])]
        return [total, links, clusters.source.unit]


def _sheet(dataset: Dataset, scorer: Scorer, place: int, known: _Known) -> dict[str, Any]:
    with dataset.backend:
        for greatest, (distance, first, second) in zip((False, True), known.links, strict=False):
            distance /= dataset.points(dataset.metric).rescaled(1.0, known.unit)
            scorer.links.tell(scorer.labelings[place], greatest, Link(distance, first, second))
        return vars(scorer.sheet(dataset, place, known.total))


def sheets_of(dataset: Dataset, scorer: Scorer, steps: Steps) -> list[Sheet]:
    codes, totals = [each.codes for each in scorer.labelings], dict[int, float]()
    shared = scorer
    if dataset.site is not None:
        # What workers get is a copy, which leaves the leading silhouette here.
        shared = copy(scorer)
        shared.links = SharedLinks(dataset.n_workers)
    for members in dataset.apply(_teams, shared) if scorer.is_exact and len(codes) > 2 else ():
        name = steps.name("team", *(codes[each] for each in members))
        totals.update(zip(members, steps.remember(name, partial(_team_pass, dataset, shared, members)), strict=True))
    known = [_Known(totals.get(place), [], 1.0) for place in range(len(codes))]
    for place in dataset.backend.progress.over("Scoring", heavy := _heavy(dataset, scorer), len(heavy)):
        work = partial(_by_all_workers, dataset, scorer, place, totals.get(place))
        known[place] = _Known(*steps.remember(steps.name(f"pairs-{place}", codes[place]), work))
    names = [steps.name(f"scores-{place}", each) for place, each in enumerate(codes)]
    found = rounds(dataset, steps, "Scoring", names, _sheet, shared, lambda place: (place, known[place]))
    return [Sheet(**each) for each in found]
