"""The errors that chatpurge raises. Their text names fields, limits and ids, and never content.

An error that a person can cause by typing has a code and parameters as well as its text:

    raise InvalidInput.coded("wrong_year", "since", year=12)

The text names the input as the library and the API do (`since`). The CLI and the pages word the error again
from its code, so that it names a flag (`--since`) or a form's field ("First day") in the reader's language.
"""

from collections.abc import Callable, Mapping
from typing import Any, Self


class ChatpurgeError(Exception):
    """The base of every error that chatpurge raises on purpose."""

    # `code` is a key of `MESSAGES`, `field` is the input at fault, and `params` fills the message's
    # placeholders.
    code: str | None = None
    field: str | None = None
    params: Mapping[str, Any] = {}

    @classmethod
    def coded(cls, code: str, field: str | None = None, /, **params: Any) -> Self:
        error = cls().about(field, code, params)
        error.args = (error.worded(str),)
        return error

    def about(
        self, field: str | None, code: str | None = None, params: Mapping[str, Any] | None = None
    ) -> Self:
        self.field, self.code, self.params = field, code, params or {}
        return self

    def worded(self, name_of: Callable[[str], str], message: str | None = None) -> str:
        """Format the error, naming each input with `name_of`, such as `--since` for `since`.

        `message` replaces the template in `MESSAGES`, for example with a translation.
        """
        if self.code not in MESSAGES:
            return str(self)
        names = {
            "field": name_of(self.field or ""),
            "fields": ", ".join(map(name_of, self.params.get("fields", ()))),
            "input": _Names(name_of),
        }
        return (message or MESSAGES[self.code]).format_map({**self.params, **names})


class _Names:
    def __init__(self, name_of: Callable[[str], str]) -> None:
        self._name_of = name_of

    def __getitem__(self, field: str) -> str:
        return self._name_of(field)


class InvalidInput(ChatpurgeError, ValueError):
    """An argument was refused, and nothing was changed."""


class Gone(ChatpurgeError):
    """The chat, file, folder or account was deleted, has expired or was offboarded."""


class NotFound(Gone, LookupError):
    """Nothing has this id.

    It is a kind of `Gone`, because an id whose purge record has expired looks like one that never existed.
    """


class Conflict(ChatpurgeError):
    """The id is taken, or the present state does not allow the change."""


class Forbidden(ChatpurgeError):
    """The caller's role does not allow it."""


class SignedOut(ChatpurgeError):
    """The sign-in link or the session is unknown, used up, expired or revoked."""


def too_many_writers(kind: str, subject_id: str) -> Conflict:
    return Conflict(f"{kind} {subject_id!r} is being written by too many at once; try again")


_RETYPE = "Format the column as Text and paste the ids again; if this is the id, give it with {input[ids]}."
_ENCODING = '{encoding} text. Save it as "CSV UTF-8", or give {input[encoding]}, such as cp932 or utf-16.'
_ADD_HEADER = "Remove it, put a line `{name}` above the ids, or name their header with {input[column]}."

