"""A file's columns, and their cells as numbers or as labels."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pyarrow
import pyarrow.compute as pc

from gpuclust.files.numerals import FALSE, GROUPERS, MEANT_AS_NUMBER, MINUS, MISSING, NUMBER, TRUE, decimal_mark
from gpuclust.inputs.containers import arrow_vectors
from gpuclust.inputs.errors import counted
from gpuclust.runtime.workspace import HostArray

# A column's own decimal mark is judged by this many of its cells that have one.
JUDGED_CELLS = 1000
# Totals and notes are looked for in this many last rows.
FOOTER_ROWS = 8
# Labels such as 007, and those too long for a float, stay text.
NUMERIC_LABEL = r"-?(0|[1-9][0-9]{0,14})([.,][0-9]+)?([eE][-+]?[0-9]+)?"
types = pyarrow.types


class Column(NamedTuple):
    name: str
    cells: Any
    """An Arrow array."""


def match_cells(cells: Any, pattern: str) -> Any:
    return pc.match_substring_regex(cells, f"^({pattern})$").fill_null(False)


def _count(marks: Any) -> int:
    return int(pc.sum(marks, min_count=0).as_py())


def is_text(cells: Any) -> bool:
    return bool(types.is_string(cells.type) or types.is_large_string(cells.type) or types.is_string_view(cells.type))


def trimmed(cells: Any) -> Any:
    """Text without the spaces around it, and null where nothing else is left."""
    cells = pc.utf8_trim_whitespace(cells.cast(pyarrow.large_string()))
    return pc.if_else(pc.equal(cells, ""), None, cells)


@dataclass
class Columns:
    name: str
    columns: list[Column]
    lines: HostArray | None = None
    """Of a text file: where each row stands, as a spreadsheet counts."""
    decimal: str = "."
    is_decimal_given: bool = False
    has_header: bool = True
    indexes: Sequence[str] = ()
    """The columns that the file itself calls its index."""
    remarks: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.columns[0].cells)

    @cached_property
    def _by_name(self) -> dict[str, list[Column]]:
        found: dict[str, list[Column]] = {}
        for column in self.columns:
            found.setdefault(column.name.casefold(), []).append(column)
        return found

    def find(self, name: str) -> Column | None:
        """In another case of letters too, if none is spelled just so."""
        found = self._by_name.get(name.casefold(), [])
        found = [column for column in found if column.name == name] or found
        if len(found) > 1:
            raise ValueError(f"{self.name} has {len(found)} columns named {name!r}. Give each a name of its own.")
        return found[0] if found else None

    def where(self, row: int) -> str:
        return f"{self.name}, row {row}" + ("" if self.lines is None else f" (line {self.lines[row]})")

    def _refuse(self, column: Column, is_bad: HostArray, kind: str, advice: str) -> NoReturn:
        row, others = int(is_bad.argmax()), int(is_bad.sum()) - 1
        cell = column.cells[row].as_py()
        shown = "a cell of this list" if isinstance(cell, list) else repr(cell)[:80]
        fault = "the cell is empty" if cell is None else f"{shown} is no {kind}"
        more = f", and {counted(others, 'more row')} {'is' if others == 1 else 'are'} like it" if others else ""
        if row == 0 and self.lines is not None and not self.has_header:
            advice = "If that line holds column names, pass --header."
        elif self.lines is not None and row >= max(len(self) // 2, len(self) - FOOTER_ROWS):
            advice += " If that line holds totals or a note, remove it instead."
        raise ValueError(f"{self.where(row)}, column {column.name!r}: {fault}{more}. {advice}")

    def _parsed(self, cells: Any) -> Any:
        """Null where a cell is no number."""
        mark = self.decimal
        if not self.is_decimal_given:
            mark = decimal_mark(cells.filter(match_cells(cells, ".*[.,].*"))[:JUDGED_CELLS].to_pylist())[0] or mark
        truths = pc.if_else(match_cells(cells, TRUE), "1", pc.if_else(match_cells(cells, FALSE), "0", None))
        plain = pc.if_else(match_cells(cells, NUMBER[mark]), cells, truths.cast(cells.type))
        for pattern, replacement in ((GROUPERS[mark], ""), (MINUS, "-"), (",", "."), (r"^\+", "")):
            plain = pc.replace_substring_regex(plain, pattern, replacement)
        are_whole = _count(match_cells(plain, "-?[0-9]{1,18}|-?[0-8][0-9]{18}")) == len(plain) - plain.null_count
        return plain.cast(pyarrow.int64() if are_whole else pyarrow.float64())

    def kind_of(self, column: Column) -> str:
        """The word "numbers" if most of its filled cells are, and otherwise what it holds."""
        cells, kind = column.cells, column.cells.type
        if cells.null_count == len(cells):
            return "empty"
        if is_text(cells):
            cells = trimmed(cells)
            filled = len(cells) - cells.null_count - _count(match_cells(cells, MISSING))
            return (
                "empty"
                if not filled
                else "numbers"
                if 2 * _count(match_cells(cells, MEANT_AS_NUMBER)) >= filled
                else "text"
            )
        if types.is_dictionary(kind):
            return "categories"
        kind = getattr(getattr(kind, "storage_type", kind), "value_type", kind)
        is_number = any(
            test(kind) for test in (types.is_integer, types.is_floating, types.is_boolean, types.is_decimal)
        )
        return "numbers" if is_number else "dates or times" if types.is_temporal(kind) else f"of type {cells.type}"

    def parse_numbers(self, column: Column) -> HostArray:
        """Return a column of scalars as float64, with NaN for each cell that is no number."""
        cells = self._parsed(trimmed(column.cells)) if is_text(column.cells) else column.cells
        return np.asarray(cells.cast(pyarrow.float64(), safe=False).fill_null(np.nan))

    def numbers(self, column: Column, *, allow_nan: bool = False) -> HostArray:
        """One for each row, or a vector. Any other cell is an error, unless it is missing and ``allow_nan`` is set."""
        cells = self._parsed(trimmed(column.cells)) if is_text(column.cells) else column.cells
        cells = cells.cast(pyarrow.float64()) if types.is_decimal(cells.type) else cells
        is_bad = np.array(cells.is_null())
        if allow_nan and not types.is_nested(cells.type):
            is_bad &= is_text(column.cells) and ~np.asarray(match_cells(trimmed(column.cells).fill_null("-"), MISSING))
            cells = cells.cast(pyarrow.float64(), safe=False) if cells.null_count else cells
        if not is_bad.any():
            values = arrow_vectors(cells, f"Column {column.name!r} of {self.name}")
            is_invalid = np.isinf(values) if allow_nan else ~np.isfinite(values)
            is_bad = np.asarray(is_invalid.reshape(len(values), -1).any(axis=1))
        if is_bad.any():
            self._refuse(column, is_bad, "finite number", "Mend it, or leave the column out with --drop.")
        return values

    def labels(self, column: Column, noise: Any) -> HostArray:
        """Text becomes numbers if all of it is, and no two labels become one. Else ``noise`` is found by its text."""
        cells, advice = column.cells, "Mend it, or give it the label of noise."
        cells = cells.cast(cells.type.value_type) if types.is_dictionary(cells.type) else cells
        if types.is_nested(cells.type):
            raise ValueError(f"Column {column.name!r} of {self.name} holds {cells.type}, and not a label for each row.")
        cells = trimmed(cells) if is_text(cells) else cells
        if (is_bad := np.asarray(cells.is_null(nan_is_null=True))).any():
            self._refuse(column._replace(cells=cells), is_bad, "label", advice)
        if not is_text(cells):
            return np.asarray(cells)
        texts = pc.unique(cells)
        codes, is_numeric = np.asarray(pc.index_in(cells, texts)), np.asarray(match_cells(texts, NUMERIC_LABEL))
        names = np.array(
            [noise if text == str(noise) and noise is not None else text for text in texts.to_pylist()], object
        )
        if is_numeric.all():
            values = np.asarray(pc.replace_substring(texts, ",", ".").cast(pyarrow.float64()))
            if len(np.unique(values)) == len(values):
                names = (
                    values.astype(np.int64)
                    if (values == values.round()).all() and np.abs(values).max() < 2**53
                    else values
                )
        else:
            # Among words NA may be a name. Among numbers it is a gap.
            is_missing = np.asarray(match_cells(texts, MISSING)) & (names != noise)
            if is_missing.any() and is_numeric.any() and (is_numeric | is_missing | (names == noise)).all():
                self._refuse(column, is_missing[codes], "label", advice)
        return names[codes]
