"""Rows in a plane, coloured by cluster."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuclust.inputs.labels import Labeling
from gpuclust.plots.canvas import ACCENT, MUTED, PALETTE, add_legend, axes_or_new, colours, plain
from gpuclust.runtime.workspace import HostArray

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_projection(
    ax: "Axes | None", labeling: Labeling, rows: HostArray, places: HostArray, axes: Sequence[str], wrong: HostArray
) -> "Axes":
    """``places`` holds two coordinates for each of ``rows``. ``wrong`` lists all misassigned rows, drawn or not."""
    ax, codes, k, n = axes_or_new(ax), labeling.codes[rows], labeling.n_clusters, len(labeling.codes)
    size, is_noise, is_wrong = float(np.clip(9000 / len(rows), 4, 24)), codes == k, np.isin(rows, wrong)
    x, y = places.T
    ax.scatter(x[~is_noise], y[~is_noise], s=size, c=colours(codes[~is_noise]).tolist(), linewidths=0, rasterized=True)
    for cluster in range(k if k <= len(PALETTE) else 0):
        # A label that starts with an underscore would be left out of the legend.
        ax.scatter([], [], s=24, c=colours(cluster).item(), label=f" {plain(labeling.label(cluster))}")
    if is_noise.any():
        label = f" noise ({labeling.n_noise:,})"
        ax.scatter(
            x[is_noise], y[is_noise], s=size + 6, c=MUTED, marker="x", linewidths=0.7, label=label, rasterized=True
        )
    if is_wrong.any():
        style: dict[str, Any] = {"facecolors": "none", "edgecolors": ACCENT, "linewidths": 0.7, "rasterized": True}
        ax.scatter(x[is_wrong], y[is_wrong], s=2 * size + 8, label=f" misassigned ({len(wrong):,})", **style)
    if axes:
        ax.set(xlabel=plain(axes[0]), ylabel=plain(axes[1]))
    else:
        ax.set(xlabel="first principal coordinate", ylabel="second principal coordinate", xticks=[], yticks=[])
        ax.set_aspect("equal", "datalim")
    if len(rows) < n:
        ax.set_title(f"{len(rows):,} of {n:,} rows", loc="left", fontsize="small")
    add_legend(ax, loc="upper left", bbox_to_anchor=(1, 1))
    return ax
