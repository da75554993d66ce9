"""Cells that stand where ids do and are none: titles, totals, and what a spreadsheet program has changed.

`ids` gives each id's line. Errors never quote a cell: it may be content.
"""

import re
import unicodedata

from chatpurge.core.errors import InvalidInput
from chatpurge.core.validate import MAX_ID_BYTES

TOTAL = re.compile(r"(?i)(?:(?:grand |sub)?totals?|sum|count|合計|総計|小計|計|件数)(?:\s*[:：].*)?")

_DATE = r"\d{4}([-/.])\d\d?\1\d\d?|\d\d?([/.])\d\d?\2\d{2,4}|\d\d?月\d\d?日"
_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_MANGLED = {
    "a number in scientific notation": re.compile(r"\d+(?:[.,]\d+)?[Ee]\+\d+|\d(?:[.,]\d+)?E-\d\d"),
    "a formatted number": re.compile(r"\d+[.,]0+|\d{1,3}(?:[,.\s'’]\d{3})+(?:[.,]0+)?"),
    "a date": re.compile(rf"{_DATE}|\d\d?-{_MONTH}(?:-\d+)?|{_MONTH}-\d\d?"),
    "an error value or a formula": re.compile(r"#+|#N/A|#[A-Z/0]+[!?]|=.*\(.*"),
    "text with a stray quote": re.compile(r"['‘’“”].*|```.*"),
}
_RETYPE = (
    "Format the column as Text and paste the ids again; if this is the id, give it with --chat or --user."
)
_HEADER_WORD = re.compile(
    r"(?:chat|conversation|session|thread|user(?:name)?|email|uu|gu)?(?:ids?)?s?|\D*chatids?\D*"
)
# What sets a title apart from the ids below it, where those do not share the trait.
_TITLE_TRAITS = (r"^\D*$", r"[^\x00-\x7f]", r"^[A-Z][a-z]{3}", r"^[A-Z]+-\d+$", r"\D", "#", "^[^@]*$")


def refusal(line: int, problem: str) -> InvalidInput:
    return InvalidInput(f"line {line} {problem}")


def folded(header: str) -> str:
    return re.sub(r"[\s_\-\ufeff]", "", unicodedata.normalize("NFKC", header)).casefold()


def shape(cell: str) -> tuple[object, ...]:
    """What ids of one kind have in common, and a word or a date does not share with them."""
    marks = frozenset(re.findall(r"[\W_]", cell))
    return marks, cell.isascii(), bool(re.search(r"\d", cell)), bool(re.search(r"[^\W\d_]", cell))


def check_each(ids: dict[str, int]) -> None:
    for cell, line in ids.items():
        if not cell.isprintable():
            raise refusal(line, "has a line break or an invisible character in its id. Type it again.")
        if not 1 <= len(cell.encode()) <= MAX_ID_BYTES:
            raise refusal(line, f"has an id that is not 1 to {MAX_ID_BYTES} bytes long. Check the column.")
        for what, pattern in _MANGLED.items():
            if pattern.fullmatch(cell):
                raise refusal(line, f"has {what} where an id should be. {_RETYPE}")


def check_together(ids: dict[str, int]) -> None:
    spaced = [cell for cell in ids if " " in cell]
    remarks = spaced if 2 * len(spaced) <= len(ids) else []
    remarks += filter(TOTAL.fullmatch, list(ids)[-1:])
    if remarks:
        raise refusal(ids[remarks[0]], "looks like a remark. Remove it, or give it with --chat or --user.")
    # Excel keeps 15 digits of a number and writes zeros for the rest.
    long_numbers = [cell for cell in ids if len(cell) > 15 and cell.isdecimal()]
    if set("".join(cell[15:] for cell in long_numbers)) == {"0"}:
        raise InvalidInput(
            f"line {ids[long_numbers[0]]}: every long number has only zeros after its 15th digit. {_RETYPE}"
        )


def check_without_header(ids: dict[str, int], name: str) -> None:
    fix = f"Remove it, put a line `{name}` above the ids, or name their header with --column."
    for cell, line in ids.items():
        if re.search(r"[\s|]", cell):
            raise refusal(line, f"looks like a title or several values. {fix}")
    first, *others = ids
    stands_out = any(
        trait.search(first) and 2 * sum(bool(trait.search(other)) for other in others) < len(others)
        for trait in map(re.compile, _TITLE_TRAITS)
    )
    lengths = set(map(len, others))
    # Generated ids, such as UUIDs, are long and all of one length.
    odd_length = len(lengths) == 1 and len(first) < min(lengths) >= 20
    if stands_out or odd_length or _HEADER_WORD.fullmatch(folded(first)):
        raise refusal(ids[first], f"may be a header or a title. {fix} A list of users needs --users.")
