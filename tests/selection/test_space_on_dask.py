"""Dask workers fit and score in the same space as a local run."""

import importlib.util

import pandas
from sklearn.cluster import DBSCAN, KMeans
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler
from support.directions import make_directions
from support.targets import need

import gpuclust


def test_workers_give_the_local_table():
    need("dask", importlib.util.find_spec("distributed"), "Dask is not installed.")
    from distributed import Client

    X = make_directions(90)[0]
    methods = ["kmeans", "ward", DBSCAN(0.1), KMeans(3, n_init=2)]
    calls = [
        {"method": methods, "k": [2, 3], "n_init": 1, "metric": "cosine", "indices": ["silhouette", "inertia", "gap"]},
        {"method": methods, "k": 3, "metric": "canberra"},
        {"method": make_pipeline(MaxAbsScaler(), DBSCAN(0.1, metric="cosine"))},
    ]
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "set_as_default": False}
    with Client(n_workers=2, threads_per_worker=1, **options) as client:
        for arguments in calls:
            with gpuclust.config_context(client=client):
                report = gpuclust.sweep(X, **arguments)
            pandas.testing.assert_frame_equal(report.table, gpuclust.sweep(X, **arguments).table)
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > len(calls)
