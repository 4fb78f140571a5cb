import math

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.preprocessing import StandardScaler
from support import oracle
from support.centroid_indices import compute_centroid_indices
from support.samples import A_LABELS, A, make

import gpuclust
from gpuclust import evaluate
from gpuclust.indices import dataset

DEFAULT = ["silhouette", "dunn", "calinski_harabasz", "davies_bouldin", "inertia"]
OTHER = [0, 1, 0, 1]


@pytest.mark.parametrize("dtype", oracle.DTYPES)
@pytest.mark.parametrize("metric", oracle.METRICS)
def test_each_row_equals_the_one_labeling_functions(target, metric, dtype):
    X, truth = make("blobs", 90, 3, 4, dtype)
    many = {"all": truth, "noisy": np.where(np.arange(90) % 5, truth, -1), "text": np.array(list("abab"))[truth]}
    r = evaluate(X, many, metric=metric, truth=truth, indices=[*DEFAULT, "dunn:average/centroid"])
    assert (r.settings["backend"], r.settings["dtype"]) == (target.backend_name, dtype.__name__)
    for name, labels in many.items():
        scores, options = r[name].scores, {"noise": -1, "metric": metric}
        oracle.assert_close(scores["silhouette"], gpuclust.silhouette_score(X, labels, **options), dtype, absolute=True)
        expected = {
            "dunn": gpuclust.dunn_score(X, labels, **options),
            "dunn:average/centroid": gpuclust.dunn_score(X, labels, inter="average", intra="centroid", **options),
            **compute_centroid_indices(X[labels != -1], labels[labels != -1], metric),
            "purity": gpuclust.purity_score(truth, labels),
            "purity_clustered": gpuclust.purity_score(truth, labels) / r[name].coverage,
            "ari": metrics.adjusted_rand_score(truth, labels),
            "nmi": metrics.normalized_mutual_info_score(truth, labels),
        }
        oracle.assert_close([scores[index] for index in expected], list(expected.values()), dtype)
        assert r[name].labels.tolist() == labels.tolist()


def test_the_data_is_prepared_once(target, monkeypatch):
    calls, real = [], dataset.prepare
    monkeypatch.setattr(dataset, "prepare", lambda *given: calls.append(given) or real(*given))
    X, labels = make("blobs", 60, 3, 6)
    evaluate(X, [labels % k for k in range(2, 7)], metric="manhattan")
    assert len(calls) == 1


@pytest.mark.parametrize(
    ("labelings", "names"),
    [
        (A_LABELS, ["labels"]),
        (["x", "x", "y", "y"], ["labels"]),
        (A_LABELS[:, None], ["labels"]),
        ([[0], [0], [1], [1]], ["labels"]),
        (pd.Series(A_LABELS, name="mine"), ["mine"]),
        ({"a": A_LABELS, ("b", 2): OTHER}, ["a", ("b", 2)]),
        ([A_LABELS, OTHER], [0, 1]),
        (iter([A_LABELS, OTHER]), [0, 1]),
        (np.array([A_LABELS, OTHER]), [0, 1]),
        (np.array([A_LABELS, OTHER]).T, [0, 1]),
        (pd.DataFrame({"a": list("xxyy"), "b": OTHER}), ["a", "b"]),
    ],
)
def test_ways_to_give_labelings(labelings, names):
    r = evaluate(A, labelings)
    assert r.table.index.tolist() == names
    assert r.table.columns.tolist() == ["method", "n_clusters", "coverage", "smallest", "largest", *DEFAULT, "note"]
    assert (r.best().name, r.best().scores["dunn"]) == (names[0], 9)
    assert str(names[-1]) in repr(r)


def test_undefined_indices_stop_nothing(target):
    r = evaluate(A, {"one": [0] * 4, "each": range(4), "none": [-1] * 4, "good": A_LABELS}, truth=A_LABELS)
    assert r.table[DEFAULT[:4]].isna().sum(axis=1).tolist() == [4, 4, 4, 0]
    assert r.table["inertia"].tolist() == [101, 0, 0, 1]
    assert r["one"].note.startswith("1 cluster in 4 rows (no silhouette")
    assert r["none"].note.startswith("all rows are noise (no silhouette")
    assert (r.best().name, r["good"].note) == ("good", "")
    with pytest.raises(ValueError, match="at least 2 clusters"):
        r["one"].silhouette()


def test_identical_rows_and_a_centroid_without_direction_get_notes(target):
    assert evaluate(np.full((4, 2), 0.1), A_LABELS).best().note.startswith("rows coincide (no dunn, calinski")
    r = evaluate(
        [[1, 2], [-1, -2], [3, 1], [3, 2]], A_LABELS, metric="cosine", indices=["dunn", "dunn:centroid/average"]
    )
    assert "mean of zero" in r.best().note


def test_ari_at_the_extremes():
    assert evaluate([0.0], [5], truth=[1], indices="ari").best().scores["ari"] == 1
    labels = np.arange(1_000_000) % 2
    ari = evaluate(labels, {"same": labels, "other": np.arange(1_000_000) % 3}, truth=labels, indices="ari").table[
        "ari"
    ]
    assert ari.tolist() == pytest.approx([1, 0], abs=1e-5)


