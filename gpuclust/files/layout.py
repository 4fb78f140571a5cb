"""Finding a text table's header and decimal mark in its first lines."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

from gpuclust.files.numerals import decimal_mark, is_missing, is_number
from gpuclust.files.separators import JUDGED_CELLS, Row, find_separator, later, split

# With this many, 0, 1, 2... in a first row of whole numbers is no accident.
LONG_COUNT = 6
YEARS = range(1900, 2101)
# A first row of rising numbers may be names if each lies beyond its column by this many times the column's range.
OUTLYING = 3


class OpenHeaderError(ValueError):
    """The first row could be names or data."""


class Dialect(NamedTuple):
    """What the user said of the file. None is still to find."""

    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    encoding: str = "utf-8"


class Layout(NamedTuple):
    separator: str
    decimal: str
    names: list[str] | None
    """The header, with an empty name for a first column of row names."""
    start: int
    """The rows before the data."""
    width: int
    widest: int
    """With the empty cells that end a row."""


def _extent(row: Row) -> int:
    return max((place + 1 for place, cell in enumerate(row) if cell), default=0)


def _numeric_places(rows: Sequence[Row], width: int) -> list[int]:
    def is_numeric(place: int) -> bool:
        votes = [bool(is_number(row[place])) for row in rows if row[place] and not is_missing(row[place])]
        return any(votes) and 2 * sum(votes) >= len(votes)

    return list(filter(is_numeric, range(width)))


def _values(cells: Sequence[str]) -> list[float]:
    return [float(cell.replace(",", ".")) for cell in cells if re.fullmatch(r"-?\d+([.,]\d+)?", cell)]


def _are_years(cells: Sequence[str]) -> bool:
    return all(cell.isdecimal() and len(cell) == 4 and int(cell) in YEARS for cell in cells)


def _is_run(cells: Sequence[str]) -> bool:
    """Three or more consecutive numbers, up or down."""
    return len(cells) > 2 and {after - before for before, after in pairwise(_values(cells))} in ({1}, {-1})


def _names_by_number(row: Row, body: Sequence[Row], numeric: Sequence[int], name: str) -> bool:
    """Whether a first row with numbers is a header, such as 0, 1, 2 from pandas, years or wavelengths."""
    places = [place for place in numeric if is_number(row[place])][:JUDGED_CELLS]
    cells, *below = ([each[place] for place in places] for each in (row, *body))
    heads, are_years = _values(cells), _are_years(cells)
    steps = {after - before for before, after in pairwise(heads)}
    if not body or not places or len(heads) < len(places) or (min(steps, default=1) <= 0 and not are_years):
        return False
    are_whole = all(map(str.isdecimal, cells))
    is_unlike = are_whole and not any(re.fullmatch(r"-?\d+", cell) for cell in chain(*below))
    is_mixed = any(not is_number(row[place]) for place in numeric)
    is_count = are_whole and heads[0] == 0 and steps <= {1}
    if is_count and (is_mixed or len(heads) >= LONG_COUNT or (is_unlike and bool(steps))):
        return True
    # Above rows of years, such as those of birth and death, one more says nothing.
    are_odd_years = are_years and bool(steps) and 2 * sum(map(_are_years, below)) <= len(below)
    is_run_of_years = are_years and _is_run(cells) and not _is_run(below[0])
    if are_odd_years and (is_unlike or is_run_of_years):
        return True

    def is_outlying(head: float, values: list[float]) -> bool:
        low, high = min(values, default=head), max(values, default=head)
        return len(values) > 2 and max(low - head, head - high) > OUTLYING * (high - low)

    stands_out = all(map(is_outlying, heads, map(_values, zip(*below, strict=True))))
    may_be_years = are_odd_years or is_run_of_years or (are_years and stands_out)
    if may_be_years or (bool(steps) and (is_count or stands_out)) or (is_unlike and (is_count or len(heads) > 2)):
        raise OpenHeaderError(
            f"{name} starts with the row {', '.join(row[:4])}{', ...' * (len(row) > 4)}, which could be column names "
            "or data. Pass --header or --no-header."
        )
    return False


class _Table:
    """The first rows, padded to one length."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.widest = max(map(len, rows))
        self.extents = list(map(_extent, rows))
        self.rows = [row + [""] * (self.widest - len(row)) for row in rows]
        self.later = later(self.rows)
        self.width = Counter(map(_extent, self.later)).most_common(1)[0][0]
        self.numeric = _numeric_places(self.later, self.width)
        self.filled = [place for place, extent in enumerate(self.extents) if extent]

    def is_data(self, row: Row) -> bool:
        """A title may hold a number too, but leaves most cells empty."""
        cells = [row[place] for place in self.numeric]
        if row[0].startswith("#") and not is_missing(row[0]) and not self.later[0][0].startswith("#"):
            return False
        return any(map(is_number, cells)) and 2 * sum(map(bool, row)) >= self.width

    def spans(self, place: int) -> bool:
        """Whether that row has cells enough for a header."""
        row = self.rows[place]
        return 2 * sum(map(bool, row)) >= self.width and self.extents[place] >= self.width - 1

    def is_title(self, place: int) -> bool:
        """Of a row that is wide enough for a header."""
        first = self.rows[place][0]
        return first.startswith("#") or (self.width == 1 and " " in first)

    def has_row_names(self, header: int) -> bool:
        """R's ``write.table`` gives them no heading."""
        firsts = [row[0] for row in self.later]
        is_key = len(set(firsts)) == len(firsts) and not any(re.fullmatch(r"-?\d*[.,]\d+\S*", each) for each in firsts)
        return self.extents[header] == self.width - 1 and is_key and not self.is_title(header)


