"""A dry run of one connection: what a purge of a chat or a user would delete there.

It runs in the eraser, because only the eraser has the connections' keys and its access is what is tested.
A dry run must destroy nothing, so this module calls only `Connector.remaining`.
"""

from collections.abc import Sequence
from itertools import islice
from typing import Literal

from pydantic import BaseModel, Field

from chatpurge.connectors.breaker import Fault
from chatpurge.connectors.connections import SearchedStore
from chatpurge.connectors.protocol import Connector, Subject, warnings_of
from chatpurge.core import clock, keys, rules
from chatpurge.core.clock import Deadline
from chatpurge.core.model import UNKNOWN_USER, Selection
from chatpurge.core.model import Subject as Owner
from chatpurge.deployment.context import Pipeline
from chatpurge.ledger import copies, holds
from chatpurge.ledger.hiding import Target
from chatpurge.ledger.key_claims import Claims
from chatpurge.purge.erasing.other_owners import OtherOwners
from chatpurge.purge.progress import store_health

MAX_CHATS = 25
_MAX_COPIES = 2000
# The API waits 20 seconds for the eraser, which may first have to start.
_SECONDS = 14
_SEARCH_SECONDS = 4


class Question(BaseModel):
    connection: str
    account_id: str
    chat_id: str | None = None
    user_id: str | None = None


class Tried(BaseModel):
    kind: Literal["chat", "user"]
    id: str
    items: int = Field(description="The rows, documents, events, records, traces or vectors that would go.")
    held: bool = Field(description="A hold on it keeps them for now.")


class Trial(BaseModel):
    connection: str
    provider: str
    mode: Literal["observe", "enforce"]
    error: str | None = Field(None, description="Why the store could not be read. Then nothing is counted.")
    cause: str | None = Field(None, description="The error in words, where the connector can name its place.")
    subjects: list[Tried] = []
    complete: bool = Field(True, description="False if there are more chats or tracked keys than were tried.")
    keeps: list[str] = Field([], description="What the connection cannot delete.")
    warnings: list[str] = Field([], description="What would make purges slow, or keep them waiting.")


def run(pipeline: Pipeline, question: Question) -> Trial:
    connection = pipeline.settings.connections[question.connection]
    connector, deadline = pipeline.connectors[question.connection], Deadline(_SECONDS)
    mode = connection.mode if isinstance(connection, SearchedStore) else "enforce"
    trial = Trial(connection=question.connection, provider=connection.provider, mode=mode)
    trial.keeps = [one.what for one in connector.keeps]
    owners, trial.complete = _chats(pipeline, question, deadline.at_most(_SEARCH_SECONDS))
    if question.user_id is not None and "user" in connector.kinds:
        digest = keys.user_digest(question.account_id, question.user_id)
        user = Owner(account=question.account_id, kind="user", id=digest, user=digest)
        owners.append(Target(user, user_id=question.user_id))
    parts = [_subjects(pipeline, question, connector, one) for one in owners]
    trial.complete &= all(len(part) < _MAX_COPIES for part in parts)
    try:
        subjects = [one for part in parts for one in part]
        counts = iter(connector.remaining(subjects, deadline.at, OtherOwners(pipeline)))
        trial.warnings = warnings_of(connector, subjects, deadline.at)
    except Fault as fault:
        trial.error, trial.cause = fault.code, fault.cause
        return trial
    in_force = holds.of_accounts(pipeline.stores, [question.account_id])
    for owner, part in zip(owners, parts, strict=True):
        is_user = owner.subject.kind == "user"
        trial.subjects.append(
            Tried(
                kind="user" if is_user else "chat",
                id=(is_user and owner.user_id) or owner.subject.id,
                items=sum(next(counts) or 0 for _ in part),
                held=rules.is_held(owner.subject, in_force)
                or (is_user and any(one.held for one in trial.subjects)),
            )
        )
    if found := {one.kind for one in trial.subjects if one.items}:
        # Finding data proves that the settings match how the app writes its ids. From now on, an empty answer
        # from this store can be trusted.
        store_health.note_found(pipeline, question.connection, found)
    return trial


def _chats(pipeline: Pipeline, question: Question, deadline: Deadline) -> tuple[list[Target], bool]:
    """The chats to try, and whether those are all of the user's chats."""
    chat_ids = None if question.chat_id is None else (question.chat_id,)
    is_complete = True
    found: dict[str, Target] = {}
    for page in pipeline.search(
        question.account_id, Selection(chat_ids=chat_ids, user=question.user_id), None
    ):
        found |= {one.subject.id: one for one in page.targets if one.subject.kind == "chat"}
        is_complete &= not page.errors
        if len(found) > MAX_CHATS or (page.cursor is not None and deadline.passed):
            is_complete = False
            break
    if question.chat_id is not None and not found:
        # The outside store may still have data of a chat that no source has any more.
        return [Target(Owner(account=question.account_id, kind="chat", id=question.chat_id))], is_complete
    return list(found.values())[:MAX_CHATS], is_complete


def _subjects(
    pipeline: Pipeline, question: Question, connector: Connector, owner: Target
) -> Sequence[Subject]:
    its = owner.subject
    if "copy" in connector.kinds:
        pointers = copies.all_pending(pipeline.stores, its.account, keys.own_copies(its.path))
        own = list(islice((one for one in pointers if one.connection == question.connection), _MAX_COPIES))
        claims = Claims.on(pipeline.stores, own)
        return [
            Subject(its.account, "copy", one.remote_id)
            for one in own
            if one.remote_id and not claims.is_shared(one)
        ]
    is_user = its.kind == "user"
    subject = Subject(
        its.account,
        "user" if is_user else "chat",
        its.id,
        chat_id=its.own_chat_id,
        folder_id=its.folder_id,
        user_id=question.user_id or owner.user_id,
        user_digest=None if its.user == UNKNOWN_USER else its.user,
        created_before=clock.to_datetime(clock.now()) if is_user else None,
    )
    return [subject]
