"""Each row's silhouette, as a CSV file."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas

from gpuclust.selection.candidate import Candidate
from gpuclust.storage.atomic import replacing

OPENING = "row,label,silhouette,a,b,neighbor,labeling"


def as_cell(value: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    is_formula = isinstance(value, str) and re.match(r"\s*[=+@\-\uff1d\uff0b\uff20\uff0d]|[\t\r]", value)
    return f"'{value}" if is_formula and not re.fullmatch(r"-[0-9]+(\.[0-9]+)?", value) else value


def _as_cells(labels: "pandas.Series") -> Any:
    codes, names = pandas.factorize(labels)
    return np.fromiter(map(as_cell, names), object, len(names))[codes]


def write_points(path: Path, candidates: Sequence[Candidate]) -> None:
    """One labeling after another. A row without a silhouette, as in a sampled run, still has its label."""
    with replacing(path) as file:
        file.write(f"{OPENING}\n".encode())
        for candidate in candidates:
            frame = pandas.DataFrame({"label": _as_cells(pandas.Series(candidate.labels))})
            scored = pandas.DataFrame(columns=["label", "silhouette", "a", "b", "neighbor"])
            if not candidate._fitted().is_degenerate:
                scored = candidate.silhouette().to_frame()
                scored["neighbor"] = _as_cells(scored["neighbor"])
            frame = frame.join(scored.drop(columns="label")).assign(labeling=as_cell(candidate.name))
            # Quoted, text stays in one cell where the separator is taken to be a semicolon.
            frame.to_csv(file, header=False, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
