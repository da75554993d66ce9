import zipfile
from datetime import date

import pytest
from openpyxl import Workbook

from chatpurge.cli.spreadsheet import read_ids
from chatpurge.core.errors import InvalidInput
from chatpurge.operations.spreadsheets import reading


@pytest.fixture
def save(tmp_path):
    def save(*sheets, change=lambda sheet: None):
        book = Workbook()
        for rows in sheets:
            sheet = book.create_sheet()
            for row in rows:
                sheet.append(row)
        change(sheet)
        book.save(tmp_path / "ids.xlsx")
        return tmp_path / "ids.xlsx"

    return save


def formatted(number_format):
    return lambda sheet: setattr(sheet["A2"], "number_format", number_format)


@pytest.mark.parametrize(
    "sheets",
    [
        [[["c1"], [], [" c10 "], ["c1"]]],
        [[[None, "c1"], [None, "c10"]]],
        [[["削除依頼"], [], ["Left", "Chat ID"], [date(2026, 3, 1), "c1", "=A1"], [1.5, "c10"]]],
        [[["Read the next sheet"]], [["chat_id"], ["c1"], ["c10"]]],
    ],
)
def test_ids_are_read_as_people_lay_them_out(save, sheets):
    assert read_ids(save(*sheets)) == ["c1", "c10"]


def test_a_number_is_the_id_that_the_sheet_shows(save):
    path = save([["chat_id"], [7], [7], [12.0], ["1234567890123456789"]], change=formatted("000"))
    assert read_ids(path) == ["007", "7", "12", "1234567890123456789"]
    with pytest.raises(InvalidInput, match="line 2 has a formatted number"):
        read_ids(save([["chat_id"], [7]], change=formatted('"U"000')))


def test_a_formula_gives_its_saved_result(save, tmp_path):
    path = tmp_path / "calculated.xlsx"
    with zipfile.ZipFile(save([["chat_id"], ["=3+4"]])) as source, zipfile.ZipFile(path, "w") as target:
        for name in source.namelist():
            target.writestr(
                name, source.read(name).replace(b"<v />", b"<v>7</v>").replace(b"<v></v>", b"<v>7</v>")
            )
    assert read_ids(path) == ["7"]


@pytest.mark.parametrize(
    ("sheets", "message"),
    [
        ([[["chat_id"], [1234567890123456789]]], "line 2 has a formatted number"),
        ([[["chat_id"], [date(2026, 3, 1)]]], "line 2 has a date"),
        ([[["chat_id"], ["c1"], ["=A2"]]], "line 3 has an error value or a formula"),
        ([[["c1", "c2"]]], "line 1 has several columns"),
        ([[["chat_id"], ["c1"]], [["chat_id"], ["c2"]]], "several sheets"),
        ([[["c1"]], [["c2"]]], "several sheets"),
        ([[]], "holds no ids"),
    ],
)
def test_what_could_be_misread_is_refused(save, sheets, message):
    with pytest.raises(InvalidInput, match=message):
        read_ids(save(*sheets))


def test_nothing_out_of_sight_is_purged(save):
    rows = [["chat_id"], ["c1"], ["c2"]]
    with pytest.raises(InvalidInput, match="line 3 is hidden or filtered out"):
        read_ids(save(rows, change=lambda sheet: setattr(sheet.row_dimensions[3], "hidden", True)))
    path = save(rows[:2], rows, change=lambda sheet: setattr(sheet, "sheet_state", "hidden"))
    assert read_ids(path) == ["c1"]


def test_a_small_file_that_holds_too_much_is_refused(save, monkeypatch):
    with pytest.raises(InvalidInput, match="over 2,000,000 cells"):
        read_ids(save([["c1"]], change=lambda sheet: sheet.cell(1_000_000, 1000, "x")))
    monkeypatch.setattr(reading, "MAX_FILE_BYTES", 1 << 20)
    with pytest.raises(InvalidInput, match="unpacks to more than 1 MiB"):
        read_ids(save([[f"{number}" + "c" * 30_000] for number in range(40)]))


def with_xml(path, old, new):
    with zipfile.ZipFile(path) as source:
        parts = {name: source.read(name) for name in source.namelist()}
    assert any(old in part for part in parts.values())
    with zipfile.ZipFile(path, "w") as target:
        for name, part in parts.items():
            target.writestr(name, part.replace(old, new))
    return path


@pytest.mark.parametrize(
    "xml",
    [
        b'<mergeCells><mergeCell ref="B1:XFD1048576"/></mergeCells>',
        b'<hyperlinks><hyperlink ref="B1:XFD1048576" location="A1"/></hyperlinks>',
    ],
)
def test_a_range_over_the_whole_sheet_is_refused_before_its_cells_are_made(save, xml, monkeypatch):
    monkeypatch.setattr("chatpurge.operations.spreadsheets.workbook.load_workbook", None)
    with pytest.raises(InvalidInput, match="over 100,000 merged or linked cells"):
        read_ids(with_xml(save([["c1"]]), b"</sheetData>", b"</sheetData>" + xml))


def test_a_stray_cell_far_down_makes_no_cells_above_it(save, monkeypatch):
    path = save([["c1"]], change=lambda sheet: sheet.cell(1_000_000, 1, "c2"))
    monkeypatch.setattr("openpyxl.worksheet.worksheet.Worksheet._add_cell", None)
    assert read_ids(path) == ["c1", "c2"]


def test_damage_that_shows_only_in_a_cell_is_refused(save):
    with pytest.raises(InvalidInput, match="cannot be read"):
        read_ids(with_xml(save([["chat_id"], [7]], change=formatted("000")), b's="1"', b's="9"'))
