"""The command line, as whole processes, beside the same work done from Python."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas

from bench import data
from bench.table import Cell, Target, cells_of

READERS = {"npy": "numpy.load('X.npy')", "parquet": "pandas.read_parquet('X.parquet')"}
JOBS = {
    "sample_size=2000": "--sample-size 2000",
    "metric='cosine', indices='silhouette'": "--metric cosine --indices silhouette",
}


def printed(folder: str | None, *arguments: str) -> str:
    return subprocess.check_output([sys.executable, *arguments], cwd=folder, text=True)


def by_command(folder: str, *arguments: str) -> list[float]:
    rows = json.loads(printed(folder, "-m", "gpuclust", *arguments, "--json", "--backend", "numpy"))["rows"]
    return [row["silhouette"] for row in rows]


def by_script(folder: str, code: str) -> float:
    return float(printed(folder, "-c", f"import numpy, pandas; {code}"))


def start_up(rows: int) -> Iterator[Cell]:
    yield (
        {"agreement": None},
        lambda: len(printed(None, "-m", "gpuclust", "--help")),
        {"import numpy": lambda: len(printed(None, "-c", "import numpy"))},
    )


def files(rows: int) -> Iterator[Cell]:
    """The silhouette is sampled or in closed form, so that reading the file is a large share of the time."""
    cell, X, labels = data.labelled("clustered", rows * 100 // 3, 32, 100, "float32")
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "X.npy"), X)
        np.save(Path(folder, "labels.npy"), labels)
        pandas.DataFrame(X).rename(columns=str).to_parquet(Path(folder, "X.parquet"))
        for suffix, reader in READERS.items():
            for keywords, options in JOBS.items():
                call = f"gpuclust.evaluate({reader}, numpy.load('labels.npy'), {keywords}, backend='numpy')"
                yield (
                    cell | {"file": suffix, "call": keywords},
                    partial(by_command, folder, "score", f"X.{suffix}", "--labels", "labels.npy", *options.split()),
                    {"Python": partial(by_script, folder, f"import gpuclust; print({call}.table.silhouette.mean())")},
                )


RACES, PEAKS = (start_up, files), ()
TARGETS = [
    Target("--help within 2x of importing NumPy", cells_of("start_up"), 0.5),
    Target("a file within 1.2x of the call from Python", cells_of("files"), 0.833),
]
