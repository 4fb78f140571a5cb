"""Which rows a sampled silhouette scores, and what they say of the rest.

Rows are put in one random order, and each stratum gives its first few. Shares are nearly equal, so whatever the
labeling, its sample is nearly the start of that order.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from gpuclust.inputs.labels import Partition, narrow
from gpuclust.inputs.seeds import read_seed, stream
from gpuclust.inputs.tables import Table
from gpuclust.inputs.weights import refuse_weights
from gpuclust.runtime.config import check_count
from gpuclust.runtime.workspace import HostArray

# A cluster that is due fewer rows than this would give a poor variance. It joins the pool, one stratum for all such.
LEAST_STRATUM = 10
# The pilot's rows, and the fewest that a tolerance ever leads to.
PILOT_ROWS = 400
# The pilot's variance is itself uncertain. This margin keeps nearly every interval within the tolerance.
PILOT_MARGIN = 1.4
Z = 1.959964


class Estimate(NamedTuple):
    """The sum of the silhouettes, and its 95% interval."""

    total: float
    low: float
    high: float


@dataclass(frozen=True)
class Sample:
    rows: HostArray
    """Ascending positions among the rows in cluster order."""
    strata: HostArray
    """The stratum of each."""
    populations: HostArray
    """The rows in each stratum, drawn or not."""

    def moments(self, values: HostArray) -> tuple[HostArray, HostArray, HostArray, HostArray]:
        """Each stratum's count, mean, variance and third central moment."""
        counts = np.bincount(self.strata)
        means = np.bincount(self.strata, values) / counts
        deviations = values - means[self.strata]
        variances, thirds = (np.bincount(self.strata, deviations**p) / np.maximum(counts - 1, 1) for p in (2, 3))
        return counts, means, variances, thirds

    def estimate(self, values: HostArray) -> Estimate:
        """Student's interval with Satterthwaite's degrees of freedom, lengthened on the side of the skew."""
        from scipy.special import stdtrit

        counts, means, variances, thirds = self.moments(values)
        sizes = self.populations.astype(float)
        total, unseen = float(sizes @ means), 1 - counts / sizes
        parts = sizes**2 * unseen * variances / counts
        if (variance := float(parts.sum())) == 0:
            return Estimate(total, total, total)
        freedom = 1 / ((parts / variance) ** 2 / np.maximum(counts - 1, 1)).sum()
        reach = float(stdtrit(freedom, 0.975)) * math.sqrt(variance)
        # The first term of the Cornish-Fisher expansion. Silhouettes have a long lower tail that samples often miss.
        skew = (2 * Z**2 + 1) / 6 * float((sizes**3 * unseen**2 * thirds / counts**2).sum()) / variance
        limit = float(sizes.sum())
        return Estimate(total, max(-limit, total - reach + min(skew, 0)), min(limit, total + reach + max(skew, 0)))


def _draw(partition: Partition, order: HostArray, size: int) -> Sample:
    n = partition.n_clustered
    is_large = partition.sizes * size >= LEAST_STRATUM * n
    populations, pool = partition.sizes[is_large], int(partition.sizes[~is_large].sum())
    from_pool = min(pool, max(-(-pool * size // n), min(LEAST_STRATUM, size // 4)))
    quotas = np.diff(populations.cumsum() * (size - from_pool) // max(1, n - pool), prepend=0)
    if pool:
        populations, quotas = np.append(populations, pool), np.append(quotas, from_pool)

    of_cluster = np.append(np.where(is_large, is_large.cumsum() - 1, len(populations) - 1), len(populations))
    strata = narrow(of_cluster, len(populations) + 1)[partition.codes]
    by_stratum = np.argsort(strata[order], kind="stable")
    skipped = (populations - quotas).cumsum() - (populations - quotas)
    is_drawn = np.zeros(len(order), bool)
    is_drawn[order[by_stratum[np.arange(size) + np.repeat(skipped, quotas)]]] = True
    rows = np.flatnonzero(is_drawn[partition.clustered])
    return Sample(rows, strata[partition.clustered[rows]], populations)


@dataclass(frozen=True)
class Sampler:
    n_rows: int
    size: int | None
    tolerance: float | None
    seed: int

    @classmethod
    def read(cls, table: Table, sample_size: Any, tolerance: Any, random_state: Any) -> "Sampler | None":
        """None stands for the exact score."""
        if sample_size is None and tolerance is None:
            return None
        n_rows = len(table)
        refuse_weights(table.weights, "Sampling")
        if sample_size is not None and tolerance is not None:
            raise ValueError("Pass sample_size or tolerance, not both: each decides the size of the sample.")
        if tolerance is None:
            return cls(n_rows, check_count("sample_size", sample_size, 2), None, read_seed(random_state))
        if not (isinstance(tolerance, Real) and 0 < float(tolerance) < math.inf):
            raise ValueError(f"tolerance must be a positive number, such as 0.005; got {tolerance!r}.")
        return cls(n_rows, None, float(tolerance), read_seed(random_state))

    @cached_property
    def _order(self) -> HostArray:
        return stream(self.seed, "sample").permutation(self.n_rows)

    @cached_property
    def _pilot_order(self) -> HostArray:
        """Were the pilot's rows scored again, the sample's size would depend on its values, and bias them."""
        return stream(self.seed, "pilot").permutation(self.n_rows)

    def _size_for_tolerance(self, partition: Partition, score: Callable[[HostArray], HostArray]) -> int:
        n = partition.n_clustered
        if n <= 2 * PILOT_ROWS or self.tolerance is None:
            return n
        pilot = _draw(partition, self._pilot_order, PILOT_ROWS)
        variance = PILOT_MARGIN * float(pilot.populations @ pilot.moments(score(pilot.rows))[2]) / n
        allowed = (self.tolerance / partition.coverage / Z) ** 2
        return max(PILOT_ROWS, math.ceil(n * variance / (n * allowed + variance + 1e-300)))

    def draw(self, partition: Partition, score: Callable[[HostArray], HostArray]) -> Sample | None:
        """None if every row would be drawn. ``score`` gives the values of a pilot's rows. Noise is known to be 0."""
        size = self.size or self._size_for_tolerance(partition, score)
        return _draw(partition, self._order, size) if size < partition.n_clustered else None
