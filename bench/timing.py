"""Timing a call, and recording figures with the machine that gave them."""

import datetime
import json
import platform
import re
import time
from collections.abc import Callable, Iterable
from importlib import metadata
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_info

import gpuclust

RECORDS = Path(__file__).with_name("records")
MOST_RUNS = 7


def best_time(call: Callable[[], Any], patience: float) -> tuple[float, Any]:
    """The least seconds that ``call`` takes, and its result. It is run again until ``patience`` seconds are spent."""
    times: list[float] = []
    result = None
    while not times or (sum(times) < patience and len(times) < MOST_RUNS):
        del result  # A large one would otherwise be in memory twice.
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), result


def describe_machine(packages: Iterable[str]) -> dict[str, Any]:
    """Today's date, the processor, and the versions of those of ``packages`` that are installed."""
    cpu_info = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    model = re.search(r"model name\s*: (.*)", cpu_info)
    installed = {package.name.lower().replace("_", "-"): package.version for package in metadata.distributions()}
    return {
        "date": datetime.date.today().isoformat(),
        "cpu": model[1] if model else platform.processor(),
        "vectors": next((name for name in ("avx512f", "avx2", "asimd") if name in cpu_info), None),
        "blas_kernels": sorted(
            {each.get("architecture", each["internal_api"]) for each in threadpool_info() if each["user_api"] == "blas"}
        ),
        "versions": {"python": platform.python_version(), "gpuclust": gpuclust.__version__}
        | {name: installed[name] for name in packages if name in installed},
    }


def write_record(path: Path, record: dict[str, Any]) -> None:
    """Write JSON with a line for each row of a table, so that a new run gives a readable diff."""
    text = re.sub(r"\{[^{}\[\]]*\}", lambda flat: re.sub(r"\n\s*", " ", flat[0]), json.dumps(record, indent=1))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text + "\n", encoding="utf-8")