# `{field}` is the input that the error is about, `{fields}` a list of inputs, and `{input[since]}` one other
# input. Each message needs its Japanese in evidence/translations/ja/errors.po.
MESSAGES = {
    # Errors about one value.
    "invalid": "{field}: {detail}",
    "not_unicode": "{field} must be valid Unicode, and it holds a lone surrogate",
    "wrong_length": "{field} must be {low} to {high} bytes in UTF-8, not {size}",
    "not_a_choice": "{field} must be one of {choices}",
    "not_a_number": "{field} must be a whole number",
    "out_of_range": "{field} must be a whole number from {low} to {high}",
    "not_a_period": "{field} must be one of {choices}, not {given}",
    "last_activity_not_allowed": "{field}: this deployment does not allow counting from last activity",
    "no_activity_date": "{field}: the mapping of the attached app {source} names no date of last activity",
    "not_a_ticket": "{field} must be a reference such as SUP-1234: 1 to 64 letters, digits or ._:/#-",
    "not_a_date": "{field} must be a date such as 2026-03-31",
    "not_a_time": "{field} must be written in RFC 3339 with a zone, such as 2026-03-31T00:00:00Z",
    "wrong_year": "{field} must be in a year from 1000 to 9000, not {year}",
    "in_the_future": "{field} must not be in the future (it is now {now})",
    "before_records": "{field} must be {earliest} or later: records are kept for {days} days",
    "ends_before_start": "{field} must not be before {input[since]}",
    "invisible_edges": (
        "{field} {given!r} has a space or an invisible character at an end, and nothing is stored "
        "under it; give {meant!r} if you mean that"
    ),
    "form_not_utf8": "the form must be sent as UTF-8",
    "form_malformed": "the form is incomplete or malformed",
    # Errors about a combination of values.
    "exactly_one": "give exactly one of {fields}",
    "at_most_one": "give at most one of {fields}",
    "source_with_selector": "a source is waived for the whole account, so give no other selector with it",
    # Errors about what is stored.
    "no_account": "there is no account {account!r}",
    "no_account_yet": (
        "there is no account {account!r}; those of an attached app are known once a sweep has met them"
    ),
    "no_account_to_hold": (
        "there is no account {account!r}. No hold was placed; {input[as_given]} places it anyway"
    ),
    "no_hold": "there is no hold {id!r}",
    "no_purge": (
        "no purge of {kind} {id!r} of account {account!r} is on record: "
        "it is alive, has not been swept yet, never existed, or its receipt has lapsed"
    ),
    "not_offboarded": "account {account!r} has not been offboarded; name a chat, a folder or a request",
    "not_being_purged": "{kind} {id!r} of account {account!r} is not being purged",
    "no_offboarding": "no offboarding of account {account!r} is scheduled",
    "grace_is_over": (
        "the grace period of account {account!r} is over; only a hold can stop the erasure now"
    ),
    "not_closed": "account {account!r} is not closed",
    "not_confirmed": "account {account!r} can be reopened once its erasure is confirmed; it is {state}",
    "copies_pending": "account {account!r} can be reopened once its provider copies are deleted or waived",
    "source_not_searched": "a source could not be searched; try again",
    "unknown_provider": "What {provider!r} keeps is unknown. The catalogue covers {known}.",
    "wrong_cursor": "cursor must be the one from the page before, with the same other arguments",
    # Errors about a file of ids. The caller puts the file's name before the message.
    "column_unnamed": "{input[column]} needs the name of a header.",
    "column_missing": "none of the first {rows} rows has a column {name}.",
    "column_repeated": "line {line} has more than one column {name}. Rename or remove one.",
    "column_unknown": (
        "line {line} has several columns, and none is named {name}. Name that of the ids with "
        "{input[column]}. A list of users needs {input[users]}."
    ),
    "lists_users": "line {line} names a column of user ids, and none of chat ids. Use {input[users]}.",
    "lists_chats": (
        "line {line} names a column of chat ids, and none of user ids. Do not use {input[users]}."
    ),
    "encoding_unknown": "{input[encoding]} {encoding} is not a text encoding. Try cp932 or utf-16.",
    "encoding_wrong": "is not " + _ENCODING,
    "encoding_wrong_at": "line {line} is not " + _ENCODING,
    "encoding_nul": "holds NUL characters, so it is not " + _ENCODING,
    "file_too_large": "is larger than {mib} MiB. Remove other columns, or split it.",
    "file_empty": "holds no ids.",
    "too_many_ids": "line {line} takes it past {most:,} distinct ids. Split the file.",
    "workbook_unreadable": (
        "is a workbook or an archive that cannot be read. Save it as .xlsx with no password, or as "
        '"CSV UTF-8".'
    ),
    "workbook_too_large": "unpacks to more than {mib} MiB. Remove other columns, or split it.",
    "too_many_merged": "has over {most:,} merged or linked cells. Copy the ids to a new workbook.",
    "too_many_cells": "has a sheet of over {most:,} cells. Copy the ids to a new workbook.",
    "several_sheets": "has several sheets that may hold the ids. Give only one a column {name}.",
    "row_hidden": "line {line} is hidden or filtered out, so it may not be meant. Show it, or delete it.",
    "row_uneven": (
        "line {line} has {cells} cell(s) but the header has {columns}, so its id is uncertain. Give "
        "each row every column; quote cells with a delimiter or line break."
    ),
    "row_of_totals": "line {line} looks like a row of totals. Remove it.",
    "row_of_remarks": "line {line} looks like a remark. Remove it, or give it with {input[ids]}.",
    "row_of_words": "line {line} looks like a title or several values. " + _ADD_HEADER,
    "header_uncertain": (
        "line {line} may be a header or a title. " + _ADD_HEADER + " A list of users needs {input[users]}."
    ),
    "header_repeated": (
        "line {line} looks like a second, different header. Keep one table, with its header on top."
    ),
    "delimiters_mixed": "line {line} mixes delimiters. Add a first line such as `sep=;`.",
    "quotes_broken": (
        "line {line} has a quote that is not closed, text after a closing quote, or a very long cell."
        " Correct it, or name the header of the ids with {input[column]}."
    ),
    "id_unquoted": (
        "line {line} has a comma, semicolon or tab, but the header has one column. Put the id in "
        "double quotes."
    ),
    "id_missing": "line {line} has nothing in the column {name}. Fill it in, or remove the row.",
    "id_above_header": "line {line} looks like an id, but is above the header. Move it, or remove it.",
    "id_invisible": "line {line} has a line break or an invisible character in its id. Type it again.",
    "id_wrong_length": "line {line} has an id that is not 1 to {most} bytes long. Check the column.",
    "id_rounded": "line {line}: every long number has only zeros after its 15th digit. " + _RETYPE,
    "id_is_scientific": "line {line} has a number in scientific notation where an id should be. " + _RETYPE,
    "id_is_formatted": "line {line} has a formatted number where an id should be. " + _RETYPE,
    "id_is_date": "line {line} has a date where an id should be. " + _RETYPE,
    "id_is_formula": "line {line} has an error value or a formula where an id should be. " + _RETYPE,
    "id_is_quoted": "line {line} has text with a stray quote where an id should be. " + _RETYPE,
}
