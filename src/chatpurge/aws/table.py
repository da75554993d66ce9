"""One of our own tables: reading it, and describing writes to it. Base-table reads are always consistent."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from boto3.dynamodb.conditions import ConditionBase, ConditionExpressionBuilder
from boto3.dynamodb.conditions import Key as KeyCondition

from chatpurge.aws.dynamo import Dynamo, Row, Write, marshal, unmarshal
from chatpurge.core import paging
from chatpurge.core.keys import PARTITION, SORT, Index, Key


@dataclass(frozen=True)
class Rows:
    rows: list[Row]
    cursor: str | None
    count: int


def key_of(row: Row) -> Key:
    return Key(row[PARTITION], row[SORT])


def marshal_key(key: Key) -> Row:
    return {PARTITION: {"S": key.pk}, SORT: {"S": key.sk}}


def in_partition(partition: str, prefix: str = "") -> ConditionBase:
    condition = KeyCondition(PARTITION).eq(partition)
    return condition & KeyCondition(SORT).begins_with(prefix) if prefix else condition


def in_index(index: Index, partition: str, *, up_to: int | None = None) -> ConditionBase:
    condition = KeyCondition(index.partition).eq(partition)
    return condition if up_to is None else condition & KeyCondition(index.sort).lte(up_to)


def cursor_at(position: Row) -> str:
    return json.dumps(marshal(position))


def position_of(cursor: str) -> Row:
    return unmarshal(json.loads(cursor))


class _Expressions:
    def __init__(self) -> None:
        self._builder = ConditionExpressionBuilder()
        self._names: dict[str, str] = {}
        self._values: dict[str, Any] = {}
        self.parts: dict[str, Any] = {}

    def condition(self, parameter: str, condition: ConditionBase | None) -> None:
        if condition is not None:
            built = self._builder.build_expression(condition, parameter == "KeyConditionExpression")
            self._names.update(built.attribute_name_placeholders)
            self._values.update(built.attribute_value_placeholders)
            self.parts[parameter] = built.condition_expression

    def projection(self, attributes: Sequence[str]) -> None:
        if attributes:
            self.parts["ProjectionExpression"] = ", ".join(map(self.name, attributes))

    def name(self, attribute: str) -> str:
        placeholder = f"#a{len(self._names)}"
        self._names[placeholder] = attribute
        return placeholder

    def value(self, value: Any) -> str:
        placeholder = f":a{len(self._values)}"
        self._values[placeholder] = value
        return placeholder

    def request(self) -> dict[str, Any]:
        maps = {"ExpressionAttributeNames": self._names, "ExpressionAttributeValues": marshal(self._values)}
        return self.parts | {parameter: entries for parameter, entries in maps.items() if entries}


@dataclass(frozen=True)
class Table:
    db: Dynamo
    name: str

    def get(self, key: Key) -> Row | None:
        answer = self.db.client.get_item(TableName=self.name, Key=marshal_key(key), ConsistentRead=True)
        return unmarshal(answer["Item"]) if "Item" in answer else None

    def get_many(self, keys: Iterable[Key], attributes: Sequence[str] = ()) -> dict[Key, Row]:
        expressions = _Expressions()
        expressions.projection(attributes)
        wanted = [marshal_key(key) for key in dict.fromkeys(keys)]
        rows = map(unmarshal, self.db.get_many(self.name, wanted, **expressions.request()))
        return {key_of(row): row for row in rows}

    def page(
        self,
        keys: ConditionBase | None,
        *,
        index: Index | None = None,
        where: ConditionBase | None = None,
        attributes: Sequence[str] = (),
        limit: int | None = None,
        cursor: str | None = None,
        backwards: bool = False,
        count_only: bool = False,
    ) -> Rows:
        """One page of a query, or of a scan if `keys` is None."""
        expressions = _Expressions()
        expressions.condition("KeyConditionExpression", keys)
        expressions.condition("FilterExpression", where)
        expressions.projection(attributes)
        answer = self.db.read_page(
            self.name,
            IndexName=index and index.name,
            Limit=limit,
            ExclusiveStartKey=None if cursor is None else json.loads(cursor),
            ScanIndexForward=False if backwards else None,
            Select="COUNT" if count_only else None,
            **expressions.request(),
        )
        last = answer.get("LastEvaluatedKey")
        rows = [unmarshal(item) for item in answer.get("Items", ())]
        return Rows(rows, json.dumps(last) if last else None, answer["Count"])

    def pages(self, keys: ConditionBase, cursor: str | None = None, **options: Any) -> Iterator[Rows]:
        return paging.pages(lambda position: self.page(keys, cursor=position, **options), cursor)

    def first_page(self, keys: ConditionBase, cursor: str | None = None, **options: Any) -> Rows:
        """The first page that holds a row. Only an empty page with no cursor means that there is none."""
        return next(page for page in self.pages(keys, cursor, **options) if page.rows or page.cursor is None)

    def rows(self, keys: ConditionBase, **options: Any) -> Iterator[Row]:
        for page in self.pages(keys, **options):
            yield from page.rows

    def put(self, key: Key, row: Row, *, when: ConditionBase | None = None) -> Write:
        return self._write("Put", _Expressions(), when, Item=marshal({**row, **key._asdict()}))

    def update(
        self,
        key: Key,
        changes: Mapping[str, Any],
        *,
        add: Mapping[str, int] | None = None,
        when: ConditionBase | None = None,
    ) -> Write:
        """Set the attributes in `changes` and add to those in `add`. A change to None removes one."""
        e = _Expressions()
        clauses = {
            "SET": [
                f"{e.name(name)} = {e.value(value)}" for name, value in changes.items() if value is not None
            ],
            "REMOVE": [e.name(name) for name, value in changes.items() if value is None],
            "ADD": [f"{e.name(name)} {e.value(value)}" for name, value in (add or {}).items()],
        }
        update = " ".join(f"{verb} {', '.join(parts)}" for verb, parts in clauses.items() if parts)
        return self._write("Update", e, when, Key=marshal_key(key), UpdateExpression=update)

    def delete(self, key: Key, *, when: ConditionBase | None = None) -> Write:
        return self._write("Delete", _Expressions(), when, Key=marshal_key(key))

    def check(self, key: Key, when: ConditionBase) -> Write:
        return self._write("ConditionCheck", _Expressions(), when, Key=marshal_key(key))

    def put_many(self, rows: Mapping[Key, Row]) -> None:
        self.db.put_many(self.name, [marshal({**row, **key._asdict()}) for key, row in rows.items()])

    def _write(
        self, action: str, expressions: _Expressions, when: ConditionBase | None, **parts: Any
    ) -> Write:
        expressions.condition("ConditionExpression", when)
        return Write(action, {"TableName": self.name, **parts, **expressions.request()})
