"""A view of the chats table for code that must neither read nor write content.

The `register` function's IAM policy allows only the attributes in `ATTRIBUTES`. IAM can judge a read only by
the attributes that it asks for, so every read here names them. IAM cannot stop a `PutItem` from replacing a
row with all its content, so the function has no such permission, and new rows are written as updates.
"""

from collections.abc import Iterable, Sequence
from copy import copy

from boto3.dynamodb.conditions import ConditionBase

from chatpurge.aws.dynamo import Row, Write
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import Table
from chatpurge.core.keys import Key
from chatpurge.sources.builtin.rows import IDS_ONLY, ChatRow, FolderRow

# The attributes of a chat's or a folder's row that hold content.
CONTENT = ("metadata", "name", "name_json", "settings", "title", "title_json")

_FIELDS = {name: field for row in (ChatRow, FolderRow) for name, field in row.model_fields.items()}
_STORED = [name for name, field in _FIELDS.items() if not field.exclude]
# A new row also has attributes that are no fields, such as its keys in the indexes.
_OF_A_NEW_ROW = ChatRow(account="a", id="c", user="u", created_at=0).stored()
ATTRIBUTES = tuple(sorted({*_STORED, *_OF_A_NEW_ROW, *IDS_ONLY} - set(CONTENT)))


class _IdsOnly(Table):
    def get(self, key: Key) -> Row | None:
        return self.get_many([key]).get(key)

    def get_many(self, keys: Iterable[Key], attributes: Sequence[str] = ()) -> dict[Key, Row]:
        return super().get_many(keys, attributes or ATTRIBUTES)

    def put(self, key: Key, row: Row, *, when: ConditionBase | None = None) -> Write:
        # An empty title is left out, because readers take a missing one for empty.
        empty = {name for name in CONTENT if row.get(name) == _FIELDS[name].default}
        return self.update(key, {name: value for name, value in row.items() if name not in empty}, when=when)


def of(stores: Stores) -> Stores:
    narrowed = copy(stores)
    narrowed.chats = _IdsOnly(stores.db, stores.chats.name)
    return narrowed
