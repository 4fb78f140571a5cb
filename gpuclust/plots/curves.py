"""An index against a parameter, or against the names of labelings."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpuclust.plots.canvas import ACCENT, add_legend, axes_or_new, colours, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MARKERS = "oDs^"
# More than these would be illegible, and are drawn without their names.
MOST_NAMES, MOST_LINES = 30, 8
# Positive values that span more than this factor get a log scale.
WIDE_RANGE = 200


class Dot(NamedTuple):
    name: Any
    line: str
    """Dots of one line are joined."""
    x: float
    y: float
    low: float
    high: float


def _is_wide(values: Sequence[float]) -> bool:
    return len(values) > 0 and min(values) > 0 and max(values) > WIDE_RANGE * min(values)


def draw_curves(
    ax: "Axes | None", dots: Sequence[Dot], picks: Mapping[str, Dot], across: str | None, index: str, hint: str
) -> "Axes":
    """``across`` names x. Without it, the dots stand side by side under their names."""
    ax, lines = axes_or_new(ax), dict[str, list[Dot]]()
    from matplotlib.ticker import MaxNLocator

    for dot in sorted(dots, key=lambda dot: dot.x):
        lines.setdefault(dot.line, []).append(dot)
    for number, (line, own) in enumerate(lines.items()):
        x, y, low, high = np.array([dot[2:] for dot in own], float).T
        is_joined = across is not None and len(set(x)) == len(x)
        label = plain(line) if 1 < len(lines) <= MOST_LINES else None
        ax.plot(
            x, y, ".-" if is_joined else "o", color=colours(number).item(), markersize=5, linewidth=1.3, label=label
        )
        if (low < high).any():
            ax.vlines(x, low, high, color=colours(number).item(), linewidth=1)

    heights = [dot.y for dot in dots if np.isfinite(dot.y)]
    if index == "inertia" and any(heights) and across is not None:
        ax.set_yscale("log", nonpositive="mask")
    for marker, (rule, dot) in zip(MARKERS, picks.items(), strict=False):
        # An infinite score is marked at the top edge.
        y, space = (dot.y, ax.transData) if np.isfinite(dot.y) else (1, ax.get_xaxis_transform())
        style: Any = {"markersize": 11 if marker == "o" else 8, "markerfacecolor": "none", "markeredgewidth": 1.5}
        ax.plot(dot.x, y, marker, color=ACCENT, label=f"{rule}: {plain(dot.name)}", transform=space, **style)
    if across is None and len(dots) <= MOST_NAMES:
        ax.set_xticks([dot.x for dot in dots], [plain(dot.name) for dot in dots], rotation=30, ha="right")
        ax.set_xlim(-0.5, len(dots) - 0.5)
    elif across not in (None, "k") and _is_wide([dot.x for dot in dots]):
        ax.set_xscale("log")
    elif all(dot.x % 1 == 0 for dot in dots):
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    ax.set(xlabel=plain(across or "labeling"), ylabel=index)
    ax.set_title(hint, loc="left", fontsize="small")
    add_legend(ax)
    return ax
