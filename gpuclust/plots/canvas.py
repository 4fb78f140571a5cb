"""What all plots share: axes, colours, and users' text as text."""

import importlib.util
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuclust.inputs.errors import printable
from gpuclust.runtime.workspace import HostArray

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

SIZE = 6.4, 4.4
ACCENT, MUTED = "#c1121f", "#8d8d8d"
# Red and grey are left out: they mark misassigned rows and noise.
PALETTE = np.array(
    [
        *("#1f77b4", "#ff9f1c", "#2ca02c", "#9467bd", "#17becf", "#8c564b", "#e377c2", "#bcbd22"),
        *("#173f5f", "#98df8a", "#c5b0d5", "#00796b", "#f6d55c", "#aec7e8", "#5e3c99", "#c49c94"),
    ]
)
LONGEST_TEXT = 32
ABOVE = {"loc": "lower right", "bbox_to_anchor": (1, 1), "borderaxespad": 0, "frameon": False}
"""A place for a legend of one line."""


def need_matplotlib() -> None:
    if importlib.util.find_spec("matplotlib") is None:
        raise ModuleNotFoundError("Plots and HTML reports need matplotlib. Install it by: pip install matplotlib")


def new_figure(size: tuple[float, float] = SIZE) -> "Figure":
    """One of pyplot's, which notebooks and ``show`` display."""
    need_matplotlib()
    from matplotlib import pyplot

    return pyplot.figure(figsize=size, layout="constrained")


def axes_or_new(ax: "Axes | None") -> "Axes":
    ax = new_figure().add_subplot() if ax is None else ax
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def colours(numbers: Any) -> HostArray:
    """A cluster has the same colour in every plot that knows its number."""
    return PALETTE[np.asarray(numbers, np.int64) % len(PALETTE)]


def plain(name: object) -> str:
    """Short, and with no dollar sign that would start mathematics."""
    text = printable(name)
    return (text if len(text) <= LONGEST_TEXT else f"{text[: LONGEST_TEXT - 1]}…").replace("$", r"\$")


def add_legend(ax: "Axes", **options: Any) -> None:
    if ax.get_legend_handles_labels()[0]:
        ax.legend(fontsize="small", framealpha=0.7, **options)
