import numpy as np
import pandas as pd
import pytest

from gpuclust import purity_score


def test_agrees_with_a_contingency_table():
    rng = np.random.default_rng(0)
    for k, classes in (1, 1), (3, 5), (300, 4), (50, 400):
        truth, labels = rng.integers(-1, classes, size=500), rng.integers(-1, k, size=500)
        counts = pd.crosstab(labels, truth).max(axis=1)
        assert purity_score(truth, labels, noise=None) == counts.sum() / 500
        assert purity_score(truth, labels) == counts.drop(-1, errors="ignore").sum() / 500


def test_degenerate_labelings():
    assert [purity_score(list("aab"), labels) for labels in ([0, 0, 0], [0, 1, 2], [-1] * 3)] == [2 / 3, 1, 0]


@pytest.mark.parametrize(
    ("truth", "labels", "message"),
    [
        ([0, 1], [0, 1, 1], "truth has 2 rows, but labels has 3"),
        ([0, None], [0, 1], "truth has None or NaN"),
        ([], [], "truth must hold one label"),
        (pd.Series([0, 1]), pd.Series([0, 1], index=[1, 0]), "truth and labels have the same index keys"),
    ],
)
def test_bad_input(truth, labels, message):
    with pytest.raises(ValueError, match=message):
        purity_score(truth, labels)
