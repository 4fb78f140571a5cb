import csv
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas
import pytest
from click.testing import CliRunner
from support import emulator
from support.targets import emulated_cupy

import gpuclust
from gpuclust.backends import probe
from gpuclust.backends.cuda import kernels
from gpuclust.cli import batch, doctor
from gpuclust.cli.main import main

ROOT = Path(__file__).parents[2]
WINE = pandas.read_csv(ROOT / "examples" / "wine.csv")


@pytest.fixture(autouse=True)
def _beside_the_examples(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    shutil.copy(ROOT / "examples" / "wine.csv", tmp_path)
    monkeypatch.chdir(tmp_path)


def run(line):
    return CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)


def answer(line):
    result = run(f"{line} --json")
    assert (result.exit_code, result.stderr) == (0, "")
    return json.loads(result.stdout, parse_constant=pytest.fail)


def test_the_readmes_first_command():
    (line,) = re.findall(r"&& gpuclust (.*)", (ROOT / "README.md").read_text("utf-8"))
    result = run(line)
    assert "Recommended: kmeans k=3" in result.stdout
    assert "Left out: cultivar (truth)" in result.stdout
    assert len({len(each) for each in result.stdout.splitlines() if re.match("[* ] kmeans", each)}) == 1


def test_score_gives_the_librarys_numbers(target):
    found = answer(f"score wine.csv --labels cultivar --standardize --metric manhattan --backend {target.backend_name}")
    report = gpuclust.evaluate(WINE.iloc[:, :-1], WINE["cultivar"], standardize=True, metric="manhattan")
    assert (found["format"], found["best"], found["settings"]["backend"]) == (1, "cultivar", target.backend_name)
    assert {key: found["rows"][0][key] for key in report.best().scores} == pytest.approx(report.best().scores)


def test_ranges_include_their_ends_and_json_is_strict():
    Path("two.csv").write_text("x\n" + "0.5\n" * 3 + "9.5\n" * 3)
    rows = answer("sweep two.csv --method ward,dbscan --k 1:2 --eps 0.1:0.3:0.1 --min-samples 2")["rows"]
    assert [(row["k"], row["eps"]) for row in rows] == [(1, None), (2, None), (None, 0.1), (None, 0.2), (None, 0.3)]
    assert (rows[0]["silhouette"], rows[1]["dunn"]) == (None, "Infinity")


def test_text_stays_text_in_what_is_written():
    names = ["=1+1", "<script>alert(1)</script>", "@x\x1b[31m"]
    WINE.assign(cultivar=np.take(names, WINE["cultivar"] - 1)).rename(columns={"cultivar": "+b"}).to_csv("a.csv")
    assert run("score a.csv --labels +b --points out/p.csv --html out/r.html").exit_code == 0
    rows = list(csv.DictReader(Path("out/p.csv").read_text("utf-8").splitlines()))
    assert {row[key] for row in rows for key in ("label", "neighbor")} == {"'=1+1", names[1], f"'{names[2]}"}
    assert {row["labeling"] for row in rows} == {"'+b"}
    expected = gpuclust.silhouette_samples(WINE.iloc[:, :-1], WINE["cultivar"])
    np.testing.assert_allclose([float(row["silhouette"]) for row in rows], expected, atol=1e-9)
    assert "<script" not in Path("out/r.html").read_text("utf-8")


def test_points_of_a_sampled_sweep_have_every_label_and_may_be_written_again():
    for _ in range(2):
        assert run("sweep wine.csv --k 3 --sample-size 50 --points p.csv --out run").exit_code == 0
    points = pandas.read_csv("p.csv")
    assert points["silhouette"].count() == 50
    np.testing.assert_array_equal(points["label"], gpuclust.load_report("run").best().labels)
    assert "is read by this command" in run("sweep p.csv --columns label --points p.csv").stderr
    points.assign(notes="mine").to_csv("p.csv", index=False)
    assert "did not write it" in run("sweep wine.csv --points p.csv").stderr


