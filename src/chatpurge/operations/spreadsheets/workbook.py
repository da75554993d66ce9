"""The cells of an .xlsx file as text, as its author saw them."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, time, timedelta
from itertools import groupby
from operator import itemgetter
from xml.parsers import expat

from openpyxl import load_workbook
from openpyxl.cell import Cell, MergedCell
from openpyxl.utils import range_boundaries
from openpyxl.worksheet.worksheet import Worksheet

from chatpurge.core.errors import InvalidInput
from chatpurge.operations.spreadsheets.misread_ids import DateCell, refusal

MAX_CELLS = 2_000_000
MAX_SPANNED_CELLS = 100_000

# Stand-ins for cells whose displayed text is unknown. They are refused as ids, and ignored in other columns.
_A_FORMATTED_NUMBER, _NOT_CALCULATED = "0.0", "#N/A"
# For these XML elements, openpyxl creates an object for every cell in their range, which can exhaust memory.
_SPANNING = ("mergeCell", "hyperlink", "comment")
_LAST_COLUMN, _LAST_ROW = 16_384, 1_048_576


def sheets(data: bytes, *, max_bytes: int) -> list[list[tuple[int, list[str]]]]:
    """For each visible sheet, the rows that hold anything, with their numbers."""
    try:
        _check_size(zipfile.ZipFile(io.BytesIO(data)), max_bytes)
        # openpyxl warns of features that it could not save again.
        with warnings.catch_warnings(action="ignore"):
            written, shown = (load_workbook(io.BytesIO(data), data_only=only) for only in (False, True))
        visible = (one for one in shown.worksheets if one.sheet_state == "visible")
        return [list(_rows(one, written[one.title])) for one in visible]
    except InvalidInput:
        raise
    except Exception:
        # openpyxl has no error class of its own for a damaged file, and notices some damage only in a cell.
        raise refusal("workbook_unreadable") from None


def _check_size(archive: zipfile.ZipFile, max_bytes: int) -> None:
    if sum(part.file_size for part in archive.infolist()) > max_bytes:
        raise refusal("workbook_too_large", mib=max_bytes >> 20)
    spanned = 0

    def count(tag: str, attributes: dict[str, str]) -> None:
        nonlocal spanned
        if "ref" in attributes and tag.rpartition(":")[2] in _SPANNING:
            # A range such as `A:A` has no row bounds, and `1:1` has no column bounds.
            left, top, right, bottom = range_boundaries(attributes["ref"])
            columns, rows = (right or _LAST_COLUMN) - (left or 1), (bottom or _LAST_ROW) - (top or 1)
            spanned += (abs(columns) + 1) * (abs(rows) + 1) - 1
        if spanned > MAX_SPANNED_CELLS:
            raise refusal("too_many_merged", most=MAX_SPANNED_CELLS)

    for part in archive.infolist():
        parser = expat.ParserCreate()
        parser.StartElementHandler = count
        # Not every part is XML.
        with suppress(expat.ExpatError):
            parser.Parse(archive.read(part), True)


def _rows(shown: Worksheet, written: Worksheet) -> Iterator[tuple[int, list[str]]]:
    width = shown.max_column
    if shown.max_row * width > MAX_CELLS:
        raise refusal("too_many_cells", most=MAX_CELLS)
    hidden = {number for number, row in shown.row_dimensions.items() if row.hidden}
    # `iter_rows` would create every empty cell up to the last used one, which may be in row 1,000,000.
    for number, places in groupby(sorted(shown._cells), key=itemgetter(0)):
        cells = [""] * width
        for _, column in places:
            is_formula = written.cell(number, column).data_type == "f"
            cells[column - 1] = _text(shown.cell(number, column), is_formula=is_formula)
        if not any(cells):
            continue
        if number in hidden:
            raise refusal("row_hidden", line=number)
        yield number, cells


def _text(cell: Cell | MergedCell, *, is_formula: bool) -> str:
    value = cell.value
    if value is None:
        return _NOT_CALCULATED if is_formula and cell.data_type == "n" else ""
    if isinstance(value, date | time | timedelta):
        # openpyxl reads a day without a time as midnight.
        return DateCell(str(value).removesuffix(" 00:00:00"))
    if isinstance(value, bool):
        return str(value).upper()
    if not isinstance(value, int | float):
        return str(value).strip()
    if value % 1 or abs(value) >= 1e15 or not re.fullmatch(r"General|@|0+(?:_.)?", cell.number_format):
        # Excel keeps 15 digits, and a format can show digits and letters that the value does not have.
        return _A_FORMATTED_NUMBER
    return str(int(value)).zfill(cell.number_format.count("0"))
