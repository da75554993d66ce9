"""Which rows are chats, and whose."""

import json
from dataclasses import dataclass, replace
from typing import Self

from chatpurge.core import keys, rules, validate
from chatpurge.core.model import UNKNOWN_USER, Subject
from chatpurge.sources.mapped import dates
from chatpurge.sources.mapped.attachment import Attachment
from chatpurge.sources.mapped.expressions import (
    IDENTITY,
    Scope,
    Unreadable,
    as_text,
    holds_for,
    pick,
    template,
)
from chatpurge.sources.mapped.mapping import Mapping, RowTest
from chatpurge.sources.mapped.table import Item, RowKey

_DATE_PROBLEMS = ("UnreadableDate", "ImplausibleDate")


@dataclass(frozen=True)
class Chat:
    source: str
    table: str
    root_key: RowKey
    scope: Scope
    # The variables that are parts of keys and prefixes. The others can be file names.
    located_by: tuple[str, ...]
    created_at: int | None = None
    problem: str | None = None
    # The earliest time that the chat's date can mean, if that is before `created_at`. See `dates`.
    earliest_at: int | None = None
    # The variant of the chat's purge record, if it cannot be derived from the root's key alone.
    variant: str | None = None
    # The app has deleted its root: see `left_behind`.
    is_left_behind: bool = False
    # None if the mapping names no such date, or if the chat's cannot be read.
    active_at: int | None = None

    @property
    def expiry_dates(self) -> rules.Dates | None:
        if self.created_at is None:
            return None
        return rules.Dates(self.created_at, self.active_at and max(self.active_at, self.created_at))

    def one(self, name: str) -> str | None:
        return next(iter(self.scope.get(name, ())), None)

    @property
    def id(self) -> str:
        return self.one("chat") or ""

    @property
    def account(self) -> str:
        return self.one("account") or ""

    @property
    def user(self) -> str | None:
        return self.one("user") or None

    @property
    def understood(self) -> bool:
        """Whether it may be purged. A date that makes no sense suggests that the mapping misreads it."""
        return self.problem is None

    @property
    def identified(self) -> bool:
        """Whether the chat's id, owner and rows are known, even if its date is not."""
        return self.problem is None or self.problem in _DATE_PROBLEMS

    @property
    def subject(self) -> Subject:
        # Variables with several values are left out. They can be long, and the hidden root row still has
        # them.
        known = {name: self.scope[name] for name in self.located_by if len(self.scope.get(name, ())) == 1}
        place = {"table": self.table, "key": self.root_key, "values": known}
        more = {"earliest_at": self.earliest_at, "left_behind": self.is_left_behind}
        return Subject(
            account=self.account,
            kind="chat",
            id=self.id,
            variant=self.variant or keys.digest(self.source, self.id, *self.root_key),
            source=self.source,
            # A chat that names no user may be anybody's, so every hold on a user covers it.
            user=keys.user_digest(self.account, self.user) if self.user else UNKNOWN_USER,
            created_at=self.created_at,
            locator=json.dumps(place | {name: value for name, value in more.items() if value}),
        )

    @property
    def with_own_variant(self) -> Self:
        """For a chat whose key another user's chat had before. Each needs a purge record of its own."""
        parts = (self.source, self.id, *self.root_key, str(self.subject.user))
        return replace(self, variant=keys.digest(*parts))

    @property
    def with_root(self) -> Self:
        """The chat whose root left this data behind."""
        return replace(self, variant=None, is_left_behind=False)

    def dated(self, creation: dates.Creation) -> Self:
        earliest_at = creation.earliest if creation.earliest < creation.latest else None
        return replace(self, created_at=creation.latest, earliest_at=earliest_at, problem=None)

    @classmethod
    def of(cls, subject: Subject) -> Self:
        place = json.loads(subject.locator or "")
        scope = {name: tuple(values) for name, values in place["values"].items()}
        where = (subject.source, place["table"], tuple(place["key"]))
        more = {"earliest_at": place.get("earliest_at"), "variant": subject.variant}
        more["is_left_behind"] = "left_behind" in place
        return cls(*where, scope, tuple(scope), subject.created_at, **more)


