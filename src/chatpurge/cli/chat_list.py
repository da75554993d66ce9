"""Reads the table of existing chats that `import` registers.

A misread date would erase a chat early, and a misread user would take it out of a hold. So the whole file is
refused, with the line number, unless every row is understood. Errors never quote a cell.
"""

import re
from datetime import UTC, datetime, time, tzinfo
from typing import Any

from pydantic import ValidationError

from chatpurge.cli.dates import parse_latest
from chatpurge.core import clock, validate
from chatpurge.core.errors import InvalidInput
from chatpurge.operations.registration_schemas import ExistingChat
from chatpurge.operations.spreadsheets import misread_ids, reading

_NEEDED = ("user_id", "created_at")
_OPTIONAL = ("active_at", "folder_id", "expires_in_seconds", "account_id")
# How databases export a missing value.
_NULLS = ("", "NULL", "null", r"\N")


def read(data: bytes, account: str, *, column: str, encoding: str, zone: tzinfo | None) -> list[ExistingChat]:
    records = reading.records_in(data, column, (*_NEEDED, *_OPTIONAL), encoding=encoding)
    if missing := [name for name in _NEEDED if name not in records[0][1]]:
        raise InvalidInput(f"its header has no column {missing[0]}.")
    for name in ("user_id", "folder_id"):
        ids = {cells[name]: line for line, cells in reversed(records) if cells.get(name)}
        misread_ids.check_each(ids)
        misread_ids.check_not_rounded(ids)
    chats: dict[str, ExistingChat] = {}
    for line, cells in records:
        try:
            chat = _chat(cells[column], cells, account, zone)
        except InvalidInput as error:
            raise InvalidInput(f"line {line}: {error}.") from None
        if chats.setdefault(chat.chat_id, chat) != chat:
            raise InvalidInput(f"line {line} has the id of an earlier chat, with other values. Keep one.")
    return list(chats.values())


def _chat(chat_id: str, cells: dict[str, str], account: str, zone: tzinfo | None) -> ExistingChat:
    if cells.get("account_id", account) != account:
        raise InvalidInput(f"account_id is not {account!r}. Give each account a file of its own")
    given: dict[str, Any] = {name: cells[name] for name in cells.keys() & ExistingChat.model_fields}
    given = {name: cell for name, cell in given.items() if cell not in _NULLS} | {"chat_id": chat_id}
    if missing := [name for name in _NEEDED if name not in given]:
        raise InvalidInput(f"{missing[0]} is empty. Fill it in, or remove the row")
    for name in given.keys() & {"created_at", "active_at"}:
        given[name] = _past(name, given[name], zone)
    if "active_at" in cells:
        # An empty cell means that nobody ever wrote to the chat.
        given.setdefault("active_at", given["created_at"])
        if _is_end_of_day(given["created_at"]) and (given["created_at"] - given["active_at"]).days == 0:
            given["created_at"] = given["active_at"]
    if "expires_in_seconds" in given:
        # pandas writes 3600.0 in a column that has empty cells.
        if not (seconds := re.fullmatch(r"(\d{1,12})(?:\.0)?", given["expires_in_seconds"])):
            raise InvalidInput("expires_in_seconds must be plain digits, such as 3600")
        given["expires_in_seconds"] = int(seconds[1])
    try:
        return ExistingChat.model_validate(given)
    except ValidationError as error:
        raise validate.from_pydantic(error.errors()[0]) from None


def _is_end_of_day(when: datetime) -> bool:
    """Whether the cell had a day and no time."""
    return when.microsecond == time.max.microsecond


def _past(name: str, cell: str, zone: tzinfo | None) -> datetime:
    when = parse_latest(name, cell.written if isinstance(cell, misread_ids.DateCell) else cell, zone)
    now = clock.to_datetime(clock.now())
    is_today = _is_end_of_day(when) and (when - now).days == 0
    if when > now and not is_today:
        raise InvalidInput(f"{name} is in the future. Check the time zone, and the order of day and month")
    if when.year < 2000:
        raise InvalidInput(f"{name} is before 2000, so it may stand for a missing date. Give the real one")
    return min(when, now).astimezone(UTC)
