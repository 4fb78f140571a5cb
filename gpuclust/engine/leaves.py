"""Cutting points into leaves: compact groups whose bounding balls rule out far pairs. The host cuts them, once."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gpuclust.backends.base import Backend
from gpuclust.backends.cpu.tasks import run_cuts
from gpuclust.inputs.forms import Form
from gpuclust.runtime.workspace import Array, HostArray

# Each side of a cut gets at least this share of the rows. A smaller one sets outliers apart sooner, in more steps.
LEAST_SHARE = 1 / 16
# The direction of a cut is taken from about this many rows.
GUIDING_ROWS = 256


class Balls(NamedTuple):
    centres: Array
    radii: Array
    """In the form's norm."""

    @classmethod
    def around(cls, backend: Backend, values: Array, form: Form, cuts: Array, beyond: Array | float = 0.0) -> "Balls":
        """For each range of rows, a ball that holds everything within a row's ``beyond`` of it."""
        centres = backend.reduce_ranges(values, cuts, "sum") / (cuts[1:] - cuts[:-1])[:, None]
        offsets = centres.take(backend.owners(cuts, len(values)), axis=0)
        offsets -= values
        return cls(centres, backend.reduce_ranges(form.norm.lengths(backend.xp, offsets) + beyond, cuts, "max"))


def _halve(values: HostArray) -> tuple[HostArray, int]:
    """Sort rows along a direction of wide spread, and cut where the two sides are tightest. It tends to find gaps."""
    n = len(values)
    guides = values[:: 1 + n // GUIDING_ROWS] - np.full(n, 1 / n) @ values
    along = guides @ guides[Form.SQUARED.lengths(np, guides).argmax()]
    along = values @ ((along / max(along.max(), 1e-300)) @ guides)
    along -= along.mean()
    order, least = along.argsort(), max(1, int(LEAST_SHARE * n))
    counts = np.arange(least, n - least + 1.0)
    gains = along[order].cumsum()[least - 1 : n - least] / np.sqrt(counts * (n - counts))
    return order, least + int(gains.argmin())


def into_leaves(values: HostArray, homes: HostArray, most_rows: int) -> tuple[HostArray, HostArray]:
    """An order of the rows, and the cuts between its leaves. Ascending ``homes`` stay so; small ones share a leaf."""
    order, cuts, nodes = np.arange(len(values)), [0], []
    for start, stop in pairwise(run_cuts(homes).tolist()):
        if stop - cuts[-1] > most_rows and start > cuts[-1]:
            cuts.append(start)
        if stop - start > most_rows:
            nodes.append(slice(start, stop))
    while nodes:
        node = nodes.pop()
        sorting, count = _halve(values.take(order[node], axis=0))
        order[node] = order[node][sorting]
        cuts.append(middle := node.start + count)
        nodes += [
            half for half in (slice(node.start, middle), slice(middle, node.stop)) if half.stop - half.start > most_rows
        ]
    return order, np.array([*sorted(cuts), len(values)])
