"""The silhouette plot: a band for each cluster, with its rows from best to worst."""

from typing import TYPE_CHECKING

import numpy as np

from gpuclust.inputs.labels import Labeling
from gpuclust.plots.canvas import ABOVE, ACCENT, MUTED, add_legend, axes_or_new, colours, plain
from gpuclust.runtime.workspace import HostArray

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Steps in the outlines of all bands together. No screen shows more.
STEPS = 3000
# Shares of the height: for the gaps, and for giving every cluster a band that can be seen.
GAPS, EVEN = 0.1, 0.1
# More clusters than this are too thin for gaps, and go in order of their mean, so that the poor ones stand together.
FEW_CLUSTERS = 40


def _outline(values: HostArray, weights: HostArray | None, steps: int) -> tuple[HostArray, HostArray]:
    """Widths, and their depths from 0 to 1. The best and the worst row are always among them."""
    if weights is None:
        ranked, ends = np.sort(values)[::-1], np.arange(1, len(values) + 1) / len(values)
    else:
        order = np.argsort(-values)
        ranked, ends = values[order], weights[order].cumsum() / weights.sum()
    kept = np.unique(ends[:-1].searchsorted(np.linspace(0, 1, steps + 2)))
    return np.r_[0, ranked[kept].repeat(2), 0], np.r_[0, 0, ends[kept].repeat(2)]


def draw_silhouettes(ax: "Axes | None", labeling: Labeling, rows: HostArray, values: HostArray, score: float) -> "Axes":
    """``values`` are those of ``rows``. A band is about as high as its cluster is large."""
    ax, k = axes_or_new(ax), labeling.n_clusters
    from matplotlib.collections import PolyCollection

    codes, order, gaps = labeling.codes[rows], np.arange(k), GAPS
    counts = np.bincount(codes, minlength=k)
    if k > FEW_CLUSTERS:
        order, gaps = np.argsort(-np.bincount(codes, values, k)[:k] / np.maximum(counts[:k], 1), kind="stable"), 0
    heights, tops = (1 - gaps - EVEN) * labeling.masses / labeling.masses.sum() + EVEN / k, np.empty(k)
    tops[order] = np.r_[0, (heights[order] + gaps / k).cumsum()[:-1]]
    members = np.split(np.argsort(codes, kind="stable"), counts.cumsum())[:k]
    drawn, bands = [cluster for cluster in range(k) if len(members[cluster])], []
    for cluster in drawn:
        weights = None if labeling.weights is None else labeling.weights[rows[members[cluster]]]
        widths, depths = _outline(values[members[cluster]], weights, int(STEPS * heights[cluster]) + 3)
        bands.append(np.column_stack([widths, tops[cluster] + heights[cluster] * depths]))
    ax.add_collection(PolyCollection(bands, facecolors=colours(drawn), linewidths=0, snap=False), autolim=False)

    # The largest clusters are named first, and others while there is room.
    named: list[int] = []
    middles, room = tops + heights / 2, 12 / 72 / (ax.bbox.height / ax.figure.dpi)
    for cluster in np.argsort(-heights, kind="stable")[:STEPS].tolist():
        if (np.abs(middles[named] - middles[cluster]) >= room).all():
            named.append(cluster)
    named.sort(key=middles.__getitem__)
    ax.set_yticks(middles[named], [plain(labeling.label(cluster)) for cluster in named], fontsize="small")
    ax.axvline(0, color=MUTED, linewidth=0.8)
    noise = f", with {1 - labeling.coverage:.1%} noise as 0" if labeling.n_noise else ""
    ax.axvline(score, color=ACCENT, linestyle="--", linewidth=1.2, label=f"mean {score:.3f}{noise}")
    low, high = min(-0.05, float(np.nanmin(values)) - 0.02), max(0.05, float(np.nanmax(values)) + 0.02)
    ax.set(
        xlim=(low, high),
        ylim=(1, -0.01),
        xlabel="silhouette",
        ylabel=f"{k:,} clusters" + ", best first" * (k > FEW_CLUSTERS),
    )
    add_legend(ax, **ABOVE)
    return ax
