"""Inertia, Calinski-Harabasz and Davies-Bouldin."""

import math

import numpy as np
import pytest
from sklearn import metrics
from sklearn.datasets import load_digits
from support import oracle
from support.samples import A_LABELS, KINDS, A, make

import gpuclust
from gpuclust import calinski_harabasz_score, davies_bouldin_score, inertia

FUNCTIONS = [inertia, calinski_harabasz_score, davies_bouldin_score]


def scores(X, labels, **options):
    return [function(X, labels, **options) for function in FUNCTIONS]


@pytest.mark.parametrize("working_memory", [0.003, 256])
@pytest.mark.parametrize("dtype", oracle.DTYPES)
def test_agrees_with_the_oracle(target, dtype, working_memory):
    for seed, kind in enumerate(KINDS):
        X, labels = make(kind, 150, [1, 9, 40][seed % 3], 7, dtype, seed)
        with gpuclust.config_context(working_memory=working_memory):
            oracle.assert_close(scores(X, labels), oracle.centroid_indices(X, labels), dtype)


def test_gives_scikit_learns_numbers_on_digits(target):
    X, labels = load_digits(return_X_y=True)
    expected = metrics.calinski_harabasz_score(X, labels), metrics.davies_bouldin_score(X, labels)
    for layout in X, np.asfortranarray(X), X.astype(np.uint8):
        oracle.assert_close(scores(layout, labels)[1:], expected, np.float64)


@pytest.mark.parametrize(
    "X",
    [
        A,
        A + 1.7e9,
        A.astype(np.int64) + 1_700_000_000_000_000_001,
        (A + 1e5).astype(np.float32),
        A * 1e-9,
        A * 1e160,
        A * 1e-165,
        (A * 1e20).astype(np.float32),
        (A * 1e-30).astype(np.float32),
        A.astype(np.float16),
        A.astype(">f8"),
    ],
    ids=lambda X: f"{X.dtype}-{X[-1, 0]}",
)
def test_four_points_anywhere(target, X):
    width = float(X[1, 0] - X[0, 0])
    assert scores(X, A_LABELS) == pytest.approx([width * width, 200, 0.1], rel=1e-5, abs=0)


@pytest.mark.parametrize("dtype", oracle.DTYPES)
def test_no_tolerance_decides_what_is_zero(target, dtype):
    labels = np.arange(90) % 3
    X = np.array([[0.1, 0.7], [0.3, 1e3], [7, 0.1]], dtype)[labels]
    assert scores(X, labels) == [0, math.inf, 0]
    np.testing.assert_equal(scores(np.full_like(X, 0.1), labels), [0, math.nan, math.nan])


@pytest.mark.parametrize("X", [[-1, 1, 0, -2, 2, 0], [0, 1, 3, 1, 1, 2], [0.1, 0.7, 0.3, 0.7, 0.3, 0.1]])
def test_clusters_with_one_centroid_are_the_worst(target, X):
    assert davies_bouldin_score(X, [0, 0, 0, 1, 1, 1]) == math.inf


def test_inertia_is_defined_for_any_number_of_clusters(target):
    assert [inertia(A, labels, noise=-1) for labels in ([0] * 4, range(4), [-1] * 4)] == [101, 0, 0]
    for function in FUNCTIONS[1:]:
        with pytest.raises(ValueError, match="at least 2 clusters"):
            function(A, [0] * 4)


@pytest.mark.parametrize(("function", "expected"), list(zip(FUNCTIONS, [1, 200, 0.1], strict=True)))
def test_noise_is_left_out_with_a_warning(target, function, expected):
    with pytest.warns(UserWarning, match="1 row of 5"):
        assert function(np.append(A, 100), np.append(A_LABELS, -1)) == pytest.approx(expected)


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize("dtype", oracle.DTYPES)
@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("label", [1, -1])
def test_a_bad_value_is_named(target, function, dtype, value, label):
    with pytest.raises(ValueError, match="first: row 4, column 0"):
        function(np.append(A, value).astype(dtype), np.append(A_LABELS, label), noise=-1)


@pytest.mark.parametrize("weight", [1e-3, 1e-20, 1e-30])
def test_a_far_and_light_first_row_costs_inertia_no_digits(target, weight):
    X, weights = np.array([1e10, 0.1, 0.7]), np.array([weight, 1, 1])
    expected = weights @ (X - np.average(X, weights=weights)) ** 2
    assert inertia(X, [0, 0, 0], sample_weight=weights) == pytest.approx(expected, rel=1e-9)
