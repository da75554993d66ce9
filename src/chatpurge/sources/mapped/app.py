"""An attached app's table and buckets, read through its mapping.

`App.walk` finds the rows and objects that belong to one chat. Hiding, erasing, the check for shared files and
the plan all use it, so they cannot disagree.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal

from chatpurge.aws.dynamo import Row
from chatpurge.aws.parallel import each
from chatpurge.aws.stores import Stores
from chatpurge.core.model import Subject
from chatpurge.core.paging import Cursor, pages
from chatpurge.sources.mapped import dates, hidden_rows
from chatpurge.sources.mapped.attachment import Attachment
from chatpurge.sources.mapped.bucket_mapping import BucketMapping
from chatpurge.sources.mapped.chats import Chat, Recogniser, fit
from chatpurge.sources.mapped.expressions import IDENTITY, Scope, Unreadable, as_text, template
from chatpurge.sources.mapped.lookups import Lookups
from chatpurge.sources.mapped.mapping import ROOT, Keys, ObjectRule, RowRule
from chatpurge.sources.mapped.objects import Contents, Name, Objects
from chatpurge.sources.mapped.prefix_table import PrefixTable
from chatpurge.sources.mapped.rules_without_root import RulesWithoutRoot
from chatpurge.sources.mapped.sharing import Sharing
from chatpurge.sources.mapped.table import AppTable, Item


@dataclass(frozen=True)
class ChatPart:
    """A row of a chat, with the objects that it names."""

    rule: str
    # The number of rules that were followed from the root row to reach this row.
    depth: int
    # None for a root that is gone.
    row: Item | None
    # False if there is nothing to delete in the app's table: the row was moved to our table when the chat was
    # hidden, or it is the chat's own root, which a rule's range happens to include.
    in_table: bool
    scope: Scope
    named: Sequence[tuple[ObjectRule, Name]]
    ignored_references: int
    # Set only in a lenient walk. The row may not be this chat's, so it can keep an object from being erased,
    # but must not be erased itself.
    uncertain: bool = False
    # The row is also the root of another source's chat, and goes only with that chat.
    is_root_elsewhere: bool = False

    @property
    def item(self) -> Item | None:
        """What there is to delete in the app's table."""
        return self.row if self.in_table and not self.is_root_elsewhere else None

    @property
    def names(self) -> list[Name]:
        return [name for _, name in self.named]


class _ChatsCursor(Cursor):
    stage: Literal["living", "parked"] = "living"
    # A key of the app's table in the stage "living". A cursor of our own table in the stage "parked", which
    # is how stored cursors name the hidden chats.
    position: Row | str | None = None


