"""Passing a batch's copies to their connectors.

Each connection has its own threads and its own time limit, so a slow or broken one delays only its own
copies.
"""

from collections.abc import Sequence

from chatpurge.aws.clients import error_code
from chatpurge.connectors.breaker import Fault
from chatpurge.connectors.generated_copies import HasGenerated
from chatpurge.connectors.protocol import SHARED, Subject
from chatpurge.core import clock, kinds
from chatpurge.core.clock import Deadline
from chatpurge.core.copies import Attempt
from chatpurge.core.model import UNKNOWN_USER, Copy, PurgeRecord
from chatpurge.deployment.context import Pipeline
from chatpurge.ledger.key_claims import Claims
from chatpurge.purge.erasing import pointing_to_generated
from chatpurge.purge.erasing.other_owners import OtherOwners

# The time that each connection gets in a batch. Connections run in parallel, so together they delay the batch
# by no more than this.
CONNECTION_SECONDS = 14


def subject_of(record: PurgeRecord, copy: Copy) -> Subject:
    if not kinds.is_told(copy.provider):
        tracked_at = clock.to_datetime(copy.tracked_at)
        return Subject(
            record.account,
            "copy",
            copy.remote_id or "",
            copy_kind=copy.kind,
            tracked_at=tracked_at,
            state=copy.resume,
        )
    if record.kind == "request" or record.kind == "revision":
        raise ValueError(f"no store is told of a {record.kind}")
    # Purge records with the same chat id share their pointers, so this pointer may be for another record's
    # user.
    user = copy.for_user or record.user
    return Subject(
        record.account,
        record.kind,
        {"account": record.account, "user": record.user}.get(record.kind) or record.id,
        chat_id=record.own_chat_id,
        folder_id=record.id if record.kind == "folder" else record.folder_id,
        user_id=record.user_id if user == record.user else None,
        user_digest=None if user == UNKNOWN_USER else user,
        created_before=clock.optional_datetime(record.created_before),
        created_at=clock.optional_datetime(record.created_at),
        state=copy.resume,
    )


def ask(
    pipeline: Pipeline, queue: Sequence[tuple[PurgeRecord, Copy]], claims: Claims
) -> list[Attempt | None]:
    """An answer for each copy of one connection, or None if there was no time to try."""
    answers = [_without_asking(pipeline, record, copy, claims) for record, copy in queue]
    unanswered = [at for at, answer in enumerate(answers) if answer is None]
    if not unanswered:
        return answers
    try:
        connector = pipeline.connectors[queue[0][1].connection]
        given = connector.erase(
            [subject_of(*queue[at]) for at in unanswered],
            Deadline(CONNECTION_SECONDS).at,
            OtherOwners(pipeline),
        )
        by_position = {
            at: pointing_to_generated.point(pipeline.stores, queue[at][1], one)
            if isinstance(one, HasGenerated)
            else one
            for at, one in zip(unanswered, given, strict=True)
        }
    except Fault as fault:
        by_position = dict.fromkeys(unanswered, Attempt("pending", fault.code, fault.retry_after_seconds))
    except Exception as error:
        by_position = dict.fromkeys(unanswered, Attempt("pending", error_code(error)))
    return [by_position.get(at, answer) for at, answer in enumerate(answers)]


def _without_asking(pipeline: Pipeline, record: PurgeRecord, copy: Copy, claims: Claims) -> Attempt | None:
    if copy.remote_id is None:
        return Attempt("undeletable")
    connection = pipeline.settings.connections.get(copy.connection)
    if connection is None:
        return Attempt("pending", "UnknownConnection")
    if connection.provider != copy.provider:
        # The connection now leads to another provider. That one would answer 404, and the copy would wrongly
        # count as gone.
        return Attempt("pending", "ConnectionChanged")
    if kinds.is_told(copy.provider) and record.kind not in pipeline.connectors[copy.connection].kinds:
        # The setting by which the connector found this kind of subject has been removed.
        return Attempt("pending", "UnknownKind")
    if claims.is_shared(copy):
        return Attempt("undeletable", SHARED)
    return None
