"""The commands and their options. Nothing else is imported until one runs, which keeps the help quick."""

import codecs
import io
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from gpuclust.cli.values import Numbers, read_noise
from gpuclust.cli.wording import in_options
from gpuclust.version import __version__

SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


class Refusal(click.ClickException):
    exit_code = 2


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: click.echo(f"Warning: {in_options(str(message))}", err=True)
            try:
                return super().invoke(ctx)
            except (BrokenPipeError, click.Abort, click.exceptions.Exit):
                raise
            except (ValueError, OSError, MemoryError, ImportError, RuntimeError) as error:
                raise Refusal(in_options(getattr(error, "strerror", None) or str(error))) from None


def _encoding(ctx: click.Context, param: click.Parameter, name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise click.BadParameter(f"{name} is no text encoding.") from None
    return codecs.lookup(name).name


def _separator(ctx: click.Context, param: click.Parameter, given: str | None) -> str | None:
    if given is not None and (len(given := SEPARATOR_NAMES.get(given, given)) != 1 or not given.isascii()):
        raise click.BadParameter("it must be one ASCII character, or tab, or space.")
    return given


def _split(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> list[str] | None:
    return [name.strip() for each in given for name in each.split(",")] or None


PATH = click.Path(path_type=Path)
BACKEND = click.option("--backend", type=click.Choice(["auto", "numpy", "cuda"]), help="Default: a GPU if one works.")
AS_JSON = click.option("--json", "as_json", is_flag=True, help="Print one JSON object instead.")
SHARED = (
    click.argument("file", type=PATH),
    click.option("--truth", metavar="COLUMN_OR_FILE", help="The true classes. They add purity, ARI and NMI."),
    click.option("--columns", metavar="A,B", multiple=True, help="The features. Default: every column of numbers."),
    click.option("--drop", metavar="A,B", multiple=True, help="Columns that are no features."),
    click.option("--standardize", is_flag=True, help="Bring each feature to mean 0 and deviation 1."),
    click.option("--metric", default="euclidean", metavar="NAME", help="euclidean (default), cosine, manhattan, ..."),
    click.option("--p", type=float, help="The power of the minkowski metric."),
    click.option("--indices", metavar="A,B", multiple=True, callback=_split, help="Such as silhouette,dunn,dbcv,gap."),
    click.option("--sample-size", type=int, metavar="ROWS", help="Estimate the silhouette from this many rows."),
    click.option("--tolerance", type=float, help="Or from enough for a 95% interval of this half-width."),
    click.option("--noise", default="-1", type=read_noise, metavar="LABEL", help="The label of noise: -1, or none."),
    click.option("--seed", "random_state", type=int, default=0, help="Seeds every random choice. Default: 0."),
    BACKEND,
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster, such as tcp://head:8786."),
    AS_JSON,
    click.option("--html", type=PATH, metavar="OUT.html", help="Write a self-contained report with plots."),
    click.option("--points", type=PATH, metavar="OUT.csv", help="Write each row's label and silhouette."),
    click.option("--out", "checkpoint", type=PATH, metavar="DIR", help="Save the run there, or resume it."),
    click.option("--header/--no-header", default=None, help="For a text file that leaves it open."),
    click.option("--separator", metavar="CHARACTER", callback=_separator, help="Likewise. Also tab or space."),
    click.option("--decimal", type=click.Choice([".", ","]), help="Likewise."),
    click.option("--encoding", default="utf-8", metavar="NAME", callback=_encoding, help="Default: utf-8."),
)


def shared_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(SHARED):
        command = option(command)
    return command


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="gpuclust")
def main() -> None:
    """Tell how good a clustering is, and which of many is best.

    \b
    Examples:
      gpuclust sweep wine.csv --standardize --truth cultivar
      gpuclust score cells.parquet --labels leiden --html report.html
      gpuclust doctor
    """


@main.command(context_settings={"allow_extra_args": True})
@click.option("--labels", metavar="COLUMN_OR_FILE", multiple=True, required=True, help="Repeat it to compare several.")
@shared_options
def score(**options: Any) -> None:
    """Score labelings that you already have.

    FILE is CSV or TSV (compressed or not), Parquet, .npy or sparse .npz. Labels are a column of it, a file of their
    own, FILE:COLUMN, or a quoted pattern such as 'labels/*.npy'.

    \b
    Examples:
      gpuclust score wine.csv --labels cultivar --standardize
      gpuclust score X.npy --labels a.npy --labels b.npy --json
      gpuclust score texts.parquet --labels topic --metric cosine --points rows.csv
    """
    if extra := click.get_current_context().args:
        raise click.UsageError(
            f"{extra[0]} is one argument too many. Repeat --labels for each file, or put a pattern in quotes."
        )
    from gpuclust.cli.batch import connected, run

    with connected(options.pop("scheduler")):
        run(None, **options)


@main.command()
@click.option(
    "--method",
    metavar="A,B",
    multiple=True,
    callback=_split,
    help="kmeans (default), single, complete, average, ward, dbscan or hdbscan.",
)
@click.option("--k", type=Numbers(int), help="Numbers of clusters, as 2,3,5 or 2:20 (default), which includes 20.")
@click.option("--height", type=Numbers(float), help="Heights at which to cut a tree.")
@click.option("--eps", type=Numbers(float), help="For dbscan, as 0.2,0.3 or 0.1:0.5:0.1. Default: around the knee.")
@click.option("--min-samples", type=Numbers(int), help="For dbscan and hdbscan.")
@click.option("--min-cluster-size", type=Numbers(int), help="For hdbscan.")
@click.option("--n-init", type=Numbers(int), help="Restarts of kmeans.")
@shared_options
def sweep(method: list[str] | None, **options: Any) -> None:
    """Cluster over a grid, and recommend one result.

    FILE is CSV or TSV (compressed or not), Parquet, .npy or sparse .npz.

    \b
    Examples:
      gpuclust sweep wine.csv --standardize --truth cultivar --html report.html
      gpuclust sweep X.npy --method kmeans,ward --k 2:64 --out runs/first
      gpuclust sweep places.csv --columns x,y --method dbscan --points labels.csv
    """
    from gpuclust.cli.batch import connected, run

    with connected(options.pop("scheduler")):
        run(method or ["kmeans"], **options)


@main.command()
@BACKEND
@AS_JSON
def doctor(backend: str | None, as_json: bool) -> None:
    """Show which backend will run and why, and check it.

    It exits with 1 if a check fails, or if --backend cuda cannot run.

    \b
    Examples:
      gpuclust doctor
      gpuclust doctor --backend cuda && gpuclust sweep X.npy
    """
    from gpuclust.cli.doctor import examine

    sys.exit(examine(backend, as_json))