class App:
    def __init__(
        self,
        stores: Stores,
        name: str,
        attachment: Attachment,
        sources: Mapping[str, Attachment] | None = None,
    ) -> None:
        """`sources` are all of the deployment's attachments. They are needed only for erasing."""
        self.stores = stores
        self.name = name
        self.attachment = attachment
        self.mapping = attachment.rules
        self.has_root_rows = attachment.has_root_rows
        written = attachment.written
        self.table = (
            PrefixTable(stores, attachment, written)
            if isinstance(written, BucketMapping)
            else AppTable(stores, attachment)
        )
        others = {other: source for other, source in (sources or {}).items() if other != name}
        self.objects = Objects(stores, attachment, others)
        # The other sources whose chats can reach this one's rows.
        self.on_same_table = {
            other: source
            for other, source in others.items()
            if source.table and source.table == attachment.table
        }
        self.sharing = Sharing(self.mapping, [source.rules for source in self.on_same_table.values()])
        self.lookups = Lookups(stores, attachment)
        self.recogniser = Recogniser(name, attachment)
        self._other_recognisers = [
            Recogniser(other, source) for other, source in self.on_same_table.items() if source.has_root_rows
        ]
        self.hidden_rules = self._leading_to(name for name, rule in self.mapping.rows.items() if rule.hide)
        self.naming_rules = self._leading_to(rule.rows for rule in self.mapping.objects)
        self.pointing_rules = self._leading_to(rule.via for rule in self.mapping.rows.values())

    @cached_property
    def without_root(self) -> RulesWithoutRoot:
        return RulesWithoutRoot(self.mapping, self.sharing)

    def _leading_to(self, rules: Iterable[str]) -> set[str]:
        return {step for name in rules for step in self.mapping.lineage(name)}

    def chats(self, items: Iterable[Item]) -> list[tuple[Chat, Item]]:
        """The chats that are not hidden and whose roots are among these rows."""
        roots = self._recognised(items)
        if self.mapping.chat.whole_partition:
            roots = self._recognised(self._first_rows([item for _, item in roots]))
        if not self.has_root_rows:
            # Hiding such a chat removes nothing from the app, so the hidden ones are filtered out here.
            hidden = hidden_rows.listings(self.stores, (chat.subject for chat, _ in roots if chat.identified))
            roots = [
                (chat, item) for chat, item in roots if not chat.identified or chat.subject.key not in hidden
            ]
        if any(one and one.from_partition for one in (self.mapping.chat.created, self.mapping.chat.active)):
            return each(lambda root: (self._dated(root[0]), root[1]), roots, self.stores.threads)
        return roots

    def _recognised(self, items: Iterable[Item]) -> list[tuple[Chat, Item]]:
        return [(chat, item) for item in items if (chat := self.recogniser.chat(item))]

    def _first_rows(self, items: Sequence[Item]) -> list[Item]:
        """Each partition's first row, if it is among these. A partition that spans pages then counts once."""
        seen = {item.key for item in items}
        firsts = self.table.get_many(item.key[:1] for item in items if len(item.key) > 1)
        given = [item for item in items if len(item.key) == 1]
        return given + [first for first in firsts if self.table.item(first.stored).key in seen]

    def _dated(self, chat: Chat) -> Chat:
        created, active = self.mapping.chat.created, self.mapping.chat.active
        items = list(self.table.partition(chat.root_key[0])) if chat.identified else []
        if active and active.from_partition:
            chat = replace(chat, active_at=dates.last_activity(active, (item.plain for item in items)))
        times = []
        for item in items:
            if created and created.from_partition and item.key != chat.root_key:
                with suppress(Unreadable):
                    times.append(dates.creation(created, item.plain))
        if not times:
            return chat
        return chat.dated(
            dates.Creation(min(one.latest for one in times), min(one.earliest for one in times))
        )

    def as_recorded(self, roots: Sequence[tuple[Chat, Item]]) -> list[tuple[Chat, Item]]:
        """The same chats. One whose key belonged to another user's purged chat gets a variant of its own."""
        if not self.has_root_rows or "user" not in self.sharing.outside_the_key:
            return list(roots)
        earlier = self.stores.ledger.get_many(chat.subject.key for chat, _ in roots)

        def recorded(chat: Chat) -> Chat:
            # A late write may recreate a root without its user. That is still the same chat.
            record = earlier.get(chat.subject.key) if chat.user else None
            return chat.with_own_variant if record and record.get("user") != chat.subject.user else chat

        return [(recorded(chat), item) for chat, item in roots]

    def owners(self, chat: Chat, root: Item | None, hidden: Sequence[tuple[str, Row]]) -> list[Subject]:
        """The chat's subject once for each user that its root rows name. A hold on any of them covers it.

        So does a hold on a chat of another source that has the same root row. If the app has deleted the
        root, a hold on any user covers data that names no user.
        """
        roots = [self.table.item(row) for rule, row in hidden if rule == ROOT] + ([root] if root else [])
        users = {one.user for one, _ in self._recognised(roots) if one.user and one.user != chat.user}
        same = [replace(chat, scope=chat.scope | {"user": (one,)}) for one in users]
        if chat.is_left_behind and self.without_root.reaches_past_its_user(chat.scope):
            same.append(replace(chat, scope=chat.scope | {"user": ()}))
        elsewhere = [one for item in roots for one in self.chats_elsewhere(item) if one.id and one.account]
        return [one.subject for one in (chat, *same, *elsewhere)]

    def chats_elsewhere(self, item: Item) -> list[Chat]:
        """The chats of other sources whose root this row is, or may be."""
        return [chat for one in self._other_recognisers if (chat := one.chat(item))]

    def every_chat(
        self, cursor: str | None, size: int
    ) -> Iterator[tuple[Sequence[Item], Sequence[tuple[Chat, Item | None]], str | None]]:
        """Slices of the table, each with its chats and the cursor after it, and then the hidden chats.

        Because of that order, a chat that is hidden meanwhile is seen twice and is never missed.
        """
        at = _ChatsCursor.read(cursor)
        if at.stage == "living":
            start = at.position if isinstance(at.position, dict) else None
            for items, after in self.table.scan_in_slices(start, size):
                at = _ChatsCursor(stage="living" if after else "parked", position=after)
                yield items, self.chats(items), at.text()
        position = at.position if isinstance(at.position, str) else None
        for subjects, cursor_after in pages(partial(hidden_rows.page, self.stores, self.name, ""), position):
            following = cursor_after and at.but(position=cursor_after).text()
            yield (), [(Chat.of(one), None) for one in subjects], following

    def walk(
        self,
        chat: Chat,
        root: Item | None,
        hidden: Sequence[tuple[str, Row]] = (),
        *,
        rules: Collection[str] | None = None,
        lenient: bool = False,
    ) -> Iterator[ChatPart]:
        """The chat's rows, each after all that it points to.

        A lenient walk skips only the values that it cannot read, and marks the rows that it is unsure of.
        """
        root = root if self.has_root_rows else None
        return _Walk(self, chat, hidden, self.mapping.rows if rules is None else rules, lenient).run(root)

    def contents(self, chat: Chat, name: Name, most: int | None = None) -> dict[Name, Contents]:
        found = self.objects.contents(name, most)
        for rule in self.mapping.objects:
            if name.is_prefix and rule.prefix and self.attachment.table:
                theirs = self.of_longer_ids(chat, rule.prefix, name.text, [one.text for one in found])
                found = {one: held for one, held in found.items() if one.text not in theirs}
        return found

    def of_longer_ids(self, chat: Chat, prefix_template: str, prefix: str, texts: Sequence[str]) -> set[str]:
        """The keys under this chat's prefix that belong to a chat with a longer id.

        For example, `a#` is the prefix of chat `a`, and the keys of chat `a#b` start with it too.
        """
        ending = template(prefix_template).ending
        if template(prefix_template).last_variable != "chat" or not prefix.endswith(chat.id + ending):
            return set()
        start = len(prefix) - len(chat.id + ending)
        rivals: dict[str, list[str]] = {}
        for text in texts:
            for end in range(start + len(chat.id) + 1, min(len(text), start + 129)):
                if text.startswith(ending, end):
                    rivals.setdefault(text[start:end], []).append(text)
        roots = {rival: self.recogniser.root_keys(chat.scope | {"chat": (rival,)}) for rival in rivals}
        living = {one.id for one, _ in self.chats(self.table.get_many(filter(None, roots.values())))}
        # Hidden chats are read after the living ones, so that a chat that is hidden in between is not missed.
        missing = [
            replace(chat.with_root, root_key=root, scope=chat.scope | {"chat": (rival,)})
            for rival, root in roots.items()
            if root is not None and rival not in living
        ]
        subjects = [one.subject for one in missing]
        if "user" in self.sharing.outside_the_key:
            subjects += [one.with_own_variant.subject for one in missing]
        living |= {listing.subject.id for listing in hidden_rows.listings(self.stores, subjects).values()}
        return {text for rival in living for text in rivals.get(rival, ())}


