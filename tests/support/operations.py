"""Checks of each backend operation against the oracle, shared by the backend and kernel tests."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from support import oracle

from gpuclust.backends.graph import Batches, Graph, Neighbors
from gpuclust.inputs.metrics import METRICS
from gpuclust.inputs.points import Points
from gpuclust.runtime.workspace import to_host

FORMS = ["euclidean", "sqeuclidean", "manhattan", "chebyshev"]


class Case:
    def __init__(self, backend, sizes, d, metric="euclidean", dtype=np.float32, seed=0, X=None):
        self.backend, self.dtype, self.metric = backend, dtype, metric
        self.rng = np.random.default_rng(seed)
        self.sizes = np.array(sizes)
        self.offsets = np.concatenate([[0], self.sizes.cumsum()])
        self.X = (self.rng.normal(size=(self.offsets[-1], d)) if X is None else X).astype(dtype)
        self.points = Points(backend.asarray(self.X), METRICS[metric].form, np.dtype(dtype))
        self.distances = oracle.distances(self.X, self.X, metric)
        self.group_sums = np.add.reduceat(self.distances, self.offsets[:-1], axis=1)

    def requests(self, share):
        """Random rows for each group, but none for the second, so that the wanted columns have a gap."""
        is_wanted = self.rng.random(self.group_sums.T.shape) < share
        is_wanted[1], is_wanted[0, 0] = False, True
        groups, rows = np.nonzero(is_wanted)
        return rows.copy(), groups.copy()

    def check_tile(self):
        some = slice(len(self.X) // 3, None)
        found = self.backend.tile(self.points.take(some), self.points)
        oracle.assert_close(to_host(found), self.distances[some], self.dtype)

    def check_sums(self):
        weights = self.rng.random(len(self.X))
        weighted = replace(self.points, weights=self.backend.asarray(weights))
        weighted_sums = np.add.reduceat(self.distances * weights, self.offsets[:-1], axis=1)
        for share, points, expected in (0.1, weighted, weighted_sums), (0.7, self.points, self.group_sums):
            rows, groups = self.requests(share)
            found = self.backend.sums(points, self.offsets, *map(self.backend.asarray, (rows, groups)))
            oracle.assert_close(to_host(found), expected[rows, groups], self.dtype)

    def check_group_means(self):
        own_sum, least, closest = map(to_host, self.backend.group_means(self.points, self.offsets))
        everyone, own = np.arange(len(self.X)), np.repeat(np.arange(len(self.sizes)), self.sizes)
        oracle.assert_close(own_sum, self.group_sums[everyone, own], self.dtype)
        means = self.group_sums / self.sizes
        means[everyone, own] = np.inf
        oracle.assert_close(least, means.min(axis=1), self.dtype)
        oracle.assert_close(means[everyone, closest], means.min(axis=1), self.dtype)

    def check_extremes(self):
        rows, groups = self.requests(0.3)
        later = np.arange(len(self.X) - 1)
        distances = self.distances ** (2 if self.metric == "euclidean" else 1)
        columns = np.arange(len(self.X))
        for ranges in (
            (rows, self.offsets[groups], self.offsets[groups + 1]),
            (later, later + 1, 0 * later + len(self.X)),
        ):
            is_inside = (ranges[1][:, None] <= columns) & (columns < ranges[2][:, None])
            for greatest, pick in (False, np.nanmin), (True, np.nanmax):
                expected = pick(np.where(is_inside, distances[ranges[0]], np.nan), axis=1)
                results = self.backend.extremes(self.points, *map(self.backend.asarray, ranges), greatest)
                found, places = map(to_host, results)
                assert is_inside[np.arange(len(places)), places].all(), "A column lies outside its range."
                for values in found, distances[ranges[0], places]:
                    slack = greatest * 1e-6 * expected.max() * (self.dtype == np.float32)
                    np.testing.assert_allclose(values, expected, rtol=oracle.tolerance(self.dtype), atol=slack)

    def check_reduce_ranges(self):
        for values in self.distances[:, :5].copy(), self.distances[:, 0].copy():
            for reduction in ("sum", "min", "max"):
                found = self.backend.reduce_ranges(*map(self.backend.asarray, (values, self.offsets)), reduction)
                expected = [getattr(values[a:b], reduction)(axis=0) for a, b in pairwise(self.offsets)]
                oracle.assert_close(to_host(found), expected, np.float64)

    def check_tally(self):
        cuts = np.concatenate([[0, 0], 3 * self.offsets, [3 * len(self.X)]])
        members = self.rng.integers(len(self.X), size=cuts[-1])
        values = self.distances[:, :5].astype(self.dtype)
        for weights in None, self.rng.random(len(members)):
            placed = (None if each is None else self.backend.asarray(each) for each in (cuts, members, weights))
            found = self.backend.tally(*placed)(self.backend.asarray(values))
            terms = values[members] * (np.ones(len(members)) if weights is None else weights)[:, None]
            expected = [terms[a:b].sum(axis=0) for a, b in pairwise(cuts)]
            oracle.assert_close(to_host(found), expected, self.dtype if weights is None else np.float64)

    def check_nearest(self):
        centres = self.rng.normal(size=(2, min(len(self.X), 67), self.X.shape[1])).astype(self.dtype).astype(float)
        expected = np.stack([oracle.distances(each, self.X, "sqeuclidean") for each in centres])
        error_below = np.inf
        while error_below:
            nearest = self.backend.nearest(self.points, error_below)
            assert nearest.error < error_below
            error_below = nearest.error / 2
            limits = {"rtol": 3 * oracle.tolerance(self.dtype), "atol": 30 * nearest.error}
            labels, squares = map(to_host, nearest(self.backend.asarray(centres)))
            for found in squares, np.take_along_axis(expected, labels[:, None], 1)[:, 0]:
                np.testing.assert_allclose(found, expected.min(axis=1), **limits)
            np.testing.assert_allclose(
                to_host(nearest.squares(self.backend.asarray(centres[0]))), expected[0], **limits
            )

    def check_neighbors(self):
        """Always in float64. The float32 case stands for rows on a grid, whose distances tie or nearly tie."""
        n, rng, form = len(self.X), self.rng, self.points.form.rootless
        X = 0.1 * self.X.astype(float).round() if self.dtype == np.float32 else self.X
        everyone, points = np.arange(n), Points(self.backend.asarray(X), form, np.dtype(float))
        distances = np.zeros((n, n))
        for feature in X.T:
            terms = np.abs(feature[:, None] - feature) ** form.degree
            (np.maximum if self.metric == "chebyshev" else np.add)(distances, terms, out=distances)
        rows, some = (
            everyone[everyone % 5 != 3][:: 1 + n // 400],
            np.quantile(distances[::5], [0.02, 0.1, 0.3], method="lower"),
        )
        limits = rng.choice([some[2], np.inf], len(rows))
        # The first batch has every column, and the second has a gap.
        ranges = np.array([0, 0, n // 2]), np.array([n, n // 3 + 1, n]), np.array([0, 1, 3])
        batches = Batches(rows, limits, np.array([0, len(rows) // 2, len(rows)]), *ranges)
        for count, homes, cores in (5, None, None), (1, 3 * everyone // (2 * n), rng.choice(some, n)):
            graph = Graph(everyone // 2 if cores is not None else everyone, rng.permutation(n), homes, cores)
            asked = (
                type(each)(*(a if a is None else self.backend.asarray(a) for a in each)) for each in (graph, batches)
            )
            found = self.backend.neighbors(points, *asked, count).on_host()
            cores = np.zeros(n) if cores is None else cores
            columns, expected = Neighbors.none(len(rows), count)
            for place, row in enumerate(rows):
                weights = np.maximum(distances[row], np.maximum(cores, cores[row]))
                order = np.lexsort([graph.ranks, distances[row], np.minimum(cores, cores[row]), weights])
                is_allowed = (graph.parts != graph.parts[row]) & (weights <= limits[place])
                is_allowed &= (place < len(rows) // 2) | (everyone <= n // 3) | (everyone >= n // 2)
                best = order[(is_allowed & (homes is None or homes == homes[row]))[order]][:count].tolist()
                columns[place, : len(best)], expected[place, : len(best)] = best, distances[row, best]
            np.testing.assert_allclose(found, (columns, expected), rtol=0)

    def check(self, operation):
        getattr(self, f"check_{operation}")()


OPERATIONS = [name.removeprefix("check_") for name in vars(Case) if name.startswith("check_")]
