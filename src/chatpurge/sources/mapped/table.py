"""Reading and deleting rows of an attached app's table, at a limited rate.

The table can have any keys, and items are kept exactly as they are stored. An index can be out of date, so
each row found through one is read again from the table. Hiding removes a row only on condition that it has
not changed since it was read.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from functools import cached_property
from itertools import chain
from typing import Any

from chatpurge.aws.dynamo import Row, Write
from chatpurge.aws.parallel import chunks, each
from chatpurge.aws.stores import Stores
from chatpurge.aws.throttle import Throttle
from chatpurge.core.errors import Conflict
from chatpurge.core.paging import Cursor, Page
from chatpurge.sources.mapped.attachment import Attachment
from chatpurge.sources.mapped.expressions import Scope, Unreadable, field_names
from chatpurge.sources.mapped.mapping import Index, Keys

PAGE = 250
# DynamoDB limits an expression to 4 KB, so a condition can compare only this many attributes.
_COMPARED_ATTRIBUTES = 140

# The values of a row's key attributes, as text.
RowKey = tuple[str, ...]


class _ScanCursor(Cursor):
    segments: int
    # For each segment that is not finished, the key to go on from.
    positions: dict[str, Row | None]


def _plain(value: Row) -> Any:
    ((kind, inner),) = value.items()
    if kind == "M":
        return {name: _plain(one) for name, one in inner.items()}
    if kind == "L":
        return [_plain(one) for one in inner]
    if kind == "NS":
        return [_plain({"N": one}) for one in inner]
    if kind == "N":
        number = Decimal(inner)
        return int(number) if number == number.to_integral_value() else float(number)
    return inner if kind in ("S", "SS", "BOOL") else None


@dataclass(frozen=True)
class Item:
    key: RowKey
    # In DynamoDB's own JSON.
    stored: Row

    @cached_property
    def plain(self) -> Row:
        """What patterns and JMESPath see."""
        return {name: _plain(value) for name, value in self.stored.items()}

    @property
    def units(self) -> int:
        return len(repr(self.plain).encode(errors="replace")) // 1024 + 1


class AppTable:
    def __init__(self, stores: Stores, attachment: Attachment) -> None:
        self._stores = stores
        self._segments = attachment.scan_segments
        # A page costs up to 256 read units. Under a low read rate, reading all segments at once would take
        # longer than an API call may.
        self._at_once = max(1, attachment.read_units // 128)
        self._throttle, self._read_units = Throttle(), attachment.read_units
        self.name = attachment.location
        self.keys = attachment.rules.keys
        active = attachment.rules.chat.active
        self._activity_names = field_names(active.value) if active else []

    def _spend(self, units: float) -> None:
        self._throttle.pay(units / self._read_units)

    def item(self, stored: Row) -> Item:
        try:
            return Item(tuple(stored[name][_kind(self.keys, name)] for name in self.keys.names), stored)
        except KeyError:
            raise Conflict(f"the mapping's `keys` are not those of table {self.name}") from None

    def check_keys(self) -> None:
        table = self._stores.db.client.describe_table(TableName=self.name)["Table"]
        kinds = {one["AttributeName"]: one["AttributeType"] for one in table["AttributeDefinitions"]}
        schema = sorted(table["KeySchema"], key=lambda one: one["KeyType"])
        actual = [(one["AttributeName"], kinds[one["AttributeName"]]) for one in schema]
        if actual != [(name, _kind(self.keys, name)) for name in self.keys.names]:
            shown = " and ".join(f"{name} (type {kind})" for name, kind in actual)
            raise Conflict(f"the mapping's `keys` are not those of table {self.name}, which has {shown}")

    def _typed(self, key: RowKey) -> Row:
        return {name: _value(self.keys, name, text) for name, text in zip(self.keys.names, key, strict=True)}

    def read(self, **request: Any) -> tuple[list[Item], Row | None]:
        """One page of a scan or a query, and the key to go on from."""
        answer = self._stores.db.read_page(self.name, self._spend, **request)
        items = list(map(self.item, answer["Items"]))
        if request.get("IndexName"):
            # The index may be out of date, so read the rows again from the table.
            items = self.get_many(item.key for item in items)
        return items, answer.get("LastEvaluatedKey")

    def get_many(self, wanted: Iterable[RowKey]) -> list[Item]:
        """The rows with these keys. A partition key alone gives the partition's first row, under that key."""
        unique = list(dict.fromkeys(wanted))
        keys = [self._typed(key) for key in unique if len(key) == len(self.keys.names)]
        items = list(map(self.item, self._stores.db.get_many(self.name, keys, self._spend)))
        partitions = [key[0] for key in unique if len(key) < len(self.keys.names)]
        firsts = each(lambda one: self.query(one, limit=1)[0], partitions, self._stores.threads)
        return items + [Item(first.key[:1], first.stored) for page in firsts for first in page]

    def partition(self, partition: str) -> Iterator[Item]:
        return chain.from_iterable(self.query_pages(partition))

    def query_pages(self, partition: str, **options: Any) -> Iterator[list[Item]]:
        items, after = self.query(partition, **options)
        yield items
        while after is not None:
            items, after = self.query(partition, after=after, **options)
            yield items

    def query(
        self,
        partition: str,
        *,
        sort: str | None = None,
        prefix: str | None = None,
        index: Index | None = None,
        after: Row | None = None,
        limit: int | None = None,
    ) -> tuple[list[Item], Row | None]:
        keys = index or self.keys
        if len(partition.encode()) > 2048 or len((sort or prefix or "").encode()) > 1024:
            # DynamoDB would refuse the query, and no row can have such a key.
            return [], None
        condition, names = "#p = :p", {"#p": keys.partition}
        values = {":p": _value(keys, keys.partition, partition)}
        if keys.sort is not None and (text := sort or prefix):
            condition += " AND #s = :s" if sort else " AND begins_with(#s, :s)"
            names["#s"], values[":s"] = keys.sort, _value(keys, keys.sort, text)
        return self.read(
            IndexName=index and index.name,
            KeyConditionExpression=condition,
            ExpressionAttributeNames=names,
            ExpressionAttributeValues=values,
            ExclusiveStartKey=after,
            Limit=limit or PAGE,
        )

    def scan(self, cursor: str | None, index: str | None = None, known: Scope | None = None) -> Page[Item]:
        """One page from each unfinished segment, read in parallel.

        `known` is a hint: chats whose variables differ from it may be left out.
        """
        start = _ScanCursor(segments=self._segments, positions=dict.fromkeys(map(str, range(self._segments))))
        at = _ScanCursor.read(cursor) if cursor else start
        total, positions = at.segments, at.positions

        def page(segment: str) -> tuple[list[Item], Row | None]:
            share = {"Segment": int(segment), "TotalSegments": total} if total > 1 else {}
            after = positions[segment]
            return self.read(IndexName=index, ExclusiveStartKey=after, Limit=PAGE, **share)

        segments = list(positions)[: self._at_once]
        pages = dict(zip(segments, each(page, segments, self._stores.threads), strict=True))
        following = {segment: after for segment, after in positions.items() if segment not in pages}
        following |= {segment: last for segment, (_, last) in pages.items() if last}
        items = [item for own, _ in pages.values() for item in own]
        return Page(items, at.but(positions=following).text() if following else None)

    def scan_in_slices(self, after: Row | None, size: int) -> Iterator[tuple[Sequence[Item], Row | None]]:
        """The whole table in small slices, each with the key to continue from.

        This is for callers that do a lot of work for each row, and so need to be able to stop soon.
        """
        while True:
            page, after = self.read(ExclusiveStartKey=after, Limit=4 * PAGE)
            *slices, final = chunks(page, size) or [[]]
            for items in slices:
                yield items, self._typed(items[-1].key)
            yield final, after
            if after is None:
                return

    def remove_if_unchanged(self, item: Item, *, or_gone: bool) -> Write:
        # The time of activity is compared even if the row has none, because a chat's first write may add it.
        names = dict.fromkeys([*self.keys.names, *self._activity_names, *item.stored])
        compared = list(names)[:_COMPARED_ATTRIBUTES]
        values = {f":a{n}": item.stored[name] for n, name in enumerate(compared) if name in item.stored}
        unchanged = " AND ".join(
            f"#a{n} = :a{n}" if name in item.stored else f"attribute_not_exists(#a{n})"
            for n, name in enumerate(compared)
        )
        request = {
            "TableName": self.name,
            "Key": self._typed(item.key),
            "ConditionExpression": f"attribute_not_exists(#a0) OR {unchanged}" if or_gone else unchanged,
            "ExpressionAttributeNames": {f"#a{n}": name for n, name in enumerate(compared)},
            "ExpressionAttributeValues": values,
        }
        return Write("Delete", request, "row", row_units=item.units)

    def delete(self, keys: Sequence[RowKey], units: int) -> dict[RowKey, str]:
        return self._stores.db.delete_batch(self.name, {key: self._typed(key) for key in keys}, units)


def _kind(keys: Keys, name: str) -> str:
    return "N" if name in keys.numbers else "S"


def _value(keys: Keys, name: str, text: str) -> Row:
    if name in keys.numbers:
        try:
            if not Decimal(text).is_finite():
                raise InvalidOperation
        except InvalidOperation:
            raise Unreadable("NotANumber") from None
    return {_kind(keys, name): text}
