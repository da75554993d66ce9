"""The `tables` of a `postgres` connection: which columns say whose a row is."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Discriminator, Field, Tag, model_validator

from chatpurge.connectors.id_patterns import ChatPattern, IdPattern, UserPattern
from chatpurge.connectors.owners import OwnerKind

# LangGraph's store joins the labels of a namespace with this, and allows it in no label.
LABEL_SEPARATOR = "."
_OWNER_KINDS: tuple[OwnerKind, ...] = ("account", "chat", "file", "folder", "user")


def _check_name(name: str) -> str:
    # PostgreSQL cuts a longer name short without an error, and so could reach another table.
    if not 0 < len(name.encode()) <= 63 or not name.isprintable():
        raise ValueError("a name in PostgreSQL has 1 to 63 bytes, and no control characters")
    return name


def name_parts(table: str) -> list[str]:
    """The schema, if it is given, and the table. Only the first dot separates them."""
    return table.split(".", 1)


Name = Annotated[str, AfterValidator(_check_name)]
TableName = Annotated[str, AfterValidator(lambda text: ".".join(map(_check_name, name_parts(text))))]


@dataclass(frozen=True)
class IdColumn:
    name: str
    pattern: IdPattern
    # It holds a LangGraph namespace, and all the namespaces under an owner's are that owner's too.
    is_namespace: bool = False


@dataclass(frozen=True)
class Listing:
    """One table, and one way to tell who owns its rows. A preset stands for several of these."""

    table: str
    ids: Mapping[OwnerKind, IdColumn] = field(default_factory=dict)
    created: str | None = None
    parent: str | None = None
    via: str | None = None
    # A table that a preset's package creates only for some uses.
    is_optional: bool = False

    @property
    def names_account(self) -> bool:
        return "account" in self.ids or all(one.pattern.names_account for one in self.ids.values())


class _Entry(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)


class Table(_Entry):
    table: TableName
    account: Name | None = None
    chat: Name | None = None
    file: Name | None = None
    folder: Name | None = None
    user: Name | None = None
    created: Name | None = None
    chat_pattern: ChatPattern = "{chat}"
    user_pattern: UserPattern = "{user}"
    # In place of columns: a row goes with the row of this table that its foreign key points to.
    parent: TableName | None = None
    # A column of that foreign key, if the table has several keys to its parent.
    via: Name | None = None

    @model_validator(mode="after")
    def _tells_owners_apart(self) -> Self:
        columns = [name for kind in (*_OWNER_KINDS, "created") if (name := getattr(self, kind))]
        problems = {
            "name either the columns that hold its owners' ids, or a `parent`": (
                bool(columns) == bool(self.parent)
            ),
            "`via` needs a `parent`": self.via and not self.parent,
            "two of its settings name the same column": len(set(columns)) < len(columns),
            "`user` and `created` go together: a purged user's later rows stay": (
                bool(self.user) != bool(self.created)
            ),
            "`file` needs `folder`: a folder's file outlives the chat it came from": (
                self.file and not self.folder
            ),
            "`chat_pattern` needs `chat`": self.chat_pattern != "{chat}" and not self.chat,
            "`user_pattern` needs `user`": self.user_pattern != "{user}" and not self.user,
        }
        for problem, applies in problems.items():
            if applies:
                raise ValueError(f"table {self.table}: {problem}")
        return self

    @property
    def listings(self) -> list[Listing]:
        patterns = {"chat": self.chat_pattern, "user": self.user_pattern}
        ids = {
            kind: IdColumn(name, IdPattern(patterns.get(kind, f"{{{kind}}}"), kind))
            for kind in _OWNER_KINDS
            if (name := getattr(self, kind))
        }
        return [Listing(self.table, ids, self.created, self.parent, self.via)]


class _Preset(_Entry):
    # Without it, the tables are looked for on the role's `search_path`, as LangGraph does.
    in_schema: Annotated[Name, Field(pattern=r"^[^.]+$")] | None = None

    def _table(self, name: str) -> str:
        return f"{self.in_schema}.{name}" if self.in_schema else name


class SaverPreset(_Preset):
    """The tables of LangGraph's `PostgresSaver`, where a thread is a chat."""

    preset: Literal["langgraph_saver"]
    thread: ChatPattern = "{chat}"

    @property
    def listings(self) -> list[Listing]:
        thread = IdColumn("thread_id", IdPattern(self.thread, "chat"))
        tables = ("checkpoints", "checkpoint_blobs", "checkpoint_writes")
        return [Listing(self._table(name), {"chat": thread}) for name in tables]


