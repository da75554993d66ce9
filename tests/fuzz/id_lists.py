"""The file of `purge --from-file`: it is refused, or gives usable ids, and of a table exactly its own."""

import csv
import io
import zipfile
from contextlib import contextmanager
from datetime import date

from openpyxl import Workbook

from chatpurge.core import validate
from chatpurge.core.errors import InvalidInput
from chatpurge.operations.spreadsheets import reading, writing
from chatpurge.operations.spreadsheets.misread_ids import folded
from tests.fuzz.inputs import Target, chosen

OPTIONS = (
    {},
    {"of": "user"},
    {"column": "会話"},
    *({"encoding": name} for name in ("cp932", "utf-16", "utf-7", "latin-1", "idna")),
)
IDS = ("c1", "c10", "007", "ann@example.com", "0b9f1c1e-6d7a-4c55-9a53-3f2f4f1b7a10", "会話1")


def _ids(data, **options):
    try:
        ids = reading.ids_in(data, **options)
    except InvalidInput:
        return None
    assert 0 < len(ids) == len(set(ids)) <= reading.MAX_IDS
    assert all(validate.identifier("id", one).isprintable() for one in ids)
    return ids


def any_file(data):
    options, file = chosen(OPTIONS, data)
    return "read" if _ids(file, **options) else "refused"


def written_table(data):
    """NUL parts the cells: an id, a remark, an id, and so on."""
    delimiter, data = chosen(",;\t|", data)
    order, data = chosen((1, -1), data)
    cells = data.decode(errors="ignore").split("\0")
    rows = list(zip(cells[::2], cells[1::2], strict=False))
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(row[::order] for row in [("chat_id", "remark"), *rows])
    if not (ids := _ids(text.getvalue().encode())):
        return "refused"
    # Empty rows and a repeated header are passed over, and ="007" is how exporters write 007.
    meant = (one.strip() for one, _ in rows if one.strip() and folded(one) != "chatid")
    meant = (one[2:-1] if one[:2] + one[-1] == '=""' and one.count('"') == 2 else one for one in meant)
    assert ids == list(dict.fromkeys(meant))
    return "read"


def _workbook():
    book = Workbook()
    sheet = book.active
    for row in (["Deletions"], ["left", "chat_id"], [date(2026, 3, 1), "c1"], ["=1+1", 7], [True, "c10"]):
        sheet.append(row)
    sheet["B4"].number_format = "000"
    sheet.merge_cells("A1:B1")
    sheet["A3"].hyperlink = "#Sheet!B3"
    sheet.row_dimensions[9].hidden = True
    book.create_sheet("Other").sheet_state = "hidden"
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


@contextmanager
def target():
    workbook = _workbook()
    with zipfile.ZipFile(io.BytesIO(workbook)) as archive:
        parts = {name: archive.read(name) for name in sorted(archive.namelist()) if "theme" not in name}

    def workbook_part(data):
        changed, xml = chosen(list(parts), data)
        file = io.BytesIO()
        with zipfile.ZipFile(file, "w") as archive:
            for name, part in (parts | {changed: xml}).items():
                archive.writestr(name, part)
        return "read" if _ids(file.getvalue()) else "refused"

    tables = [
        writing.as_csv(columns, [dict.fromkeys(columns, one) for one in IDS]).decode("utf-8-sig")
        for columns in (["chat_id"], ["at", "chat_id", "user_id", "会話"])
    ]
    texts = [*tables, "sep=;\r\n" + tables[1].replace(",", ";"), 'c1\n="c10"\n"c2",\n', tables[1] + "Total,6"]
    files = [
        bytes([n]) + text.encode(options.get("encoding", "utf-8").replace("idna", "utf-8"), "ignore")
        for n, options in enumerate(OPTIONS)
        for text in texts
    ]
    yield Target(
        {
            any_file: [*files, b"\0" + workbook],
            written_table: [bytes([n, n]) + '\0a, "b"\n\0'.join([*IDS, ""]).encode() for n in range(4)],
            workbook_part: [bytes([n]) + part for n, part in enumerate(parts.values())],
        }
    )
