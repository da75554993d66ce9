"""Reads the ids for a purge, or a table of chats, from a workbook, a CSV file or a plain list.

A misread id would purge the wrong chat, and a skipped row would leave a chat that should be erased. So a file
that could be read in two ways is refused, with the line number. Errors never quote a cell, because it may be
content.
"""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice

from chatpurge.core.errors import InvalidInput
from chatpurge.operations.spreadsheets import misread_ids
from chatpurge.operations.spreadsheets.misread_ids import folded, refusal, shape

MAX_IDS = 100_000
MAX_FILE_BYTES = 64 * 1024 * 1024

_HEADER_WITHIN_ROWS = 30
_HEADERS = {"chat": ("chat_id", "チャットID"), "user": ("user_id", "ユーザーID")}
# The first bytes of an .xlsx file, and those of an .xls file or a password-protected workbook.
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_SEP_LINE = re.compile(r'"?sep=([^\r\n])"?[,;\t]*(?=[\r\n])', re.IGNORECASE)
# Matches the equals sign of ="007", and empty cells at the end of a line.
_AROUND_A_CELL = re.compile(r'^=(?=")|(?<![,;\s])[,;\s]++$')

# A row is its first line number and its cells. Empty rows are left out.
Row = tuple[int, list[str]]


def ids_in(data: bytes, *, column: str | None = None, encoding: str = "utf-8", of: str = "chat") -> list[str]:
    """The distinct ids of a file, in order. Raises `InvalidInput` unless all of it is understood."""
    name = f"{of}_id" if column is None else column
    table = _table(data, name, encoding)
    top, rows = table(name)
    if not top and column is not None:
        raise refusal("column_missing", rows=_HEADER_WITHIN_ROWS, name=column)
    if not top:
        _refuse_the_other_kind(table, of)
    return list(_ids(top, rows, name))


def records_in(
    data: bytes, id_column: str, others: Sequence[str], *, encoding: str = "utf-8"
) -> list[tuple[int, dict[str, str]]]:
    """Each row's line, and its cells by the names of the wanted columns that the file has.

    The file needs a header with `id_column`, and that column is checked as `ids_in` checks it.
    """
    top, rest = _table(data, id_column, encoding)(id_column)
    if not top:
        raise refusal("column_missing", rows=_HEADER_WITHIN_ROWS, name=id_column)
    (header_line, header), rows = top[-1], list(rest)
    _ids(top, rows, id_column)
    places = {}
    for name in (id_column, *others):
        if len(found := _columns_named(name, header)) > 1:
            raise refusal("column_repeated", line=header_line, name=name)
        if found:
            places[name] = found[0]
    return [
        (line, {name: _unwrapped(cells[at]) if at < len(cells) else "" for name, at in places.items()})
        for line, cells in _checked_rows(rows, header, places[id_column], id_column, headed=True)
    ]


def _table(data: bytes, name: str, encoding: str) -> Callable[[str], tuple[list[Row], Iterable[Row]]]:
    """A function that gives, for a column's name, the rows down to its header and the rows below."""
    if not folded(name):
        raise refusal("column_unnamed")
    if len(data) > MAX_FILE_BYTES:
        raise refusal("file_too_large", mib=MAX_FILE_BYTES >> 20)
    if data.startswith(_WORKBOOK_SIGNATURES):
        return partial(_from_workbook, _sheets(data))
    return partial(_from_csv, _text(data, encoding))


def _unwrapped(cell: str) -> str:
    """Exporters write ="007" to keep Excel from dropping the zeros."""
    return wrapped[1] if (wrapped := re.fullmatch(r'="([^"]*)"', cell)) else cell


def _refuse_the_other_kind(table: Callable[[str], tuple[list[Row], Iterable[Row]]], of: str) -> None:
    """Refuse a list of users where chats are expected, and the reverse.

    The general error advises naming the column, and following that advice would purge user ids as chat ids.
    """
    other = "user" if of == "chat" else "chat"
    for header in _HEADERS[other]:
        if top := table(header)[0]:
            raise refusal(f"lists_{other}s", line=top[-1][0])


def _text(data: bytes, encoding: str) -> str:
    try:
        text = data.decode(encoding)
    except LookupError:
        raise refusal("encoding_unknown", encoding=encoding) from None
    except UnicodeDecodeError as error:
        line = len(data[: error.start + 1].splitlines())
        raise refusal("encoding_wrong_at", line=line, encoding=encoding) from None
    except UnicodeError:
        # Some codecs do not say where.
        raise refusal("encoding_wrong", encoding=encoding) from None
    if "\0" in text:
        raise refusal("encoding_nul", encoding=encoding)
    return text.removeprefix("\ufeff")


def _columns_named(name: str, cells: list[str]) -> list[int]:
    wanted, longest = folded(name), 3 * len(name) + 8
    return [index for index, cell in enumerate(cells) if len(cell) < longest and folded(cell) == wanted]


def _top(rows: Iterable[Row], name: str) -> list[Row]:
    """The rows down to the header, or none if there is no header."""
    top = []
    # A parse error here may only mean that the wrong delimiter is being tried.
    with suppress(InvalidInput):
        for row in islice(rows, _HEADER_WITHIN_ROWS):
            top.append(row)
            if _columns_named(name, row[1]):
                return top
    return []


