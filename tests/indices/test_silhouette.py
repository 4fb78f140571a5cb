from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
import sklearn.metrics
from sklearn.datasets import load_digits
from support import oracle
from support.samples import A_LABELS, A, kinds_for, make

import gpuclust
from gpuclust import silhouette, silhouette_samples, silhouette_score


def test_one_published_point(target):
    s = silhouette([0, 1, 5, 6], [0, 0, 1, 1])
    assert s.backend == target.backend_name
    assert (s.a[1], s.b[1], round(s.values[1], 3)) == pytest.approx((1, 4.5, 0.778))


@pytest.mark.parametrize(
    ("k", "inertia", "published"), [(2, 127.5, 0.665), (3, 6, 0.854), (4, 4.5, 0.62), (5, 3, 0.392)]
)
def test_nine_published_points(target, k, inertia, published):
    """At k = 4 and 5 several partitions tie in inertia, and the published figure is that of one of them."""
    X = np.loadtxt(Path(__file__).parents[1] / "data" / "nine.csv", skiprows=1)
    best = [
        cuts
        for cuts in combinations(range(1, 9), k - 1)
        if sum(p.var() * len(p) for p in np.split(X, cuts)) < inertia + 1e-9
    ]
    assert published in [round(silhouette_score(X, np.searchsorted(cuts, range(9), "right")), 3) for cuts in best]


@pytest.mark.parametrize("dtype", oracle.DTYPES)
@pytest.mark.parametrize("metric", oracle.METRICS)
def test_agrees_with_the_oracle(target, metric, dtype):
    for seed, kind in enumerate(kinds_for(metric)):
        X, labels = make(kind, 131, 5, 6, dtype, seed)
        s, expected = silhouette(X, labels, metric=metric), oracle.silhouette(X, labels, metric)
        assert s.backend == target.backend_name
        oracle.assert_close(s.values, expected.values, dtype, absolute=True)
        oracle.assert_close(s.a, expected.a, dtype)
        oracle.assert_close(s.b, expected.b, dtype)
        oracle.assert_close(expected.means[np.arange(len(X)), s.neighbor], expected.b, dtype)


@pytest.mark.parametrize("metric", oracle.METRICS)
def test_gives_scikit_learns_numbers_on_digits(target, metric):
    X, labels = load_digits(return_X_y=True)
    X, labels = X[:700], labels[:700]
    expected = sklearn.metrics.silhouette_samples(X, labels, metric=metric)
    oracle.assert_close(silhouette_samples(X, labels, metric=metric), expected, np.float64, absolute=True)
    assert silhouette_score(X, labels, metric=metric) == pytest.approx(expected.mean(), abs=1e-9)


def test_rows_alone_score_zero(target):
    s = silhouette([0, 1, 2, 10], [0, 0, 1, 3])
    np.testing.assert_allclose(s.values, [0.5, 0, 0, 0], atol=1e-12)
    assert s.a[2:].tolist() == [0, 0]
    assert s.neighbor.tolist() == [1, 1, 0, 1]


def test_the_explanation(target):
    X = [0, 1, 10, 11, 2, 50, 3, 100, 101]
    labels = ["low", "low", "mid", "mid", "mid", "none", "top", "top", "top"]
    s = silhouette(X, labels, noise="none")
    assert s.misassigned.tolist() == [6, 4]
    assert s.neighbor.tolist() == ["mid", "mid", "low", "low", "low", "none", "low", "mid", "mid"]
    assert s.rows.tolist() == list(range(9))
    assert s.interval == (s.score, s.score)

    frame = s.to_frame()
    assert frame["label"].tolist() == labels
    assert frame.iloc[5].isna().tolist() == [False, False, True, True, False]
    assert s.clusters.index.tolist() == ["low", "mid", "top"]
    assert s.clusters["size"].tolist() == [2, 3, 3]
    assert s.clusters["neighbor"].tolist() == ["mid", "low", "mid"]
    np.testing.assert_allclose(s.clusters["share_negative"], [0, 1 / 3, 1 / 3])
    np.testing.assert_allclose(s.clusters["mean"], frame.groupby("label")["silhouette"].mean().drop("none"))
    assert repr(s).startswith("Silhouette(score=")
    assert len(repr(s)) < 140


def test_noise_earns_nothing(target):
    X, labels = np.append(A, 100), np.append(A_LABELS, -1)
    s = silhouette(X, labels)
    assert (s.score, s.score_clustered, s.coverage) == pytest.approx((0.719799, 0.899749, 0.8), abs=1e-6)
    assert (s.values[4], s.neighbor[4]) == (0, -1)
    assert silhouette_score(X, labels, noise=-1) == pytest.approx(s.score)
    assert silhouette(X, labels, noise=None).coverage == 1
    assert silhouette(X, np.append(A_LABELS, 7), noise=7).score == pytest.approx(s.score)


@pytest.mark.parametrize("function", [silhouette_score, silhouette_samples, gpuclust.dunn_score, gpuclust.dunn_table])
def test_bare_numbers_warn_of_noise(function):
    with pytest.warns(UserWarning, match=r"-1 \(2 rows of 6\)") as caught:
        function([0, 1, 10, 11, 50, 60], [0, 0, 1, 1, -1, -1])
    assert [warning.filename for warning in caught] == [__file__]
