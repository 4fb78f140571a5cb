"""Points as the host plans with them: whole, or else by number."""

from typing import Any

import numpy as np

from gpuclust.backends.base import Backend
from gpuclust.backends.graph import SUMMED_IN_ORDER, lengths_in_order
from gpuclust.inputs.forms import Form
from gpuclust.inputs.points import FLOAT64, Points
from gpuclust.inputs.rows import Rows, owners_of_entries
from gpuclust.runtime.workspace import HostArray, slices, to_host

# Sorting the rows holds this many float64 copies of them at once.
COPIES = 4


def on_host(backend: Backend, points: Points) -> tuple[HostArray, Form]:
    """Their values and rootless form. If those must not or cannot be loaded: their numbers, and a form on numbers."""
    values, form = points.values, points.form.rootless
    if not isinstance(values, Rows) or not (values.is_sparse or COPIES * 8 * values.size > backend.free_memory()):
        return np.concatenate([to_host(values[rows]) for rows in backend.blocks(*values.shape)]), form
    wide = Points(values.astype(FLOAT64), form, FLOAT64)

    def measure(rows: HostArray, columns: HostArray) -> HostArray:
        return to_host(backend.tile(wide.take(rows), wide.take(columns)))

    def refine(rows: HostArray, columns: HostArray) -> HostArray:
        found = np.empty(len(rows))
        for part in slices(len(rows), backend.most_entries // wide.width):
            differences: Any = to_host(wide.block(rows[part]) - wide.block(columns[part]))
            count = part.stop - part.start
            if wide.is_sparse:
                found[part] = np.bincount(owners_of_entries(differences), differences.data**2, count)
            else:
                found[part] = lengths_in_order(differences, form)
        return found

    exact = refine if form in SUMMED_IN_ORDER else None
    by_number = Form(measure=measure, refine=exact, n_features=points.dimension, pair_ns=backend.costs(points).pair)
    return np.arange(len(points), dtype=FLOAT64)[:, None], by_number
