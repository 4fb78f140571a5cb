"""One sweep over methods of different kinds must compare them fairly, and say what could mislead."""

import numpy as np
import pytest
from sklearn.datasets import load_digits, make_blobs, make_circles
from support.samples import example, make

import gpuclust


def said(report, words):
    return any(words in remark for remark in report.remarks)


def test_each_method_takes_its_keys_and_brings_its_columns(target):
    X, _ = example("moons")
    r = gpuclust.sweep(X, ["kmeans", "ward", "dbscan"], k=[2, 8], eps=[0.15, 0.35])
    assert [each.params for each in r][1::2] == [{"k": 8}, {"k": 8}, {"eps": 0.35, "min_samples": 5}]
    assert r.table["n_noise"].tolist()[4:] == [97, 1]
    assert r.table["height_jump"].notna().tolist() == [False, False, True, True, False, False]
    assert (r.rule, r.choices["dbcv"], r.settings["backend"]) == ("silhouette", "dbscan eps=0.35", target.backend_name)
    assert "coverage" in repr(r)
    assert said(r, "disagree about shape")
    for each in r:
        assert each.scores["silhouette"] == pytest.approx(gpuclust.silhouette(X, each.labels).score, abs=1e-9)
        assert each.scores["dbcv"] == pytest.approx(gpuclust.dbcv(X, each.labels).score, abs=1e-9)


def test_round_clusters_raise_no_doubts():
    X, labels = make("blobs", 300, 12, 3)
    r = gpuclust.sweep(X, ["kmeans", "single", "dbscan"], k=range(2, 6), truth=labels)
    assert (r.best().scores["ari"], r.best("height_jump").n_clusters, r.remarks) == (1, 3, [])


def test_splitting_off_outliers_does_not_win():
    X, _ = example("blobs")
    r = gpuclust.sweep(np.concatenate([X, [[40, 40]]]), ["single", "kmeans", "ward"], k=[2, 3])
    assert r.table["silhouette"].idxmax() == "single k=2"
    assert r.best().name in ("kmeans k=3", "ward k=3")
    assert said(r, "only splits off a few outliers")
    assert "of those not passed over" in repr(r)
    assert said(r, "The single tree has chained")
    assert not said(r, "The ward tree")


def test_discarding_most_rows_does_not_win():
    X = load_digits().data[:900]
    r = gpuclust.sweep(X, "dbscan", eps=[14, 20, 24], indices=["dunn", "dbcv"])
    assert r.table["coverage"].iloc[0] < 0.2
    assert r.table["dunn"].idxmax() == "dbscan eps=14"
    assert min(r.best(rule).coverage for rule in ("dunn", "dbcv")) > 0.5


def test_concentrated_distances_are_pointed_out(target):
    X = make("noise", 150, 100, 2)[0]
    assert said(gpuclust.sweep(X, "dbscan", eps=12), "Distances are concentrated")
    assert not said(gpuclust.sweep(X, k=2), "Distances are concentrated")


def test_the_edge_of_the_eps_range_is_pointed_out():
    X, _ = example("moons")
    assert said(gpuclust.sweep(X, "dbscan", eps=[0.2, 0.25, 0.35]), "The best eps, 0.35, is at the edge")
    assert not said(gpuclust.sweep(X, "dbscan"), "edge")


def test_a_near_tie_in_dbcv_goes_to_the_clusters_that_last():
    X, _ = example("moons")
    r = gpuclust.sweep(X, "dbscan", eps=[0.15, 0.3, 0.4, 0.5])
    assert (r.table["dbcv"].idxmax(), r.best().name) == ("dbscan eps=0.3", "dbscan eps=0.4")
    assert r.near_ties == ["dbscan eps=0.3", "dbscan eps=0.5"]
    assert said(r, "holds for fewer values of eps")
    assert gpuclust.sweep(X, "dbscan", eps=[0.15, 0.3, 0.4]).best().name == "dbscan eps=0.3"


def test_lasting_clusters_that_lose_clearly_are_pointed_out():
    r = gpuclust.sweep(make_circles(300, noise=0.05, factor=0.5, random_state=0)[0], "dbscan")
    assert r.best().n_clusters > 2
    assert said(r, "2 clusters hold for 4 values of eps")


def test_a_sampled_run_has_dbcv_only_on_request():
    X, _ = example("moons")
    r = gpuclust.sweep(X, "dbscan", eps=[0.25, 0.35], sample_size=50)
    assert (r.rule, "dbcv" in r.table) == ("silhouette", False)
    assert gpuclust.sweep(X, "dbscan", eps=0.35, sample_size=50, indices=["silhouette", "dbcv"]).rule == "dbcv"


def test_every_method_meets_the_same_gap_reference():
    X, _ = make_blobs(300, centers=4, random_state=12)
    r = gpuclust.sweep(X, ["kmeans", "single", "ward"], k=range(2, 8), height=[12, 25, 60], indices="gap")
    assert r.best().n_clusters == 4
    assert r["single k=2"].scores["gap"] <= r["kmeans k=2"].scores["gap"] + 1e-9


def test_small_real_clusters_are_not_called_chaining():
    X, _ = make_blobs([950, 25, 25], centers=[[0, 0], [50, 0], [0, 50]], random_state=0)
    assert not said(gpuclust.sweep(X, "ward", k=[2, 3]), "chained")


def test_the_gap_and_stability_refit_trees_and_dbscan():
    X, _ = make("blobs", 90, 6, 3)
    r = gpuclust.sweep(X, ["ward", "dbscan"], k=range(2, 6), eps=3.5, indices=["gap", "stability"])
    assert (r.best("gap").name, r["ward k=3"].scores["stability"]) == ("ward k=3", 1)
    assert r["dbscan eps=3.5"].scores["stability"] > 0.9
