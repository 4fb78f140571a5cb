import pickle

import numpy as np
import pytest
from sklearn.cluster import DBSCAN, KMeans
from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support.samples import example

import gpuclust

X, CULTIVARS = load_wine(return_X_y=True)
FOLDS = KFold(3, shuffle=True, random_state=0)


@pytest.mark.parametrize("index", ["silhouette", "davies_bouldin", "ari"])
def test_a_search_over_a_pipeline(index):
    pipeline = make_pipeline(StandardScaler(), KMeans(n_init=5, random_state=0))
    search = GridSearchCV(pipeline, {"kmeans__n_clusters": [2, 3, 5]}, scoring=gpuclust.scorer(index), cv=FOLDS)
    assert search.fit(X, CULTIVARS).best_params_ == {"kmeans__n_clusters": 3}


def test_rows_are_scored_as_the_clusterer_saw_them(target):
    nested = make_pipeline(StandardScaler(), "passthrough", make_pipeline(KMeans(3, random_state=0))).fit(X)
    score = pickle.loads(pickle.dumps(gpuclust.scorer(metric="minkowski", p=1)))(nested, X)
    seen, labels = nested[0].transform(X), nested.predict(X)
    assert score == pytest.approx(gpuclust.silhouette_score(seen, labels, metric="l1"))
    assert gpuclust.scorer("inertia")(nested, X) == pytest.approx(-nested[-1][-1].inertia_)


def test_a_clusterer_without_predict_and_an_undefined_score():
    moons, _ = example("moons")
    everything = [(np.arange(len(moons)),) * 2]
    search = GridSearchCV(DBSCAN(), {"eps": [5, 0.4, 0.15]}, scoring=gpuclust.scorer("dbcv"), cv=everything)
    with pytest.warns(UserWarning, match="non-finite"):
        assert search.fit(moons).best_params_ == {"eps": 0.4}


def test_steps_that_write_to_their_input_get_a_copy():
    given, pipeline = X.copy(), make_pipeline(StandardScaler(copy=False), KMeans(3, random_state=0))
    gpuclust.scorer()(pipeline.fit(X.copy()), given)
    gpuclust.sweep(given, pipeline)
    assert np.array_equal(given, X)


def test_weights_reach_the_score_and_the_refit():
    moons, weights = example("moons")[0], np.full(300, 6)
    search = GridSearchCV(
        DBSCAN(min_samples=30), {"eps": [0.35]}, scoring={"s": gpuclust.scorer()}, refit="s", cv=[(np.arange(300),) * 2]
    )
    search.fit(moons, sample_weight=weights)
    expected = gpuclust.silhouette(moons, search.best_estimator_.labels_, sample_weight=weights).score
    assert search.best_score_ == pytest.approx(expected)


@pytest.mark.parametrize(("index", "options"), [("gap", {}), ("silhuette", {}), ("dunn", {"metrik": "l1"})])
def test_a_mistake_shows_before_the_search(index, options):
    with pytest.raises((ValueError, TypeError), match=r"several fits|must be among|not a keyword"):
        gpuclust.scorer(index, **options)


def test_precomputed_distances_need_all_rows():
    distances, rows = gpuclust.pairwise_distances(example("moons")[0]), np.arange(300)
    scoring, model = gpuclust.scorer(metric="precomputed"), DBSCAN(metric="precomputed")
    with pytest.raises(ValueError, match=r"cv=\[\(rows, rows\)\]"):
        GridSearchCV(model, {"eps": [0.35]}, scoring=scoring, cv=FOLDS, error_score="raise").fit(distances)
    search = GridSearchCV(model, {"eps": [0.15, 0.35]}, scoring=scoring, cv=[(rows, rows)]).fit(distances)
    labels = search.best_estimator_.labels_
    assert search.best_score_ == pytest.approx(gpuclust.silhouette(distances, labels, metric="precomputed").score)


def test_what_the_search_passes_is_no_option():
    with pytest.raises(ValueError, match="scorer takes no sample_weight"):
        gpuclust.scorer(sample_weight=np.ones(len(X)))
