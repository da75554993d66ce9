"""The operations that erase data: changes of period, deletions, purges and offboarding."""

import uuid

from chatpurge.core import clock, keys, rules, validate
from chatpurge.core.errors import Conflict, Forbidden
from chatpurge.core.model import Cause, PurgeRecord, Selection
from chatpurge.ledger import accounts, id_lists, members
from chatpurge.operations import cursors, schemas
from chatpurge.operations.call import WORK_SECONDS, Call
from chatpurge.operations.roles import STAFF, operation
from chatpurge.purge.listing import asking_again
from chatpurge.purge.progress import expiring_chats
from chatpurge.purge.triggers import offboarding, requests
from chatpurge.retention import store_answers

# The API is not bound by the limit on writes per second, so it spends only this long hiding a request's
# chats. The eraser hides the rest.
_HIDING_SECONDS = 1


def _retention(call: Call, account: str) -> schemas.Retention:
    policy = accounts.read(call.stores, validate.identifier("account_id", account))
    return schemas.Retention(
        account_id=account,
        retention_days=policy.days,
        counted_from=policy.counted_from,
        choices=list(call.stores.config.retention_choices),
        may_count_from_last_activity=accounts.against_last_activity(policy, call.stores.config) is None,
        exists=accounts.exists(policy),
        closed=policy.closed_at is not None,
        attached=bool(policy.attached),
    )


@operation(*STAFF, "app", "admin")
def get_retention(call: Call, account_id: str) -> schemas.Retention:
    return _retention(call, account_id)


@operation("operator", "app", "admin")
def set_retention(call: Call, body: schemas.SetRetention) -> schemas.RetentionChange:
    stores, now = call.stores, clock.now()
    expected = body.expect_days, body.expect_counted_from, body.expect_expiring
    change = accounts.Change(body.retention_days, body.counted_from, *expected)
    change.check(stores.config)
    before = accounts.require_open(accounts.read(stores, body.account_id))
    after = change.applied_to(before, stores.config, now)
    going = expiring_chats.by_cutoffs(
        call.pipeline, before, now, [rules.cutoffs(after, now)], call.deadline.at_most(WORK_SECONDS)
    )
    change.require_as_expected(before, going.counts[0])
    if body.expect_all_counted and not going.complete:
        raise Conflict("an attached app could not be counted, so more chats may expire; nothing was changed")
    if not body.dry_run:
        accounts.set_rule(stores, before, change, actor=call.actor(body.actor))
        if going.counts[0] or not going.complete:
            call.sweep_now()
    return schemas.RetentionChange(
        **dict(_retention(call, body.account_id)),
        from_days=before.days,
        to_days=after.days,
        from_rule=before.counted_from,
        to_rule=after.counted_from,
        chats_expiring=going.counts[0],
        chats_in_apps=going.in_apps[0],
        all_counted=going.complete,
        dry_run=body.dry_run,
    )


@operation("operator", "support")
def preview(call: Call, body: schemas.Preview) -> schemas.Counts:
    call.known_account(body.account_id)
    listing = (body.account_id, body.selection())
    position = cursors.unseal(call.stores, body.cursor, *listing)
    began = clock.now()
    page = requests.preview(call.pipeline, *listing, position, call.deadline.at_most(WORK_SECONDS))
    counts, named = page.counts, dict.fromkeys(body.user_ids or ())
    return schemas.Counts(
        chats=counts["chat"],
        folders=counts["folder"],
        files=counts["file"],
        copies=counts["copy"],
        held=counts["held"],
        files_staying=counts["files_staying"],
        folders_skipped=bool(counts["folders_skipped"]),
        not_understood=counts["not_understood"],
        previewed_at=clock.to_datetime(began),
        stores=_other_stores(call, *listing),
        users_found=[one for one in named if keys.user_digest(body.account_id, one) in page.users],
        chats_found=[one for one in dict.fromkeys(body.chat_ids or ()) if one in page.chat_ids],
        cursor=cursors.seal(call.stores, page.cursor, *listing),
    )


