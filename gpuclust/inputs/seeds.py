"""One recorded seed, from which every random choice of a run follows."""

from typing import Any

import numpy as np

from gpuclust.runtime.config import check_count


def read_seed(random_state: Any) -> int:
    """An integer stands for itself. None, a ``Generator`` or a ``RandomState`` gives a new one."""
    if random_state is None or isinstance(random_state, np.random.Generator | np.random.RandomState):
        source = np.random.default_rng() if random_state is None else random_state
        return int.from_bytes(source.bytes(4))
    return check_count("random_state", random_state, 0)


def stream(seed: int, purpose: str, *more: int) -> "np.random.Generator":
    """Random numbers for one purpose, independent of those for any other and of the user's own with that seed."""
    return np.random.default_rng([seed, int.from_bytes(purpose.encode()), *more])
