"""The rules that pick, and what the report says."""

import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.mixture import GaussianMixture
from support.samples import A_LABELS, A

from gpuclust import evaluate, sweep

BLOBS, TRUTH = make_blobs(300, centers=[[0, 0], [10, 0], [5, 9]], random_state=0)


def test_each_index_picks_in_its_own_direction():
    r = sweep(BLOBS, k=range(2, 7), truth=TRUTH)
    for index in "silhouette", "dunn", "calinski_harabasz", "purity", "ari", "nmi":
        assert r.choices[index] == r.best(index).name == r.table[index].idxmax()
    for index in "davies_bouldin", "inertia":
        assert r.choices[index] == r.table[index].idxmin()
    assert (r.best().name, r.choices["elbow"], r.near_ties, r.remarks) == ("kmeans k=3", "kmeans k=3", [], [])
    with pytest.raises(ValueError, match="no rule 'gap'"):
        r.best("gap")
    with pytest.raises(KeyError, match="such as 'kmeans k=2'"):
        r[3]


def test_without_the_silhouette_the_first_index_decides():
    assert sweep(BLOBS, k=range(2, 7), indices=["davies_bouldin", "dunn"]).rule == "davies_bouldin"
    assert sweep(BLOBS, k=range(2, 7), indices="inertia").best().n_clusters == 3


@pytest.mark.parametrize("d", [1, 2, 10])
def test_an_elbow_says_when_there_is_no_bend(d):
    r = sweep(np.random.default_rng(0).normal(size=(600, d)), k=range(1, 13))
    with pytest.warns(UserWarning, match="no clear bend"):
        r.best("elbow")
    assert "no clear bend" in " ".join(repr(r).split())


def test_an_elbow_needs_three_points():
    with pytest.raises(ValueError, match="three values of k"):
        sweep(BLOBS, k=[2, 3]).best("elbow")


@pytest.mark.parametrize("ks", [range(1, 5), range(2, 5)])
@pytest.mark.parametrize("sides", [[1, 1], [5, 1, 0], [1] * 8])
def test_the_gap_finds_one_cluster_in_uniform_data(ks, sides):
    X = np.random.default_rng(0).random((300, len(sides))) * sides
    r = sweep(X, k=ks, indices=["silhouette", "gap"], n_init=4)
    assert r.best("gap").n_clusters == r[r.choices["gap"]].n_clusters == 1
    assert len(r.table) == len(ks)


def test_the_gap_is_not_fooled_by_a_slanted_box_or_by_more_features_than_rows():
    rng = np.random.default_rng(0)
    for d in 2, 400:
        X = rng.random((200, 2)) * [8, 1] @ np.linalg.qr(rng.normal(size=(d, 2))).Q.T
        assert sweep(X, k=[2, 3], indices="gap", n_init=2).best().n_clusters == 1


def test_the_gap_finds_clusters(target):
    X = BLOBS[:60] * 1e200
    assert sweep(X, k=range(2, 5), indices="gap", n_init=2).best().n_clusters == 3


def test_the_gap_of_estimators_and_of_given_labelings():
    r = sweep(BLOBS, GaussianMixture(), n_components=[2, 3, 4], indices="gap")
    assert r.best().n_clusters == evaluate(BLOBS, [each.labels for each in r], indices="gap").best().n_clusters == 3
    with pytest.warns(UserWarning, match="still rising"):
        sweep(BLOBS, k=[2, 3], indices="gap", n_init=2).best()


def test_stability(target):
    r = sweep(BLOBS[:60], k=[1, 3, 6], indices="stability", n_init=2)
    one, three, six = r.table["stability"]
    assert np.isnan(one)
    assert six < 0.9 < three == r.best().scores["stability"] == 1


def test_a_note_says_why_stability_is_missing():
    r = sweep(BLOBS[:20], GaussianMixture(), n_components=[1, 2, 18], indices="stability")
    one, two, many = (each.note for each in r)
    assert (one, two) == ("too few or too many clusters (no stability)", "")
    assert "on 80% of the rows, the fit failed: Expected n_samples >= n_components" in many
    assert r.table["stability"].isna().tolist() == [True, False, True]


def test_cheap_wins_are_passed_over():
    X, truth = np.vstack([BLOBS, [500, 500]]), np.append(TRUTH, 0)
    outlier, few = np.arange(301) // 300, np.where(np.arange(301) < 30, truth, -1)
    r = evaluate(X, {"outlier": outlier, "few": few, "fair": truth}, truth=outlier)
    assert (r.table["silhouette"].idxmax(), r.best().name, r.best("dunn").name) == ("outlier", "fair", "fair")
    assert r.best("ari").name == "outlier"
    assert r.remarks == ["outlier scores better on silhouette, but is passed over: it only splits off a few outliers."]
    remarks = " ".join(evaluate(X, {"outlier": outlier, "few": few}).remarks)
    assert "No labeling qualifies" in remarks
    assert "holds 99.7% of the clustered rows" in remarks
    assert "clusters only 10% of the rows" in evaluate(X, few).remarks[0]


def test_sampling_error_widens_near_ties():
    shaken = np.where(np.arange(300) < 6, (TRUTH + 1) % 3, TRUTH)
    assert evaluate(BLOBS, [TRUTH, shaken]).near_ties == []
    assert evaluate(BLOBS, [TRUTH, shaken], sample_size=20).near_ties == [1]


def test_remarks_on_weak_structure_and_on_the_range():
    assert "there may be no clusters" in sweep(np.random.default_rng(0).normal(size=(200, 20)), k=3).remarks[0]
    assert sweep(BLOBS, k=[2, 3]).remarks[0].endswith("3, is at the edge of the range. Try larger ones.")
    assert sweep(BLOBS, k=[3, 4]).remarks[0].endswith("Try smaller ones.")


def test_a_long_report_prints_short():
    text = repr(sweep(BLOBS, k=range(2, 61), n_init=1))
    assert len(text.splitlines()) < 30
    assert max(map(len, text.splitlines())) <= 120
    assert "Recommended: kmeans k=3, for the highest silhouette" in text
    assert "Cluster sizes: 100, 100, 100." in text
    assert "random_state=0" in text


def test_a_report_with_nothing_defined():
    r = evaluate(A, [0, 0, 0, 0])
    assert "No recommendation: silhouette is undefined" in repr(r)
    with pytest.raises(ValueError, match="undefined for every labeling"):
        r.best()


def test_names_stay_text_in_a_notebook():
    page = evaluate(A, {"<script>alert(1)</script>": A_LABELS, "<b>": [0] * 4})._repr_html_()
    assert "<table" in page
    assert "<script>" not in page
    assert "<b>" not in page
    assert page.count("&lt;script&gt;") >= 2


def test_the_gap_looks_past_a_bad_fit_of_two_clusters():
    X = make_blobs(360, centers=[[x, y] for x in (0, 10, 20) for y in (0, 10, 20)], cluster_std=0.5, random_state=0)[0]
    r = sweep(X, k=[1, 2, 9, 10], indices="gap", n_init=4)
    assert r.table["gap"].iloc[1] < r.table["gap"].iloc[0] + r.table["gap_error"].iloc[1]
    assert r.best().n_clusters == 9
