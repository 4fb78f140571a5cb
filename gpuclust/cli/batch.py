"""`gpuclust score` and `gpuclust sweep`: from files to a printed report, and to more files."""

import importlib.util
import json
import math
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas

from gpuclust.cli.wording import in_options
from gpuclust.files import points as points_file
from gpuclust.files.job import Job, read_job
from gpuclust.files.layout import Dialect
from gpuclust.inputs.errors import counted, listed, printable
from gpuclust.inputs.metrics import read_metric
from gpuclust.plots.canvas import need_matplotlib
from gpuclust.runtime.config import config_context
from gpuclust.selection import page
from gpuclust.selection.display import TEXT_WIDTH
from gpuclust.selection.evaluate import evaluate
from gpuclust.selection.report import Report
from gpuclust.selection.sweep import sweep
from gpuclust.storage.atomic import refuse_unwritable, write_text
from gpuclust.storage.folder import MAIN, Folder

JSON_FORMAT = 1
MOST_COLUMNS = 40
CONNECTION_SECONDS = 10


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    if address is None:
        yield
        return
    if importlib.util.find_spec("distributed") is None:
        raise ModuleNotFoundError('--scheduler needs Dask. Install it by: pip install "dask[distributed]"')
    from distributed import Client

    with Client(address, timeout=CONNECTION_SECONDS, set_as_default=False) as client, config_context(client=client):
        yield


def _refuse_loss(path: Path, opening: str, option: str) -> None:
    """An earlier output of this option may be replaced, and nothing else."""
    refuse_unwritable(path)
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(opening)) not in (b"", opening.encode()):
                raise ValueError(f"{path} exists, and {option} did not write it. Remove it, or name another file.")


def _check_outputs(html: Path | None, points: Path | None, folder: Path | None) -> None:
    files = [each.resolve() for each in (html, points) if each]
    if len(set(files)) < len(files) or (folder and {folder.resolve(), folder.resolve() / MAIN} & set(files)):
        raise ValueError("--html, --points and --out need a path each.")
    if html:
        need_matplotlib()
        _refuse_loss(html, page.OPENING, "--html")
    if points:
        _refuse_loss(points, f"{points_file.OPENING}\n", "--points")
        if points.suffix.lower() in (".gz", ".bz2", ".xz", ".zip", ".parquet", ".npy", ".xlsx"):
            raise ValueError(f"--points writes plain CSV, which the name {points} belies.")
    if folder and Folder(folder).head() is None:
        refuse_unwritable(folder, is_folder=True)


def _plain(value: Any) -> Any:
    """JSON has no NaN, which is null, and no infinity, which is text that parsers of floats take."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and math.isinf(value):
        return json.dumps(value)
    return None if pandas.api.types.is_scalar(value) and pandas.isna(value) else value


def _as_json(report: Report, job: Job) -> str:
    rows = report.table.reset_index().astype(object).to_dict("records")
    answer = {
        "format": JSON_FORMAT,
        "rows": [{key: _plain(value) for key, value in row.items()} for row in rows],
        "best": report.choices.get(report.rule),
        "rule": report.rule,
        "choices": report.choices,
        "near_ties": report.near_ties,
        "remarks": list(map(in_options, report.remarks)),
        "settings": {key: _plain(value) for key, value in report.settings.items()},
        "input": {"file": str(job.paths[0]), "columns": job.used, "left_out": job.left_out, "remarks": job.remarks},
    }
    return json.dumps(answer, allow_nan=False)


def _on_input(job: Job) -> Iterator[str]:
    yield "; ".join([f"Read {job.paths[0]}", *job.remarks]) + "."
    if job.used:
        yield f"Used {counted(len(job.used), 'column')}: {listed(job.used, MOST_COLUMNS)}."
    if job.left_out:
        yield f"Left out: {listed(job.left_out, MOST_COLUMNS)}."


def run(
    methods: list[str] | None,
    *,
    file: Path,
    labels: Sequence[str] = (),
    truth: str | None,
    columns: Sequence[str],
    drop: Sequence[str],
    noise: Any,
    as_json: bool,
    html: Path | None,
    points: Path | None,
    **options: Any,
) -> None:
    """Without ``methods``, score ``labels``. The other ``options`` that are set go to the library."""
    dialect = Dialect(*map(options.pop, Dialect._fields))
    options = {key: value for key, value in options.items() if value is not None}
    if "p" in options and options["metric"] != "minkowski":
        raise ValueError("--p is the power of --metric minkowski, and of no other.")
    allow_nan = read_metric(options["metric"]).ensure_all_finite is not True
    _check_outputs(html, points, options.get("checkpoint"))
    job = read_job(file, dialect, labels, truth, columns, drop, noise, allow_nan=allow_nan)
    for path in {each.resolve() for each in job.paths} & {each.resolve() for each in (html, points) if each}:
        raise ValueError(f"{path} is read by this command, and so cannot be written by it. Name another file.")
    options |= {"truth": job.truth, "noise": noise}
    report = evaluate(job.X, job.labelings, **options) if methods is None else sweep(job.X, methods, **options)

    summary = report._summary(is_short=False)
    summary = summary._replace(lines=list(map(in_options, summary.lines)))
    preface = [textwrap.fill(printable(line), TEXT_WIDTH, subsequent_indent="  ") for line in _on_input(job)]
    # The answer comes first, so that it is not lost if a file cannot be written.
    click.echo(_as_json(report, job) if as_json else "\n".join([*preface, "", summary.text()]))
    if html:
        write_text(html, report._page(summary._replace(lines=[*summary.lines, *_on_input(job)])))
    if points:
        points_file.write_points(points, report.candidates if methods is None else [report.best()])