def _other_stores(call: Call, account: str, selection: Selection) -> list[store_answers.StoreToAsk]:
    """The connections, and the observed apps, whose chats a preview would otherwise call unknown."""
    settings = call.pipeline.settings
    connections = store_answers.to_ask(call.pipeline, account, selection) if settings.connections else []
    selects_chats = selection.folder_id is None and selection.file_id is None
    return connections + [
        store_answers.StoreToAsk(name=name, provider="app", of_user=False, enforced=False, proven=False)
        for name, app in settings.sources.items()
        if selects_chats and not app.enforced and app.account in (None, account)
    ]


def _submit(
    call: Call,
    account: str,
    request_id: str | None,
    selection: Selection,
    cause: Cause,
    id_parts: int = 0,
    user_ids: list[str] | None = None,
    previewed_at: int | None = None,
) -> PurgeRecord:
    call.known_account(account)
    if request_id is not None and not requests.exists(call.pipeline, account, request_id):
        is_inline = selection.chat_ids is not None or selection.user_digests is not None
        id_lists.refuse_further_parts(call.stores, account, request_id, 1 if is_inline else id_parts)
    request_id = request_id or f"req-{uuid.uuid4().hex[:20]}"
    record = requests.submit(
        call.pipeline,
        account,
        request_id,
        selection,
        cause,
        id_parts=id_parts,
        user_ids=user_ids,
        previewed_at=previewed_at,
        deadline=call.deadline.at_most(_HIDING_SECONDS),
    )
    call.nudge()
    return record


def _accepted(record: PurgeRecord) -> schemas.Accepted:
    return schemas.Accepted(
        account_id=record.account, request_id=record.id, all_hidden=requests.all_hidden(record)
    )


@operation("operator", "app")
def delete(call: Call, body: schemas.Deletion) -> schemas.Deleted:
    cause = Cause(reason="deleted", actor=call.actor(body.actor))
    record = _submit(call, body.account_id, body.request_id, body.selection(), cause)
    linked, _ = members.page(call.stores, record, None)
    return schemas.Deleted(**dict(_accepted(record)), found=any(m.link.found != "not_found" for m in linked))


@operation("operator", "support")
def send_purge_ids(call: Call, body: schemas.PurgeIds) -> schemas.Stored:
    call.known_account(body.account_id)
    id_lists.store(call.stores, body.account_id, body.request_id, body.part, body.selection(), body.user_ids)
    return schemas.Stored(stored=len(body.chat_ids or body.user_ids or ()))


@operation("operator", "support")
def purge(call: Call, body: schemas.Purge) -> schemas.Accepted:
    if call.principal.role == "support" and (body.folder_id or body.file_id or body.created_before):
        raise Forbidden("the role support may purge only chats and users")
    cause = Cause(reason="purged", actor=call.actor(), ticket=body.ticket)
    seen_at = None if body.previewed_at is None else clock.to_instant(body.previewed_at)
    named = (body.account_id, body.request_id, body.selection())
    return _accepted(_submit(call, *named, cause, body.id_parts or 0, body.user_ids, seen_at))


def _offboarding(call: Call, account: str) -> schemas.Offboarding:
    record = offboarding.current(call.stores, accounts.read(call.stores, account))
    return schemas.Offboarding(account_id=account, state=record.state if record else None)


@operation("operator")
def offboard(call: Call, body: schemas.Decision) -> schemas.Offboarding:
    call.known_account(body.account_id)
    call.pipeline.terms.refresh()
    offboarding.close_now(call.stores, body.account_id, actor=call.actor(), ticket=body.ticket)
    asking_again.offboard_again(call.pipeline, body.account_id, actor=call.actor(), ticket=body.ticket)
    call.nudge()
    return _offboarding(call, body.account_id)


@operation("operator")
def cancel_offboarding(call: Call, body: schemas.Decision) -> schemas.Offboarding:
    offboarding.cancel(call.stores, body.account_id, actor=call.actor(), ticket=body.ticket)
    return _offboarding(call, body.account_id)


@operation("operator")
def reopen(call: Call, body: schemas.Decision) -> schemas.Offboarding:
    offboarding.reopen(call.stores, body.account_id, actor=call.actor(), ticket=body.ticket)
    return _offboarding(call, body.account_id)
