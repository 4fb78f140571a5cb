"""The operations that a backend offers the engine."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Literal, NamedTuple

from gpuclust.backends.graph import Batches, Graph, Neighbors
from gpuclust.inputs.points import Points
from gpuclust.runtime.workspace import Array, HostArray, Workspace, slices

Reduction = Literal["sum", "min", "max"]


class Costs(NamedTuple):
    """Rough nanoseconds of one worker's time. They only choose between routes that give the same result."""

    pair: float
    """One distance, computed and reduced."""
    entry: float
    """One elementwise operation on one float64."""
    multiply_add: float
    """One term of a float64 matrix product."""
    call: float
    """One array operation, however small."""
    group: float
    """Turning to another group's columns."""
    shares_mirrors: bool
    """Whether one distance serves both of its rows."""


class GroupMeans(NamedTuple):
    """For each row, its distances to its own group and to the closest other one."""

    own_sum: Array
    least_mean: Array
    closest: Array
    """The group with the least mean; the first, if several tie."""


class Nearest(ABC):
    """Squared Euclidean distances from fixed rows to changing centres, in whichever type the backend works in."""

    error: float = 0.0
    """About how far a square may be off, on average, beyond its own rounding. It may then be negative."""

    @abstractmethod
    def squares(self, centres: Array) -> Array:
        """Centres by rows."""

    @abstractmethod
    def __call__(self, centres: Array) -> tuple[Array, Array]:
        """``centres`` is sets by k by features. Return sets by rows: the nearest of the set, and its square."""


Tally = Callable[[Array], Array]


class Backend(Workspace):
    """Each operation takes a whole batch, so that its overhead does not grow with the number of groups.

    Groups are consecutive, non-empty ranges of rows: group ``g`` is ``offsets[g]:offsets[g + 1]``, with ``offsets`` on
    the host. All other arrays are the backend's own. Indices are int64. Distances are scaled like the points, and are
    float64 once reduced. Operations advance ``progress`` by the ordered pairs that they cover. In sums and means, each
    distance counts by the weight of its column.
    """

    name: str

    @abstractmethod
    def describe(self) -> str:
        """The hardware, for people."""

    @abstractmethod
    def costs(self, points: Points) -> Costs: ...

    def estimate_group_costs(self, points: Points, offsets: HostArray) -> Costs:
        """Return the costs of `sums` and `group_means`, which may depend on the sizes of the groups."""
        return self.costs(points)

    @abstractmethod
    def free_memory(self) -> int:
        """Bytes that a result may take."""

    def is_symmetric(self, points: Points) -> bool:
        """Whether a `tile` of ``points`` with themselves has the same bits on both sides of its diagonal."""
        return True

    @abstractmethod
    def tile(self, rows: Points, columns: Points) -> Array:
        """The matrix of distances, in the user's units and in the type ``rows.precision``."""

    @abstractmethod
    def sums(self, points: Points, offsets: HostArray, rows: Array, groups: Array) -> Array:
        """For each ``i``, the sum of distances from ``rows[i]`` to ``groups[i]``. Sorted by group, then by row."""

    @abstractmethod
    def group_means(self, points: Points, offsets: HostArray) -> GroupMeans:
        """The dense pass: compare every row with every group."""

    def means_by_sums(self, points: Points, offsets: HostArray, masses: Array, rows: Array, at_once: int) -> GroupMeans:
        """As `group_means`, for the ascending ``rows`` alone, ``at_once`` of them at a time."""
        xp, k, cuts, parts = self.xp, len(offsets) - 1, self.asarray(offsets), []
        for part in slices(len(rows), min(at_once, self.most_entries // k)):
            count = len(some := rows[part])
            requests = xp.arange(k * count)
            totals = self.sums(points, offsets, some[requests % count], requests // count).reshape(k, count)
            own = xp.searchsorted(cuts[1:], some, side="right"), xp.arange(count)
            means = totals / masses[:, None]
            means[own] = xp.inf
            parts.append((totals[own], means.min(axis=0), means.argmin(axis=0)))
        return GroupMeans(*map(xp.concatenate, zip(*parts, strict=True)))

    @abstractmethod
    def extremes(self, points: Points, rows: Array, starts: Array, stops: Array, greatest: bool) -> tuple[Array, Array]:
        """For each ``i``, the least or greatest distance from ``rows[i]`` to ``starts[i]:stops[i]``, and its column.

        Ranges are not empty, and both of their ends are sorted. Euclidean distances come back squared. A greatest
        distance is accurate against the greatest among all ranges with the same stop.
        """

    @abstractmethod
    def reduce_ranges(self, values: Array, cuts: Array, reduction: Reduction) -> Array:
        """Reduce the non-empty ranges ``values[cuts[i]:cuts[i + 1]]`` of a float64 array along its first axis."""

    @abstractmethod
    def nearest(self, points: Points, error_below: float) -> Nearest:
        """The fastest search from ``points`` whose ``error`` is 0 or under ``error_below``."""

    @abstractmethod
    def neighbors(self, points: Points, graph: Graph, batches: Batches, count: int) -> Neighbors:
        """For each of ``batches.rows``, its first ``count`` neighbours within its limit and its batch's ranges.

        The points are float64 and their form is rootless. Rows ascend. Where `exact_distances` applies, distances
        have its very bits. This advances ``progress`` by rows.
        """

    @abstractmethod
    def tally(self, cuts: Array, members: Array, weights: Array | None = None) -> Tally:
        """A function that adds up lines of a matrix: line ``g`` of its result from ``members[cuts[g]:cuts[g + 1]]``.

        Ranges may be empty. With ``weights``, one for each member, all arithmetic is float64. Without them, short runs
        may be summed in the matrix's own type.
        """
