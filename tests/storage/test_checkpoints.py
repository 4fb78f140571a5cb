"""A checkpoint never returns results of other code or data, and survives damage and concurrent use."""

import json
import shutil
import subprocess
import sys
import threading
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
from sklearn.base import BaseEstimator
from support.reports import assert_same
from support.samples import make

import gpuclust
from gpuclust.storage.checkpoint import Checkpoint
from gpuclust.storage.digests import digest

X, LABELS = make("blobs", 40, 3, 3)
FORMAT_1 = Path(__file__).parents[1] / "data" / "format-1"
USER_CODE = """
import threading
import numpy as np
from sklearn.base import BaseEstimator

WEIGHTS, LOCK, COLUMNS = np.array([1, 1, 1]), threading.Lock(), {"first", "second", "third"}

def compute_terms(a, b):
    with LOCK:
        return abs(a - b) * len(COLUMNS)

def metric(a, b):
    return sum(WEIGHTS[i] * term for i, term in enumerate(compute_terms(a, b)))

class Base(BaseEstimator):
    @staticmethod
    def get_threshold():
        return 0.25

class Splitter(Base):
    def fit_predict(self, X):
        return X[:, 0] > self.get_threshold()
"""


def sweep_user_code(source, directory):
    namespace = {"__name__": "__main__"}
    exec(source, namespace)
    return gpuclust.sweep(X, namespace["Splitter"](), metric=namespace["metric"], checkpoint=directory)


def read_identity(directory):
    return json.loads((directory / "report.json").read_text())["identity"]


@pytest.mark.parametrize(
    ("old", "new", "key"),
    [
        ("[1, 1, 1]", "[1, 1, 9]", "metric"),
        ("abs(a - b)", "abs(a - b) ** 2", "metric"),
        ("X[:, 0]", "X[:, 1]", "method"),
        ("0.25", "0.5", "method"),
    ],
)
def test_changed_code_or_globals_are_rejected_by_name(tmp_path, old, new, key):
    first = sweep_user_code(USER_CODE, tmp_path)
    assert sweep_user_code("# Comments move lines.\n" + USER_CODE, tmp_path).table.equals(first.table)
    with pytest.raises(ValueError, match=f"holds a different run, with other {key}\\."):
        sweep_user_code(USER_CODE.replace(old, new), tmp_path)


def test_a_digest_covers_module_attributes_and_fitted_state():
    settings, model = ModuleType("settings"), BaseEstimator()
    function = eval("lambda: settings.weight * model.scale_", {"settings": settings, "model": model})
    digests = set()
    for settings.weight, model.scale_ in (1, 1), (2, 1), (1, 2), (1, 1):
        digests.add(digest(function))
    assert len(digests) == 3


def test_a_closure_variable_may_be_unassigned():
    def read_variable():
        return variable

    unassigned_digest, variable = digest(read_variable), 1
    assert digest(read_variable) != unassigned_digest


def test_a_digest_is_the_same_in_every_process():
    program = USER_CODE + "from gpuclust.storage.digests import digest\nprint(digest([metric, Splitter()]))"
    root = Path(__file__).parents[2]
    assert len({subprocess.check_output([sys.executable, "-c", program], cwd=root) for _ in range(2)}) == 1


def test_the_saved_digest_is_that_of_the_scored_data(tmp_path):
    gpuclust.sweep(X, k=[2, 3]).save(tmp_path / "unchanged")
    report = gpuclust.sweep(values := X.copy(), k=[2, 3])
    values[7, 1] += 1e-9
    with pytest.warns(UserWarning, match="X has been changed.*without the projection"):
        report.save(tmp_path / "changed")
    assert read_identity(tmp_path / "changed") == read_identity(tmp_path / "unchanged")
    assert gpuclust.load_report(tmp_path / "changed").table.equals(report.table)
    with pytest.raises(ValueError, match="other data"):
        gpuclust.sweep(values, k=[2, 3], checkpoint=tmp_path / "changed")


