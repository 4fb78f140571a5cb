"""Digits that carry information are neither rounded away nor mistaken for rounding errors."""

from collections import deque
from decimal import Decimal

import numpy as np
import pytest
from sklearn.metrics import silhouette_score as reference_silhouette_score
from sklearn.preprocessing import scale

from gpuclust import evaluate, silhouette_score

TIMESTAMP, OFFSETS, LABELS = 1_700_000_000_000_000_000, (0, 1, 100, 101), [0, 0, 1, 1]
MIXED_TIMESTAMPS = [float(TIMESTAMP), *(TIMESTAMP + offset for offset in OFFSETS[1:])]


@pytest.mark.parametrize(
    "X",
    [
        MIXED_TIMESTAMPS,
        np.array(MIXED_TIMESTAMPS, object),
        [[value, 0.5] for value in MIXED_TIMESTAMPS],
        [np.array([value, 0]) for value in MIXED_TIMESTAMPS],
        deque([TIMESTAMP + offset, 0.5] for offset in OFFSETS),
        [10**30 + offset for offset in OFFSETS],
        [Decimal(TIMESTAMP + offset) for offset in OFFSETS],
    ],
    ids=["flat", "objects", "nested", "rows", "deque", "over_64_bits", "decimals"],
)
def test_integers_that_float64_rounds_together_are_rejected(X):
    with pytest.raises(ValueError, match=r"float64 cannot tell apart.* times the range, 101"):
        silhouette_score(X, LABELS)


def test_large_integers_with_a_wide_range_are_accepted_beside_floats():
    X = [0.5, 10**18 + 1, 10**20 + 1, 1.01e20]
    expected = reference_silhouette_score(np.array(X, float)[:, None], LABELS)
    assert silhouette_score(X, LABELS) == pytest.approx(expected)


def score_standardized(column, labels, backend_name):
    X = np.column_stack([np.random.default_rng(0).normal(size=len(labels)).astype(column.dtype), column])
    report = evaluate(X, labels, standardize=True, indices="silhouette")
    assert report.settings["backend"] == backend_name
    return X.astype(float), report.best().scores["silhouette"]


@pytest.mark.parametrize(
    "values",
    [
        np.array([2_000_000, 2_000_001], np.float64),
        np.array([2_000_000, 2_000_001], np.float32),
        np.array([1e6, 1e6 + 0.5]),
        np.array([48.85661, 48.85662, 48.85663]),
    ],
    ids=["integers", "float32_integers", "halves", "latitudes"],
)
def test_standardize_keeps_a_column_of_close_measurements(target, values):
    labels = np.arange(60) % len(values)
    X, score = score_standardized(values[labels], labels, target.backend_name)
    assert score == pytest.approx(reference_silhouette_score(scale(X), labels), abs=1e-5)


def test_standardize_ignores_float32_errors_that_were_written_as_text(target):
    labels = np.arange(60) % 3
    X, score = score_standardized(np.array([0.99999994, 1.0, 1.0000001])[labels], labels, target.backend_name)
    assert score == pytest.approx(reference_silhouette_score(X[:, :1], labels))
