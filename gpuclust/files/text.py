"""CSV and its kin. pandas decompresses, decodes and splits them."""

import csv
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas
import pyarrow
import pyarrow.compute as pc

from gpuclust.files.columns import Column, Columns, is_text, trimmed
from gpuclust.files.layout import Dialect, find_layout
from gpuclust.files.limits import MAX_COLUMNS, check_column_count
from gpuclust.files.separators import ONE_COLUMN, SEPARATORS, find_separator, split
from gpuclust.inputs.errors import counted

HEAD_LINES = 120
# This many lines are read before the others, so that a table that is too wide is rejected after little input.
FIRST_LINES = 3


def _read_head(read: Callable[..., Any], dialect: Dialect, name: str) -> list[str]:
    for line_count in FIRST_LINES, HEAD_LINES:
        head = read(sep=ONE_COLUMN, names=[0], nrows=line_count, quoting=csv.QUOTE_NONE, dtype=object, na_filter=False)
        lines = head[0].tolist()
        longest = max(lines, key=len, default="")
        if max(map(longest.count, dialect.separator or SEPARATORS)) >= MAX_COLUMNS:
            separator = dialect.separator or find_separator(lines[-FIRST_LINES:], dialect.decimal, has_phrases=False)
            check_column_count(max(map(len, split(lines[-FIRST_LINES:], separator))), name)
    return lines


def read_text(path: Path, dialect: Dialect, wanted: Collection[str], as_text: Collection[str] | None) -> Columns:
    """The columns named in ``as_text``, or all if that is None, are kept as they are written. Names are casefolded."""
    read = partial(
        pandas.read_csv, path, header=None, index_col=False, skip_blank_lines=False, encoding=dialect.encoding
    )
    lines = _read_head(read, dialect, str(path))
    layout = find_layout(lines, dialect, wanted, str(path), are_labels=as_text is None)
    check_column_count(layout.widest, str(path))
    names = layout.names or list(map(str, range(layout.width)))
    frame = read(
        sep=r"\s+" if layout.separator == " " else layout.separator,
        decimal="." if layout.decimal == layout.separator else layout.decimal,
        names=range(layout.widest),
        skiprows=layout.start,
        skipinitialspace=True,
        keep_default_na=False,
        na_values=[""],
        low_memory=False,
        dtype={place: "string" for place, name in enumerate(names) if as_text is None or name.casefold() in as_text},
        dtype_backend="numpy_nullable",
    )
    arrays = [pyarrow.array(each.astype("string") if each.dtype == object else each) for _, each in frame.items()]
    arrays = [trimmed(each) if is_text(each) else each for each in arrays]
    # pandas writes an empty cell as "" where a row has no other.
    is_filled = np.full(len(frame), layout.width == 1 and '""' in lines)
    swallowed = (
        "(?s)\\n.*\\t" if layout.separator == "\t" else rf"(\n-?[0-9][0-9.,]*[{layout.separator}][^ \n][^\n]*){{2}}"
    )
    for place, cells in enumerate(arrays):
        if place >= layout.width and cells.null_count < len(cells):
            line = layout.start + 1 + int(np.asarray(cells.is_valid()).argmax())
            raise ValueError(f"{path}, line {line}, has more cells than the table's {layout.width}. Mend it.")
        is_filled |= np.asarray(cells.is_valid())
        # A stray quotation mark swallows the rows up to the next one.
        if is_text(cells) and pc.any(has_rows := pc.match_substring_regex(cells, swallowed)).as_py():
            line = layout.start + 1 + pc.index(has_rows, True).as_py()
            raise ValueError(f"{path}, line {line}, opens a quotation that takes in other rows. Close it or remove it.")
    if not is_filled.any():
        raise ValueError(f"{path} has a header but no rows.")
    kept = arrays if is_filled.all() else [cells.filter(is_filled) for cells in arrays]
    above, blank = layout.start - (layout.names is not None), int((~is_filled).sum())
    return Columns(
        str(path),
        list(map(Column, names, kept)),
        lines=layout.start + 1 + np.flatnonzero(is_filled),
        decimal=layout.decimal,
        is_decimal_given=dialect.decimal is not None,
        has_header=layout.names is not None,
        remarks=[f"skipped {counted(above, 'line')} above the table"] * (above > 0)
        + [f"skipped {counted(blank, 'empty row')}"] * (blank > 0)
        + ["no header, so columns go by their position from 0"] * (layout.names is None),
    )
