"""On a Linux machine with CUDA: run the GPU tests, compute-sanitizer and the benchmark, and record how each went.

It takes under 8 minutes, installs nothing and needs no network. The exit status is 1 unless every step passed.
"""

import argparse
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from bench.timing import RECORDS, describe_machine, write_record
from gpuclust.backends.choice import choose_backend
from gpuclust.backends.cpu.threads import default_threads
from gpuclust.backends.probe import get_driver_version

ROOT = Path(__file__).parents[1]
PACKAGES = ["numpy", "cupy", "cupy-cuda12x", "cupy-cuda13x", "torch", "cuml", "cuml-cu12", "cuml-cu13"]
SANITIZERS = ("memcheck", "racecheck")
# Seconds from the start by which each step must end. Time that one leaves unused goes to the next.
DEADLINES = {"tests": 220, "sanitizers": 280, "benchmark": 460}
# CuPy compiles hundreds of small kernels on a first run, and processes share that work through its cache.
MOST_TEST_PROCESSES = 8
KEPT_LINES = 60


class Plan(NamedTuple):
    """What the steps run. The tests of this file put an emulated GPU and toy sizes here."""

    target: str = "gpu"
    tests: Sequence[str] = ("tests",)
    small_cases: Sequence[str] = (
        "tests/kernels/test_small_cases.py",
        "tests/kernels/test_group_pairs.py::test_partial_tiles_in_any_thread_order",
    )
    benchmark: Sequence[str] = ("-m", "bench.gpu")
    processes: int = min(MOST_TEST_PROCESSES, default_threads())


def _run(name: str, command: Sequence[str], deadline: float, **settings: str) -> dict[str, Any]:
    start, environment = time.monotonic(), os.environ | settings | {"PYTHONUNBUFFERED": "1"}
    print(f"{name}: running", flush=True)
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as log:
        step = subprocess.Popen(command, cwd=ROOT, env=environment, stdout=log, stderr=log, start_new_session=True)
        try:
            outcome = "failed" if step.wait(deadline - start) else "passed"
        except subprocess.TimeoutExpired:
            outcome = "timed out"
        finally:
            # Its own children too, which would otherwise share the card with the benchmark.
            with suppress(ProcessLookupError):
                os.killpg(step.pid, signal.SIGKILL)
            step.wait()
        log.seek(0)
        lines = log.read().splitlines()
    print(*lines[-KEPT_LINES:], f"{name}: {outcome}", sep="\n", flush=True)
    summary = [line for line in lines if re.search(r"\d+ (passed|failed)|^(FAILED|ERROR) |SUMMARY", line)]
    return {"step": name, "outcome": outcome, "seconds": round(time.monotonic() - start), "summary": summary}


def _steps(plan: Plan, timings: Path) -> Iterator[dict[str, Any]]:
    start, cores = time.monotonic(), default_threads()
    pytest = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", "-m", f"on_{plan.target}"]
    settings = {"GPUCLUST_REQUIRE": "gpu,emulator", "OMP_NUM_THREADS": str(max(1, cores // plan.processes))}

    def test(number: int) -> dict[str, Any]:
        share, command = f"{number}/{plan.processes}", [*pytest, "--continue-on-collection-errors", *plan.tests]
        return _run(f"tests {share}", command, start + DEADLINES["tests"], GPUCLUST_SHARE=share, **settings)

    with ThreadPoolExecutor(plan.processes) as pool:
        yield from pool.map(test, range(1, plan.processes + 1))

    toolkit = Path(os.environ.get("CUDA_PATH", "/usr/local/cuda"), "bin")
    sanitizer = shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path=toolkit)

    def sanitize(tool: str) -> dict[str, Any]:
        if sanitizer is None:
            return {"step": tool, "outcome": "not run", "summary": ["compute-sanitizer is not on the PATH."]}
        # CuPy probes for features by calls that fail, and raises on any other failed call.
        options = ["--tool", tool, "--error-exitcode", "1", "--report-api-errors", "no"]
        return _run(
            tool, [sanitizer, *options, *pytest, *plan.small_cases], start + DEADLINES["sanitizers"], **settings
        )

    with ThreadPoolExecutor() as pool:
        yield from pool.map(sanitize, SANITIZERS)
    yield _run("benchmark", [sys.executable, *plan.benchmark, "--out", str(timings)], start + DEADLINES["benchmark"])


def check(plan: Plan, out: Path | None, commit: str | None = None) -> bool:
    """Run the steps, writing the record again after each. Return whether all of them passed."""
    import cupy

    card = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"].decode()
    out = out or RECORDS / f"{re.sub('[^a-z0-9]+', '-', card.lower())}.json"
    record = (
        {"card": card, "commit": commit, "driver": get_driver_version(), "passed": False}
        | describe_machine(PACKAGES)
        | {"steps": []}
    )
    with tempfile.TemporaryDirectory() as folder:
        timings = Path(folder, "timings.json")
        for step in _steps(plan, timings):
            record["steps"].append(step)
            write_record(out, record)
        record |= json.loads(timings.read_text()) if timings.exists() else {}
    record["passed"] = all(step["outcome"] == "passed" for step in record["steps"])
    write_record(out, record)
    print(f"{card}:", ", ".join("{step} {outcome}".format(**step) for step in record["steps"]), f"- recorded in {out}")
    return record["passed"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu_check", description=__doc__)
    parser.add_argument("--out", type=Path, help="the record; by default bench/records/NAME-OF-THE-CARD.json")
    parser.add_argument("--commit", help="the commit to record; by default that of the checkout")
    options = parser.parse_args()
    try:
        choose_backend("cuda", None)
    except RuntimeError as error:
        sys.exit(f"{error}\n{error.__cause__!r}")
    commit = options.commit or subprocess.check_output(["git", "describe", "--always", "--dirty"], cwd=ROOT, text=True)
    sys.exit(0 if check(Plan(), options.out, commit.strip()) else 1)


if __name__ == "__main__":
    main()
