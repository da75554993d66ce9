"""Reading the table of chats that `import` takes."""

import io
from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import pytest
import time_machine
from openpyxl import Workbook

from chatpurge.cli import chat_list
from chatpurge.core.errors import InvalidInput

HEADER = "chat_id,user_id,created_at\n"
NOW = datetime(2026, 6, 1, 12, tzinfo=UTC)


def read(data, zone=None, column="chat_id"):
    with time_machine.travel(NOW, tick=False):
        data = data.encode() if isinstance(data, str) else data
        return chat_list.read(data, "acme", column=column, encoding="utf-8", zone=zone and ZoneInfo(zone))


@pytest.mark.parametrize(
    ("cell", "zone", "meant"),
    [
        ("2026-03-31 09:30:00.25+09", None, "2026-03-31T00:30:00.25"),
        ("2026-03-31T00:30:00Z", "Asia/Tokyo", "2026-03-31T00:30"),
        ("2026/3/31 9:30", "Asia/Tokyo", "2026-03-31T00:30"),
        ("3/31/2026 12:30:00 AM", "UTC", "2026-03-31T00:30"),
        ("31.03.2026 1:30 pm", "UTC", "2026-03-31T13:30"),
        ("1774917000", None, "2026-03-31T00:30"),
        ("1774917000250", None, "2026-03-31T00:30:00.25"),
        ("2026-03-31", "Asia/Tokyo", "2026-03-31T14:59:59.999999"),
        ("2026-06-01", "UTC", "2026-06-01T12:00"),
        ("2025-10-26 02:30", "Europe/Berlin", "2025-10-26T01:30"),
    ],
)
def test_a_date_is_read_as_the_latest_instant_that_it_can_mean(cell, zone, meant):
    [chat] = read(f"{HEADER}c1,u1,{cell}", zone)
    assert chat.created_at == datetime.fromisoformat(meant + "Z")


def test_an_export_with_its_own_headers_nulls_and_a_repeated_row():
    text = (
        "Chats of acme\n\nTitle;id;User ID;accountId;createdAt;active_at;folder_id;expires_in_seconds\n"
        + 2 * 'Secret;007;="010";acme;1774917000;NULL;\\N;\n'
        + "Secret;c2;u2;acme;1774917000;1774917060;f1;3600.0\n"
    )
    first, second = read(text, column="id")
    assert (first.chat_id, first.user_id, first.folder_id, first.active_at) == (
        "007",
        "010",
        None,
        first.created_at,
    )
    assert (second.active_at.minute, second.folder_id, second.expires_in_seconds) == (31, "f1", 3600)


def test_a_chat_that_has_only_a_day_was_created_by_its_last_write_of_that_day():
    [chat] = read("active_at," + HEADER + "2026-03-31T09:30Z,c1,u1,2026-03-31", "UTC")
    assert chat.created_at == chat.active_at == datetime(2026, 3, 31, 9, 30, tzinfo=UTC)


def test_a_workbooks_date_cells_are_dates_and_never_ids():
    def workbook(*rows):
        book, file = Workbook(), io.BytesIO()
        for row in (HEADER.strip().split(","), *rows):
            book.active.append(row)
        book.save(file)
        return file.getvalue()

    local = datetime.fromisoformat("2026-03-31T09:30")
    chats = read(workbook(["c1", 7, local], ["c2", 7, date(2026, 3, 31)]), "Asia/Tokyo")
    assert [(chat.user_id, f"{chat.created_at:%d %H:%M}") for chat in chats] == [
        ("7", "31 00:30"),
        ("7", "31 14:59"),
    ]
    with pytest.raises(InvalidInput, match="line 2 has a date where an id"):
        read(workbook(["c1", local, local]), "UTC")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("c1,u1,1774917000", "has a column chat_id"),
        ("chat_id,user_id\nc1,u1", "no column created_at"),
        (HEADER, "no ids"),
        (HEADER + "c1,,1774917000", "line 2: user_id is empty"),
        (HEADER + "c1,NULL,1774917000", "line 2: user_id is empty"),
        (HEADER + "c1,1.23E+15,1774917000", "line 2 has a number in scientific"),
        (HEADER + "c1,u1,2026-03-31 09:30", "line 2: created_at has no time zone"),
        (HEADER + "c1,u1,03/04/2026 09:30Z", "line 2: created_at could be day first"),
        (HEADER + "c1,u1,46112.4", "line 2: created_at must be written like"),
        (HEADER + "c1,u1,Secret", "line 2: created_at must be written like"),
        (HEADER + "c1,u1,0001-01-01T00:00Z", "line 2: created_at must be written like"),
        (HEADER + "c1,u1,1970-01-01T00:00Z", "line 2: created_at is before 2000"),
        (HEADER + "c1,u1,2026-06-01T13:00Z", "line 2: created_at is in the future"),
        (HEADER + "c1,u1,1774917000\nc1,u2,1774917000", "line 3 has the id of an earlier chat"),
        ("account_id," + HEADER + "other,c1,u1,1774917000", "line 2: account_id is not 'acme'"),
        ("expires_in_seconds," + HEADER + "Secret,c1,u1,1774917000", "line 2: expires_in_seconds"),
        ("created_at," + HEADER + "1774917000,c1,u1,1774917000", "more than one column created_at"),
    ],
)
def test_a_file_that_could_be_misread_is_refused_with_its_line_and_without_its_text(text, said):
    with pytest.raises(InvalidInput, match=said) as refusal:
        read(text)
    assert "Secret" not in str(refusal.value)