def _sheets(data: bytes) -> list[list[Row]]:
    # Importing openpyxl would slow every other command.
    from chatpurge.operations.spreadsheets import workbook

    return [rows for rows in workbook.sheets(data, max_bytes=MAX_FILE_BYTES) if rows] or [[]]


def _from_workbook(sheets: list[list[Row]], name: str) -> tuple[list[Row], Iterable[Row]]:
    rows, *others = [rows for rows in sheets if _top(rows, name)] or sheets
    if others:
        raise refusal("several_sheets", name=name)
    top = _top(rows, name)
    return top, rows[len(top) :] if top else [(line, list(filter(None, cells))) for line, cells in rows]


def _from_csv(text: str, name: str) -> tuple[list[Row], Iterable[Row]]:
    delimiters = ",;\t|"
    if declared := _SEP_LINE.match(text):
        delimiters, text = declared[1], text[declared.end() :]
    lines = io.StringIO(text, newline=None).readlines()
    tops = {one: top for one in delimiters if (top := _top(_parse(lines, one), name))}
    tables = [(one, top) for one, top in tops.items() if len(top[-1][1]) > 1]
    if len(tables) > 1:
        raise refusal("delimiters_mixed", line=tables[0][1][-1][0])
    for delimiter, top in tables:
        return top, islice(_parse(lines, delimiter), len(top), None)
    # The file has one column, so its delimiter is unknown. Each row is parsed with every delimiter, and the
    # reading with the most cells is kept, so that a row with several values is refused later.
    top = next(iter(tops.values()), [])
    start = top[-1][0] if top else 0
    lines = ["\n"] * start + [_AROUND_A_CELL.sub("", one.strip()) + "\n" for one in lines[start:]]
    readings = zip(*(_parse(lines, one) for one in ",;\t"), strict=False)
    return top, (max(rows, key=lambda row: len(row[1])) for rows in readings)


def _parse(lines: list[str], delimiter: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        raise refusal("quotes_broken", line=line) from None


def _ids(top: list[Row], rows: Iterable[Row], name: str) -> dict[str, int]:
    """Each id, with the first line that it is on."""
    header_line, header = top[-1] if top else (0, [name])
    index, *others = _columns_named(name, header)
    if others:
        raise refusal("column_repeated", line=header_line, name=name)
    ids: dict[str, int] = {}
    for line, cells in _checked_rows(rows, header, index, name, headed=bool(top)):
        ids.setdefault(_unwrapped(cells[index]), line)
        if len(ids) > MAX_IDS:
            raise refusal("too_many_ids", line=line, most=MAX_IDS)
    # Sorting a sheet can move its header down. The ids above it would then be skipped as if they were a
    # title.
    above = {line: shape(cells[index]) for line, cells in top[:-1] if any(cells[index : index + 1])}
    shapes = set(map(shape, ids)) if above else set()
    if like_ids := [line for line in above if above[line] in shapes]:
        raise refusal("id_above_header", line=like_ids[0])
    if not ids:
        raise refusal("file_empty")
    misread_ids.check_each(ids)
    if not top:
        misread_ids.check_without_header(ids, name)
    misread_ids.check_together(ids)
    return ids


def _filled(cells: list[str]) -> list[str]:
    return cells[: 1 + max(index for index, cell in enumerate(cells) if cell)]


def _checked_rows(
    rows: Iterable[Row], header: list[str], index: int, name: str, *, headed: bool
) -> Iterator[Row]:
    names, width, line = _filled(header), None, 0
    cells: list[str] = []
    whole: list[str] = []
    short: list[Row] = []
    for line, cells in rows:
        if len(cells) > len(header) == 1:
            raise refusal("id_unquoted" if headed else "column_unknown", line=line, name=name)
        if _columns_named(name, cells):
            if headed and list(map(folded, _filled(cells))) == list(map(folded, names)):
                continue  # Two exports were joined.
            raise refusal("header_repeated", line=line)
        if width is None and len(cells) in (len(names), len(header)):
            width = len(cells)
        if len(cells) == width:
            whole.append(cells[index])
        elif index or len(_filled(cells)) > len(names):
            raise _uneven(line, cells, header)
        elif len(cells) < len(names):
            short.append((line, cells))
        if not cells[index]:
            raise refusal("id_missing", line=line, name=name)
        yield line, cells
    if len(header) > 1 and misread_ids.TOTAL.fullmatch(next(filter(None, cells), "")):
        raise refusal("row_of_totals", line=line)
    # A row with missing cells at its end still has a valid first column. But it could also be the rest of a
    # cell that had an unquoted line break, so its id must look like the other ids.
    shapes = set(map(shape, whole)) if short else set()
    for line, cells in short:
        if shape(cells[0]) not in shapes:
            raise _uneven(line, cells, header)


def _uneven(line: int, cells: list[str], header: list[str]) -> InvalidInput:
    return refusal("row_uneven", line=line, cells=len(cells), columns=len(header))
