"""What a sweep asks of a clustering method."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Generator, Iterable, Mapping, Sequence
from enum import Enum, auto
from itertools import islice, product
from typing import Any, NamedTuple

import numpy as np

from gpuclust.indices.dataset import Dataset
from gpuclust.inputs.labels import Labeling
from gpuclust.inputs.metrics import Metric
from gpuclust.inputs.tables import Table
from gpuclust.runtime.memory import gibibytes, too_little_for
from gpuclust.runtime.workspace import HostArray

type Params = dict[str, Any]
type Axes = dict[str, list[Any]]

DEFAULT_LARGEST_K = 20
MOST_CANDIDATES = 100_000
# A report holds a label for each row of each candidate.
MAX_LABEL_COUNT = 10**10


def _shown(value: Any) -> Any:
    """Without the last digits that ``arange`` leaves."""
    return float(f"{value:.12g}") if isinstance(value, float) else value


class Family(Enum):
    TREE = auto()
    DENSITY = auto()
    OTHER = auto()


class Fit(NamedTuple):
    labeling: Labeling | None
    """None if the fit failed."""
    note: str = ""
    facts: Mapping[str, float] = {}
    """What only this method knows, by column of the report's table."""
    structure: HostArray | None = None
    """What it was cut from, shared with its siblings: a tree, or DBSCAN's sorted k-distances."""


type Fits = Generator[tuple[int, Fit], None, None]


class Method(ABC):
    name: str
    keys: Collection[str] | None
    """The grid keys that it knows, or None if it cannot tell."""
    main_keys: Collection[str] = ()
    """The keys that appear in a candidate's name even if they have only one value."""
    family = Family.OTHER
    shares_work = False
    """Whether its fits come from one tree, so that many cost little more than one."""
    grid_needs_data = False
    """Whether `grid` may measure distances. Its parameters are then plain numbers."""

    def complete(self, axes: Axes, table: Table, metric: Metric) -> Axes:
        """Before any work, check the values of its keys and that it suits the data, and add defaults."""
        return axes

    def grid(self, axes: Axes, dataset: Dataset) -> list[Params]:
        """The parameters of each candidate. The last key varies fastest."""
        return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]

    def named_grid(self, axes: Axes, dataset: Dataset) -> dict[str, Params]:
        named: dict[str, Params] = {}
        for params in self.grid(axes, dataset):
            shown = (f"{key}={_shown(params[key])}" for key in params if key in self.main_keys or len(axes[key]) > 1)
            name = " ".join([self.name, *shown])
            named[f"{name} #{len(named) + 1}" if name in named else name] = params
        return named

    @abstractmethod
    def fit(self, dataset: Dataset, grid: Sequence[Params], seed: int) -> Fits:
        """Cluster once for each of ``grid``, and yield each fit with its position as soon as it ends.

        No fit depends on the rest of the grid. This is called outside ``with backend:``.
        """


def default_ks(n_rows: int) -> list[int]:
    return list(range(2, max(2, min(DEFAULT_LARGEST_K, n_rows - 1)) + 1))


def refuse_distances(table: Table, method: str) -> None:
    if table.is_distances:
        raise ValueError(f"{method} works on centroids, which precomputed distances lack. Try average linkage.")


def own_noise(noise: Any) -> int | None:
    """The built-in methods write -1 for noise. It is a cluster only to a user who said that no label is noise."""
    return None if noise is None else -1


def _values(key: str, given: Any) -> list[Any]:
    """A value that is not a collection stands for itself. Repeats are dropped."""
    if isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable) or getattr(given, "ndim", 1) == 0:
        given = [given]
    values = [each.item() if isinstance(each, np.generic) else each for each in islice(given, MOST_CANDIDATES + 1)]
    if not values:
        raise ValueError(f"{key} is empty, which leaves nothing to sweep.")
    return list({each if isinstance(each, int | float | str) else id(each): each for each in values}.values())


def read_axes(methods: Sequence[Method], grid: Mapping[str, Any]) -> list[Axes]:
    """For each method, the values of its keys."""
    for key in grid:
        if not any(method.keys is None or key in method.keys for method in methods):
            known = "; ".join(f"{method.name} takes {', '.join(method.keys or ['none'])}" for method in methods)
            raise ValueError(f"No method of this sweep takes {key!r}: {known}.")
    axes = {key: _values(key, given) for key, given in grid.items()}
    owned = [{key: axes[key] for key in axes if method.keys is None or key in method.keys} for method in methods]
    if sum(math.prod(map(len, own.values())) for own in owned) > MOST_CANDIDATES:
        raise ValueError(f"The grid has over {MOST_CANDIDATES:,} points, which is more than a sweep takes.")
    return owned


def check_label_count(grid: Sequence[Params], row_count: int) -> None:
    """Raise if the labels of all candidates exceed `MAX_LABEL_COUNT`, or the free memory."""
    subject = f"{len(grid):,} candidates of {row_count:,} rows"
    if len(grid) * row_count > MAX_LABEL_COUNT:
        raise ValueError(
            f"{subject} exceed the limit of {MAX_LABEL_COUNT:,} labels in one sweep. Use at most "
            f"{MAX_LABEL_COUNT // row_count:,} grid points."
        )
    cluster_counts = (params["k"] if isinstance(params.get("k"), int) else 1 for params in grid)
    # Each candidate also holds a name and a size for each cluster.
    byte_count = sum(row_count * np.min_scalar_type(k).itemsize + 16 * min(k, row_count) for k in cluster_counts)
    if (free_bytes := too_little_for(byte_count)) is not None:
        raise MemoryError(
            f"The labels of {subject} take {gibibytes(byte_count)}, but {gibibytes(free_bytes)} is free. Use fewer "
            "grid points."
        )
