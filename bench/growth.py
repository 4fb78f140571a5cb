"""Time and memory at ten times the rows, on fresh data."""

from collections.abc import Iterator
from functools import partial

import gpuclust
from bench import fresh_data
from bench.memory import peak_memory
from bench.table import Row

CALLS = {
    "silhouette_score": (gpuclust.silhouette_score, ("heavy_tails", "repeated_rows", "many_clusters")),
    "dunn_score": (gpuclust.dunn_score, ("heavy_tails", "one_giant", "many_clusters")),
    "davies_bouldin_score": (gpuclust.davies_bouldin_score, ("many_clusters",)),
    "k_distances": (partial(gpuclust.k_distances, k=5), ("many_clusters", "repeated_rows")),
    "linkage": (gpuclust.linkage, ("many_clusters",)),
}


def growth(rows: int) -> Iterator[Row]:
    for name, (function, kinds) in CALLS.items():
        for kind in kinds:
            count = 2 if name.endswith("score") else 1
            small, large = (peak_memory(function, *fresh_data.make(kind, n)[:count]) for n in (rows, 10 * rows))
            yield {"call": name, "data": kind, "n": rows} | small | {f"tenfold_{key}": large[key] for key in large}


RACES, PEAKS, TARGETS = (), (growth,), ()
