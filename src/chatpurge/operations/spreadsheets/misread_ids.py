"""Refuses cells of the id column that are not ids: titles, totals, and ids that a spreadsheet has changed.

In each function, `ids` maps an id to its line. Errors never quote a cell, because it may be content.
"""

import re
import unicodedata
from typing import Self

from chatpurge.core.errors import InvalidInput
from chatpurge.core.validate import MAX_ID_BYTES

TOTAL = re.compile(r"(?i)(?:(?:grand |sub)?totals?|sum|count|合計|総計|小計|計|件数)(?:\s*[:：].*)?")

_DATE = r"\d{4}([-/.])\d\d?\1\d\d?|\d\d?([/.])\d\d?\2\d{2,4}|\d\d?月\d\d?日"
_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_MANGLED = {
    "id_is_scientific": re.compile(r"\d+(?:[.,]\d+)?[Ee]\+\d+|\d(?:[.,]\d+)?E-\d\d"),
    "id_is_formatted": re.compile(r"\d+[.,]0+|\d{1,3}(?:[,.\s'’]\d{3})+(?:[.,]0+)?"),
    "id_is_date": re.compile(rf"{_DATE}|\d\d?-{_MONTH}(?:-\d+)?|{_MONTH}-\d\d?"),
    "id_is_formula": re.compile(r"#+|#N/A|#[A-Z/0]+[!?]|=.*\(.*"),
    "id_is_quoted": re.compile(r"['‘’“”].*|```.*"),
}
_HEADER_WORD = re.compile(
    r"(?:chat|conversation|session|thread|user(?:name)?|email|uu|gu)?(?:ids?)?s?|\D*chatids?\D*"
)
# A first line is taken for a title if it has one of these traits and most lines below it do not.
_TITLE_TRAITS = (r"^\D*$", r"[^\x00-\x7f]", r"^[A-Z][a-z]{3}", r"^[A-Z]+-\d+$", r"\D", "#", "^[^@]*$")


class DateCell(str):
    """A workbook's cell that holds a date. Its text is refused as an id, and `written` is the date itself."""

    written: str

    def __new__(cls, written: str) -> Self:
        cell = super().__new__(cls, "1900-01-01")
        cell.written = written
        return cell


def refusal(code: str, **params: object) -> InvalidInput:
    return InvalidInput.coded(code, "list", **params)


def folded(header: str) -> str:
    return re.sub(r"[\s_\-\ufeff]", "", unicodedata.normalize("NFKC", header)).casefold()


def shape(cell: str) -> tuple[object, ...]:
    """The kinds of character in a cell. Ids in a column share a shape, and a title or a date has another."""
    marks = frozenset(re.findall(r"[\W_]", cell))
    return marks, cell.isascii(), bool(re.search(r"\d", cell)), bool(re.search(r"[^\W\d_]", cell))


def check_each(ids: dict[str, int]) -> None:
    for cell, line in ids.items():
        if not cell.isprintable():
            raise refusal("id_invisible", line=line)
        if not 1 <= len(cell.encode()) <= MAX_ID_BYTES:
            raise refusal("id_wrong_length", line=line, most=MAX_ID_BYTES)
        for code, pattern in _MANGLED.items():
            if pattern.fullmatch(cell):
                raise refusal(code, line=line)


def check_together(ids: dict[str, int]) -> None:
    spaced = [cell for cell in ids if " " in cell]
    remarks = spaced if 2 * len(spaced) <= len(ids) else []
    remarks += filter(TOTAL.fullmatch, list(ids)[-1:])
    if remarks:
        raise refusal("row_of_remarks", line=ids[remarks[0]])
    check_not_rounded(ids)


def check_not_rounded(ids: dict[str, int]) -> None:
    """Excel keeps 15 digits of a number and writes zeros for the rest."""
    long_numbers = [cell for cell in ids if len(cell) > 15 and cell.isdecimal()]
    if set("".join(cell[15:] for cell in long_numbers)) == {"0"}:
        raise refusal("id_rounded", line=ids[long_numbers[0]])


def check_without_header(ids: dict[str, int], name: str) -> None:
    for cell, line in ids.items():
        if re.search(r"[\s|]", cell):
            raise refusal("row_of_words", line=line, name=name)
    first, *others = ids
    stands_out = any(
        trait.search(first) and 2 * sum(bool(trait.search(other)) for other in others) < len(others)
        for trait in map(re.compile, _TITLE_TRAITS)
    )
    lengths = set(map(len, others))
    # Generated ids, such as UUIDs, are long and all of one length.
    odd_length = len(lengths) == 1 and len(first) < min(lengths) >= 20
    if stands_out or odd_length or _HEADER_WORD.fullmatch(folded(first)):
        raise refusal("header_uncertain", line=ids[first], name=name)
