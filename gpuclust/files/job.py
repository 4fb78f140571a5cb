"""A data file and its labels, from columns or from files of their own."""

import re
from collections import Counter
from collections.abc import Sequence
from glob import glob
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow
import pyarrow.compute as pc

from gpuclust.files.columns import Column, Columns
from gpuclust.files.features import is_consecutive, is_distinct, is_row_number, read_features
from gpuclust.files.formats import columns_of_array, in_natural_order, read_file
from gpuclust.files.layout import Dialect, OpenHeaderError
from gpuclust.files.totals import check_data_rows
from gpuclust.inputs.errors import counted, listed
from gpuclust.runtime.workspace import HostArray

HEADINGS = re.compile(r"(?i)(labels?|cluster|class|group|type|target|truth|y)")


class Job(NamedTuple):
    X: Any
    labelings: dict[str, HostArray]
    truth: HostArray | None
    used: list[str]
    """The columns that are features; none for an array that is taken whole."""
    left_out: list[str]
    remarks: list[str]
    paths: list[Path]
    """Every file that was read."""


def _missing(file: Columns, name: str, what: str = "") -> ValueError:
    names = listed(repr(column.name) for column in file.columns)
    return ValueError(f"{file.name} has no column {name!r}{what}. Its columns are {names}.")


def _named(file: Columns, given: Sequence[str]) -> list[Column]:
    """Each of ``given`` is a name, or several with commas between them."""
    names = [name.strip() for each in given for name in ([each] if file.find(each) else each.split(","))]
    for name in names:
        if file.find(name) is None:
            raise _missing(file, name)
    return [column for name in names if (column := file.find(name))]


def _spellings(given: Sequence[str]) -> set[str]:
    """Every column name that ``given`` could mean."""
    return {name.strip().casefold() for each in given for name in (each, each.rpartition(":")[2], *each.split(","))}


def _matching(given: str) -> list[str]:
    """A pattern stands for the files that match it, each with its :COLUMN if it has one."""
    for pattern in given, given.rpartition(":")[0]:
        if "*" in pattern and (paths := glob(pattern)):
            return [path + given.removeprefix(pattern) for path in sorted(paths, key=in_natural_order)]
    return [given]


def _refuse_other_order(data: Columns, labels: Columns, key: Column) -> None:
    if ours := data.find(key.name):
        one, other = (each.cells.cast(pyarrow.string()) for each in (ours, key))
        if not np.array_equal(one, other) and pc.all(pc.is_in(other, one)).as_py():
            raise ValueError(
                f"{data.name} and {labels.name} have the same keys in column {key.name!r}, in a different order. "
                "Labels go by position, so sort both alike."
            )


