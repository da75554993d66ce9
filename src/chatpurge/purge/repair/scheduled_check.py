"""`check` on a schedule. It repairs what it can, and alarms for the rest.

A round is one check of the whole store. Each invocation does a slice of it, from a stored cursor.

A restore gives the chats table a new name, so a round starts at once when that name changes. Rows that are
copied back into the same table give no such signal, so a round also starts every `check_days`.
"""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from boto3.dynamodb.conditions import Attr
from pydantic import Field

from chatpurge.aws.dynamo import ABSENT, Refused
from chatpurge.aws.stores import Stores
from chatpurge.core import clock, keys
from chatpurge.core.clock import Deadline
from chatpurge.core.model import VERSION, Cause, Stored
from chatpurge.deployment.settings import Settings
from chatpurge.ledger import hiding
from chatpurge.purge.repair import check
from chatpurge.purge.repair.check import Finding
from chatpurge.sources.builtin import lost_chats

EXAMPLES = 10
# Every slice reports a finding for this long, so the alarm still fires if one slice crashes.
_ALARM = clock.HOUR
_CAUSE = Cause(reason="repaired", actor="scheduled-check")


class Found(Stored):
    # Rows, object versions and provider copies, by problem.
    counts: dict[str, int] = Field(default_factory=dict)
    examples: tuple[Finding, ...] = ()

    def plus(self, findings: Sequence[Finding]) -> "Found":
        counts, examples = Counter(self.counts), list(self.examples)
        for one in findings:
            counts[one.problem] += one.rows + one.objects + one.copies
            if len(examples) < EXAMPLES and _subject(one) not in map(_subject, examples):
                examples.append(one)
        return Found(counts=dict(counts), examples=tuple(examples))


def _subject(finding: Finding) -> tuple[str | None, ...]:
    return finding.problem, finding.account_id, finding.kind, finding.id


class CheckRound(Stored):
    version: int = VERSION
    revision: int = 0
    # The chats table that the round reads. Its cursor would skip a part of any other.
    table: str | None = None
    started_at: int = 0
    # Set while a round is under way.
    cursor: str | None = None
    so_far: Found = Found()
    finished_at: int | None = None
    last: Found = Found()
    # When the check last found something that it could not repair.
    found_at: int | None = None
    # The position in the listing of unfinished uploads. That listing also goes on between rounds.
    uploads_after: str | None = None


def read(stores: Stores) -> CheckRound:
    return CheckRound.model_validate(stores.ledger.get(keys.CHECK) or {})


def run_slice(stores: Stores, settings: Settings, deadline: Deadline) -> bool:
    """Go on with the round, or start one if it is time. Returns whether a finding needs a person."""
    state, table = read(stores), stores.chats.name
    is_time = state.cursor is None and clock.now() >= state.started_at + settings.check_days * clock.DAY
    # With no round on record, only the setting tells a restored table from the stack's own.
    is_restored = state.table != table if state.table else bool(settings.chats_table)
    starting = is_restored or (is_time and bool(settings.check_days))
    # Saving raises `Refused` if another invocation saved first. Its progress stands, so this one stops.
    with suppress(Refused):
        state = _after_unfinished_uploads(stores, state)
        if starting:
            # Record the restore now, in case no sweep has. The round must not take an object whose row the
            # restore lost for a failed write.
            lost_chats.note_table(stores, has_lost=bool(settings.chats_table))
            state = state.but(table=table, started_at=clock.now(), cursor=None, so_far=Found())
        while starting or state.cursor is not None:
            starting, state = False, _after_page(stores, settings, state)
            if deadline.passed:
                break
    return state.found_at is not None and clock.now() < state.found_at + _ALARM


def _after_unfinished_uploads(stores: Stores, state: CheckRound) -> CheckRound:
    """Check one page of unfinished uploads. Every slice does this, since S3 sends no event for them."""
    _, after = check.page_of_objects(stores, state.uploads_after, _CAUSE, uploads=True)
    return state if after == state.uploads_after else _save(stores, state.but(uploads_after=after))


def _after_page(stores: Stores, settings: Settings, state: CheckRound) -> CheckRound:
    findings, cursor = check.check_page(stores, settings.sources, state.cursor, _CAUSE, scheduled=True)
    findings = [_expire_if_lost(stores, one) for one in findings]
    state = state.but(
        cursor=cursor,
        so_far=state.so_far.plus(findings),
        found_at=state.found_at if all(one.repaired for one in findings) else clock.now(),
    )
    if cursor is None:
        state = state.but(finished_at=clock.now(), last=state.so_far, so_far=Found())
    return _save(stores, state)


def _expire_if_lost(stores: Stores, finding: Finding) -> Finding:
    """Hide an expired chat whose row a restore has lost. No sweep would find its files."""
    if finding.problem != "no_owner" or finding.kind != "chat" or not finding.objects:
        return finding
    lost = lost_chats.with_expired_objects(stores, str(finding.account_id), str(finding.id))
    failures = hiding.hide(stores, lost, Cause(reason="expired"), urgent=False).failures
    return finding.model_copy(update={"repaired": bool(lost) and not failures})


def _save(stores: Stores, state: CheckRound) -> CheckRound:
    unchanged = Attr("revision").eq(state.revision) if state.revision else ABSENT
    state = state.but(revision=state.revision + 1)
    stores.db.commit(stores.ledger.put(keys.CHECK, state.row(), when=unchanged))
    return state
