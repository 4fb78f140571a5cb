"""The sorted distances to the k-th neighbour, by which DBSCAN's eps is chosen."""

from typing import TYPE_CHECKING

import numpy as np

from gpuclust.plots.canvas import ACCENT, add_legend, axes_or_new, colours
from gpuclust.runtime.workspace import HostArray

if TYPE_CHECKING:
    from matplotlib.axes import Axes

POINTS = 1000
# A far outlier would flatten the knee, so the plot ends at this many times the knee or eps.
HEADROOM = 4


def draw_k_distances(ax: "Axes | None", curve: HostArray, k: int, knee: float | None, eps: float) -> "Axes":
    ax, n = axes_or_new(ax), len(curve)
    # The curve is steepest at its end.
    places = np.unique(np.r_[np.linspace(0, n - 1, POINTS), n - np.geomspace(1, n, POINTS)].astype(np.int64))
    ax.plot(100 * (places + 1) / n, curve[places], color=colours(0).item(), linewidth=1.5)
    ax.axhline(eps, color=ACCENT, linestyle="--", linewidth=1.2, label=f"eps {eps:.4g}")
    if knee is not None:
        share = 100 * curve.searchsorted(knee, "right") / n
        ax.plot(share, knee, "o", color="black", markerfacecolor="none", markersize=9, label=f"knee {knee:.4g}")
    top = 1.05 * max(eps, min(curve[-1], HEADROOM * max(eps, knee or 0)))
    ax.set(xlabel="% of the rows, from dense to sparse", ylabel=f"distance to neighbour {k}", ylim=(0, top))
    add_legend(ax, loc="upper left")
    return ax
