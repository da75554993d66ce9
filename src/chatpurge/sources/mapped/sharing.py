"""Which rows and objects a mapping lets several chats share, and how to compare what two chats reach.

A rule's rows or objects belong to one chat alone only if the rule's variables determine the whole key of that
chat's root. For example, if roots are keyed by user and messages by chat id, two users' chats with the same
id reach the same messages. Two chats can also hold the same pointer, as after a fork.

Keys can hold names, so chats are compared by digests. The chat that is being erased *asks* about the digests
of what it is about to delete. Every other chat has *claims*, which map each digest that may be asked about to
the digests of what must then stay. This module does no I/O.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import product
from typing import NamedTuple

from chatpurge.core import keys
from chatpurge.sources.mapped.chats import fit
from chatpurge.sources.mapped.expressions import ANYTHING, Scope, Unreadable, as_text, template
from chatpurge.sources.mapped.mapping import Mapping, RowRule
from chatpurge.sources.mapped.table import Item

Claims = dict[str, set[str]]

# The digests of objects are hexadecimal, so none begins with one of these letters.
_ROWS, _WITHIN, _HELD = "r", "w", "h"


def within(digest: str) -> str:
    """The digest that asks what other chats reach inside a range, such as one message of a partition."""
    return _WITHIN + digest


def held(digest: str) -> str:
    """The digest by which an answer says that a held chat claims this one."""
    return _HELD + digest


def of_id(account: str, chat_id: str) -> str:
    """The digest of everything that outside stores hold under a chat id. Each visible root claims its own."""
    return _ROWS + keys.digest("id", account, chat_id)[:19]


def is_of_rows(digest: str) -> bool:
    return digest.removeprefix(_WITHIN).startswith(_ROWS)


class Place(NamedTuple):
    """The rows that one query of a rule finds. A whole partition has the empty prefix."""

    index_name: str
    partition: str
    sort: str
    is_prefix: bool
    # The values that the rule's `match` requires of these rows.
    required: tuple[str, ...] = ()

    @property
    def digest(self) -> str:
        parts = (self.index_name, self.partition, self.sort, str(self.is_prefix), *self.required)
        return _ROWS + keys.digest(*parts)[:19]

    @property
    def unfiltered(self) -> "Place":
        return self._replace(required=())


class Crossing(NamedTuple):
    """How a rule on another index finds a row."""

    questions: set[str]
    # The digests that keep the row, if an answer has one of them.
    aliases: set[str]
    # Whether only a scan can find the chats for which it does.
    needs_a_scan: bool


def may_overlap(one: str, other: str) -> bool:
    """Whether two templates could give the same key, as far as their fixed starts say."""
    start, other_start = template(one).start({}), template(other).start({})
    return start.startswith(other_start) or other_start.startswith(start)


class Sharing:
    def __init__(self, mapping: Mapping, on_same_table: Sequence[Mapping] = ()) -> None:
        self._mapping = mapping
        self._of_other_sources = [Sharing(one) for one in on_same_table]
        every_rule = (rule for one in (mapping, *on_same_table) for rule in one.rows.values())
        self._prefix_ends = {rule.sort_prefix[-1] for rule in every_rule if rule.sort_prefix}
        # The variables by which operators identify a chat.
        self._naming = {"chat", "account"} & mapping.root_variables
        self.ids_may_repeat = not self._gives_root(self._naming)
        self._required = {name: sorted(r.matched & mapping.known(r.via)) for name, r in mapping.rows.items()}
        rows = {name: self._row_variables(name) for name in mapping.rows}
        objects = {rule: template(rule.template).variables for rule in mapping.objects if rule.template}
        shared_rows = {name for name in rows if self._rows_may_be_shared(mapping.rows[name], rows[name])}
        shared_objects = {r for r in objects if r.shared is None and not self._gives_root(objects[r])}
        self._of_one_chat = {name for name in rows if _is_one_chats(mapping.rows[name], rows[name])}
        # A pointer can also lead into what another rule finds, as a fork's does into its parent's messages.
        self._pointers = {n for n in shared_rows if "chat" not in rows[n] or mapping.rows[n].shared}
        if on_same_table:
            # Nothing in this mapping says what another source's chats reach.
            self._pointers |= {name for name, rule in mapping.rows.items() if rule.shared is not False}
        self.row_rules = (
            shared_rows
            | self._pointers
            | {
                name
                for name, rule in mapping.rows.items()
                for pointer in map(mapping.rows.__getitem__, self._pointers)
                if rule.index == pointer.index and may_overlap(rule.partition, pointer.partition)
            }
        )
        # Rules that read keys from rows are left out, because `Objects.shared_buckets` covers them.
        self.object_rules = shared_objects | {
            rule
            for rule, pointer in product(objects, shared_objects)
            if "chat" not in objects[pointer]
            and rule.bucket == pointer.bucket
            and may_overlap(str(rule.template), str(pointer.template))
        }
        used = [*(rows[name] for name in self.row_rules), *(objects[rule] for rule in self.object_rules)]
        is_near = not self._pointers and all(map(self._gives_partition_of_root, used))
        # Where to look for other chats that share data with a chat: in the partition of its root, or in the
        # whole table.
        self.in_own_partition = bool(used) and is_near
        self.anywhere = bool(used) and not is_near
        # Which of `user` and `account` can change on a root while its key stays the same.
        in_key = set().union(*(self._in_key(name) or () for name in mapping.keys.names))
        self.outside_the_key = ({"user", "account"} & mapping.root_variables) - in_key
        # The separators that follow the id in a prefix. With `#`, the keys of chat `a#b` also start with the
        # prefix of chat `a`.
        prefixes = [*(r.sort_prefix for r in mapping.rows.values()), *(r.prefix for r in mapping.objects)]
        self.after_id = {template(t).ending for t in prefixes if t and template(t).last_variable == "chat"}

    def _row_variables(self, name: str) -> set[str]:
        texts = self._mapping.rows[name].templates.values()
        return set(self._required[name]).union(*(template(text).variables for text in texts))

    def _rows_may_be_shared(self, rule: RowRule, variables: set[str]) -> bool:
        if rule.shared:
            return True
        return not (_is_one_chats(rule, variables) or self._gives_root(variables))

    def _in_key(self, attribute: str) -> set[str] | None:
        pattern = self._mapping.chat.match.get(attribute)
        return None if pattern is None else template(pattern).variables

    def _gives(self, attributes: Sequence[str], variables: set[str]) -> bool:
        needed = map(self._in_key, attributes)
        return all(one is not None and ANYTHING not in one and one <= variables for one in needed)

    def _gives_root(self, variables: set[str]) -> bool:
        if self._mapping.chat.unique_ids and self._naming <= variables:
            return True
        names = self._mapping.keys.names
        return self._gives(names[:1] if self._mapping.chat.whole_partition else names, variables)

    def _gives_partition_of_root(self, variables: set[str]) -> bool:
        # Hidden chats are listed by account and id, so the rule has to fix those too.
        return self._naming <= variables and self._gives(self._mapping.keys.names[:1], variables)

    def _requirements(self, name: str, scope: Scope) -> list[tuple[str, ...]]:
        return list(product(*(scope.get(variable, ()) for variable in self._required[name])))

    def _around(self, place: Place) -> Iterator[Place]:
        """Every range that a rule could ask for and that holds all of this place, unfiltered."""
        ends = (at + 1 for at, character in enumerate(place.sort) if character in self._prefix_ends)
        yield from (Place(place.index_name, place.partition, place.sort[:end], True) for end in (0, *ends))
        yield place.unfiltered

    def claims(self, via: str, scope: Scope) -> Iterator[tuple[str, str]]:
        """The claims on the rows that one row of a chat leads to. They are worked out without any query."""
        for name, rule in self._mapping.rows.items():
            with suppress(Unreadable):
                for place in self._places(name, rule, scope) if rule.via == via else ():
                    yield place.digest, place.digest
                    wider = (one for one in self._around(place) if one != place)
                    yield from ((within(one.digest), place.unfiltered.digest) for one in wider)

    def _places(self, name: str, rule: RowRule, scope: Scope) -> Iterator[Place]:
        sort = rule.sort or rule.sort_prefix
        sorts = template(sort).render(scope) if sort else [""]
        for partition, text in product(template(rule.partition).render(scope), sorts):
            for required in self._requirements(name, scope):
                yield Place(_index(rule), partition, text, rule.sort is None, required)

    def _own_place(self, rule: RowRule, item: Item) -> Place:
        by = rule.index or self._mapping.keys
        partition, sort = (as_text(item.plain.get(one or "")) or "" for one in (by.partition, by.sort))
        return Place(_index(rule), partition, sort, False)

    def places_of(self, name: str, scope: Scope, item: Item) -> list[Place]:
        """The queries of this rule that find the row."""
        rule = self._mapping.rows[name]
        own = self._own_place(rule, item)
        prefixes = template(rule.sort_prefix).render(scope) if rule.sort_prefix else [""]
        ranges = [own._replace(sort=one, is_prefix=True) for one in prefixes if own.sort.startswith(one)]
        fitting = [one for one in self._requirements(name, scope) if self._fits(name, item, one)]
        return [place._replace(required=one) for place in ([own] if rule.sort else ranges) for one in fitting]

    def _fits(self, name: str, item: Item, required: Iterable[str]) -> bool:
        known: Scope = {v: (value,) for v, value in zip(self._required[name], required, strict=True)}
        return all(
            template(text).read(as_text(item.plain.get(attribute)) or "", known, {}) is not None
            for attribute, text in self._mapping.rows[name].match.items()
        )

    def questions(self, name: str, places: Sequence[Place]) -> set[str]:
        asked = set()
        for place in places:
            # In a rule by chat id, a shorter prefix belongs to a chat with another id, which has no claim on
            # this row.
            wider = (one for one in self._around(place) if name in self._pointers or not one.sort)
            asked |= {place.digest, place.unfiltered.digest, *(one.digest for one in wider)}
            if not place.required:
                asked.add(within(place.digest))
        return asked

    def aliases(self, name: str, item: Item, places: Sequence[Place]) -> set[str]:
        """The digests that keep this row, if an answer has one of them."""
        own = self._own_place(self._mapping.rows[name], item)
        return {one.digest for one in (*places, *self._around(own))}

    def crossings(self, name: str, scope: Scope, item: Item) -> Iterator[Crossing]:
        """How the rules on other indexes, of any source on this table, find a row that this rule found.

        The mapping cannot tell whose row that makes it. For example, a message in one chat's partition may
        name another chat in an attribute that an index is keyed by. So the row's own attributes are read.
        """
        index = _index(self._mapping.rows[name])
        for source in (self, *self._of_other_sources):
            for other, rule in source._mapping.rows.items():
                if _index(rule) == index or other in source._of_one_chat:
                    continue
                if not (places := source._queries_finding(other, item)):
                    continue
                is_own = source is self and self._asks_for(other, scope, places)
                questions = {one.digest for one in places}
                if source._required[other] and not places[0].required:
                    questions |= set(map(within, questions))
                needs_a_scan = not is_own or (self.anywhere and other in self.row_rules)
                yield Crossing(questions, source.aliases(other, item, places), needs_a_scan)

    def _asks_for(self, name: str, scope: Scope, places: Sequence[Place]) -> bool:
        with suppress(Unreadable):
            return any(one in places for one in self._places(name, self._mapping.rows[name], scope))
        return False

    def _queries_finding(self, name: str, item: Item) -> list[Place]:
        """The queries by which this rule would find the row, for any chat.

        They are unfiltered if the row does not say clearly which values the rule's `match` would require.
        """
        rule = self._mapping.rows[name]
        own = self._own_place(rule, item)
        if not (own.partition and _can_give(rule.partition, own.partition)):
            return []
        if (found := fit(self._mapping, rule, item, {})) is None:
            return []
        sort = rule.sort or rule.sort_prefix
        required = () if found[1] else self._requirements(name, found[0])[0]
        return [
            one._replace(required=required)
            for one in self._around(own)
            if one.is_prefix == (rule.sort is None) and (_can_give(sort, one.sort) if sort else not one.sort)
        ]


def _can_give(text: str, key: str) -> bool:
    return template(text).read(key, {}, {}) is not None


def _is_one_chats(rule: RowRule, variables: set[str]) -> bool:
    """Whether the mapping says so, or the rows are share links that a chat points to."""
    is_a_link = rule.hide and not variables <= {"chat", "user", "account"}
    return is_a_link if rule.shared is None else not rule.shared


def _index(rule: RowRule) -> str:
    return rule.index.name if rule.index else ""
