import datetime
import json
import shutil
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas
import pytest
from scipy.sparse import random_array
from sklearn.cluster import KMeans
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from support.reports import assert_same
from support.samples import make

import gpuclust
from gpuclust.selection.run import Run

X, LABELS = make("blobs", 90, 3, 3)
FORMAT_1 = Path(__file__).parents[1] / "data" / "format-1"


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_report_opens_whole(target, tmp_path):
    report = gpuclust.sweep(X, ["kmeans", "ward", "dbscan"], k=[1, 3], eps=[1e-9, 2], truth=LABELS, sample_size=40)
    report.save(tmp_path / "a")
    loaded = gpuclust.load_report(tmp_path / "a")
    assert_same(report, loaded)
    assert loaded.settings["backend"] == target.backend_name
    loaded.save(tmp_path / "b")
    assert contents(tmp_path / "a") == contents(tmp_path / "b")
    assert {path.suffix for path in contents(tmp_path / "a")} == {".json", ".npy"}
    with pytest.raises(ValueError, match="does not hold X"):
        loaded["ward k=3"].silhouette()


@pytest.mark.parametrize(
    "names",
    [
        ["é\n", "type", -1],
        [0.5, np.inf, 2.0],
        [b"a", b"\xff", b"c"],
        [Decimal("1.10"), Decimal(2), Decimal(3)],
        [datetime.date(2026, 1, day) for day in (1, 2, 3)],
        list(pandas.date_range("2026", periods=3, tz="UTC")),
        list(pandas.interval_range(0, 3)),
        [("a", 1), ("a", 2), ("b", 1)],
    ],
    ids=lambda names: type(names[0]).__name__,
)
def test_labels_and_names_of_any_kind(tmp_path, names):
    frame = pandas.DataFrame(X, index=[f"row {each}" for each in range(len(X))])
    labels = np.fromiter(names, object, 3)[LABELS]
    report = gpuclust.evaluate(frame, {names[0]: labels, ("x", 1): LABELS * 0}, sample_weight=np.arange(len(X)) % 3)
    report.save(tmp_path)
    assert_same(report, gpuclust.load_report(tmp_path))


def test_a_run_of_format_1_opens(tmp_path):
    """Nine points in three groups. The files stay as the first release wrote them."""
    report = gpuclust.load_report(FORMAT_1 / "finished")
    assert report.table.index.tolist() == ["kmeans k=2", "kmeans k=3", "ward k=2", "ward k=3", "dbscan eps=1.5"]
    assert (report.best().name, report.best("gap").name) == ("kmeans k=3", "one cluster")
    assert report["ward k=3"].labels.tolist() == [0, 0, 0, 1, 1, 1, 2, 2, 2]
    assert report.best().silhouette().values.mean() == pytest.approx(report.best().scores["silhouette"])
    report.to_html(tmp_path / "page.html")

    shutil.copytree(FORMAT_1 / "unfinished", tmp_path / "run")
    options = {"k": [2, 3], "eps": 1.5, "min_samples": 2, "indices": ["silhouette", "inertia", "gap"]}
    points = np.array([1.0, 2, 3, 11, 12, 13, 21, 22, 23])
    resumed = gpuclust.sweep(points, ["kmeans", "ward", "dbscan"], checkpoint=tmp_path / "run", **options)
    pandas.testing.assert_frame_equal(resumed.table, report.table)


def scaled(factor):
    return make_pipeline(FunctionTransformer(lambda rows: rows * factor), KMeans(3, n_init=1))


@pytest.mark.parametrize(
    ("first", "second", "named"),
    [
        ({}, {"X": X + (np.arange(90) == 77)[:, None] * 1e-9}, "other data"),
        ({"X": random_array((90, 40), density=0.1, rng=0)}, {"X": random_array((90, 40), density=0.1, rng=1)}, "data"),
        ({}, {"k": [2, 4]}, r"kmeans k=\[3\], not \[2, 4\]"),
        ({}, {"standardize": True}, "standardize=False, not True"),
        ({}, {"random_state": 1}, "random_state"),
        ({}, {"method": "ward"}, "method"),
        ({"truth": LABELS}, {"truth": LABELS[::-1]}, "other truth"),
        ({}, {"sample_weight": LABELS + 1}, "other sample_weight"),
        ({"metric": lambda a, b: abs(a - b).sum()}, {"metric": lambda a, b: abs(a - b).max()}, "other metric"),
        ({"method": ["ward", scaled(1)]}, {"method": ["ward", scaled(2)]}, "other method"),
    ],
)
def test_another_run_is_refused(tmp_path, first, second, named):
    base = {"X": X, "k": 3, "indices": "inertia"}
    gpuclust.sweep(**base | first, checkpoint=tmp_path)
    before = contents(tmp_path)
    with pytest.raises(ValueError, match=named):
        gpuclust.sweep(**base | second, checkpoint=tmp_path)
    with pytest.raises(ValueError, match=named):
        gpuclust.sweep(**base | second).save(tmp_path)
    assert contents(tmp_path) == before


def test_a_finished_run_is_not_computed_again(tmp_path, monkeypatch):
    first = gpuclust.sweep(X, ["kmeans", scaled(2)], k=[2, 3], random_state=None, checkpoint=tmp_path)
    monkeypatch.setattr(Run, "_scored", pytest.fail)
    again = gpuclust.sweep(
        np.asfortranarray(X), ["kmeans", scaled(2)], k=[2, 3], random_state=None, checkpoint=tmp_path
    )
    assert_same(first, again)
    assert again["kmeans k=2"].silhouette().score == pytest.approx(first["kmeans k=2"].scores["silhouette"])


@pytest.mark.parametrize("name", ["notes.txt", "report.json", "arrays/mine.npy"])
def test_a_users_files_are_left_alone(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text('{"format": 1}')
    with pytest.raises(FileExistsError, match="holds other files"):
        gpuclust.evaluate(X, LABELS).save(tmp_path)
    assert contents(tmp_path) == {Path(name): b'{"format": 1}'}


def test_a_refused_call_leaves_no_trace(tmp_path):
    with pytest.raises(ValueError, match="NaN"):
        gpuclust.sweep(X * np.nan, checkpoint=tmp_path / "run")
    assert not any(tmp_path.iterdir())


def test_what_cannot_be_opened_says_why(tmp_path):
    with pytest.raises(FileNotFoundError, match="no saved run"):
        gpuclust.load_report(tmp_path)
    with pytest.raises(ValueError, match="not finished"):
        gpuclust.load_report(FORMAT_1 / "unfinished")
    gpuclust.evaluate(X, LABELS).save(tmp_path)
    text = (main := tmp_path / "report.json").read_text()
    for changed, cause in [
        (json.dumps(json.loads(text) | {"format": 2}), "format 2.*Upgrade"),
        (text[:-99], "damaged"),
        (text.replace("arrays/", "../"), "not the name of an array"),
    ]:
        main.write_text(changed)
        with pytest.raises(ValueError, match=cause):
            gpuclust.load_report(tmp_path)
    main.write_text(text)
    array = next(tmp_path.glob("arrays/*"))
    np.save(array, np.load(array) + 1)
    with pytest.raises(ValueError, match="has been changed"):
        gpuclust.load_report(tmp_path)
