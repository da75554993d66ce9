"""For an app that has a bucket and no table: lists the bucket as if it had one root row for each chat.

One danger is to mistake an unrelated directory for a chat. So a prefix is a chat only if it fits the mapping
exactly and holds a key that matches the mapping's `marker`.

The other danger is to date a chat too early. If the app deleted a chat and started another with the same id,
the deleted versions do not count towards the new chat's date.

Keys can hold file names, so rows and cursors hold only the chat's prefix and never the rest of a key.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from chatpurge.aws.bucket import Bucket, Upload, Version, Written
from chatpurge.aws.dynamo import Row, marshal
from chatpurge.aws.parallel import each
from chatpurge.aws.stores import Stores
from chatpurge.core.paging import Page, StageCursor, pages
from chatpurge.sources.mapped.attachment import Attachment
from chatpurge.sources.mapped.bucket_mapping import CREATED, PREFIX, BucketMapping
from chatpurge.sources.mapped.expressions import Scope, template
from chatpurge.sources.mapped.table import AppTable, Item, RowKey

PAGE = 100
_LAST_CHARACTER = "\U0010ffff"


class _Listing(NamedTuple):
    kind: type[Version] | type[Upload]
    prefix: str
    marker: str | None


def created_at(history: Sequence[Written]) -> int:
    """When the oldest version that is not deleted was written. If all are deleted, the oldest of those."""
    deleted_at: dict[str, int] = {}
    for one in history:
        if one.is_delete_marker:
            deleted_at[one.key] = max(one.at, deleted_at.get(one.key, 0))
    living = [
        one
        for one in history
        if not one.is_delete_marker and (one.is_latest or one.at > deleted_at.get(one.key, 0))
    ]
    return min(one.at for one in living or history)


class PrefixTable(AppTable):
    def __init__(self, stores: Stores, attachment: Attachment, mapping: BucketMapping) -> None:
        super().__init__(stores, attachment)
        self._bucket = Bucket(stores.clients, str(attachment.bucket))
        self._formats = mapping.formats
        kinds: tuple[type[Version], type[Upload]] = (Version, Upload)
        self._listings = [
            _Listing(kind, (attachment.prefix or "") + rule.prefix, rule.marker)
            for kind in kinds
            for rule in mapping.prefixes
        ]

    def check_keys(self) -> None:
        """A bucket has no key schema to check."""

    def _read(self, pattern: str, prefix: str, known: Scope) -> Scope | None:
        # If the prefix has as many slashes as the pattern, no variable holds a slash. So one chat's prefix
        # cannot lie inside another's.
        if prefix.count("/") != pattern.count("/"):
            return None
        found = template(pattern).read(prefix, known, self._formats)
        return known | found[0] if found and all(map(all, found[0].values())) else None

    def _root(self, scope: Scope) -> tuple[Item, _Listing] | None:
        """The chat's root row and the first listing in which it was found, or None if this is not a chat."""
        history: list[Written] = []
        first: _Listing | None = None
        for listing in self._listings:
            if first and listing.kind is not first.kind:
                break
            [prefix] = template(listing.prefix).render(scope)
            own = self._bucket.history(listing.kind, prefix)
            if any(re.fullmatch(listing.marker or ".*", one.key[len(prefix) :], re.DOTALL) for one in own):
                history, first = history + own, first or listing
        if first is None:
            return None
        [key] = template(self._listings[0].prefix).render(scope)
        return Item((key,), marshal({PREFIX: key, CREATED: created_at(history)})), first

    def get_many(self, wanted: Iterable[RowKey]) -> list[Item]:
        scopes = (self._read(self._listings[0].prefix, key[0], {}) for key in dict.fromkeys(wanted))
        roots = each(self._root, list(filter(None, scopes)), self._stores.threads)
        return [root[0] for root in roots if root]

    def scan(self, cursor: str | None, index: str | None = None, known: Scope | None = None) -> Page[Item]:
        return self._page(cursor, known or {}, PAGE)

    def _page(self, cursor: str | None, known: Scope, size: int) -> Page[Item]:
        # Each listing is a stage, and the position is the last prefix that was returned.
        at = StageCursor.read(cursor)
        listing = self._listings[at.stage]
        depth = listing.prefix.count("/")
        scopes: dict[str, Scope] = {}

        def note(key: str) -> bool:
            prefix = "".join(f"{part}/" for part in key.split("/")[:-1][:depth])
            if prefix != at.position and (scope := self._read(listing.prefix, prefix, known)):
                scopes[prefix] = scope
                return True
            return False

        start = template(listing.prefix).start(known) or None
        after = at.position and at.position + _LAST_CHARACTER
        _, more = self._bucket.entries(listing.kind, start, after=after, keep=note)
        prefixes = sorted(scopes)[:size]
        roots = each(self._root, [scopes[prefix] for prefix in prefixes], self._stores.threads)
        # A chat that has several prefixes is returned only from the first listing that has it.
        items = [root[0] for root in roots if root and root[1] == listing]
        if more or len(scopes) > size:
            return Page(items, at.but(position=prefixes[-1]).text())
        following = at.stage + 1
        return Page(items, StageCursor(stage=following).text() if following < len(self._listings) else None)

    def scan_in_slices(self, after: Row | None, size: int) -> Iterator[tuple[Sequence[Item], Row | None]]:
        start = after["cursor"] if after else None
        for items, cursor in pages(lambda at: self._page(at, {}, size), start):
            yield items, {"cursor": cursor} if cursor else None
