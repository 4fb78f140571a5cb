"""The rules that pick one of the candidates."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gpuclust.selection.candidate import Candidate
from gpuclust.selection.catalog import AGAINST_TRUTH, LOWER_IS_BETTER

# These rules read a curve, and have no score of their own.
CURVE_RULES = ("elbow", "gap", "height_jump")
LEAST_COVERAGE = 0.5
# A second cluster under this share of the largest is a few outliers.
OUTLIER_SHARE = 0.01
# Without clusters, inertia falls as a power of k. A clear bend is where that power drops by at least this factor.
CLEAR_BEND = 1.5
# Standard errors by which a gap must exceed that of one cluster. Many are compared, and one or two would be chance.
CLEAR_GAP = 3.5
# Scores this close are a near tie: absolutely for indices that end at 1, relatively for the others.
TIE_MARGIN = 0.01
ENDING_AT_ONE = ("silhouette", "stability", *AGAINST_TRUTH)
# DBCV hangs on single edges, so one row more or less can move it this much.
DBCV_MARGIN = 0.05


class Pick(NamedTuple):
    candidate: Candidate | None
    caveat: str = ""
    """Why there is none, or what a user must know of it."""
    is_top: bool = True
    """Whether no labeling with a better score was passed over."""


def flaw(candidate: Candidate) -> str:
    """Why a labeling must not win while another can: each of these is an easy way to a high score."""
    sizes = np.sort(candidate.sizes)
    if candidate.coverage < LEAST_COVERAGE:
        return f"clusters only {candidate.coverage:.0%} of the rows"
    if len(sizes) > 1 and sizes[-2] < OUTLIER_SHARE * sizes[-1]:
        return "only splits off a few outliers"
    return ""


def ranked(candidates: Sequence[Candidate], index: str) -> list[Candidate]:
    """Those on which ``index`` is defined, best first. Of two that are equally stable, the finer says more."""
    sign = 1 if index in LOWER_IS_BETTER else -1
    defined = [each for each in candidates if not math.isnan(each.scores[index])]
    return sorted(defined, key=lambda each: (sign * each.scores[index], -each.n_clusters * (index == "stability")))


def series(candidates: Sequence[Candidate], one: Candidate) -> list[Candidate]:
    """Those that differ from ``one`` in eps alone, and ``one`` itself."""

    def rest(candidate: Candidate) -> str:
        return repr((candidate.method, candidate.params | {"eps": None}))

    return [each for each in candidates if each is one or ("eps" in each.params and rest(each) == rest(one))]


def find_plateaus(eps_series: Sequence[Candidate]) -> dict[int, list[Candidate]]:
    """Group a `series` by its number of clusters. Real clusters last over a range of eps, and accidents do not."""
    plateaus: dict[int, list[Candidate]] = {}
    for candidate in eps_series:
        plateaus.setdefault(candidate.n_clusters, []).append(candidate)
    return plateaus


def eligible(candidates: Sequence[Candidate], index: str) -> list[Candidate]:
    """As `ranked`, without the flawed ones if any other is left. Agreement with the truth cannot be won cheaply.

    Where DBCV cannot tell values of eps apart, the one on the longest plateau comes first.
    """
    order = ranked(candidates, index)
    order = [each for each in order if index in AGAINST_TRUTH or not flaw(each)] or order
    if index == "dbcv" and order:
        plateaus = find_plateaus(eps_series := series(order, order[0]))
        tied = [each for each in eps_series if each.scores[index] >= order[0].scores[index] - DBCV_MARGIN]
        lasting = max(tied, key=lambda each: len(plateaus[each.n_clusters]))
        order.sort(key=lambda each: each is not lasting)
    return order


def by_index(candidates: Sequence[Candidate], index: str) -> Pick:
    order = eligible(candidates, index)
    if not order:
        reasons = (f", as for {each.name}: {each.note}" for each in candidates if each.note)
        return Pick(None, f"{index} is undefined for every labeling{next(reasons, '')}")
    return Pick(order[0], is_top=order[0] is ranked(candidates, index)[0])


def near_ties(candidates: Sequence[Candidate], index: str) -> list[Candidate]:
    """Those too close to the best to tell apart, by a fixed margin or by their sampling errors."""
    best, *rest = eligible(candidates, index)

    def half_width(candidate: Candidate) -> float:
        return (candidate.scores.get(f"{index}_high", 0) - candidate.scores.get(f"{index}_low", 0)) / 2

    def is_close(other: Candidate) -> bool:
        fixed = DBCV_MARGIN if index == "dbcv" else TIE_MARGIN * (index in ENDING_AT_ONE)
        margin = max(fixed, math.hypot(half_width(best), half_width(other)))
        return math.isclose(best.scores[index], other.scores[index], rel_tol=TIE_MARGIN, abs_tol=margin)

    return list(filter(is_close, rest))


def _one_for_each_k(candidates: Sequence[Candidate], index: str) -> list[Candidate]:
    """The best by ``index`` among those without noise, in order of their number of clusters."""
    best = {each.n_clusters: each for each in reversed(ranked(candidates, index)) if each.coverage == 1}
    return [best[k] for k in sorted(best)]


def elbow(candidates: Sequence[Candidate]) -> Pick:
    """The k farthest below the chord of log inertia against k."""
    curve = [each for each in _one_for_each_k(candidates, "inertia") if 0 < each.scores["inertia"] < math.inf]
    if len(curve) < 3:
        return Pick(None, "an elbow needs labelings without noise and with positive inertia for three values of k")
    k, logs = np.array([each.n_clusters for each in curve]), np.log([each.scores["inertia"] for each in curve])
    bend = 1 + int((np.interp(k, k[[0, -1]], logs[[0, -1]]) - logs)[1:-1].argmax())
    before, after = -np.diff(logs[[0, bend, -1]]) / np.diff(np.log(k[[0, bend, -1]]))
    return Pick(curve[bend], "" if before > CLEAR_BEND * max(after, 0) else "the inertia has no clear bend")


def height_jump(candidates: Sequence[Candidate]) -> Pick:
    """The cut across the longest stretch without a merge. Trees differ in scale, so it counts as a share of theirs."""
    cuts = [each for each in candidates if each.facts.get("height_jump", 0) > 0]
    if not cuts:
        return Pick(None, "no cut of a tree lies between two merges of different heights")
    cuts = [each for each in cuts if not flaw(each)] or cuts
    return Pick(max(cuts, key=lambda each: each.facts["height_jump"] / each.facts["tree_height"]))


def gap(candidates: Sequence[Candidate]) -> Pick:
    """Among those clearly above one cluster, the least k whose gap is at least the next one's less a standard error.

    Applied from k = 1, that rule would stop there whenever two clusters fit badly, however well five do.
    """
    curve = _one_for_each_k(candidates, "gap")
    if len(curve) < 2 or curve[0].n_clusters > 1:
        return Pick(None, "the gap statistic needs labelings without noise, and rows that differ")

    def is_above(one: Candidate, other: Candidate, errors: float) -> bool:
        return one.scores["gap"] - errors * one.scores["gap_error"] > other.scores["gap"]

    for here, following in pairwise(curve):
        if is_above(here, curve[0], CLEAR_GAP) and not is_above(following, here, 1):
            return Pick(here)
    if is_above(curve[-1], curve[0], CLEAR_GAP):
        return Pick(curve[-1], "the gap is still rising at the largest k")
    return Pick(curve[0])
