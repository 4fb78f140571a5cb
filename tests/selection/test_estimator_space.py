"""Estimators and pipelines are fitted and scored in one feature space, under one metric."""

import numpy as np
import pandas
import pytest
import sklearn
from scipy.sparse import csr_array
from scipy.spatial.distance import cosine
from sklearn.cluster import DBSCAN, AgglomerativeClustering, KMeans, SpectralClustering
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.metrics import pairwise_distances, silhouette_score
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsTransformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from support.directions import make_directions

import gpuclust
from gpuclust import sweep

DIRECTIONS, DIRECTION_LABELS = make_directions(120)
DISTANCES = pairwise_distances(DIRECTIONS, metric="cosine")
COSINE_SILHOUETTE = silhouette_score(DIRECTIONS, DIRECTION_LABELS, metric="cosine")
BLOB_LABELS = np.arange(200) % 4
BLOBS = np.random.default_rng(0).normal(size=(200, 4)) + 20 * np.eye(4)[BLOB_LABELS]
ALL_ROWS = [(np.arange(200),) * 2]


def assert_finds_directions(report):
    for candidate in report:
        assert candidate.scores["ari"] == 1
        assert candidate.scores["silhouette"] == pytest.approx(COSINE_SILHOUETTE)


@pytest.mark.parametrize("metric", ["cosine", cosine])
@pytest.mark.parametrize(
    "estimator",
    [
        DBSCAN(0.1),
        AgglomerativeClustering(3, linkage="average"),
        AgglomerativeClustering(3),
        KMeans(3, n_init=3),
        GaussianMixture(3),
    ],
    ids=["dbscan", "average", "ward", "kmeans", "mixture"],
)
def test_an_estimator_is_fitted_under_the_metric_of_the_sweep(target, estimator, metric):
    backend = "numpy" if callable(metric) else target.backend_name
    report = sweep(DIRECTIONS, estimator, metric=metric, truth=DIRECTION_LABELS, indices="silhouette", backend=backend)
    assert report.settings["backend"] == backend
    assert_finds_directions(report)


def test_sparse_rows_reach_an_estimator_normalized():
    assert_finds_directions(sweep(csr_array(DIRECTIONS), KMeans(3, n_init=3), metric="cosine", truth=DIRECTION_LABELS))


@pytest.mark.parametrize(
    "options",
    [{"metric": "minkowski", "p": 1}, {"metric": "mahalanobis"}, {"metric": "minkowski", "p": 3, "w": [1, 2, 0, 1]}],
)
def test_an_estimator_gets_the_options_of_the_metric(options):
    eps = np.quantile(gpuclust.pairwise_distances(BLOBS, **options), 0.03) * 1.0001
    ours, theirs = sweep(BLOBS, ["dbscan", DBSCAN()], eps=eps, **options)
    assert ours.n_clusters > 1
    np.testing.assert_array_equal(theirs.labels, ours.labels)


@pytest.mark.parametrize(
    ("estimator", "metric"),
    [
        (DBSCAN(0.1), "precomputed"),
        (AgglomerativeClustering(3, linkage="average"), "precomputed"),
        (DBSCAN(0.1, metric="precomputed"), None),
    ],
)
def test_distances_are_not_read_as_features(estimator, metric):
    assert_finds_directions(sweep(DISTANCES, estimator, metric=metric, truth=DIRECTION_LABELS))


@pytest.mark.parametrize(
    "estimator",
    [
        KMeans(),
        AgglomerativeClustering(),
        DBSCAN(metric="cosine"),
        SpectralClustering(affinity="precomputed"),
        make_pipeline(StandardScaler(), DBSCAN()),
    ],
)
def test_an_estimator_that_cannot_take_distances_is_rejected(estimator):
    with pytest.raises(ValueError, match="cannot take distances"):
        sweep(DISTANCES, estimator, metric="precomputed")


@pytest.mark.parametrize(
    "method",
    [
        DBSCAN(0.1, metric="cosine"),
        [DBSCAN(0.1, metric="cosine"), KMeans(3, n_init=3)],
        make_pipeline(KNeighborsTransformer(n_neighbors=30, metric="cosine"), DBSCAN(0.1, metric="precomputed")),
    ],
)
def test_the_default_metric_is_that_of_the_estimator(method):
    report = sweep(DIRECTIONS, method, truth=DIRECTION_LABELS)
    assert report.settings["metric"] == "cosine"
    assert_finds_directions(report)


def test_an_explicit_metric_scores_an_estimator_that_has_its_own():
    best = sweep(DIRECTIONS, DBSCAN(0.1, metric="cosine"), metric="euclidean").best()
    assert best.scores["silhouette"] == pytest.approx(silhouette_score(DIRECTIONS, DIRECTION_LABELS))


