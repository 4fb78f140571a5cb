"""Finding what separates the cells of a text table."""

import csv
import re
from collections import Counter
from collections.abc import Sequence

from gpuclust.files.numerals import NUMBER, is_number

# On a tie the first wins. A space stands for any run of spaces and tabs.
SEPARATORS = "\t;,| "
ONE_COLUMN = "\x1f"
# The separator and the decimal mark are judged by this many cells of each line.
JUDGED_CELLS = 200

type Row = list[str]


def split(lines: Sequence[str], separator: str) -> list[Row]:
    lines = [" ".join(line.split()) for line in lines] if separator == " " else lines
    csv.field_size_limit(2**31 - 1)
    return [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=separator, skipinitialspace=True)]


def later(rows: Sequence[Row]) -> list[Row]:
    """Those that are surely not a title or the header."""
    filled = list(filter(any, rows))
    return filled[len(filled) // 2 :]


def _merit(rows: Sequence[Row], separator: str, has_phrases: bool) -> tuple[bool, int, int] | None:
    """Whether it gives an even table under a header, the digits that it leaves in numbers, and the rows of one length.

    None if it does not split the table.
    """
    body, filled = later(rows), list(filter(any, rows))
    ((width, count),) = Counter(map(len, body)).most_common(1) or [(0, 0)]
    if width < 2 or (2 * count <= len(body) and min(map(len, body)) < 2):
        return None
    cells = [cell for row in body for cell in row[:JUDGED_CELLS]]
    words = [cell for cell in cells if not is_number(cell)]
    digits = sum(map(str.isdigit, "".join(cells))) - sum(map(str.isdigit, "".join(words)))
    if separator == " " and words and (has_phrases or not digits or set("".join(words)) & set(",;|")):
        return None
    even = sum(len(row) == width for row in filled)
    return even == len(filled) and not any(map(is_number, filled[0][:JUDGED_CELLS])), digits, even


def _is_one_column_with_commas(lines: Sequence[str]) -> bool:
    """One name above cells such as 1,5."""
    filled = [line.strip() for line in lines if line.strip()]
    first = next((place for place, line in enumerate(filled) if re.fullmatch(NUMBER[","], line)), 0)
    is_named = first > 0 and not re.search("^#|[,;|\t]", filled[first - 1])
    return (
        is_named and all(re.fullmatch(NUMBER[","], line) for line in filled[first:]) and "," in "".join(filled[first:])
    )


def find_separator(lines: Sequence[str], decimal: str | None, has_phrases: bool) -> str:
    """With ``has_phrases``, a cell such as "Type 1" is likelier than a table with spaces between words and numbers."""
    text = "".join(lines)
    if decimal != "." and _is_one_column_with_commas(lines):
        return ONE_COLUMN
    is_quoted = '"' in text
    barred = {" " if "\t" in text else None, None if is_quoted else decimal}
    candidates = [each for each in SEPARATORS if each in text and each not in barred]
    merits = {
        each: merit for each in candidates if (merit := _merit(split(lines, each), each, has_phrases and not is_quoted))
    }
    return max(merits, key=merits.__getitem__, default=ONE_COLUMN)