def test_a_change_of_device_data_is_detected(cuda, tmp_path):
    values = cuda.place(X.copy())
    report = gpuclust.evaluate(values, LABELS)
    report.save(tmp_path / "unchanged")
    assert_same(gpuclust.evaluate(X, LABELS, checkpoint=tmp_path / "unchanged"), report)
    report = gpuclust.evaluate(values, LABELS)
    values[:2] *= -1
    with pytest.warns(UserWarning, match="X has been changed"):
        report.save(tmp_path / "changed")
    with pytest.raises(ValueError, match="other data"):
        gpuclust.evaluate(values, LABELS, checkpoint=tmp_path / "changed")


@pytest.mark.parametrize("pattern", ["steps-*/fit-1.json", "steps-*/scores-0*.json", "arrays/*.npy"])
def test_a_truncated_step_is_recomputed(tmp_path, monkeypatch, pattern):
    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "finish", lambda *_: None)
        expected = gpuclust.sweep(X, k=[2, 3], checkpoint=tmp_path)
    path = min(tmp_path.glob(pattern))
    path.write_bytes(path.read_bytes()[:30])
    saved_names, keep = [], Checkpoint.keep
    monkeypatch.setattr(
        Checkpoint, "keep", lambda self, name, value: saved_names.append(name) or keep(self, name, value)
    )
    assert_same(gpuclust.sweep(X, k=[2, 3], checkpoint=tmp_path), expected)
    assert_same(gpuclust.load_report(tmp_path), expected)
    assert saved_names == [path.stem] if path.suffix == ".json" else set(saved_names) & {"fit-0", "fit-1"}


def test_steps_of_an_earlier_revision_are_not_reused(tmp_path):
    directory = shutil.copytree(FORMAT_1 / "unfinished", tmp_path / "run")
    (step_directory,) = directory.glob("steps-*")
    shutil.copy(step_directory / "fit-0.json", step_directory / "fit-1.json")
    options = {"k": [2, 3], "eps": 1.5, "min_samples": 2, "indices": ["silhouette", "inertia", "gap"]}
    values = np.array([1.0, 2, 3, 11, 12, 13, 21, 22, 23])
    report = gpuclust.sweep(values, ["kmeans", "ward", "dbscan"], checkpoint=directory, **options)
    assert report["kmeans k=3"].n_clusters == 3
    assert not list(directory.glob("steps-*"))


def test_a_cosine_run_with_euclidean_fits_is_not_returned(tmp_path):
    gpuclust.sweep(X, k=3, metric="cosine", checkpoint=tmp_path)
    manifest = json.loads((tmp_path / "report.json").read_text())
    del manifest["identity"]["centroid_metric"]
    (tmp_path / "report.json").write_text(json.dumps(manifest))
    with pytest.raises(ValueError, match="centroid_metric=None, not 'cosine'"):
        gpuclust.sweep(X, k=3, metric="cosine", checkpoint=tmp_path)


def test_a_second_process_is_told_that_the_directory_is_in_use(tmp_path, monkeypatch):
    program = "import gpuclust, sys; gpuclust.sweep([1, 2, 8, 9], k=2, checkpoint=sys.argv[1])"
    error_lines, finish = [], Checkpoint.finish

    def start_second_process(checkpoint, report):
        arguments = [sys.executable, "-c", program, tmp_path]
        process = subprocess.run(arguments, cwd=Path(__file__).parents[2], capture_output=True, text=True)
        error_lines.append(process.stderr.splitlines()[-1])
        finish(checkpoint, report)

    monkeypatch.setattr(Checkpoint, "finish", start_second_process)
    report = gpuclust.sweep([1, 2, 8, 9], k=2, checkpoint=tmp_path)
    assert f"Another process is writing a run to {tmp_path}" in error_lines[0]
    assert_same(gpuclust.load_report(tmp_path), report)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["arrays", "report.json"]


def test_simultaneous_starts_succeed_or_name_the_other_run(tmp_path):
    report, barrier, errors = gpuclust.evaluate(X, LABELS), threading.Barrier(3), []
    report.save(tmp_path / "first")

    def save_repeatedly():
        for attempt in range(20):
            barrier.wait()
            try:
                report.save(tmp_path / str(attempt))
            except Exception as error:
                errors.append(error)

    threads = [threading.Thread(target=save_repeatedly) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [error for error in errors if "Another process is writing" not in str(error)] == []
    for attempt in range(20):
        assert gpuclust.load_report(tmp_path / str(attempt)).table.equals(report.table)
