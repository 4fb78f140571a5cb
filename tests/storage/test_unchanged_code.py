"""A checkpoint resumes if the user's code is unchanged, whatever else the process does."""

import json

import numpy as np
import pytest

from gpuclust import evaluate, sweep
from gpuclust.storage.digests import digest

X, LABELS = np.array([[0.0], [1], [10], [11]]), [0, 0, 1, 1]
SILHOUETTE = (9.5 / 10.5 + 8.5 / 9.5) / 2


def run_cell(source):
    """Return the globals after ``source``, as in a notebook."""
    namespace = {"__name__": "__main__", "np": np}
    exec(source, namespace)
    return namespace


def score_with_checkpoint(metric, directory):
    report = evaluate(X, LABELS, metric=metric, indices="silhouette", checkpoint=directory)
    assert report.settings["backend"] == "numpy"
    return report.best().scores["silhouette"]


def test_a_global_that_is_named_like_an_attribute_is_ignored(tmp_path):
    namespace = run_cell(
        """
from sklearn.base import BaseEstimator
class Threshold(BaseEstimator):
    def __init__(self, cut=5): self.cut = cut
    def fit_predict(self, X): return (X[:, 0] > self.cut).astype(int)
"""
    )
    for namespace["cut"] in 1, 2:
        report = sweep(X, namespace["Threshold"](), checkpoint=tmp_path)
        assert report.best().scores["silhouette"] == pytest.approx(SILHOUETTE)


def test_a_metric_that_fills_a_cache_resumes_until_a_global_is_changed(tmp_path):
    namespace = run_cell(
        """
cache, call_count, power = {}, 0, 1
def measure(a, b):
    global call_count
    call_count += 1
    return cache.setdefault((a[0], b[0]), abs(a[0] - b[0])) ** power
"""
    )
    assert score_with_checkpoint(namespace["measure"], tmp_path) == pytest.approx(SILHOUETTE)
    call_count = namespace["call_count"]
    assert score_with_checkpoint(namespace["measure"], tmp_path) == pytest.approx(SILHOUETTE)
    assert namespace["call_count"] == call_count > 0
    namespace["power"] = 2
    with pytest.raises(ValueError, match="other metric"):
        score_with_checkpoint(namespace["measure"], tmp_path)


@pytest.mark.parametrize("container", ["list", "set"])
def test_a_metric_may_read_a_linked_structure_deeper_than_the_recursion_limit(container):
    source = f"""
class Node:
    def __init__(self, position): self.position = position
nodes = [Node(position) for position in range(1200)]
for node in nodes:
    node.neighbors = {container}([nodes[node.position - 1], nodes[(node.position + 1) % len(nodes)]])
root = nodes[0]
def measure(a, b): return abs(a[0] - b[0]) + root.position
"""
    first, second = run_cell(source), run_cell(source)
    report = evaluate(X, LABELS, metric=first["measure"], indices="silhouette")
    assert report.best().scores["silhouette"] == pytest.approx(SILHOUETTE)
    assert digest(first["measure"]) == digest(second["measure"])
    second["nodes"][600].position = -1
    assert digest(first["measure"]) != digest(second["measure"])


def test_the_rejection_of_another_versions_run_names_that_version(tmp_path):
    score_with_checkpoint("euclidean", tmp_path)
    manifest = tmp_path / "report.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"gpuclust": "0.0.1"}))
    with pytest.raises(ValueError, match=r"written by gpuclust 0\.0\.1"):
        score_with_checkpoint("manhattan", tmp_path)
