"""Reading something long a page at a time, and going on later from a cursor.

    found = collect(pages(read_page, cursor), deadline)

A cursor is text, so it can be stored in a record or handed to a caller. It is None after the last page.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Generic, NamedTuple, Protocol, Self, TypeVar

from chatpurge.core.clock import Deadline
from chatpurge.core.model import Stored

T = TypeVar("T")


class Page(NamedTuple, Generic[T]):
    """A page may be empty and still have a cursor, as when a filter has dropped all of its rows."""

    items: Sequence[T]
    cursor: str | None = None


class HasCursor(Protocol):
    """A `Page`, or an answer that carries more than items, such as a search's or the API's."""

    @property
    def cursor(self) -> str | None: ...


P = TypeVar("P", bound=HasCursor)


def pages(read: Callable[[str | None], P], cursor: str | None = None) -> Iterator[P]:
    """Every page from `cursor` on. Each is read only when it is asked for."""
    while True:
        page = read(cursor)
        yield page
        if (cursor := page.cursor) is None:
            return


def in_time(all_pages: Iterable[P], deadline: Deadline) -> Iterator[P]:
    """Yield pages until the deadline, and always at least one. If the last has a cursor, time ran out."""
    for page in all_pages:
        yield page
        if deadline.passed:
            return


def collect(all_pages: Iterable[Page[T]], deadline: Deadline, *, enough: int | None = None) -> Page[T]:
    """Join whole pages into one, until they end, time is up, or there are `enough` items."""
    items: list[T] = []
    cursor = None
    for more, cursor in in_time(all_pages, deadline):  # noqa: B007
        items += more
        if enough is not None and len(items) >= enough:
            break
    return Page(items, cursor)


def may_have(
    read: Callable[[str | None], Page[T]], has_one: Callable[[Sequence[T]], bool], most_pages: int
) -> bool:
    """Whether a page has what is looked for, or there are too many pages to rule that out."""
    for items, cursor in islice(pages(read), most_pages):
        if has_one(items):
            return True
        if cursor is None:
            return False
    return True


class Cursor(Stored):
    """A cursor with several fields. The fields' defaults describe the start of the job.

    The text lists the values in the order of the fields, and open records hold such texts across an upgrade.
    So never reorder or remove a field, and add one only at the end.
    """

    @classmethod
    def read(cls, text: str | None) -> Self:
        return cls.model_validate(dict(zip(cls.model_fields, json.loads(text or "[]"), strict=False)))

    def text(self) -> str:
        return json.dumps([value for _, value in self])


class StageCursor(Cursor):
    """For a job of numbered stages, each with a cursor of its own."""

    stage: int = 0
    position: str | None = None


def page_of(items: Sequence[T], cursor: str | None, size: int) -> Page[T]:
    """A page of a list that does not change, and the cursor of the next."""
    start = int(cursor or 0)
    return Page(items[start : start + size], str(start + size) if start + size < len(items) else None)
