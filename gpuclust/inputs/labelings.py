"""The many ways to hand over several labelings of one table."""

from collections.abc import Hashable, Mapping, ValuesView
from itertools import product
from typing import Any

import numpy as np

from gpuclust.inputs.array_protocols import check_array_like
from gpuclust.inputs.containers import columns_of
from gpuclust.inputs.labels import Labeling, read_labeling, refuse_misaligned


def _named(labelings: Any, n_rows: int) -> list[tuple[Hashable, Any]] | None:
    """Each labeling with its name, or None if ``labelings`` is just one."""
    if isinstance(labelings, Mapping):
        return list(labelings.items())
    if (columns := columns_of(labelings)) is not None:
        return columns
    check_array_like(labelings, "labelings")
    if isinstance(labelings, list | tuple):
        is_one = len(labelings) > 0 and (np.ndim(labelings[0]) == 0 or len(labelings[0]) == 1 < n_rows)
        return None if is_one else list(enumerate(labelings))
    if getattr(labelings, "ndim", None) != 2 or labelings.shape[1] == 1:
        return None
    if labelings.shape == (n_rows, n_rows):
        raise ValueError("labelings is square, so a labeling could be a row or a column of it. Pass a list of them.")
    return list(enumerate(labelings if labelings.shape[1] == n_rows else labelings.T))


def read_labelings(
    labelings: Any, noise: Any, data: Any, n_rows: int, **row_arguments: Any
) -> dict[Hashable, Labeling]:
    """Keys and columns give their names. Those in a list or an array are named by position.

    ``row_arguments`` are the call's other arguments with a value for each row, whose pandas indices must agree.
    """
    labelings = list(labelings) if isinstance(labelings, ValuesView) else labelings
    named = _named(labelings, n_rows)
    for (argument_name, argument), (_, labels) in product(row_arguments.items(), named or [(None, labelings)]):
        refuse_misaligned(labels, argument, "labelings", argument_name)
    if named is None:
        name = getattr(labelings, "name", None)
        return {"labels" if name in (None, "") else name: read_labeling(labelings, noise, data, n_rows)}
    if not named:
        raise ValueError("labelings is empty. Pass at least one.")
    result: dict[Hashable, Labeling] = {}
    for name, labels in named:
        if name in result:
            raise ValueError(f"Two labelings are named {name!r}. Give each a name of its own.")
        result[name] = read_labeling(labels, noise, data, n_rows, f"labelings[{name!r}]")
    return result
