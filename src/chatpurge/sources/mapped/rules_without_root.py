"""Which of a mapping's rules can be followed for a chat whose root row is gone. This module does no I/O.

A root row is the proof that an id is a chat's. Without it, the danger is to take data that only looks like a
chat's: `settings` fits the template `{chat}`, and the id `c1/files` gives a prefix inside the chat `c1`. So
a rule is followed only if it has a fixed word of its own and says whose data it finds, and only for ids
that hold none of the mapping's separators.
"""

import re
from collections.abc import Collection, Iterator
from itertools import pairwise

from chatpurge.sources.mapped.chats import fit
from chatpurge.sources.mapped.expressions import ANYTHING, IDENTITY, Scope, template
from chatpurge.sources.mapped.mapping import ROOT, Mapping, ObjectRule, RowRule, RowTest
from chatpurge.sources.mapped.sharing import Sharing
from chatpurge.sources.mapped.table import Item


def _variables(texts: Collection[str]) -> set[str]:
    return {name for text in texts for name in template(text).variables} - {ANYTHING}


def _texts(rule: RowRule) -> list[str]:
    return [*rule.templates.values(), *rule.match.values()]


def _separators(texts: Collection[str]) -> dict[str, set[str]]:
    """For each variable, the characters other than letters and digits that stand next to it somewhere."""
    found: dict[str, set[str]] = {}
    for text in texts:
        for (before, name), (after, _) in pairwise((*template(text).parts, ("", None))):
            if name is not None:
                found.setdefault(name, set()).update(c for c in before[-1:] + after[:1] if not c.isalnum())
    return found


class RulesWithoutRoot:
    def __init__(self, mapping: Mapping, sharing: Sharing) -> None:
        self._mapping = mapping
        self._sharing = sharing
        in_key = [text for name, text in mapping.chat.match.items() if name in mapping.keys.names]
        self._in_root_key = _variables(in_key)
        self._naming = {"chat", "account"} & mapping.root_variables
        texts = [text for rule in mapping.rows.values() for text in _texts(rule)]
        self._separators = _separators(
            [*in_key, *texts, *(r.template for r in mapping.objects if r.template)]
        )

    def _is_followed(self, texts: Collection[str], scope: Scope, *, via: str, is_checked: bool) -> bool:
        """`is_checked` says that the eraser looks for other chats that reach what the rule finds."""
        variables = _variables(texts)
        if any(name in IDENTITY and not scope.get(name) for name in variables):
            return False
        has_word = any(c.isalnum() for text in texts for literal, _ in template(text).parts for c in literal)
        # A chat that moved to another user has left its root's key, and still needs what is filed by its id.
        is_this_roots = is_checked or self._in_root_key <= variables
        return via != ROOT or (has_word and self._naming <= variables and is_this_roots)

    def rows(self, scope: Scope) -> set[str]:
        return {
            name
            for name, rule in self._mapping.rows.items()
            if self._is_followed(
                _texts(rule), scope, via=rule.via, is_checked=name in self._sharing.row_rules
            )
        }

    def objects(self, scope: Scope) -> list[ObjectRule]:
        checked = self._sharing.object_rules
        return [
            rule
            for rule in self._mapping.objects
            if self._is_followed([rule.template or ""], scope, via=rule.rows, is_checked=rule in checked)
        ]

    def reaches_past_its_user(self, scope: Scope) -> bool:
        """Whether a rule is followed that does not name the user, so that what it finds may be anybody's.

        Without the root, the user is known only from some other row, which may be a guest's bookmark.
        """
        rows = (self._mapping.rows[name] for name in self.rows(scope))
        of_rows = (_texts(rule) for rule in rows if rule.via == ROOT)
        of_objects = ([rule.template or ""] for rule in self.objects(scope) if rule.rows == ROOT)
        return any("user" not in _variables(texts) for texts in (*of_rows, *of_objects))

    def is_user_a_guess(self, scope: Scope) -> bool:
        """Whether another user's root may have been at the same key, and have left what the rules find."""
        return "user" not in self._in_root_key and self.reaches_past_its_user(scope)

    def is_unambiguous(self, scope: Scope) -> bool:
        formats = self._mapping.formats
        return all(
            value
            and self._separators.get(name, set()).isdisjoint(value)
            and re.fullmatch(formats.get(name, ".*"), value, re.DOTALL)
            for name, values in scope.items()
            for value in values
        )

    def scopes_of(self, item: Item) -> Iterator[Scope]:
        """The root's variables, for each chat that a rule would find this row for."""
        for rule in (rule for rule in self._mapping.rows.values() if rule.via == ROOT):
            by = rule.index or self._mapping.keys
            sort = rule.sort or (rule.sort_prefix and rule.sort_prefix + "{*}")
            in_key = {by.partition: rule.partition} | ({by.sort: sort} if by.sort and sort else {})
            test = RowTest.model_construct(match=in_key | rule.match, where=rule.where, values={})
            if (found := fit(self._mapping, test, item, {})) and found[1] is None:
                known = self._mapping.root_variables | {"account"}
                yield {name: values for name, values in found[0].items() if name in known}
