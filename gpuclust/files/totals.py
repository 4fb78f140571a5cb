"""Rows of a spreadsheet that are no data: totals, which would be far outliers, and units or notes."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow.compute as pc

from gpuclust.files.columns import FOOTER_ROWS, Column, Columns, is_text, match_cells
from gpuclust.files.numerals import MEANT_AS_NUMBER, MISSING
from gpuclust.inputs.errors import listed
from gpuclust.runtime.workspace import HostArray

SUMMARY_NAMES = re.compile(r"(?i)((grand )?total|sum(me)?|gesamt|(over)?all|average|avg|mean|mittelwert)s?:?")
SUBTOTAL_NAMES = r"(?i:(.* )?((sub-?)?totals?|(zwischen)?summe?|ergebnis)([ :].*)?)"
# In a column with one of these, "Average" is a rating.
RATINGS = r"(?i:(very )?(poor|bad|fair|good|great|excellent|low|high|weak|strong)|(above|below)[ -]average)"
# A row without such a name must sum up this many rows or more.
LEAST_ROWS = 8
# A spreadsheet saves what it shows, so figures are matched to this share.
ROUNDED = 0.005
# If a column varies little, all rows match its mean so. A mean must also match to this many standard deviations.
MEAN_DEVIATIONS = 0.1


def _sums_up(values: HostArray, row: int, is_named: bool) -> bool:
    """Whether ``row`` holds each column's sum or mean over the other rows. Its cells that are NaN do not count."""
    is_filled = np.isfinite(values[row])
    own, count = values[row, is_filled].astype(float), len(values) - 1
    sums = values.sum(axis=0, dtype=float)[is_filled] - own
    is_sum, is_mean = (np.isclose(each, own, ROUNDED, 0) for each in (sums, sums / count))
    if is_named and own.size:
        deviations = values.std(axis=0, dtype=float)[is_filled]
        is_mean &= (np.abs(own - sums / count) <= MEAN_DEVIATIONS * deviations) | (deviations == 0)
        # Some cells may hold another figure, such as a count or the greatest value.
        return bool((is_sum | is_mean).mean() > 0.5)
    if count < LEAST_ROWS or not (is_sum | is_mean).all():
        return False
    # Small numbers of both signs add up to one of themselves by chance.
    others = np.delete(values[:, np.flatnonzero(is_filled)[is_sum]], row, axis=0)
    return bool((np.abs(own[is_sum]) / 2 > np.abs(others).max(axis=0)).any())


def _is_named(file: Columns, row: int) -> bool:
    """A word that other rows have too, or a rating among others, is data."""
    for _, cells in file.columns:
        if is_text(cells) and SUMMARY_NAMES.fullmatch(name := cells[row].as_py() or ""):
            is_rating = name.casefold() in ("average", "avg") and pc.any(match_cells(cells, RATINGS)).as_py()
            if not is_rating and cells.to_pylist().count(name) == 1:
                return True
    return False


def _find_subtotals(file: Columns, values: HostArray) -> Iterator[int]:
    """Yield the rows that are named like a subtotal, and hold the sums since the previous row with such a name."""
    is_named = np.zeros(len(file), bool)
    for _, cells in file.columns:
        if is_text(cells):
            is_named |= np.asarray(match_cells(cells, SUBTOTAL_NAMES))
    rows = np.flatnonzero(is_named).tolist()
    for previous, row in zip([-1, *rows], rows, strict=False):
        is_sum = np.isclose(values[previous + 1 : row].sum(axis=0, dtype=float), values[row], ROUNDED, 0)
        if row - previous > 2 and 2 * (is_sum & (values[row] != 0)).sum() > np.isfinite(values[row]).sum():
            yield row


def refuse_totals(file: Columns, values: HostArray) -> None:
    """Each of the last rows is held against those above it. The first row and the largest are held against all."""
    if file.lines is None or (n := len(file)) < 3:
        return
    footer = [(row, row + 1) for row in range(max(2, n - FOOTER_ROWS), n)]
    # In a single column with a heavy tail, the largest value matches the sum of the others too often.
    largest = [(int(values.argmax()) // d, n)] if (d := values.shape[1]) > 1 else []
    for row, stop in *footer, (0, n), *largest:
        if _sums_up(values[:stop], row, is_named := _is_named(file, row)):
            advice = "Remove it, or if it is data, give it another name." if is_named else "Remove it."
            raise ValueError(f"{file.where(row)} holds the totals or means of the other rows. {advice}")
    for row in _find_subtotals(file, values):
        raise ValueError(f"{file.where(row)} holds subtotals of the rows above it. Remove all rows of totals.")


def check_data_rows(file: Columns, columns: Sequence[Column]) -> None:
    """Raise if a row with a bad cell in the numeric ``columns`` is as a whole no data, which is the better message."""
    if file.lines is None or not columns:
        return
    values = np.column_stack([file.parse_numbers(column) for column in columns])
    refuse_totals(file, values)
    for row in np.flatnonzero(np.isnan(values).any(axis=1))[:1].tolist():
        cells = [column.cells[row].as_py() for column in columns]
        texts = [cell for cell in cells if isinstance(cell, str)]
        words = [text for text in texts if not re.fullmatch(f"{MISSING}|{MEANT_AS_NUMBER}", text)]
        if any(SUMMARY_NAMES.fullmatch(word) for word in words):
            raise ValueError(f"{file.where(row)} holds the totals or means of the other rows. Remove it.")
        if words == [column.name for column in columns]:
            raise ValueError(f"{file.where(row)} repeats the header. Remove that line.")
        # A dash alone is the unit of a dimensionless column.
        has_units = bool(words) or (len(texts) > 1 and set(texts) == {"-"})
        if row == 0 and file.has_header and has_units and 2 * np.isnan(values[row]).sum() > len(columns):
            raise ValueError(
                f"{file.where(row)} is a row of units or a second header ({listed(map(repr, texts), 4)}), and not "
                "data. Remove that line."
            )
