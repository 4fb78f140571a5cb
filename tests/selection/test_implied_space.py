"""Metrics and dimension reductions that an estimator holds under other names, or in nested steps."""

import numpy as np
import pytest
from sklearn.cluster import KMeans, SpectralClustering
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import pairwise_distances, silhouette_score
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import StandardScaler, scale

from gpuclust import scorer, sweep

TRUTH = np.arange(60) % 3
BLOBS = 8 * np.eye(3)[TRUTH] + np.random.default_rng(0).normal(size=(60, 3))


@pytest.mark.filterwarnings("ignore:Graph is not fully connected")
@pytest.mark.parametrize("metric", ["cosine", "precomputed"])
def test_the_affinity_of_spectral_clustering_implies_the_metric(metric):
    if metric == "cosine":
        X, affinity = np.abs(BLOBS) * np.random.default_rng(1).lognormal(size=(60, 1)), "cosine"
    else:
        X, affinity = pairwise_distances(BLOBS), "precomputed_nearest_neighbors"
    report = sweep(X, SpectralClustering(3, affinity=affinity), indices="silhouette")
    assert (report.settings["metric"], report.settings["backend"]) == (metric, "numpy")
    assert report.best().scores["silhouette"] == pytest.approx(silhouette_score(X, TRUTH, metric=metric))


@pytest.mark.parametrize("component_count", [1, 2])
@pytest.mark.parametrize("composite", ["columns", "union"])
def test_scorer_scores_before_a_nested_reduction(composite, component_count):
    X, branch = BLOBS * [1e4, 1, 1], make_pipeline(StandardScaler(), PCA(component_count))
    step = make_column_transformer((branch, [0, 1, 2])) if composite == "columns" else make_union(branch)
    pipeline = make_pipeline(step, KMeans(3, n_init=3, random_state=0)).fit(X)
    labels = pipeline.predict(X)
    assert scorer()(pipeline, X) == pytest.approx(silhouette_score(scale(X), labels))
    assert scorer(after_reduction=True)(pipeline, X) == pytest.approx(silhouette_score(step.transform(X), labels))


def test_a_pipeline_may_start_from_text():
    rng = np.random.default_rng(2)
    documents = [" ".join(f"word{topic}{index}" for index in rng.integers(0, 6, 10)) for topic in TRUTH]
    report = sweep(documents, make_pipeline(TfidfVectorizer(), KMeans(n_init=3)), kmeans__n_clusters=[2, 3, 4])
    assert (report.best().n_clusters, report.settings["backend"]) == (3, "numpy")
    expected = silhouette_score(TfidfVectorizer().fit_transform(documents), TRUTH)
    assert report.best().scores["silhouette"] == pytest.approx(expected)
