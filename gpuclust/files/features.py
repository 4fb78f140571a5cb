"""Which of a file's columns are features."""

import re
import shlex
from collections.abc import Collection, Sequence
from itertools import takewhile
from typing import Any

import numpy as np
import pandas
import pyarrow
import pyarrow.compute as pc

from gpuclust.files.columns import Column, Columns
from gpuclust.files.totals import refuse_totals
from gpuclust.inputs.containers import side_by_side

# What pandas, R and the readers of their files call a column of row numbers.
ROW_NUMBERS = re.compile(r"Unnamed: ?\d+(\.\d+)?|__index_level_\d+__|\.\.\.1")
KEY_NAMES = re.compile(
    r"(?i:(.*[ _.-])?id|index|idx|row[ _.]?(names?|number|nr|index)?|#|level_0)|(.*[ _-])?[Nn](o\.|r\.?)|.*[a-z]I[Dd]"
)
# This may count the answers "no", and so is a key only if it ascends.
DOUBTFUL_NAMES = re.compile(r"(.*[ _-])?[Nn]o")
# These mean row numbers if the values are consecutive, and may otherwise be measurements. R renames an unnamed column
# to X, and SAS writes Obs.
COUNTER_NAMES = re.compile(
    r"X(\.\d+)?|Unnamed\.\.\d+|№|(?i:"
    r"(row|line|obs|observation|record|case|sample|subject|participant|patient|respondent|serial|seq|entry|item)"
    r"[ _.-]?(id|no\.?|num|number|#)?|(s|sl|sr)?[ _.]*no\.?|rn|key|pk|(id|index)[ _.-].*|"
    r"(user|customer|client|person|employee|student|order|product|object|unique|u|f)id)"
)
# Under any other name, fewer consecutive numbers than this are taken for a measurement.
LEAST_ROW_NUMBERS = 8
DATE_NAMES = re.compile(r"(?i:(.*[ _.-])?(date|datum|datetime|timestamp)([ _.-].*)?)|.*[a-z]Date")
# "sales_to_date" and "year to date" name amounts.
CUMULATIVE_NAMES = re.compile(r"(?i:\w[ _.-]to[ _.-]date)|[a-z]ToDate")
# A spreadsheet saves an unformatted date as its number of days since 1900. These are the years 1927 to 2091.
SERIAL_DATE_RANGE = 10_000, 70_000


def is_distinct(column: Column) -> bool:
    kind = column.cells.type
    is_countable = not (
        pyarrow.types.is_nested(kind) or pyarrow.types.is_dictionary(kind) or pyarrow.types.is_null(kind)
    )
    return is_countable and pc.count_distinct(column.cells).as_py() == len(column.cells)


def is_row_number(file: Columns, column: Column) -> bool:
    """Whether the file or the column's name says so. Values alone never do: see `is_consecutive`."""
    if column.name in file.indexes or ROW_NUMBERS.fullmatch(column.name):
        return True
    if any(column is each for each in takewhile(lambda each: not each.name, file.columns)):
        return column.cells.null_count < len(file)
    is_coordinate = column.name == "X" and any(other.name in ("Y", "y") for other in file.columns)
    if COUNTER_NAMES.fullmatch(column.name) and not is_coordinate and is_consecutive(file, column):
        return True
    is_doubtful = bool(DOUBTFUL_NAMES.fullmatch(column.name))
    if not (is_doubtful or KEY_NAMES.fullmatch(column.name)) or file.kind_of(column) != "numbers":
        return False
    values = file.numbers(column)
    is_unique = (np.diff(values) > 0).all() if is_doubtful else is_distinct(column)
    return bool((values % 1 == 0).all() and is_unique)


def is_consecutive(file: Columns, column: Column) -> bool:
    """Whether the column counts the rows from 0 or 1, as row numbers do, but also a dose or a day."""
    if len(file) < LEAST_ROW_NUMBERS or column.cells[0].as_py() not in (0, 1, "0", "1"):
        return False
    if file.kind_of(column) != "numbers":
        return False
    values = file.parse_numbers(column)
    return bool((np.diff(values) == 1).all())


def _is_serial_date(file: Columns, column: Column) -> bool:
    if file.lines is None or not DATE_NAMES.fullmatch(column.name) or CUMULATIVE_NAMES.search(column.name):
        return False
    values = file.parse_numbers(column)
    return not ((values < SERIAL_DATE_RANGE[0]) | (values > SERIAL_DATE_RANGE[1])).any()


def read_features(
    file: Columns, chosen: Sequence[Column], roles: dict[str, str], *, allow_nan: bool
) -> tuple[Any, list[str], list[str]]:
    """The features, their names, and the others' with the reasons. ``roles`` has those of some, by name."""
    reasons = {id(column): roles[column.name] for column in file.columns if column.name in roles}
    if chosen:
        for column in chosen:
            if column.name not in roles and (kind := file.kind_of(column)) != "numbers":
                raise ValueError(f"Column {column.name!r} of {file.name} is {kind}, and so cannot be a feature.")
        others: Collection[int] = set(map(id, file.columns)) - set(map(id, chosen))
        reasons = dict.fromkeys(others, "not chosen") | reasons
    else:
        rest = [column for column in file.columns if id(column) not in reasons]
        reasons |= {id(column): kind for column in rest if (kind := file.kind_of(column)) != "numbers"}
        reasons |= {id(c): "dates or times" for c in rest if id(c) not in reasons and _is_serial_date(file, c)}
        numeric = [column for column in rest if id(column) not in reasons]
        numbering = [column for column in numeric if is_row_number(file, column)]
        # Key columns are a measurement after all if there is no other.
        if len(numbering) == len(numeric):
            numbering = [each for each in numbering if not each.name or each.name in file.indexes]
        reasons |= dict.fromkeys(map(id, numbering), "row numbers")
        candidates = [column for column in numeric if id(column) not in reasons]
        consecutive = [column for column in candidates if is_consecutive(file, column)]
        if 0 < len(consecutive) < len(candidates):
            name = consecutive[0].name
            raise ValueError(
                f"Column {name!r} of {file.name} holds consecutive integers, and so could be row numbers or a feature. "
                f"Pass --drop {shlex.quote(name)} to leave it out, or list the features with --columns to use it."
            )
    used = [column for column in file.columns if id(column) not in reasons]
    left_out = [f"{each.name or 'unnamed'} ({reasons[id(each)]})" for each in file.columns if id(each) in reasons]
    if not used:
        raise ValueError(f"{file.name} has no column of numbers left for features. It has {', '.join(left_out[:12])}.")

    values, names = side_by_side(
        [(column.name, file.numbers(column, allow_nan=allow_nan)) for column in used], file.name
    )
    refuse_totals(file, values)
    return pandas.DataFrame(values, columns=names, copy=False), [column.name for column in used], left_out
