"""Writes CSV that a spreadsheet opens as UTF-8 and without running any cell as a formula."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def _cell(value: object) -> str:
    text = "" if value is None else str(value)
    # The leading apostrophe stops a spreadsheet from running the text as a formula.
    return f"'{text}" if text.lstrip(" ").startswith(_FORMULA_STARTS) else text


def as_csv(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> bytes:
    text = io.StringIO(newline="")
    writer = csv.DictWriter(text, columns, extrasaction="ignore")
    writer.writeheader()
    writer.writerows({name: _cell(value) for name, value in row.items()} for row in rows)
    # The byte-order mark is how Excel knows that this is UTF-8.
    return text.getvalue().encode("utf-8-sig")


def ids_as_csv(kind: str, ids: Iterable[str]) -> bytes:
    """One column, `chat_id` or `user_id`, so that the file can be corrected and given to a purge again."""
    return as_csv([f"{kind}_id"], ({f"{kind}_id": one} for one in ids))