BAD = {
    "score none.csv --labels a": "no file none.csv",
    "score examples --labels a": "examples",
    "score wine.csv": "--labels",
    "score wine.csv --labels kind": "no column 'kind'",
    "score wine.csv --labels cultivar --metric nope": "metric must be",
    "score wine.csv --labels cultivar --metric precomputed": "must be square",
    "score wine.csv --labels cultivar --p 3": "minkowski",
    "score wine.csv --labels cultivar --indices ari": "--truth",
    "score wine.csv --labels cultivar --sample-size 9 --tolerance 0.1": "--sample-size or --tolerance",
    "score wine.csv --labels cultivar --encoding nope": "no text encoding",
    "sweep wine.csv --drop colour": "no column 'colour'",
    "sweep wine.csv --k 5:2": "empty",
    "sweep wine.csv --k 2.5": "is not like",
    "sweep wine.csv --k 0": "1 or more",
    "sweep wine.csv --k 2:999999999999": "over 100,000",
    "sweep wine.csv --eps 0.5": "No method of this sweep takes 'eps'",
    "sweep wine.csv --method dbscan --eps nan": "is not like",
    "sweep wine.csv --method nope": "method must be",
    "sweep wine.csv --seed -1": "0 or more",
    "sweep wine.csv --out examples": "holds other files",
}
BEFORE_READING = {
    "sweep wine.csv --out wine.csv/run": "Cannot write wine.csv",
    "sweep wine.csv --out wine.csv": "Cannot write wine.csv",
    "sweep wine.csv --html examples": "it is a directory",
    "sweep wine.csv --points wine.csv": "--points did not write it",
    "sweep wine.csv --points a.csv.gz": "plain CSV",
    "sweep wine.csv --points a --html a": "a path each",
}


@pytest.mark.parametrize("line", BAD | BEFORE_READING)
def test_bad_input_gets_one_message_and_changes_nothing(line, monkeypatch):
    if line in BEFORE_READING:
        monkeypatch.setattr(batch, "read_job", pytest.fail)
    before = {path: path.stat().st_mtime_ns for path in Path().rglob("*")}
    result = run(line)
    assert (result.exit_code, result.stdout, result.stderr.count("Error:")) == (2, "", 1)
    assert (BAD | BEFORE_READING)[line] in result.stderr
    assert {path: path.stat().st_mtime_ns for path in Path().rglob("*")} == before


def test_a_full_disk_gets_one_message_and_the_run_goes_on_later(monkeypatch):
    room = iter(range(9))

    def fsync(file):
        if next(room, None) is None:
            raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        result = run("sweep wine.csv --k 2:6 --out run")
    assert result.exit_code == 2
    assert re.fullmatch(r"Error: Cannot write run\S+: No space left on device.\n", result.stderr)
    assert answer("sweep wine.csv --k 2:6 --out run") == answer("sweep wine.csv --k 2:6")


def test_help_has_examples_and_loads_no_numpy():
    code = "import sys; from gpuclust.cli.main import main; main(['sweep', '--help'], standalone_mode=False); "
    shown = subprocess.check_output([sys.executable, "-c", code + "print('numpy' in sys.modules)"], cwd=ROOT, text=True)
    assert "gpuclust sweep wine.csv" in shown
    assert shown.endswith("False\n")


@pytest.mark.parametrize(("driver", "cure"), [(None, "cupy-cuda13x[ctk]"), (12040, "cupy-cuda12x"), (11080, "525")])
def test_doctor_without_a_gpu(monkeypatch, driver, cure):
    monkeypatch.setattr(probe, "get_driver_version", lambda: driver)
    monkeypatch.setattr(probe, "probe_device", lambda *_: ImportError("No module named 'cupy'"))
    found = answer("doctor --backend auto")
    assert (found["backend"], found["failures"]) == ("numpy", [])
    assert cure in found["gpu"]
    assert run("doctor --backend cuda").exit_code == 1
    assert run("sweep wine.csv --backend cuda").exit_code == 2


def test_doctor_finds_a_wrong_kernel(monkeypatch):
    monkeypatch.setattr(doctor, "VARIANTS", kernels.VARIANTS[:2])
    with emulated_cupy(fresh=True):
        found = answer("doctor --backend auto")
        assert (found["backend"], found["check"][:25]) == ("cuda", "passed on cuda: 2 kernels")
    with emulated_cupy(fresh=True):
        launch = emulator.run
        monkeypatch.setattr(
            emulator, "run", lambda code, name, *rest: name.startswith("tile<") or launch(code, name, *rest)
        )
        result = run("doctor --backend auto")
    assert result.exit_code == 1
    assert "disagrees with NumPy" in result.stdout


def test_a_pattern_may_name_a_column_and_goes_by_number():
    for k in 2, 3, 10:
        pandas.Series(np.arange(len(WINE)) % k).to_csv(f"k{k}.csv", index=False)
    rows = answer("score wine.csv --drop cultivar --labels k*.csv:0")["rows"]
    assert [row["n_clusters"] for row in rows] == [2, 3, 10]
    result = run("score wine.csv --labels k2.csv k3.csv")
    assert result.exit_code == 2
    assert "k3.csv is one argument too many" in result.stderr
