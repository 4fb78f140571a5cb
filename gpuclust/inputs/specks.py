"""Specks: values so far below the largest that their differences underflow float32 when squared.

They do harm only to rows that differ in nothing else. The dead features of a neural embedding are specks that do none.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from gpuclust.runtime.workspace import Array, HostArray, Workspace, to_host

# Nearly always, this many features tell all different rows apart.
FIRST_FEATURES = 8


@lru_cache(8)
def _factors(count: int) -> HostArray:
    return np.random.default_rng(0).integers(2**64, size=count, dtype=np.uint64)


def _hashes(workspace: Workspace, values: Array, floor: float) -> Array:
    """Of each row, with values under ``floor`` as 0."""
    xp = workspace.xp
    words = xp.ascontiguousarray(xp.where(xp.abs(values) < floor, 0, values) + 0.0).view(np.uint32)
    return (words.astype(np.uint64) * workspace.asarray(_factors(words.shape[1]))).sum(axis=1)


def are_harmless(
    workspace: Workspace, tables: Sequence[tuple[Callable[[Any], Array], int]], d: int, floor: float
) -> bool:
    """Whether no two rows differ only in values under ``floor``. Each table is a reader and its number of rows."""

    def distinct(step: int, below: float) -> int:
        """By every ``step``-th feature."""
        blocks = [(read, rows) for read, n in tables for rows in workspace.blocks(n, d)]
        found = workspace.map(lambda block: to_host(_hashes(workspace, block[0](block[1])[:, ::step], below)), blocks)
        return len(np.unique(np.concatenate(list(found))))

    return distinct(-(-d // FIRST_FEATURES), floor) == sum(n for _, n in tables) or distinct(1, floor) == distinct(
        1, 0.0
    )
