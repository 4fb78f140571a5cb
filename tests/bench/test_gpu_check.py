"""The GPU check's steps at toy size on the emulator, so that it works when it first meets a card."""

import json
import os
import subprocess
import sys
import time

import pytest
from support.targets import need

from bench import gpu_check
from bench.peers import is_installed

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="The GPU check runs on Linux.")

BENCHMARK = """
import sys
sys.path.insert(0, "tests")
from support.targets import running_on
from bench import gpu
plan = gpu.plan_cells
gpu.plan_cells = lambda n: (
    cell._replace(k=2 if cell.job == "sweep" else cell.k)
    for cell in plan(n)
    if cell.d in (27, 32) and cell.dtype == "float32" and cell.n < n
)
with running_on("emulated"):
    gpu.main(["--rows", "600", "--repeat-seconds", "0", "--torch-device", "cpu", *sys.argv[1:]])
"""
SMALL = ["tests/kernels/test_small_cases.py", "-k", "reduce_ranges"]
# It takes the real tool's options, and finds a race.
SANITIZER = """#!/bin/sh
[ "$1 $3 $4 $5 $6" = "--tool --error-exitcode 1 --report-api-errors no" ] || exit 2
tool=$2
shift 6
"$@" || exit
[ "$tool" = memcheck ] || { echo "========= RACECHECK SUMMARY: 1 hazard displayed"; exit 1; }
"""


def test_every_step_runs_and_is_recorded(emulated, tmp_path, monkeypatch):
    need("torch", is_installed("torch"), "PyTorch, the peer in the GPU benchmark, is not installed.")
    (tmp_path / "compute-sanitizer").write_text(SANITIZER)
    (tmp_path / "compute-sanitizer").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    plan = gpu_check.Plan("emulated", tests=SMALL, small_cases=SMALL, benchmark=["-c", BENCHMARK], processes=2)
    assert not gpu_check.check(plan, tmp_path / "record.json")

    record = json.loads((tmp_path / "record.json").read_text())
    assert (record["card"], record["passed"]) == ("Emulator on the CPU", False)
    outcomes = {step["step"]: step["outcome"] for step in record["steps"]}
    assert outcomes == dict.fromkeys(["tests 1/2", "tests 2/2", "memcheck", "benchmark"], "passed") | {
        "racecheck": "failed"
    }
    assert all("1 passed" in step["summary"][0] for step in record["steps"][:2])
    assert "1 hazard" in record["steps"][3]["summary"][-1]
    cells = record["cells"]
    assert {cell["job"] for cell in cells if "torch_seconds" in cell} == {
        "silhouette",
        "dunn",
        "pairwise",
        "k_distances",
    }
    assert all(cell.get("torch_difference", 0) < 0.01 for cell in cells if cell["data"] == "clustered")
    assert all(0 < cell["main_kernel_seconds"] <= cell["kernel_seconds"] and cell["launches"] for cell in cells)
    assert all(
        0 < cell["error"] < 1e-5 and cell["ordered_pairs_seconds"] for cell in cells if cell["job"] == "silhouette"
    )


def test_a_step_that_overruns_is_stopped_and_keeps_its_output():
    step = gpu_check._run("slow", ["sh", "-c", "echo 3 passed; sleep 60"], time.monotonic() + 1)
    assert (step["outcome"], step["summary"]) == ("timed out", ["3 passed"])


def test_the_suite_is_collected_on_a_machine_with_few_packages():
    absent = [
        "psutil",
        "tqdm",
        "torch",
        "polars",
        "pyarrow",
        "jax",
        "click",
        "matplotlib",
        "dask",
        "distributed",
    ]
    code = f"""
import sys, pytest
class Absent:
    def find_spec(name, *_):
        if name in {absent}:
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Absent)
sys.exit(pytest.main(["-qq", "--collect-only", "-m", "on_gpu", "-p", "no:cacheprovider", "tests"]))
"""
    run = subprocess.run([sys.executable, "-c", code], cwd=gpu_check.ROOT, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout


def test_without_a_gpu_it_says_so(monkeypatch):
    monkeypatch.setattr("gpuclust.backends.probe.probe_device", ImportError)
    monkeypatch.setattr("gpuclust.backends.probe.get_driver_version", lambda: None)
    monkeypatch.setattr("sys.argv", ["gpu_check"])
    with pytest.raises(SystemExit, match="no NVIDIA driver"):
        gpu_check.main()
