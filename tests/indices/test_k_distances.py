import numpy as np
import pytest
from support.samples import example

import gpuclust


def test_the_published_curve(target):
    curve = np.sort(gpuclust.k_distances(example("moons")[0], 5))[[0, 75, 150, 225, 285, 299]]
    np.testing.assert_allclose(curve, [0.075296, 0.138315, 0.180964, 0.221422, 0.313822, 0.467157], atol=1e-6)


def test_copies_count_as_other_rows(target):
    X = [5, 0, 0, 0, 1]
    found = [gpuclust.k_distances(X, k).tolist() for k in (1, 2, 3, 4)]
    assert found == [[4, 0, 0, 0, 1], [5, 0, 0, 0, 1], [5, 1, 1, 1, 1], [5, 5, 5, 5, 4]]
    assert gpuclust.k_distances([7, 7, 7], 2).tolist() == [0, 0, 0]
    assert gpuclust.k_distances([0.0, -0.0, 1.0], 1).tolist() == [0, 0, 1]


@pytest.mark.parametrize(("k", "message"), [(0, "1 or more"), (1.5, "whole number"), (3, "only 2 other rows")])
def test_a_bad_k(k, message):
    with pytest.raises(ValueError, match=message):
        gpuclust.k_distances([0, 1, 2], k)


def test_lists_that_cannot_fit_are_refused_at_once():
    pytest.importorskip("psutil")
    with pytest.raises(MemoryError, match=r"About [\d,]+ would"):
        gpuclust.k_distances(np.zeros(10**6), 10**6 - 1)


def test_distances_that_underflow_are_refused(target):
    with pytest.raises(ValueError, match="too wide a range"):
        gpuclust.k_distances([[0, 0], [1e-30, 0], [0, 3e-30], [1e300, 0]], 1)
