"""Operations for on-call: listing the purges that fail, and resolving a dead-lettered event."""

from typing import Literal

from pydantic import BaseModel, Field

from chatpurge.core import validate
from chatpurge.core.errors import InvalidInput, NotFound
from chatpurge.core.model import Kind
from chatpurge.operations import schemas
from chatpurge.operations.call import WORK_SECONDS, Call
from chatpurge.operations.roles import STAFF, operation
from chatpurge.purge.monitoring import dead_letters, failure_causes, late_purges
from chatpurge.purge.monitoring.failure_causes import FailureCause
from chatpurge.purge.monitoring.late_purges import Found, Overdue
from chatpurge.purge.progress import purge_progress


class Failures(BaseModel):
    causes: list[FailureCause]
    purges: list[Overdue] = Field(description="Those that `causes` counts, the oldest first.")


class ResolveDeadLetter(schemas.Body):
    id: schemas.Id
    action: Literal["deliver", "dismiss"] = Field(description="`dismiss` offboards nobody.")
    ticket: schemas.Ticket


@operation(*STAFF)
def get_failures(
    call: Call,
    account_id: str | None = None,
    kind: Kind | None = None,
    id: str | None = None,
    store: str | None = None,
    error: str | None = None,
) -> Failures:
    """With `kind` and `id`, the failures are those that keep this one purge from finishing."""
    if (kind is None) != (id is None) or (kind and account_id is None):
        raise InvalidInput("kind and id go together, and need account_id")
    account = validate.optional_identifier("account_id", account_id)
    failing = late_purges.failing(call.stores)
    purges = [
        one
        for one in failure_causes.with_own_cause(failing.purges)
        if account in (None, one.account_id) and store in (None, one.store) and error in (None, one.error)
    ]
    if purges and account is not None and kind not in (None, "account"):
        purges = _within(call, account, kind, validate.identifier("id", id), purges)
    return Failures(causes=failure_causes.group(Found(purges, failing.complete)), purges=purges)


def _within(call: Call, account: str, kind: Kind, subject_id: str, purges: list[Overdue]) -> list[Overdue]:
    covered = {(kind, subject_id)}
    if kind == "request":
        # A request also waits for the members that something else had hidden before it.
        request = purge_progress.find(call.stores, account, kind, subject_id)[0]
        covered |= {(one.kind, one.id) for one in purge_progress.of(call.stores, request, ()).subjects or ()}
    return [
        one
        for one in purges
        if covered & {(one.kind, one.id), ("request", one.request_id), ("folder", one.folder_id)}
    ]


@operation("operator")
def resolve_dead_letter(call: Call, body: ResolveDeadLetter) -> dead_letters.DeadLetter:
    if (url := call.service.dead_letters_url) is None:
        raise NotFound("this deployment has no dead-letter queue")
    letter = dead_letters.resolve(
        call.pipeline,
        url,
        body.id,
        call.deadline.at_most(WORK_SECONDS),
        deliver=body.action == "deliver",
        actor=call.actor(),
        ticket=body.ticket,
    )
    call.nudge()
    return letter