def _header_and_start(table: _Table, dialect: Dialect, wanted: Collection[str], name: str) -> tuple[int | None, int]:
    rows, filled = table.rows, table.filled
    if table.numeric:
        first = next((place for place in filled if table.is_data(rows[place])), filled[-1])
        # A row of NA is data, and must be refused as such.
        above = [place for place in filled if place < first and table.spans(place)]
        while above and all(is_missing(rows[above[-1]][place] or "-") for place in table.numeric):
            first = above.pop()
    else:
        first, above = next((place for place in filled if table.spans(place)), filled[0]), []
    whole = [place for place in above if table.extents[place] >= table.width or table.has_row_names(place)]
    # Of full rows that follow each other the first is the header, and the others are data with a bad cell.
    while len(whole) > 1 and whole[-2] == whole[-1] - 1 and not table.is_title(whole[-2]):
        whole.pop()
    if dialect.header is False:
        return None, whole[-1] if whole and not table.is_title(whole[-1]) else first
    words = {each for each in wanted if not each.isdecimal()}
    named = [place for place in filled if words & set(map(str.casefold, rows[place])) and table.spans(place)]
    if headers := [place for place in named if place <= first] or whole or (above if table.width > 2 else []):
        return headers[-1], headers[-1] + 1
    body = [rows[place] for place in filled if place > first]
    if table.numeric:
        is_header = dialect.header or _names_by_number(rows[first], body, table.numeric, name)
    else:
        is_header = dialect.header or not any(
            a == b for row in body for a, b in zip(row, rows[first], strict=True) if a
        )
    return (first, first + 1) if is_header else (None, first)


def _mark(rows: Sequence[Row], separator: str, name: str) -> str:
    """Where no cell tells, a separator does: semicolons come with decimal commas."""
    mark, doubtful = decimal_mark(chain.from_iterable(row[:JUDGED_CELLS] for row in rows))
    usual = "," if separator == ";" else "."
    if mark is None and doubtful is not None and usual not in doubtful:
        raise ValueError(
            f"{name} has numbers such as {doubtful}, where the mark could be a decimal one or set off thousands. "
            "Pass the decimal mark, as --decimal , or --decimal ."
        )
    return mark or usual


def find_layout(lines: Sequence[str], dialect: Dialect, wanted: Collection[str], name: str, are_labels: bool) -> Layout:
    """``wanted`` are the column names that the user gave, which show where the header is."""
    separator = dialect.separator or find_separator(lines, dialect.decimal, are_labels)
    if not any(map(any, rows := split(lines, separator))):
        raise ValueError(f"{name} is empty.")
    table = _Table(rows)
    header, start = _header_and_start(table, dialect, wanted, name)
    names, width = None, max(table.width, *table.extents[start:][:1] or [0])
    if header is not None:
        names = [""] * table.has_row_names(header) + table.rows[header][: table.extents[header]]
        # NumPy's savetxt writes the header as a comment.
        names = names[1:] if names[0] == "#" and separator == " " else [names[0].removeprefix("# "), *names[1:]]
        width = max(table.width, len(names))
        names += [""] * (width - len(names))
    mark = dialect.decimal or _mark(
        [[row[place] for place in table.numeric] for row in table.rows[start:]], separator, name
    )
    return Layout(separator, mark, names, start, width, max(table.widest, width))
