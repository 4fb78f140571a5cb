"""Tiles of distances without a matrix product, in float64."""

import numpy as np

from gpuclust.inputs.forms import Form
from gpuclust.inputs.points import numbers_in
from gpuclust.runtime.workspace import HostArray, slices

SCIPY_NAMES = {
    Form.SQUARED: "sqeuclidean",
    Form.MANHATTAN: "cityblock",
    Form.CHEBYSHEV: "chebyshev",
    Form.HAMMING: "hamming",
}
# Tiles are passed over for each feature, and so go in strips of this many bytes, which stay in cache.
STRIP_BYTES = 2**18
# Up to this whole power, multiplying is faster than ``power``.
MULTIPLIED_POWER = 8
# With fewer pairs, counting unequal features one by one spends its time in Python.
FEW_PAIRS = 100_000
# From this many features, half of the pairs and a mirror image cost less than all pairs.
HALVED_FEATURES = 20


def _count_unequal(left: HostArray, right: HostArray, out: HostArray) -> None:
    """By features, on the narrowest codes that tell the values apart. SciPy compares one pair of values at a time."""
    levels, codes = np.unique(np.hstack([left, right]), return_inverse=True)
    left, right = np.hsplit(codes.reshape(len(left), -1).astype(np.min_scalar_type(len(levels))), [left.shape[1]])
    for rows in slices(left.shape[1], STRIP_BYTES // right.shape[1]):
        out[rows], is_unequal = 0, np.empty(out[rows].shape, bool)
        for features in slices(len(left), 255):
            counts = np.zeros(is_unequal.shape, np.uint8)
            for ones, others in zip(left[features, rows, None], right[features], strict=True):
                counts += np.not_equal(ones, others, out=is_unequal).view(np.uint8)
            out[rows] += counts


def _minkowski(left: HostArray, right: HostArray, power: float, out: HostArray) -> None:
    """By features. ``out`` holds each pair's largest difference, against which no power leaves the range."""
    for rows in slices(left.shape[1], STRIP_BYTES // 8 // right.shape[1]):
        scales = 1 / np.maximum(out[rows], 1e-300)
        totals, sizes, terms = np.zeros((3, *scales.shape))
        for ones, others in zip(left[:, rows, None], right, strict=True):
            np.abs(np.subtract(ones, others, out=sizes), out=sizes)
            sizes *= scales
            if power % 1 or power > MULTIPLIED_POWER:
                np.power(sizes, power, out=terms)
            else:
                np.square(sizes, out=terms)
                for _ in range(int(power) - 2):
                    terms *= sizes
            totals += terms
        out[rows] *= totals ** (1 / power)


def by_differences(left: HostArray, right: HostArray, form: Form, out: HostArray | None = None) -> HostArray:
    """``form`` is rootless. The result may or may not be ``out``."""
    from scipy.spatial.distance import cdist, pdist, squareform

    if form.measure is not None:
        return form.measure(numbers_in(left), numbers_in(right))
    if form in SCIPY_NAMES and (form is not Form.HAMMING or len(left) * len(right) < FEW_PAIRS):
        is_halved, name = left is right and left.shape[1] >= HALVED_FEATURES, SCIPY_NAMES[form]
        found = squareform(pdist(left, name)) if is_halved else cdist(left, right, name, out=out)
        return np.rint(found * left.shape[1]) if form is Form.HAMMING else found
    out = np.empty((len(left), len(right))) if out is None else out
    if form is Form.HAMMING:
        _count_unequal(left.T, right.T, out)
    else:
        _minkowski(left.T.copy(), right.T.copy(), form.power, cdist(left, right, "chebyshev", out=out))
    return out