def fit(mapping: Mapping, test: RowTest, item: Item, known: Scope) -> tuple[Scope, str | None] | None:
    """The scope with the variables read from the row, and any problem. None if the row fails the test."""
    scope, certain = dict(known), True
    # Simple patterns first: once `{user}` is known, `{user}#CONV#{chat}` can be read in only one way.
    for attribute, text in sorted(test.match.items(), key=lambda one: len(template(one[1]).variables)):
        value = as_text(item.plain.get(attribute))
        found = None if value is None else template(text).read(value, scope, mapping.formats)
        if found is None:
            return None
        scope, certain = scope | found[0], certain and found[1]
    problem = None if certain else "Ambiguous"
    try:
        if not holds_for(test.where, item.plain):
            return None
    except Unreadable as error:
        problem = error.code
    for name, text in test.values.items():
        scope[name], flaw = pick(text, item.plain)
        problem = problem or flaw
    return scope, problem


class Recogniser:
    def __init__(self, source: str, attachment: Attachment) -> None:
        self._source = source
        self._table = attachment.location
        self._mapping = mapping = attachment.rules
        self._constants: Scope = {"account": (attachment.account,)} if attachment.account else {}
        texts = [
            text
            for rule in mapping.rows.values()
            for text in (*rule.templates.values(), *rule.match.values())
        ]
        texts += [rule.prefix for rule in mapping.objects if rule.prefix]
        self._located_by = tuple(sorted(set(IDENTITY).union(*(template(text).variables for text in texts))))
        texts += [rule.key for rule in mapping.objects if rule.key]
        self._needed = {"chat", "account"}.union(*(template(text).variables for text in texts))

    def chat(self, item: Item) -> Chat | None:
        """None for a row that is not a chat's root. One that seems to be but is flawed has a `problem`."""
        found = fit(self._mapping, self._mapping.chat, item, self._constants)
        if found is None:
            return None
        scope, problem = found
        chat = Chat(self._source, self._table, item.key, scope, self._located_by, problem=problem)
        if (active := self._mapping.chat.active) is not None and not active.from_partition:
            chat = replace(chat, active_at=dates.last_activity(active, [item.plain]))
        try:
            if problem is None:
                self._check(scope)
                if (created := self._mapping.chat.created) is not None:
                    return chat.dated(dates.creation(created, item.plain))
        except Unreadable as error:
            return replace(chat, problem=error.code)
        return chat

    def left_behind(self, scope: Scope) -> Chat | None:
        """The chat with these variables, if they give its root's key. It has a purge record of its own."""
        if (key := self.root_keys(scope)) is None:
            return None
        chat = Chat(self._source, self._table, key, scope | self._constants, self._located_by)
        return replace(chat, variant=keys.digest(self._source, chat.id, *key, "left"), is_left_behind=True)

    def _check(self, scope: Scope) -> None:
        if any(len(scope.get(name, ())) > 1 for name in IDENTITY):
            raise Unreadable("Ambiguous")
        for name in self._needed:
            if "" in scope.get(name, ()) or (name in IDENTITY and not scope.get(name)):
                raise Unreadable("EmptyValue")
        if any(len(scope[name][0].encode()) > validate.MAX_ID_BYTES for name in ("chat", "account")):
            raise Unreadable("IdTooLong")

    def root_keys(self, scope: Scope, *, partition_only: bool = False) -> RowKey | None:
        """The root key of a chat with these variables, or None if they do not determine it."""
        mapping, scope = self._mapping, self._constants | scope
        partition_only |= mapping.chat.whole_partition
        texts = [mapping.chat.match.get(name) for name in mapping.keys.names[: 1 if partition_only else 2]]
        parts = [template(text) for text in texts if text is not None]
        if len(parts) < len(texts) or any(len(scope.get(v, ())) != 1 for one in parts for v in one.variables):
            return None
        key = tuple(one.render(scope)[0] for one in parts)
        numbers = (
            text for name, text in zip(mapping.keys.names, key, strict=False) if name in mapping.keys.numbers
        )
        return key if all(text.isascii() and text.isdigit() for text in numbers) else None

    def is_incomplete(self, item: Item) -> bool:
        """Whether a row that is not a chat has a root's key, as a row created by a late update would."""
        mapping = self._mapping
        in_key = {name: text for name, text in mapping.chat.match.items() if name in mapping.keys.names}
        if not in_key or all(name in item.stored for name in mapping.chat.match):
            return False
        elsewhere = (template(rule.partition) for rule in mapping.rows.values())
        return fit(mapping, RowTest(match=in_key), item, self._constants) is not None and not any(
            partition.read(item.key[0], {}, {}) for partition in elsewhere
        )
