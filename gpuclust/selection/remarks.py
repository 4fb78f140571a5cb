"""What a report points out, because it often misleads."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from gpuclust.clusterers.method import Family
from gpuclust.indices.dataset import Dataset
from gpuclust.inputs.points import FLOAT64
from gpuclust.runtime.workspace import to_host
from gpuclust.selection import rules
from gpuclust.selection.candidate import Candidate

# A feature dominates with over half of the variance, and this many times the median deviation of the others.
DOMINANT_DEVIATION = 5
# Deviations are taken from about this many values.
SAMPLED_VALUES = 2**21
LOPSIDED_SHARE = 0.9
# Kaufman and Rousseeuw read a silhouette up to this as no substantial structure.
WEAK_SILHOUETTE = 0.25
# Distances are concentrated if a typical row's nearest neighbour lies beyond this share of a typical distance.
CONCENTRATED_SHARE = 0.5
# That is judged for this many rows against this many. With few features or rows, it would only show a lack of rows.
PROBED_ROWS, PROBED_COLUMNS, LEAST_PROBED = 128, 8192, 10
# Indices disagree if each scores the other's pick this much under its own.
DISAGREEMENT = 0.05
# A number of clusters that holds for this many values of eps is worth a look.
LONG_PLATEAU = 3
# More remarks of one kind would bury the others.
MOST_NAMED = 5


def on_scales(dataset: Dataset) -> Iterator[str]:
    if dataset.table.is_sparse or not dataset.metric.form.has_norm:
        return
    values = dataset.points(dataset.metric).values
    step, origin = 1 + min(values.size // SAMPLED_VALUES, len(values) // 1000), to_host(values[:1]).astype(FLOAT64)
    count, sums, squares = 0, np.zeros(origin.size), np.zeros(origin.size)
    for rows in dataset.backend.blocks(-(-len(values) // step), origin.size):
        some = to_host(values[rows.start * step : rows.stop * step : step]) - origin
        count, sums, squares = count + len(some), sums + some.sum(axis=0), squares + np.einsum("ij,ij->j", some, some)
    variances = np.maximum(squares / count - (sums / count) ** 2, 0)
    widest = int(variances.argmax())
    others = variances[(variances > 0) & (np.arange(len(variances)) != widest)]
    if 0 < others.sum() < variances[widest] and variances[widest] > DOMINANT_DEVIATION**2 * np.median(others):
        yield (
            f"Feature {dataset.table.columns[widest]!r} has {variances[widest] / variances.sum():.1%} of the variance, "
            "so it dominates the distances. If features are in different units, pass standardize=True."
        )


def on_standardizing(dataset: Dataset) -> Iterator[str]:
    for name in dataset.table.blurred[:MOST_NAMED]:
        yield (
            f"Feature {name!r} varies only in its last digits, as by rounding, and so counts as constant. If those "
            "digits matter, subtract its mean first."
        )


def on_concentration(dataset: Dataset) -> Iterator[str]:
    points = replace(dataset.points(dataset.metric), unit=1.0)
    if min(len(points), len(dataset.table.columns)) < LEAST_PROBED:
        return
    rows, columns = (
        points.take(dataset.backend.xp.arange(0, len(points), 1 + len(points) // most))
        for most in (PROBED_ROWS, PROBED_COLUMNS)
    )
    distances = to_host(dataset.backend.tile(rows, columns)).astype(FLOAT64) ** (1 / points.form.degree)
    # A row's own copies say nothing of that, and rows with little else are left out.
    distances = distances[np.median(distances, axis=1) > 0]
    shares = np.where(distances > 0, distances, np.inf).min(axis=1) / np.median(distances, axis=1)
    if len(shares) and (share := np.median(shares)) > CONCENTRATED_SHARE:
        yield (
            f"Distances are concentrated: a row's nearest neighbour is {share:.0%} as far as a typical row, so density "
            "varies little, and density methods and DBCV mean little. Reduce the number of features first."
        )


def on_shape(candidates: Sequence[Candidate]) -> Iterator[str]:
    if not candidates[0].scores.keys() >= {"silhouette", "dbcv"}:
        return
    compact, connected = (rules.by_index(candidates, index).candidate for index in ("silhouette", "dbcv"))
    if compact is None or connected is None:
        return
    leads = (
        compact.scores["silhouette"] - connected.scores["silhouette"],
        connected.scores["dbcv"] - compact.scores["dbcv"],
    )
    if min(leads) > DISAGREEMENT and connected.scores["dbcv"] > 0:
        yield (
            f"The indices disagree about shape: the silhouette prefers round clusters and picks {compact.name}, while "
            f"DBCV prefers connected ones and picks {connected.name}."
        )


def on_chaining(candidates: Sequence[Candidate]) -> Iterator[str]:
    cuts = [each for each in candidates if each.family is Family.TREE and each.n_clusters > 1]
    for method, finest in {each.method: each for each in sorted(cuts, key=lambda each: each.n_clusters)}.items():
        share = finest.sizes.max() / finest.sizes.sum()
        if share > LOPSIDED_SHARE and finest.sizes.min() < max(2, rules.OUTLIER_SHARE * finest.sizes.max()):
            yield (
                f"The {method} tree has chained: even of {finest.n_clusters:,} clusters, one holds {share:.1%} of the "
                "rows, and its cuts only peel a few off."
            )


def on_choice(candidates: Sequence[Candidate], best: Candidate, index: str) -> Iterator[str]:
    order = rules.ranked(candidates, index) if index in best.scores and index != "gap" else [best]
    if order[0] is not best:
        reason = rules.flaw(order[0]) or "is a near tie, and its number of clusters holds for fewer values of eps"
        yield f"{order[0].name} scores better on {index}, but is passed over: it {reason}."
    if flaw := rules.flaw(best):
        yield f"No labeling qualifies, and so {best.name} is recommended although it {flaw}."
    if best.n_clusters > 1 and (share := best.sizes.max() / best.sizes.sum()) > LOPSIDED_SHARE:
        yield f"One cluster of {best.name} holds {share:.1%} of the clustered rows."
    if index == "dbcv" and best.scores["dbcv"] <= 0:
        yield f"A DBCV of {best.scores['dbcv']:.2f} means that clusters are tiny, or no denser than the gaps."
    elif best.scores.get("silhouette", 1) <= WEAK_SILHOUETTE and index != "dbcv":
        yield (
            f"A silhouette of {best.scores['silhouette']:.2f} is so low that there may be no clusters. "
            'The index "gap" can test that.'
        )


def on_plateau(candidates: Sequence[Candidate], best: Candidate) -> Iterator[str]:
    """Both DBCV and the silhouette can prefer fragments to long, thin clusters."""
    sound = [each for each in rules.series(candidates, best) if each.n_clusters > 1 and not rules.flaw(each)]
    plateaus = rules.find_plateaus(sound)
    longest = max(plateaus.values(), key=len, default=[])
    if len(longest) >= max(LONG_PLATEAU, len(plateaus.get(best.n_clusters, ())) + 1):
        values = [each.params["eps"] for each in longest]
        yield (
            f"{longest[0].n_clusters:,} clusters hold for {len(values)} values of eps, from {min(values)} to "
            f"{max(values)}, which is longer than the recommended number does. Look at those too."
        )


def on_range(candidates: Sequence[Candidate], best: Candidate) -> Iterator[str]:
    """Of a sweep over the number of clusters, or over eps."""
    if best.family is Family.DENSITY:
        values = {each.params["eps"] for each in candidates if each.method == best.method and "eps" in each.params}
        if len(values) > 2 and best.params["eps"] in (min(values), max(values)):
            yield f"The best eps, {best.params['eps']}, is at the edge of the range. Try some beyond it."
        return
    counts = {each.n_clusters for each in candidates if each.method == best.method and each.params and each.n_clusters}
    if len(counts) > 1 and best.n_clusters == max(counts):
        yield f"The best number of clusters, {best.n_clusters}, is at the edge of the range. Try larger ones."
    elif len(counts) > 1 and best.n_clusters == min(counts) > 1:
        hint = "Try smaller ones." if best.n_clusters > 2 else 'The index "gap" can test for a single cluster.'
        yield f"The best number of clusters, {best.n_clusters}, is at the edge of the range. {hint}"