class StorePreset(_Preset):
    """One namespace of LangGraph's `PostgresStore`, such as `memories.{account}.{user}`."""

    preset: Literal["langgraph_store"]
    namespace: str

    @model_validator(mode="after")
    def _names_one_owner(self) -> Self:
        variables = sorted(label for label in self._labels if set("{}") & set(label))
        allowed = (["{account}"], ["{chat}"], ["{user}"], ["{account}", "{chat}"], ["{account}", "{user}"])
        if variables not in allowed or not all(self._labels):
            raise ValueError(
                "a `namespace` is labels joined by dots, such as memories.{account}.{user}. Each variable "
                "is a whole label, and it has {account}, or one of {chat} and {user}, or both"
            )
        return self

    @property
    def _labels(self) -> list[str]:
        return self.namespace.split(LABEL_SEPARATOR)

    def overlaps(self, other: "StorePreset") -> bool:
        """Whether some ids would make one of the two namespaces lie in the other."""
        pairs = zip(self._labels, other._labels, strict=False)
        return self.in_schema == other.in_schema and all(a == b or "{" in a + b for a, b in pairs)

    @property
    def listings(self) -> list[Listing]:
        kind = next(one for one in reversed(_OWNER_KINDS) if f"{{{one}}}" in self._labels)
        prefix = IdColumn("prefix", IdPattern(self.namespace, kind), is_namespace=True)
        return [
            Listing(self._table("store"), {kind: prefix}, "created_at" if kind == "user" else None),
            Listing(self._table("store_vectors"), parent=self._table("store"), is_optional=True),
        ]


def _kind_of_entry(entry: Any) -> str:
    preset = entry.get("preset") if isinstance(entry, Mapping) else getattr(entry, "preset", None)
    return "table" if preset is None else str(preset)


Entry = Annotated[
    Annotated[Table, Tag("table")]
    | Annotated[SaverPreset, Tag("langgraph_saver")]
    | Annotated[StorePreset, Tag("langgraph_store")],
    Discriminator(
        _kind_of_entry,
        custom_error_type="unknown_preset",
        custom_error_message="the presets are langgraph_saver and langgraph_store",
    ),
]


def listings_of(entries: tuple[Entry, ...]) -> list[Listing]:
    listings = [listing for entry in entries for listing in entry.listings]
    return [one for at, one in enumerate(listings) if one not in listings[:at]]


def check_together(entries: tuple[Entry, ...]) -> tuple[Entry, ...]:
    stores = [one for one in entries if isinstance(one, StorePreset)]
    for at, one in enumerate(stores):
        if other := next(filter(one.overlaps, stores[:at]), None):
            raise ValueError(
                f"the namespaces {other.namespace} and {one.namespace} overlap, so one owner's purge "
                "could delete another's items"
            )
    plain = [one.table for one in entries if isinstance(one, Table)]
    if repeated := next((name for name in plain if plain.count(name) > 1), None):
        raise ValueError(f"table {repeated} is listed twice; name all its columns in one entry")
    parents = {one.table: one.parent for one in listings_of(entries)}
    for table in parents:
        line = [table]
        while parent := parents[line[-1]]:
            if parent not in parents or parent in line:
                raise ValueError(
                    f"table {table}: its `parent` must lead to a listed table that has id columns"
                )
            line.append(parent)
    return entries
