"""The CPU benchmark at toy size. Nothing here depends on how long anything takes."""

import json
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.cluster import hierarchy

from bench import commands, cpu, many_labelings, memory, one_labeling, peers, table
from bench.table import Target, race, summarise


@pytest.fixture
def uninstall_peers(monkeypatch):
    """Make every optional module appear to be missing."""
    monkeypatch.setattr(peers, "is_installed", lambda module: False)
    for module in ("fastcluster", "genieclust", "hdbscan"):
        monkeypatch.setitem(sys.modules, module, None)
    peers.print_skip_message.cache_clear()


def find_skipped_modules(output):
    return sorted(re.findall(r"^Skipped: the measurements that need (\w+), which is not installed", output, re.M))


@pytest.mark.skipif(sys.platform != "linux", reason="The benchmark reads memory from /proc.")
@pytest.mark.usefixtures("uninstall_peers")
def test_a_run_writes_its_record(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(one_labeling, "DTYPES", ("float32",))
    monkeypatch.setattr(many_labelings, "SWEPT", range(2, 8))
    monkeypatch.setattr(many_labelings, "WIDTHS", (32,))
    # A process for each measurement would be most of this test's time.
    monkeypatch.setattr(memory, "ProcessPoolExecutor", lambda workers, context: ThreadPoolExecutor(workers))
    monkeypatch.setattr(commands, "READERS", {"parquet": commands.READERS["parquet"]})
    monkeypatch.setattr(commands, "JOBS", {"sample_size=500": "--sample-size 500"})
    cpu.main(["--rows", "300", "--patience", "0", "--out", str(tmp_path)])
    records = {path.stem.removeprefix("cpu-"): json.loads(path.read_text()) for path in tmp_path.iterdir()}
    assert set(records) == {*cpu.RACES, *cpu.PEAKS} - {"dunn", "dbcv", "ward_linkage", "dask_scaling", "dask_traffic"}
    expected = "distributed fastcluster genieclust hdbscan polars pyarrow pykeops scib_metrics torch"
    assert find_skipped_modules(capsys.readouterr().out) == expected.split()
    assert {row["peer"] for row in records["single_linkage"]["cells"]} == {"SciPy"}
    assert records["euclidean"]["summary"][0]["cells"] == 18
    assert all(row["megabytes"] >= 0 for row in records["memory"]["cells"])


@pytest.mark.skipif(sys.platform != "linux", reason="The benchmark reads memory from /proc.")
def test_memory_is_counted_beyond_the_input():
    assert 35 < memory.peak_memory(np.negative, np.ones(5 * 10**6))["megabytes"] < 50


def test_a_peer_that_does_another_job_is_refused():
    with pytest.raises(AssertionError, match=r"other gives 0\.6"):
        race({}, lambda: 0.5, {"other": lambda: 0.6}, patience=0)


def test_an_installed_peer_is_timed_without_a_skip_message(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(peers, "is_installed", lambda module: True)
    fake_fastcluster = SimpleNamespace(linkage=hierarchy.linkage, linkage_vector=hierarchy.linkage)
    monkeypatch.setitem(sys.modules, "fastcluster", fake_fastcluster)
    peers.print_skip_message.cache_clear()
    cpu.main(["--jobs", "single_linkage", "--rows", "50", "--patience", "0", "--out", str(tmp_path)])
    cells = json.loads((tmp_path / "cpu-single_linkage.json").read_text())["cells"]
    assert {cell["peer"] for cell in cells} == {"SciPy", "fastcluster"}
    assert find_skipped_modules(capsys.readouterr().out) == []


def test_rounds_are_interleaved_and_the_minimum_times_count(monkeypatch):
    durations = iter([4, 9, 2, 8, 3, 6])
    monkeypatch.setattr(table, "best_time", lambda call, patience: (next(durations), call()))
    (row,) = race({"rounds": 3}, lambda: 0.5, {"other": lambda: 0.5}, patience=0)
    assert (row["seconds"], row["peer_seconds"], row["ratio"]) == (2, 6, 3)


def test_a_target_is_missed_by_its_worst_cell():
    (line,) = summarise([{"ratio": 1.0}, {"ratio": 100.0}], [Target("all", bool, 2)])
    assert (line["geometric_mean"], line["worst"], line["met"]) == (10, 1, False)


@pytest.mark.usefixtures("uninstall_peers")
def test_every_feature_gets_a_ratio(tmp_path, monkeypatch, capsys):
    from bench import everything, fresh_data

    monkeypatch.setattr(fresh_data, "MAKERS", {"heavy_tails": fresh_data.heavy_tails})
    everything.main(["--rows", "60", "--patience", "0", "--only", "^(?!command)", "--out", str(tmp_path / "all.json")])
    cells = json.loads((tmp_path / "all.json").read_text())["cells"]
    assert {"silhouette_score", "metric hamming", "input sparse", "sweep dbscan"} <= {cell["job"] for cell in cells}
    assert {cell["peer"] for cell in cells if cell["job"].startswith("linkage")} == {"SciPy"}
    expected = "fastcluster genieclust hdbscan polars sentence_transformers torch"
    assert find_skipped_modules(capsys.readouterr().out) == expected.split()


@pytest.mark.usefixtures("uninstall_peers")
def test_jobs_without_a_peer_write_no_record(tmp_path, monkeypatch, capsys):
    from bench import everything, fresh_data

    monkeypatch.setattr(fresh_data, "MAKERS", {"heavy_tails": fresh_data.heavy_tails})
    everything.main(["--rows", "60", "--only", "dunn", "--out", str(tmp_path / "all.json")])
    assert "No job that matches --only 'dunn' has an installed peer" in capsys.readouterr().out
    assert list(tmp_path.iterdir()) == []
