"""The top of a tree, with its cut."""

import warnings
from typing import TYPE_CHECKING

from gpuclust.plots.canvas import ABOVE, ACCENT, MUTED, add_legend, axes_or_new, colours
from gpuclust.runtime.workspace import HostArray

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Branches that are drawn: twice the clusters, within these limits. Up to the first number, each gets its size.
BRANCHES = 40, 400


def draw_dendrogram(ax: "Axes | None", tree: HostArray, codes: HostArray, height: float | None) -> "Axes":
    """``codes`` number the clusters of the cut. Without ``height``, it is drawn halfway between its two merges."""
    ax, n, k = axes_or_new(ax), len(codes), int(codes.max()) + 1
    from scipy.cluster.hierarchy import dendrogram

    def colour(node: int) -> str:
        if node >= 2 * n - k:
            return MUTED
        while node >= n:
            node = int(tree[node - n, 0])
        return colours(codes[node]).item()

    shown = min(n, max(BRANCHES[0], min(2 * k, BRANCHES[1])))
    options = {"link_color_func": colour, "no_labels": shown > BRANCHES[0], "leaf_rotation": 90, "leaf_font_size": 7}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Attempting to set identical")  # If all heights are 0.
        dendrogram(tree, shown, "lastp", ax=ax, **options)
    for branches in ax.collections:
        branches.set_linewidth(1.3 if shown <= BRANCHES[0] else 0.6)
    if height is None:
        height = ((tree[n - k - 1, 2] if k < n else 0) + (tree[n - k, 2] if k > 1 else 1.05 * tree[-1, 2])) / 2
    ax.axhline(height, color=ACCENT, linestyle="--", linewidth=1.2, label=f"cut into {k:,}, at {height:.4g}")
    across = (
        "rows" if shown == n else f"the top {shown} branches" + ": a row, or (their number)" * (shown <= BRANCHES[0])
    )
    ax.set(xlabel=across, ylabel="height", ylim=(0, 1.05 * max(height, tree[-1, 2]) or 1))
    add_legend(ax, **ABOVE)
    return ax