class _Reader:
    def __init__(self, path: Path, dialect: Dialect, wanted: Sequence[str], labels: Sequence[str]) -> None:
        self.paths, self.roles, self._dialect = [path], dict[str, str](), dialect
        self.data = read_file(path, dialect, _spellings([*wanted, *labels]), _spellings(labels))
        is_dense = isinstance(self.data, np.ndarray)
        if wanted or (is_dense and any(each.isdecimal() for each in labels)):
            self.data = self.data if isinstance(self.data, Columns) else columns_of_array(self.data, str(path))
        shape = (len(self.data),) if isinstance(self.data, Columns) else self.data.shape
        self.n_rows = shape[0] if shape else 0

    def _label_file(self, path: Path, column: str | None, noise: Any) -> Columns:
        """The number of rows settles a header that the cells leave open, but never makes a label a name."""

        def read(header: bool | None) -> Any:
            dialect = Dialect(decimal=".", header=header, encoding=self._dialect.encoding)
            return read_file(path, dialect, _spellings([column] if column else []), None)

        try:
            file = read(None)
        except OpenHeaderError:
            return file if len(file := read(False)) == self.n_rows else read(True)
        if not isinstance(file, Columns):
            is_across = file.ndim == 2 and file.shape[0] != self.n_rows == file.shape[1]
            return columns_of_array(file.T if is_across else file, str(path))
        if file.lines is None or len(file) == self.n_rows or len(other := read(not file.has_header)) != self.n_rows:
            return file
        if not file.has_header:
            return other if column is not None and other.find(column) else file
        names = [each.name for each in file.columns]
        are_words = all(file.kind_of(each) == "text" for each in file.columns) and not any(
            map(HEADINGS.fullmatch, names)
        )
        return other if are_words or str(noise) in names else file

    def _from_file(self, path: Path, column: str | None, noise: Any) -> dict[str, HostArray]:
        self.paths.append(path)
        file = self._label_file(path, column, noise)
        if len(file) != self.n_rows:
            is_pandas = len(file) == self.n_rows + 1 and not file.has_header and file.columns[0].cells[0].as_py() == "0"
            hint = f" If its first line is the column name 0, add :0, as in {path}:0." if is_pandas else ""
            raise ValueError(f"{self.paths[0]} has {counted(self.n_rows, 'row')}, but {path} has {len(file):,}.{hint}")
        keys = [each for each in file.columns if len(file.columns) > 1 and is_distinct(each)]
        for key in keys if isinstance(self.data, Columns) else ():
            _refuse_other_order(self.data, file, key)
        if column is not None:
            return {f"{path.name}:{each.name}": file.labels(each, noise) for each in _named(file, [column])}
        unwanted = [
            each
            for each in file.columns
            if is_row_number(file, each) or is_consecutive(file, each) or file.kind_of(each) == "empty"
        ]
        found = [each for each in file.columns if not any(each is other for other in keys + unwanted)] or file.columns
        if len(found) == 1:
            return {path.name: file.labels(found[0], noise)}
        return {f"{path.name}:{each.name}": file.labels(each, noise) for each in _named(file, [c.name for c in found])}

    def labels(self, given: str, role: str, noise: Any) -> dict[str, HostArray]:
        """``given`` is a column or several, a file, or FILE:COLUMN."""
        data, (front, _, column) = self.data, given.rpartition(":")
        if isinstance(data, Columns) and (data.find(given) or all(data.find(each) for each in given.split(","))):
            columns = _named(data, [given])
            self.roles |= dict.fromkeys((each.name for each in columns), role)
            return {each.name: data.labels(each, noise) for each in columns}
        if Path(given).exists():
            return self._from_file(Path(given), None, noise)
        if front and Path(front).exists():
            if isinstance(data, Columns) and Path(front).samefile(self.paths[0]):
                return self.labels(column, role, noise)
            return self._from_file(Path(front), column, noise)
        if isinstance(data, Columns):
            raise _missing(data, given, ", and there is no such file")
        raise ValueError(f"There is no file {given}, and {self.paths[0]} has no named columns.")


def _assemble_job(
    reader: _Reader,
    labels: Sequence[str],
    truth: str | None,
    columns: Sequence[str],
    drop: Sequence[str],
    noise: Any,
    allow_nan: bool,
) -> Job:
    labels = [each for given in labels for each in _matching(given)]
    found = [
        (given, *each) for given in dict.fromkeys(labels) for each in reader.labels(given, "labels", noise).items()
    ]
    counts = Counter(name for _, name, _ in found)
    # Files of one name in several folders go by their paths.
    labelings = {name if counts[name] == 1 else str(Path(given).parent / name): each for given, name, each in found}
    classes, *others = [None] if truth is None else reader.labels(truth, "truth", None).values()
    if others:
        raise ValueError(f"--truth {truth} gives {1 + len(others)} columns. Name one, as COLUMN or FILE:COLUMN.")
    file = reader.data
    if not isinstance(file, Columns):
        return Job(file, labelings, classes, [], [], [], reader.paths)
    roles = dict.fromkeys((column.name for column in _named(file, drop)), "dropped") | reader.roles
    X, used, left_out = read_features(file, _named(file, columns), roles, allow_nan=allow_nan)
    return Job(X, labelings, classes, used, left_out, file.remarks, reader.paths)


def read_job(
    path: Path,
    dialect: Dialect,
    labels: Sequence[str],
    truth: str | None,
    columns: Sequence[str],
    drop: Sequence[str],
    noise: Any,
    *,
    allow_nan: bool = False,
) -> Job:
    """Read the features and labels. With ``allow_nan``, an empty or missing cell of a feature becomes NaN."""
    reader = _Reader(path, dialect, [*columns, *drop], [*labels, *([truth] if truth else [])])
    try:
        return _assemble_job(reader, labels, truth, columns, drop, noise, allow_nan)
    except ValueError:
        # A row of totals or units first shows as a bad cell, an empty label or a label file of another length.
        if isinstance(file := reader.data, Columns):
            dropped_names = _spellings(drop)
            selected = _named(file, columns) or [c for c in file.columns if c.name.casefold() not in dropped_names]
            check_data_rows(file, [column for column in selected if file.kind_of(column) == "numbers"])
        raise
