"""Sample weights, which count how often a row stands in the data."""

from typing import Any

import numpy as np

from gpuclust.inputs.containers import read_numbers
from gpuclust.inputs.errors import counted
from gpuclust.inputs.labels import refuse_misaligned
from gpuclust.runtime.workspace import HostArray, to_host

# Products of two weights and a sum of squares must stay in range.
LEAST_WEIGHT, MOST_WEIGHT = 1e-60, 1e60


def read_weights(given: Any, data: Any, n_rows: int, data_name: str = "X") -> HostArray | None:
    """None stands for ones."""
    if given is None:
        return None
    weights = to_host(read_numbers(given, "sample_weight")[0])
    if weights.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"{data_name} has {counted(n_rows, 'row')}, but sample_weight has the shape {weights.shape}.")
    refuse_misaligned(data, given, data_name, "sample_weight")
    weights = weights.reshape(-1).astype(np.float64)
    if len(bad := np.flatnonzero((weights != 0) & ~((weights >= LEAST_WEIGHT) & (weights <= MOST_WEIGHT)))):
        raise ValueError(f"sample_weight must be 0, or from 1e-60 to 1e60, but is {weights[bad[0]]} in row {bad[0]}.")
    if not weights.any():
        raise ValueError("sample_weight is 0 in every row, which leaves nothing to score.")
    return None if (weights == 1).all() else weights


def refuse_weights(weights: HostArray | None, what: str) -> None:
    if weights is not None:
        raise ValueError(f"{what} cannot use sample_weight. Repeat the rows instead, or leave it out.")