@pytest.mark.parametrize("dtype", [*oracle.DTYPES, np.int64])
def test_standardizing(target, dtype):
    X, labels = make("blobs", 80, 4, 3)
    X = (100 * X).round() * [1, 100, 0, 1]
    expected = evaluate(StandardScaler().fit_transform(X), labels).table[DEFAULT]
    moved = {np.float32: X + 1e4, np.float64: X * [2.0**900, 2.0**-900, 1, 1], np.int64: X.astype(int) + 2**62}[dtype]
    given = moved.astype(dtype)
    r = evaluate(given, labels, standardize=True)
    oracle.assert_close(r.table[DEFAULT], expected, dtype)
    assert r.best().silhouette().score == pytest.approx(expected["silhouette"].item(), abs=1e-5)
    assert np.array_equal(given, moved.astype(dtype))


@pytest.mark.parametrize("dtype", oracle.DTYPES)
def test_standardizing_does_not_magnify_rounding(target, dtype):
    X, labels = make("blobs", 80, 2, 3, dtype)
    shares = np.random.default_rng(0).random((80, 5), dtype)
    ones = (shares / shares.sum(axis=1, keepdims=True)).sum(axis=1)
    assert np.ptp(ones) > 0

    def score(*features):
        return evaluate(np.column_stack([X, *features]), labels, standardize=True).best().scores["silhouette"]

    assert score(ones) == pytest.approx(score(), abs=1e-5)
    # Whole numbers are exact, and one row that differs by more than rounding is a difference.
    steps, odd = (labels % 2).astype(dtype), (np.arange(80) == 7).astype(dtype)
    assert score(steps + 1 / np.finfo(dtype).eps) == pytest.approx(score(steps), abs=1e-5)
    near_one = 1 + {np.float32: 1e-6, np.float64: 1e-13}[np.dtype(dtype).type] * odd
    assert score(near_one) == pytest.approx(score(odd), abs=1e-5)
    r = evaluate(pd.DataFrame(X).assign(total=ones, fixed=np.ones_like(ones)), labels, standardize=True)
    assert [each.split()[1] for each in r.remarks if "last digits" in each] == ["'total'"]


def test_a_sampled_run(target):
    X, labels = make("blobs", 200, 3, 4)
    r = evaluate(X, [labels, labels * 0], sample_size=40, random_state=5)
    s = gpuclust.silhouette(X, labels, sample_size=40, random_state=5)
    assert "dunn" not in r.table
    assert r.table.loc[0, ["silhouette", "silhouette_low", "silhouette_high"]].tolist() == pytest.approx(
        [s.score, *s.interval]
    )
    assert np.array_equal(r[0].silhouette().rows, s.rows)
    assert math.isnan(r[1].scores["silhouette_low"])
    assert evaluate(X, labels, sample_size=40, indices="dunn").best().scores["dunn"] == gpuclust.dunn_score(X, labels)


@pytest.mark.parametrize(
    ("labels", "dtype"),
    [(np.int8([-1, 127]), np.int32), ([0, 255], np.int32), ([0, 2**31], np.int64), (np.uint64([0, 2**63]), np.uint64)],
)
def test_integer_labels_have_at_least_32_bits(labels, dtype):
    found = evaluate(A, np.repeat(labels, 2), noise=None).best().labels
    assert (found.dtype, found.tolist()) == (dtype, np.repeat(labels, 2).tolist())


def test_changed_data_is_noticed():
    X = A.copy()
    r = evaluate(X, {"good": A_LABELS, "odd": [0, 1, 0, 1]})
    X[0] = 30
    assert r.best().silhouette().score == r.best().scores["silhouette"]
    with pytest.raises(RuntimeError, match="X has been changed"):
        r["odd"].silhouette()


@pytest.mark.parametrize(
    ("labelings", "options", "message"),
    [
        ({}, {}, "labelings is empty"),
        ({"a": A_LABELS, "b": [0, 1]}, {}, r"X has 4 rows, but labelings\['b'\] has 2"),
        ([A_LABELS, [0, 0, None, 1]], {}, r"labelings\[1\] has None or NaN"),
        (np.eye(4, dtype=int), {}, "is square"),
        (pd.DataFrame([A_LABELS, OTHER], index=["a", "a"]).T, {}, "Two labelings are named 'a'"),
        (A_LABELS, {"indices": ["silouette"]}, "indices must be among silhouette.*got 'silouette'"),
        (A_LABELS, {"indices": []}, "indices must be among"),
        (A_LABELS, {"indices": "ari"}, "Pass them as truth="),
        (A_LABELS, {"indices": "stability"}, "Use sweep"),
        (A_LABELS, {"truth": [0]}, "but truth has 1"),
        (A_LABELS, {"standardize": "yes"}, "True or False"),
    ],
)
def test_bad_input(labelings, options, message):
    with pytest.raises(ValueError, match=message):
        evaluate(A, labelings, **options)


@pytest.mark.parametrize("standardize", [False, True])
def test_a_missing_value_is_named(target, standardize):
    with pytest.raises(ValueError, match="row 2, column 'age'"):
        evaluate(pd.DataFrame({"size": A[:, 0], "age": [1, 2, np.nan, 4]}), A_LABELS, standardize=standardize)
