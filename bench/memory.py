"""The memory that a call takes beyond its input, measured in a process of its own. It needs Linux."""

import multiprocessing
import re
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np


def _megabytes(field: str) -> float:
    (kibibytes,) = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024 / 1e6


def _measure(function: Callable[..., Any], paths: list[Path]) -> dict[str, float]:
    arrays = [np.load(path) for path in paths]
    before, start = _megabytes("VmRSS"), time.perf_counter()
    function(*arrays)
    return {"seconds": round(time.perf_counter() - start, 3), "megabytes": round(_megabytes("VmHWM") - before)}


def peak_memory(function: Callable[..., Any], *arrays: np.ndarray) -> dict[str, float]:
    """The seconds of one call, and how far the resident memory rose above what it was with ``arrays`` loaded."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{place}.npy") for place in range(len(arrays))]
        for path, array in zip(paths, arrays, strict=True):
            np.save(path, array)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(_measure, function, paths).result()