class _Walk:
    def __init__(
        self, app: App, chat: Chat, hidden: Sequence[tuple[str, Row]], rules: Collection[str], lenient: bool
    ) -> None:
        self.app = app
        self.chat = chat
        self.mapping = app.mapping
        self.hidden = [(rule, app.table.item(row)) for rule, row in hidden]
        self.lenient = lenient
        self.object_rules: Sequence[ObjectRule] = self.mapping.objects
        if chat.is_left_behind:
            followed = app.without_root.rows(chat.scope)
            rules = [name for name in rules if name in followed]
            self.object_rules = app.without_root.objects(chat.scope)
        pointing = {rule.via for rule in self.mapping.rows.values()} | app.naming_rules
        # Rules whose rows point to other rows come first. If two rules find one row, its pointers are then
        # followed before the other rule treats it as having none.
        self.rules = sorted(rules, key=lambda name: name not in pointing)
        self.asked: set[object] = set()

    def run(self, root: Item | None) -> Iterator[ChatPart]:
        for item in (item for rule, item in self.hidden if rule == ROOT):
            yield from self._visit(ROOT, 0, self._root_scope(item), item, in_table=False)
        yield from self._visit(ROOT, 0, self._root_scope(root), root, in_table=True)

    def _root_scope(self, item: Item | None) -> Scope:
        seen = self.app.recogniser.chat(item) if item else None
        own = {name: values for name, values in (seen.scope if seen else {}).items() if name not in IDENTITY}
        if seen and seen.identified and seen.user and seen.id == self.chat.id:
            # The hidden roots of one key can be different users', and each has its own rows and objects.
            own["user"] = (seen.user,)
        # A variable that is missing from the scope would match anything in a pattern, so each gets an empty
        # value.
        unknown: Scope = dict.fromkeys(self.mapping.root_variables, ())
        return unknown | self.chat.scope | own

    def _visit(
        self, rule: str, depth: int, scope: Scope, item: Item | None, in_table: bool, uncertain: bool = False
    ) -> Iterator[ChatPart]:
        if self.lenient:
            # Drop empty pointers, so that one of them does not make the rest of its list unreadable.
            scope = {name: tuple(filter(None, values)) or values for name, values in scope.items()}
        for name in (name for name in self.rules if self.mapping.rows[name].via == rule):
            for child, child_scope, child_in_table, flawed in self._children(name, scope):
                yield from self._visit(
                    name, depth + 1, child_scope, child, child_in_table, uncertain or flawed
                )
        named: list[tuple[ObjectRule, Name | None]] = []
        for objects in (objects for objects in self.object_rules if objects.rows == rule):
            try:
                named += (
                    (objects, one) for one in self.app.objects.named(objects, scope, item, self.lenient)
                )
            except Unreadable:
                if not self.lenient:
                    raise
        followed = [(objects, name) for objects, name in named if name]
        ignored = len(named) - len(followed)
        elsewhere = bool(item and in_table and rule != ROOT and self.app.chats_elsewhere(item))
        yield ChatPart(rule, depth, item, in_table, scope, followed, ignored, uncertain, elsewhere)

    def _children(self, name: str, scope: Scope) -> Iterator[tuple[Item, Scope, bool, bool]]:
        rule = self.mapping.rows[name]
        for item, in_table in self._candidates(name, rule, scope):
            if (found := fit(self.mapping, rule, item, scope)) is None:
                continue
            child_scope, problem = found
            # However wide a rule is, it never takes another chat's root row. If it finds this chat's own
            # root, it still follows that row's pointers.
            is_own_root = item.key == self.chat.root_key
            is_in_own_partition = item.key[:1] == self.chat.root_key
            other = None if is_own_root or is_in_own_partition else self.app.recogniser.chat(item)
            if other is not None and other.problem == "ExpressionFailed":
                # The row may be another chat's root or one of this chat's messages, so neither erasing nor
                # leaving it is safe.
                problem = other.problem
            elif other is not None and other.id:
                continue
            if problem and not self.lenient:
                raise Unreadable(problem)
            yield item, child_scope, in_table and not is_own_root, problem is not None

    def _candidates(self, name: str, rule: RowRule, scope: Scope) -> Iterator[tuple[Item, bool]]:
        yield from ((item, False) for found_by, item in self.hidden if found_by == name)
        try:
            sort_template = rule.sort or rule.sort_prefix
            sorts: Sequence[str | None] = template(sort_template).render(scope) if sort_template else [None]
            places = [
                (partition, sort) for partition in template(rule.partition).render(scope) for sort in sorts
            ]
            for partition, sort in places:
                asked = (name, partition, sort, *(scope.get(variable) for variable in sorted(rule.matched)))
                if asked not in self.asked:
                    self.asked.add(asked)
                    yield from ((item, True) for item in self._query(rule, partition, sort))
        except Unreadable:
            if not self.lenient:
                raise

    def _query(self, rule: RowRule, partition: str, sort: str | None) -> Iterator[Item]:
        exact, prefix = (sort, None) if rule.sort else (None, sort)
        for found_by, root in self.hidden:
            if found_by == ROOT and _is_in_range(
                root, rule.index or self.mapping.keys, partition, exact, prefix
            ):
                yield root
        for items in self.app.table.query_pages(partition, sort=exact, prefix=prefix, index=rule.index):
            if prefix and rule.sort_prefix and rule.index is None:
                sorts = [item.key[1] for item in items]
                theirs = self.app.of_longer_ids(self.chat, rule.sort_prefix, prefix, sorts)
                yield from (item for item in items if item.key[1] not in theirs)
            else:
                yield from items


def _is_in_range(item: Item, by: Keys, partition: str, exact: str | None, prefix: str | None) -> bool:
    sort = as_text(item.plain.get(by.sort or "")) or ""
    in_partition = as_text(item.plain.get(by.partition)) == partition
    return in_partition and exact in (None, sort) and sort.startswith(prefix or "")
