"""Tells a connector which of the owners that a shared document or trace names still need it.

There are two dangers: to delete what a living or held owner needs, and to leave the item to an owner whose
purge has already passed it by. `ledger/ownership.py` decides. This module finds out, from the sources and
the ledger, what became of each id that the store names.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from chatpurge.aws.clients import error_code
from chatpurge.connectors.breaker import Fault
from chatpurge.connectors.owners import Need, Owner, OwnerKind
from chatpurge.core import clock, keys, rules
from chatpurge.core.clock import Deadline
from chatpurge.core.model import UNKNOWN_USER, Hold, PurgeRecord, Selection, Subject
from chatpurge.deployment.context import Pipeline
from chatpurge.ledger import accounts, holds, members, ownership, purged_users

# An attached app may need a scan to find a chat, and the connector needs the rest of its time.
_SEARCH_SECONDS = 6
# A longer value fits into no key, so nothing that chatpurge knows has it as its id.
_LONGEST_KEY_PART = 900
_LEAVE, _WAIT = Need(), Need(waits_for_hold=True)


@dataclass
class _Whereabouts:
    """What the sources and the ledger have under one id."""

    owners: list[ownership.Owner]
    records: list[PurgeRecord]
    # A source that may hold it was not read to its end.
    is_unsure: bool = False


@contextmanager
def _as_fault() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise Fault(f"Owners:{error_code(error)}") from None


def _grouped(owners: Collection[Owner]) -> dict[tuple[str, OwnerKind], list[str]]:
    groups = defaultdict(list)
    for one in sorted(owners):
        if all(0 < len(keys.encode(part)) <= _LONGEST_KEY_PART for part in (one.account, one.id)):
            groups[one.account, one.kind].append(one.id)
    return groups


class OtherOwners:
    """For one call of one connector: it reads each account's holds once."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._stores = pipeline.stores
        self._holds_by_account: dict[str, list[Hold]] = {}

    def needs(self, owners: Collection[Owner]) -> dict[Owner, Need]:
        found: dict[Owner, Need] = {}
        with _as_fault():
            for (account, kind), ids in _grouped(owners).items():
                if kind == "account":
                    needs = {account: self._need_of_account(account)}
                elif kind == "user":
                    needs = self._needs_of_users(account, ids)
                else:
                    known = self._find(account, kind, ids)
                    needs = {id: self._need(account, its) for id, its in known.items()}
                found |= {Owner(account, kind, id): need for id, need in needs.items() if need}
        return found

    def stored(self, chats: Collection[Owner]) -> set[Owner]:
        by_key = {keys.chat(one.account, one.id): one for one in chats}
        with _as_fault():
            return {by_key[key] for key in self._stores.chats.get_many(by_key, (keys.PARTITION, keys.SORT))}

    def purged(self, chats: Collection[Owner]) -> set[Owner]:
        with _as_fault():
            return {
                Owner(account, kind, record.id)
                for (account, kind), ids in _grouped(chats).items()
                for record in members.records_of(self._stores, account, [(kind, id) for id in ids])
            }

    def has_holds(self, account: str) -> bool:
        with _as_fault():
            return bool(self._holds(account))

    def held(self, named: Collection[Owner]) -> set[Owner]:
        with _as_fault():
            return {
                Owner(account, kind, id)
                for (account, kind), ids in _grouped(named).items()
                for id, subject in self._as_subjects(account, kind, ids)
                if rules.is_held(subject, self._holds(account))
            }

    def give_up(self, user: Owner, before: datetime) -> None:
        with _as_fault():
            purged_users.note(self._stores, user.account, user.id, clock.to_instant(before))

    @cached_property
    def _search_deadline(self) -> Deadline:
        """One for all its searches, counted from the first."""
        return Deadline(_SEARCH_SECONDS)

    def _holds(self, account: str) -> list[Hold]:
        if account not in self._holds_by_account:
            self._holds_by_account[account] = holds.in_force(self._stores, account)
        return self._holds_by_account[account]

    def _as_subjects(self, account: str, kind: OwnerKind, ids: list[str]) -> list[tuple[str, Subject]]:
        """Enough of each to match a hold against. Only a hold on a user makes it worth finding a chat."""
        if kind == "user":
            digests = {id: keys.user_digest(account, id) for id in ids}
            return [
                (id, Subject(account=account, kind=kind, id=one, user=one)) for id, one in digests.items()
            ]
        if not any(hold.user_id for hold in self._holds(account)):
            return [(id, Subject(account=account, kind=kind, id=id)) for id in ids]
        return [(id, one.subject) for id, its in self._find(account, kind, ids).items() for one in its.owners]

    def _need_of_account(self, account: str) -> Need | None:
        policy = accounts.read(self._stores, account)
        offboarding = Subject(account=account, kind="account", id=str(policy.generation))
        # An account that chatpurge has never met may still be one of the app's.
        owner = ownership.Owner(offboarding, "visible" if policy.closed_at is None else "absent")
        return _LEAVE if ownership.needs(self._stores, [owner], self._holds(account)) else None

    def _needs_of_users(self, account: str, ids: list[str]) -> dict[str, Need | None]:
        """A purged user who is held afterwards is among the `held`, which keeps the item too."""
        gone = purged_users.purged_before(self._stores, account, ids)
        return {id: Need(since=clock.optional_datetime(gone.get(id))) for id in ids}

    def _need(self, account: str, known: _Whereabouts) -> Need | None:
        if known.is_unsure and not known.records:
            return _LEAVE
        needs = ownership.needs(self._stores, known.owners, self._holds(account))
        # An owner that is held after its first pass may have asked this store for the last time.
        may_be_done = {one.key for one in known.records if one.state == "erased"}
        may_be_done -= {one.subject.key for one in known.owners if one.presence != "absent"}
        if any(need == "own_purge" and key not in may_be_done for key, need in needs.items()):
            return _LEAVE
        return _WAIT if needs else None

    def _find(self, account: str, kind: OwnerKind, ids: list[str]) -> dict[str, _Whereabouts]:
        # The sources first, so that an owner that is erased meanwhile is seen twice, and not missed.
        stored, is_sure = self._in_sources(account, kind, ids)
        known = {id: _Whereabouts([], [], is_unsure=not is_sure) for id in ids}
        for owner in stored:
            known[owner.subject.id].owners.append(owner)
        in_a_source = {one.subject.key for one in stored}
        for record in members.records_of(self._stores, account, [(kind, id) for id in ids]):
            known[record.id].records.append(record)
            if record.key not in in_a_source:
                known[record.id].owners.append(ownership.Owner(record, "absent"))
        for id, its in known.items():
            if not its.owners or its.is_unsure:
                # The variant keeps this stand-in for an unseen owner apart from any record under the id.
                unseen = Subject(account=account, kind=kind, id=id, variant="unseen", user=UNKNOWN_USER)
                its.owners.append(ownership.Owner(unseen, "absent"))
        return known

    def _in_sources(
        self, account: str, kind: OwnerKind, ids: list[str]
    ) -> tuple[list[ownership.Owner], bool]:
        """Those that a source still has, and whether every source that could have them was read."""
        terms, deadline = self._pipeline.terms, self._search_deadline
        if kind == "chat":
            selections = [Selection(chat_ids=tuple(ids))]
            is_observed = any(not one.enforced for one in terms.present.holding(account).values())
            is_sure = not (is_observed or terms.removed(account))
        else:
            selections, is_sure = [Selection.model_validate({f"{kind}_id": id}) for id in ids], True
        found, wanted = [], {(kind, id) for id in ids}
        for selection in selections:
            for page in self._pipeline.search(account, selection, None):
                # A hidden folder counts as visible, since a hold on one of its files can keep it.
                found += [
                    ownership.Owner(one.subject, "visible" if one.writes or kind == "folder" else "hidden")
                    for one in page.targets
                ]
                found += [ownership.Owner(one, "visible") for one in page.not_understood]
                is_cut_short = page.cursor is not None and deadline.passed
                is_sure &= not (page.errors or is_cut_short)
                if is_cut_short:
                    break
        return [one for one in found if (one.subject.kind, one.subject.id) in wanted], is_sure
