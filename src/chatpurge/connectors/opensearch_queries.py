"""Which documents of an index are whose, as OpenSearch queries. Ids go only into `term` and `terms`.

A document's owner is decided by the fields that it has. With a file and a folder, it is that file's and
outlives the chat that the file came from. Otherwise it is its chat's, its file's or its folder's, in that
order, and with none of these it is its user's.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from chatpurge.connectors.breaker import Fault
from chatpurge.connectors.connections import OpenSearchConnection
from chatpurge.connectors.owners import Need, Owner, OwnerKind
from chatpurge.connectors.protocol import Subject
from chatpurge.core import clock

Query = dict[str, Any]


def exists(*fields: str | None) -> list[Query]:
    return [{"exists": {"field": field}} for field in fields if field]


def all_of(queries: Iterable[Query], but: Iterable[Query] = ()) -> Query:
    return {"bool": {"filter": list(queries), "must_not": list(but)}}


def any_of(queries: Iterable[Query]) -> Query:
    should = list(queries)
    # With no clause, a `bool` query would match every document.
    return {"bool": {"should": should, "minimum_should_match": 1}} if should else {"match_none": {}}


def _filled(*fields: str | None) -> list[Query]:
    """For each field, a query for the documents in which it is set and not empty.

    Many apps write an empty string for "no folder", and to OpenSearch such a field exists.
    """
    return [all_of(exists(field), but=[{"term": {field: {"value": ""}}}]) for field in fields if field]


class Queries:
    def __init__(self, connection: OpenSearchConnection) -> None:
        named: dict[OwnerKind, str | None] = {
            "account": connection.account_field,
            "chat": connection.chat_field,
            "file": connection.file_field,
            "folder": connection.folder_field,
            "user": connection.user_field,
        }
        self.id_fields = {kind: field for kind, field in named.items() if field}
        self._created_field = connection.created_field

    def of_subject(self, subject: Subject) -> Query:
        """All that names the subject as an owner, whoever else it names."""
        clauses = [self._of_account(subject.account), *self._by_id(subject)]
        if subject.kind == "user" and subject.created_before:
            clauses.append(self._created("lt", subject.created_before))
        return all_of(clauses)

    def unclear(self, subject: Subject) -> Query:
        """Documents that may be the subject's, and lack the account or the date that would tell."""
        cases = []
        if subject.kind != "account" and "account" in self.id_fields:
            cases.append(all_of([], but=_filled(self.id_fields["account"])))
        if subject.kind == "user":
            cases.append(all_of([self._of_account(subject.account)], but=exists(self._created_field)))
        return all_of([*self._by_id(subject), any_of(cases)])

    def needed_by(self, needs: Mapping[Owner, Need]) -> list[Query]:
        """Queries for the documents that are left to these other owners.

        They match only what each owner's own purge would delete, so nothing is left for ever.
        """
        groups = defaultdict(list)
        for owner, need in needs.items():
            groups[owner.account, owner.kind, need.since].append(owner.id)
        queries = []
        for (account, kind, since), ids in groups.items():
            later = [self._created("gte", since)] if since else []
            queries.append(all_of([self._of_account(account), *self._owned_by(kind, ids), *later]))
        return queries

    def naming(self, owners: Iterable[Owner]) -> list[Query]:
        """Queries for the documents that name any of these owners, even those that belong to someone else."""
        groups = defaultdict(list)
        for owner in owners:
            groups[owner.account, owner.kind].append(owner.id)
        return [
            all_of([self._of_account(account), self._has(kind, ids)])
            for (account, kind), ids in groups.items()
        ]

    def _by_id(self, subject: Subject) -> list[Query]:
        """The subject's documents, whatever their account and date."""
        owner = subject.as_owner()
        return self._owned_by(owner.kind, [owner.id])

    def _owned_by(self, kind: OwnerKind, ids: list[str]) -> list[Query]:
        if kind == "account":
            return []
        chat, file, folder = (self.id_fields.get(one) for one in ("chat", "file", "folder"))
        of_others = {
            "chat": [all_of(_filled(file, folder))] if file and folder else [],
            "file": [],
            # A folder takes its files along. Its chats have purges of their own.
            "folder": [all_of(_filled(chat), but=_filled(file))],
            "user": _filled(chat, file, folder),
        }
        return [all_of([self._has(kind, ids)], but=of_others[kind])]

    def _has(self, kind: OwnerKind, ids: list[str]) -> Query:
        if kind not in self.id_fields:
            raise Fault("UnknownKind")
        field = self.id_fields[kind]
        return {"term": {field: {"value": ids[0]}}} if len(ids) == 1 else {"terms": {field: sorted(ids)}}

    def _of_account(self, account: str) -> Query:
        return self._has("account", [account]) if "account" in self.id_fields else {"match_all": {}}

    def _created(self, comparison: str, moment: datetime) -> Query:
        bound = {comparison: clock.to_instant(moment), "format": "epoch_millis"}
        return {"range": {self._created_field: bound}}
