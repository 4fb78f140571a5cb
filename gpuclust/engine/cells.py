"""Cells: the groups of rows on which several labelings all agree."""

from collections.abc import Iterable, Iterator

import numpy as np

from gpuclust.inputs.labels import Labeling, encode
from gpuclust.runtime.workspace import HostArray


def refinements(labelings: Iterable[Labeling], n_rows: int) -> Iterator[tuple[int, HostArray]]:
    """The number of cells, and each row's, for the first labeling, the first two, and so on.

    Once most rows have a cell of their own, cells are no use. They are then left as they are, and counted as one a row.
    """
    count, cells = 1, np.zeros(n_rows, np.int64)
    for labeling in labelings:
        if count < n_rows:
            distinct, cells = encode(cells * len(labeling.names) + labeling.codes)
            count = len(distinct) if 2 * len(distinct) < n_rows else n_rows
        yield count, cells
