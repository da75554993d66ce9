"""Giving up on provider copies that cannot be deleted, or on a removed source. Receipts say what remains.

The danger is that a waiver removes the pointer, so nothing will ever try to delete that copy again. So only
a copy whose deletion was tried and failed can be waived, and the outcome and the audit record are written
in the transaction that removes the pointer.
"""

from collections.abc import Iterable, Iterator

from chatpurge.aws.dynamo import Refused
from chatpurge.aws.parallel import try_each
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import key_of
from chatpurge.core import clock, keys
from chatpurge.core.clock import Deadline
from chatpurge.core.errors import InvalidInput, NotFound
from chatpurge.core.model import Copy, Kind, PurgeRecord
from chatpurge.deployment.context import Pipeline
from chatpurge.deployment.terms import Span
from chatpurge.ledger import audit, copies, key_claims, members, records, source_waivers
from chatpurge.purge.erasing import provider_copies
from chatpurge.purge.progress import earlier_chats
from chatpurge.purge.repair import retrying

MAX_WAIVED = 1000


def candidates(
    stores: Stores,
    account: str,
    deadline: Deadline,
    *,
    purge: tuple[Kind, str] | None = None,
    connection: str | None = None,
    remote_id: str | None = None,
) -> tuple[list[Copy], bool]:
    """The copies whose deletion was tried and failed, and whether there may be more. None is a living chat's.

    With `purge`, a kind and an id, they are only those that this purge waits for.
    """
    prefixes: Iterable[str] = _likely_prefixes(stores, account)
    if purge is not None and purge[0] != "account":
        if not (own := records.of_subject(stores, account, *purge)):
            raise NotFound.coded("not_being_purged", kind=purge[0], id=purge[1], account=account)
        prefixes = _paths_in_request(stores, own[0]) if purge[0] == "request" else {one.path for one in own}
    found: dict[str, Copy] = {}
    for prefix in prefixes:
        if found and deadline.passed:
            return list(found.values()), True
        for copy in copies.all_pending(stores, account, prefix):
            if len(found) == MAX_WAIVED or deadline.passed:
                return list(found.values()), True
            if copy.error and connection in (None, copy.connection) and remote_id in (None, copy.remote_id):
                found[copy.sort_key] = copy
    return list(found.values()), False


def _paths_in_request(stores: Stores, request: PurgeRecord) -> Iterator[str]:
    """The paths of the request's open members, and of its users' earlier purges, which it also waits for."""
    after = None
    while True:
        page, after = members.page(stores, request, after)
        yield from (one.record.path for one in page if one.record and one.record.state != "confirmed")
        if after is None:
            break
    earlier = earlier_chats.of_request(stores, request) if request.by_user else None
    yield from (one.path for one in earlier or () if one.state != "confirmed")


def owners(stores: Stores, account: str, of: Iterable[Copy]) -> dict[str, PurgeRecord]:
    """The purge record of each copy's owner, by the copy's path. An owner that has none is left out."""
    named = {owner_of(copy) for copy in of}
    return {one.path: one for one in members.records_of(stores, account, sorted(named))}


def owner_of(copy: Copy) -> tuple[str, str]:
    """The kind and the id of the chat, folder or account that the copy belongs to."""
    return next(reversed(keys.path_ids(copy.path).items()), ("account", copy.account))


def _likely_prefixes(stores: Stores, account: str) -> Iterator[str]:
    """Owners that wait for a provider come first: the pointers of all living chats may take too long."""
    for page in retrying.waiting_for(stores, "provider", account):
        for record in records.read_many(stores, map(key_of, page.rows)).values():
            yield keys.own_copies(record.path)
    yield ""


def waive(pipeline: Pipeline, account: str, hopeless: list[Copy], *, actor: str, ticket: str) -> list[Copy]:
    stores, now = pipeline.stores, clock.now()
    owner = PurgeRecord(
        account=account, kind="account", id="0", reason="purged", state="erased", erase_after=now
    )
    earlier = copies.earlier_outcomes(stores, hopeless)
    waived = [
        provider_copies.with_outcome(pipeline, owner, copy.but(outcome="waived", ticket=ticket), now)
        for copy in hopeless
    ]
    copies.note_usage(stores, waived)
    groups, purges = [], owners(stores, account, waived)
    for copy in waived:
        details = {"connection": copy.connection, "owner": copy.path, "error": copy.error or ""}
        fields: dict[str, str | None] = {
            "kind": "copy",
            "id": copy.remote_id or copy.kind,
            "actor": actor,
            "ticket": ticket,
        }
        if purge := purges.get(copy.path):
            # The audit trail of its chat, its user and its request then shows the waiver.
            fields |= purge.model_dump(include={"folder_id", "user", "request_id"}) | {
                "chat_id": purge.own_chat_id
            }
        entry = audit.write(stores, "Copy Waived", account, **fields, details=details, announce=True)
        claims = key_claims.abandon(stores, copy) if key_claims.applies_to(copy) else []
        before = earlier.get(copies.outcome_key(copy))
        groups.append([*copies.write_outcome(stores, copy, before), *claims, entry])
    # Two owners' claims on one key are one row, which a transaction cannot write twice.
    is_apart = len(set(map(key_claims.key_of, waived))) == len(waived)
    results = (
        stores.db.commit_each(groups)
        if is_apart
        else try_each(lambda group: stores.db.commit(*group), groups, stores.threads)
    )
    retrying.make_due(stores, ["provider"], account, Deadline(5))
    if failure := next((r for r in results if r is not None and not isinstance(r, Refused)), None):
        raise failure
    return [copy for copy, result in zip(waived, results, strict=True) if result is None]


def waiting_for_source(pipeline: Pipeline, account: str, source: str, deadline: Deadline) -> int:
    """At least this many of the account's purges have failed, and cannot finish without the source."""
    if source in pipeline.sources:
        raise InvalidInput(f"source {source!r} is in the settings, and only a removed one can be waived")
    terms, waiting = pipeline.terms, 0
    terms.refresh()
    for page in retrying.waiting_for(pipeline.stores, "error", account):
        for record in records.read_many(pipeline.stores, map(key_of, page.rows)).values():
            waiting += record.source == source or source in terms.lost_sources(record)
        if waiting and deadline.passed:
            break
    return waiting


def waive_source(pipeline: Pipeline, account: str, source: str, *, actor: str, ticket: str) -> None:
    """For every purge of the account that is open now."""
    known = [one.sources[source] for one in pipeline.terms.during(Span(0, None)) if source in one.sources]
    store = known[-1].store if known else None
    waiver = source_waivers.SourceWaiver(
        source=source, store=store, at=clock.now(), ticket=ticket, left_rootless=False
    )
    source_waivers.grant(pipeline.stores, account, waiver, actor=actor)
