import cProfile
import pickle
import pstats
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import AgglomerativeClustering, KMeans
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_wine
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline
from support import oracle
from support.samples import make

import gpuclust
from gpuclust import sweep

NINE = np.loadtxt(Path(__file__).parents[1] / "data" / "nine.csv", skiprows=1)


def test_nine_published_points(target):
    r = sweep(NINE, k=range(1, 6))
    assert r.table["inertia"].tolist() == pytest.approx([548, 127.5, 6, 4.5, 3])
    assert r.table["silhouette"][:3].tolist() == pytest.approx([np.nan, 0.665, 0.854], abs=5e-4, nan_ok=True)
    assert r.best().params == r.best("elbow").params == {"k": 3}
    assert r.settings["backend"] == target.backend_name


def test_standardised_wine_has_three_clusters():
    X = load_wine(as_frame=True).data
    r = sweep(X, k=range(2, 11), standardize=True)
    assert (r.best().n_clusters, r.best("elbow").n_clusters, r.remarks) == (3, 3, [])
    assert "'proline' has 99.8% of the variance" in sweep(X, k=[2, 3]).remarks[0]


@pytest.mark.parametrize("dtype", oracle.DTYPES)
def test_each_row_equals_the_one_labeling_functions(target, dtype):
    X = make("blobs", 100 if target.name == "emulated" else 4000, 5, 6, dtype)[0]
    for candidate in sweep(X, k=range(2, 12), n_init=1):
        scores, labels = candidate.scores, candidate.labels
        assert (labels.dtype, candidate.n_clusters) == (np.int32, candidate.params["k"])
        oracle.assert_close(scores["silhouette"], gpuclust.silhouette_score(X, labels), dtype, absolute=True)
        oracle.assert_close(scores["dunn"], gpuclust.dunn_score(X, labels), dtype)
        found = [scores[index] for index in ("inertia", "calinski_harabasz", "davies_bouldin")]
        oracle.assert_close(found, oracle.centroid_indices(X, labels), dtype)


def test_the_grid():
    r = sweep(
        NINE,
        ["kmeans", AgglomerativeClustering()],
        k=np.array([3, 2, 3]),
        n_init=2,
        n_clusters=(2, 3),
        linkage="single",
    )
    assert [(each.name, each.params) for each in r] == [
        ("kmeans k=3", {"k": 3, "n_init": 2}),
        ("kmeans k=2", {"k": 2, "n_init": 2}),
        ("AgglomerativeClustering n_clusters=2", {"n_clusters": 2, "linkage": "single"}),
        ("AgglomerativeClustering n_clusters=3", {"n_clusters": 3, "linkage": "single"}),
    ]
    assert r.table.columns[:6].tolist() == ["method", "k", "n_init", "param_n_clusters", "linkage", "n_clusters"]
    assert r.table["k"].dtype == "Int64"
    assert r.near_ties == ["AgglomerativeClustering n_clusters=3"]
    assert sweep(NINE).table["k"].tolist() == list(range(2, 9))


def test_the_settings_repeat_the_run():
    X = make("noise", 300, 2, 2)[0]
    first = sweep(X, k=[5, 9], n_init=1, random_state=None, sample_size=50)
    keys = ["indices", "metric", "standardize", "sample_size", "tolerance", "random_state", "noise", "backend"]
    assert sweep(X, k=[5, 9], n_init=1, **{key: first.settings[key] for key in keys}).table.equals(first.table)
    assert pickle.loads(pickle.dumps(first)).best().silhouette().score == first.best().scores["silhouette"]


def test_an_estimator_is_copied_and_seeded():
    X, estimator = make("noise", 200, 2, 2)[0], GaussianMixture()
    first, second = (sweep(X, estimator, n_components=[2, 7]).table for _ in range(2))
    assert first.equals(second)
    assert (vars(estimator), first["method"].tolist()) == (vars(GaussianMixture()), ["GaussianMixture"] * 2)


def test_a_pipeline_sees_column_names():
    X = pd.DataFrame({"signal": NINE, "other": np.arange(9) % 2})
    pipeline = make_pipeline(make_column_transformer(("passthrough", ["signal"])), KMeans())
    assert sweep(X, pipeline, kmeans__n_clusters=[2, 3, 4]).best().params == {"kmeans__n_clusters": 3}


class Threshold:
    def set_params(self, at):
        self.at = at

    def fit_predict(self, X):
        return np.where(X[:, 0] < self.at, "low", "high")


def test_a_plain_object_is_a_method():
    r = sweep(np.array([0, 1, 10, 11]), Threshold(), at=[0.5, 5])
    assert r.best().labels.tolist() == ["low", "low", "high", "high"]


def test_a_fit_that_fails_costs_only_its_row():
    with pytest.warns(UserWarning, match="1 of 2 fits failed"):
        r = sweep(NINE, GaussianMixture(), n_components=[3, 50])
    assert r.table["silhouette"].isna().tolist() == [False, True]
    assert "the fit failed" in repr(r)
    with pytest.raises(ValueError, match="has no labels: the fit failed"):
        _ = r.candidates[1].labels
    with pytest.raises(ValueError, match="Every fit failed"):
        sweep(NINE, GaussianMixture(), n_components=50)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"eps": 3}, "No method of this sweep takes 'eps': kmeans takes k, n_init"),
        ({"k": []}, "k is empty"),
        ({"k": [2, 0]}, "k must be a whole number, 1 or more; got 0"),
        ({"k": 2.5}, "k must be a whole number"),
        ({"n_init": "auto"}, "n_init must be a whole number"),
        ({"method": "k-means"}, "method must be 'kmeans'"),
        ({"method": KMeans}, "an estimator instance"),
        ({"method": []}, "method must be"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        sweep(NINE, **arguments)


@pytest.mark.parametrize("method", ["kmeans", "ward"])
def test_label_arithmetic_does_not_overflow(method):
    candidate = sweep(np.arange(60.0) ** 2, method, k=15)[f"{method} k=15"]
    assert (candidate.labels.dtype, (candidate.labels * 10).max()) == (np.int32, 140)
    assert (candidate.silhouette().to_frame()["label"] * 100).max() == 1400


def test_oversized_grids_are_rejected_before_any_fit(monkeypatch):
    monkeypatch.setattr("gpuclust.selection.sweep._entries", pytest.fail)
    with pytest.raises(ValueError, match="n_init must be at most 10,000; got 1,000,000,000"):
        sweep(NINE, n_init=10**9)
    with pytest.raises(ValueError, match=r"99,998 candidates of 200,000 rows exceed the limit .* at most 50,000 grid"):
        sweep(np.arange(200_000), "single", k=range(2, 100_000))
    monkeypatch.setattr("gpuclust.runtime.memory.free_host_memory", lambda: 2**30)
    with pytest.raises(MemoryError, match=r"9,998 candidates of 200,000 rows take 4\.\d GiB, but 1\.0 GiB is free"):
        sweep(np.arange(200_000), "single", k=range(2, 10_000))


def test_printing_is_linear_in_the_number_of_eps_values():
    def count_print_calls(eps_count):
        report = sweep(NINE, "dbscan", eps=np.linspace(1, 7, eps_count), min_samples=2, indices="dbcv")
        with cProfile.Profile() as profile:
            repr(report)
        return pstats.Stats(profile).total_calls

    count_print_calls(30)
    assert count_print_calls(240) < 4 * count_print_calls(60)
