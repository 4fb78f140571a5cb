"""Which curves show a report."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING

from gpuclust.plots.curves import Dot, draw_curves
from gpuclust.selection.candidate import Candidate
from gpuclust.selection.catalog import LOWER_IS_BETTER
from gpuclust.selection.rules import Pick

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

PANEL_SIZE, PANELS_ACROSS = (4.2, 3.1), 3


def _across(candidates: Sequence[Candidate]) -> str | None:
    """The first parameter that all have and that varies, or else the number of clusters. None for given labelings."""
    if not any(each.params for each in candidates):
        return None
    for key in sorted(candidates[0].params, key=lambda key: key not in ("k", "eps")):
        values = [each.params.get(key) for each in candidates]
        if all(isinstance(each, Real) and not isinstance(each, bool) for each in values) and len(set(values)) > 1:
            return key
    return "clusters"


def _dots(candidates: Sequence[Candidate], index: str, across: str | None) -> dict[Candidate, Dot]:
    varied = {
        (each.method, key)
        for each in candidates
        for key in each.params.keys() - {across, "k", "eps", "height"}
        if across != "clusters"
    }
    varied = {(method, key) for method, key in varied if len({repr(c.params.get(key)) for c in candidates}) > 1}

    def dot(place: int, each: Candidate) -> Dot:
        line = [each.method, *(f"{key}={value}" for key, value in each.params.items() if (each.method, key) in varied)]
        x = place if across is None else each.params.get(across, each.n_clusters)
        y, error = each.scores[index], each.scores.get(f"{index}_error", 0)
        low, high = each.scores.get(f"{index}_low", y - error), each.scores.get(f"{index}_high", y + error)
        return Dot(each.name, " ".join(line), x, y, low, high)

    return {each: dot(place, each) for place, each in enumerate(candidates)}


def draw_index(
    ax: "Axes | None", candidates: Sequence[Candidate], picks: Mapping[str, Pick], rule: str, index: str
) -> "Axes":
    across = _across(candidates)
    dots, own = _dots(candidates, index, across), "elbow" if index == "inertia" else index
    marked = {"recommended": picks[rule].candidate}
    if own != rule and (own == "elbow" or picks[own].candidate is not picks[rule].candidate):
        marked["elbow" if own == "elbow" else "its own pick"] = picks[own].candidate
    shown = {key: dots[each] for key, each in marked.items() if each in dots and not math.isnan(each.scores[index])}
    hint = "look for a bend" if own == "elbow" else f"{'lower' if index in LOWER_IS_BETTER else 'higher'} is better"
    return draw_curves(ax, list(dots.values()), shown, across, index, hint)


def grid_size(count: int) -> tuple[float, float]:
    return PANEL_SIZE[0] * min(count, PANELS_ACROSS), PANEL_SIZE[1] * math.ceil(count / PANELS_ACROSS)


def grid_of(figure: "Figure", count: int) -> "list[Axes]":
    shape = math.ceil(count / PANELS_ACROSS), min(count, PANELS_ACROSS)
    return [figure.add_subplot(*shape, place + 1) for place in range(count)]