def test_ambiguous_and_unknown_metrics_are_rejected():
    with pytest.raises(ValueError, match=r"different metrics \(cosine, manhattan\)"):
        sweep(DIRECTIONS, [DBSCAN(metric="cosine"), DBSCAN(metric="l1")])
    with pytest.raises(ValueError, match="DBSCAN has metric='pyfunc'"):
        sweep(DIRECTIONS, DBSCAN(metric="pyfunc"))
    pipeline, grid = make_pipeline(DBSCAN(0.1)), {"dbscan__metric": ["euclidean", "cosine"]}
    with pytest.raises(ValueError, match="different metrics"):
        sweep(DIRECTIONS, pipeline, **grid)
    ari = sweep(DIRECTIONS, pipeline, metric="cosine", truth=DIRECTION_LABELS, **grid).table["ari"]
    assert ari.iloc[0] < 0.5 < ari.iloc[1]


def test_a_pipeline_is_scored_on_what_its_last_step_sees(target):
    X = BLOBS * [1, 5e4, 1, 1]
    pipeline = make_pipeline(StandardScaler(), KMeans(n_init=3, random_state=0))
    report = sweep(X, pipeline, kmeans__n_clusters=[2, 4, 5])
    expected = gpuclust.scorer()(sklearn.clone(pipeline).set_params(kmeans__n_clusters=4).fit(X), X)
    assert (report.settings["backend"], report.best().n_clusters, report.remarks) == (target.backend_name, 4, [])
    assert report.best().scores["silhouette"] == pytest.approx(expected)
    assert report.best().silhouette().score == pytest.approx(expected)
    assert expected > 0.87


def test_a_pipeline_may_encode_text_and_keeps_the_index():
    frame = pandas.DataFrame(
        {"color": np.array(list("rgby"))[BLOB_LABELS], "size": BLOBS[:, 0] / 100}, index=range(7, 207)
    )
    pipeline = make_pipeline(make_column_transformer((OneHotEncoder(), ["color"]), remainder="passthrough"), KMeans())
    best = sweep(frame, pipeline, kmeans__n_clusters=[3, 4, 5]).best()
    assert best.n_clusters == 4
    assert best.silhouette().to_frame().index.equals(frame.index)


def test_standardizing_precedes_the_pipeline():
    pipeline = make_pipeline(FunctionTransformer(lambda rows: rows * 10), KMeans(4, n_init=3))
    inertia = sweep(BLOBS, pipeline, standardize=True).best().scores["inertia"]
    assert inertia == pytest.approx(100 * gpuclust.inertia(StandardScaler().fit_transform(BLOBS), BLOB_LABELS))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_grid_over_dimensions_is_scored_in_one_space(metric):
    pipeline = make_pipeline(StandardScaler(), PCA(), KMeans(4, n_init=3))
    report = sweep(BLOBS * [1, 5e4, 1, 1], pipeline, pca__n_components=[2, 3, 4], metric=metric)
    for candidate in report:
        expected = silhouette_score(StandardScaler().fit_transform(BLOBS), candidate.labels, metric=metric)
        assert candidate.scores["silhouette"] == pytest.approx(expected)
    assert "(PCA), so all are scored on the output of StandardScaler" in report.remarks[0]


def test_a_search_does_not_prefer_fewer_dimensions():
    X = np.random.default_rng(0).normal(size=(200, 10)) + 6 * np.eye(4, 10)[BLOB_LABELS]
    pipeline, grid = make_pipeline(PCA(), KMeans(4, n_init=3, random_state=0)), {"pca__n_components": [1, 3]}
    search = GridSearchCV(pipeline, grid, scoring=gpuclust.scorer(), cv=ALL_ROWS).fit(X)
    assert search.best_params_ == sweep(X, pipeline, **grid).best().params == {"pca__n_components": 3}
    fitted = search.best_estimator_
    assert search.best_score_ == pytest.approx(silhouette_score(X, fitted.predict(X)))
    reduced_score = gpuclust.scorer(after_reduction=True)(fitted, X)
    assert reduced_score == pytest.approx(silhouette_score(fitted[0].transform(X), fitted.predict(X)))


def test_a_scorer_uses_the_metric_of_the_estimator():
    assert gpuclust.scorer()(DBSCAN(0.1, metric="cosine"), DIRECTIONS) == pytest.approx(COSINE_SILHOUETTE)
    assert gpuclust.scorer()(DBSCAN(0.1, metric="precomputed"), DISTANCES) == pytest.approx(COSINE_SILHOUETTE)


@pytest.mark.parametrize("scoring", [gpuclust.scorer(), {"score": gpuclust.scorer()}], ids=["single", "multiple"])
def test_weights_reach_the_score_under_metadata_routing(scoring):
    weights = np.where(BLOB_LABELS == 0, 30, 1)
    with sklearn.config_context(enable_metadata_routing=True):
        estimator = KMeans(n_init=3, random_state=0).set_fit_request(sample_weight=True)
        search = GridSearchCV(estimator, {"n_clusters": [3]}, scoring=scoring, refit="score", cv=ALL_ROWS)
        search.fit(BLOBS, sample_weight=weights)
    labels = search.best_estimator_.labels_
    assert search.best_score_ == pytest.approx(gpuclust.silhouette_score(BLOBS, labels, sample_weight=weights))
    assert search.best_score_ != pytest.approx(silhouette_score(BLOBS, labels), abs=0.01)
