"""Standardization does not magnify rounding errors into a feature, and keeps every real one."""

import numpy as np
import pytest
from sklearn.preprocessing import StandardScaler
from support.samples import make

import gpuclust

BLOBS, LABELS = make("blobs", 200, 4, 3)
FRACTIONS = np.exp(BLOBS / 8) / np.exp(BLOBS / 8).sum(axis=1, keepdims=True)
FLOAT32_FRACTIONS = np.exp(BLOBS / 8, dtype=np.float32)
FLOAT32_FRACTIONS /= FLOAT32_FRACTIONS.sum(axis=1, keepdims=True)
FLOAT32_SUMS = FLOAT32_FRACTIONS.sum(axis=1)
NOISE = np.random.default_rng(0).random(200)


def evaluate_standardized(X, **options):
    return gpuclust.evaluate(X, LABELS, standardize=True, indices="silhouette", **options)


@pytest.mark.parametrize(
    "column",
    [
        FLOAT32_SUMS,
        FLOAT32_SUMS.astype(str).astype(float),
        1 - FRACTIONS.sum(axis=1),
        1 - FLOAT32_SUMS,
        (1 - FLOAT32_SUMS).astype(str).astype(float),
        np.subtract.reduce([np.ones(200), *FRACTIONS.T]),
    ],
)
def test_a_column_of_rounding_errors_is_constant(target, column):
    assert np.ptp(column) > 0
    report = evaluate_standardized(np.column_stack([FRACTIONS, column]))
    assert report.settings["backend"] == target.backend_name
    assert report.best().scores == pytest.approx(evaluate_standardized(FRACTIONS).best().scores)


@pytest.mark.parametrize("column", [1e-16 * NOISE, 1e-9 * (NOISE > 0.5), 1 + 1e-7 * NOISE, 0.5 * (NOISE > 0.5)])
def test_a_small_feature_is_kept(target, column):
    X = np.column_stack([FRACTIONS * 1e9, column])
    scaled = (X - X.mean(axis=0)) / X.std(axis=0)
    expected = gpuclust.silhouette_score(scaled, LABELS)
    assert evaluate_standardized(X).best().scores["silhouette"] == pytest.approx(expected, abs=1e-7)


def test_missing_values_are_left_out_of_the_statistics():
    X = np.where(np.eye(200, 4, dtype=bool), np.nan, BLOBS * [1, 10, 100, 1000])
    expected = gpuclust.silhouette_score(StandardScaler().fit_transform(X), LABELS, metric="nan_euclidean")
    assert evaluate_standardized(X, metric="nan_euclidean").best().scores["silhouette"] == pytest.approx(expected)
