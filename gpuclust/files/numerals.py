"""Numbers as people write them. Each pattern means the same to Python and to Arrow."""

import re
from collections.abc import Iterable

MARKS = ".,"
MINUS = "\N{MINUS SIGN}"
SPACERS = " '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}"
GROUPERS = {".": f"[,{SPACERS}]", ",": f"[.{SPACERS}]"}
NUMBER = {
    mark: rf"[-+{MINUS}]?(([0-9]+|[1-9][0-9]{{0,2}}({grouper}[0-9]{{3}})+)([{mark}][0-9]*)?|[{mark}][0-9]+)"
    rf"([eE][-+{MINUS}]?[0-9]+)?"
    for mark, grouper in GROUPERS.items()
}
"""By decimal mark."""
TRUE, FALSE = "True|TRUE|true", "False|FALSE|false"
MISSING = r"(?i:-|\?|\.|n/?a|<na>|-?nan|null|none|#[a-z/0]+[!?]?)"
_ORNAMENT = rf"[-+{MINUS}()<>$€£¥%{SPACERS}]*"
MEANT_AS_NUMBER = rf"{_ORNAMENT}({NUMBER['.']}|{NUMBER[',']}|(?i:inf(inity)?)){_ORNAMENT}|{TRUE}|{FALSE}"
"""Also 12% and $5. A column of those is refused, where one of text would be left out."""
is_number, is_missing = re.compile(MEANT_AS_NUMBER).fullmatch, re.compile(MISSING).fullmatch


def decimal_mark(cells: Iterable[str]) -> tuple[str | None, str | None]:
    """The mark that most of the telling cells have, if any tells; and a cell, such as 1,234, that suits both."""
    votes, doubtful = dict.fromkeys(MARKS, 0), None
    for cell in cells:
        if "." in cell or "," in cell:
            suited = [mark for mark in MARKS if re.fullmatch(NUMBER[mark], cell)]
            if len(suited) == 1:
                votes[suited[0]] += 1
            elif suited and not cell.endswith(tuple(MARKS)):
                doubtful = doubtful or cell
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None, doubtful
