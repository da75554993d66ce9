"""Bedrock AgentCore Memory: a chat is a session, and its user is the actor.

The danger is to take another owner's memories. So an actor is touched only if its id can be read as this
account's alone, and a long-term record only if its own namespace names that actor, or a session that no
other account can have. Events are listed without their payloads. Records can only be listed with their text,
which is dropped unread.

No call lists a session's actors, so a chat's purge reaches only its own user's events. Those of another actor
go with that actor's purge, if no chat needs them by then.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Any

from pydantic import BaseModel

from chatpurge.aws.parallel import each
from chatpurge.connectors import agentcore_namespaces
from chatpurge.connectors.access import Access
from chatpurge.connectors.agentcore_calls import NOT_FOUND, THROTTLED, MemoryCalls
from chatpurge.connectors.agentcore_namespaces import Namespace
from chatpurge.connectors.breaker import Breaker, Fault
from chatpurge.connectors.connections import AgentCoreMemoryConnection
from chatpurge.connectors.id_patterns import IdPattern
from chatpurge.connectors.owners import Owner, Owners
from chatpurge.connectors.protocol import HELD, OUT_OF_REACH, Kept, Subject, SubjectKind
from chatpurge.core import keys
from chatpurge.core.copies import Attempt

# More would only wait for the quotas.
_THREADS = 4
_ACTOR = re.compile(r"(?!.*::)(?!.*:$)[a-zA-Z0-9][a-zA-Z0-9_/:-]{0,254}")
_SESSION = re.compile(r"[a-zA-Z0-9][a-zA-Z0-9_-]{0,99}")
_NO_EVENT = {"actorId": "chatpurge-trial", "sessionId": "chatpurge-trial", "eventId": "0000000000000000000#0"}
_KEEPS = (
    Kept(
        after=("chat",),
        what="Long-term memories of the user that were drawn from the chat",
        bound="until_deleted",
        note="They are erased when the user or the account is.",
        goes_with_user=True,
    ),
    Kept(
        after=("account", "chat", "user"),
        what="Any memories that users share, or that the app filed outside a user's usual places",
        bound="unknown",
    ),
    # Streaming can be turned on and off at any time, and the service keeps no history of it.
    Kept(
        after=("account", "chat", "user"),
        what="Any long-term memories that the memory has streamed to Kinesis",
        bound="unknown",
    ),
)


class _State(BaseModel):
    """How far the work on a subject has come. It goes into the ledger, so it names no actor."""

    found: bool = False
    ambiguous: bool = False
    held: bool = False
    # Something was deleted since the listings of actors began, so their pages may have shifted.
    has_deleted: bool = False
    # Which listing of actors is being read, its page's token, and the digest of the last actor that is done.
    listing: int = 0
    page: str | None = None
    after: str = ""
    # The digest of the first item of the last delete.
    sent: str | None = None


@dataclass(frozen=True)
class _Collection:
    """One session's events, or one namespace's records."""

    pages: Callable[[], Iterator[list[Any]]]
    # Yields after each call that it makes.
    delete: Callable[[list[Any]], Iterator[None]]


@dataclass
class _Batch:
    namespaces: Sequence[Namespace]
    deadline: float
    owners: Owners
    actor_pages: dict[tuple[str | None, ...], tuple[set[str], str | None]] = field(default_factory=dict)
    is_throttled: bool = False
    # The users who have events that only a hold keeps.
    held: set[Subject] = field(default_factory=set)


def _needs_listing(subject: Subject) -> bool:
    return subject.kind == "account" or subject.user_id is None


def _source_time(record: dict[str, Any]) -> datetime:
    """When the record's conversation took place, which is some time before the record was extracted."""
    created_at: datetime = record["createdAt"]
    return min(created_at, record.get("timestamp") or created_at)


class AgentCoreMemory:
    kinds = frozenset[SubjectKind]({"chat", "user", "account"})

    def __init__(self, connection: AgentCoreMemoryConnection, access: Access, threads: int) -> None:
        place = connection.region or access.region
        self.keeps = tuple(one.model_copy(update={"place": place}) for one in _KEEPS)
        self._account = connection.account
        self._actors = IdPattern(connection.actor, "user")
        self._is_session_unique = connection.account is not None or "{account}" in connection.session
        self._sessions = IdPattern(connection.session, "chat")
        self._memory = MemoryCalls(connection, access)
        self._breaker = Breaker()
        self._threads = min(_THREADS, threads)
        self.matching_kinds: set[SubjectKind] = set()

    def erase(self, subjects: Sequence[Subject], deadline: float, owners: Owners) -> list[Attempt | None]:
        answers = [self._without_asking(one) for one in subjects]
        if all(answers):
            return answers
        batch = self._begin(deadline, owners)
        pairs = zip(subjects, answers, strict=True)
        return each(lambda pair: pair[1] or self._attempt(batch, pair[0]), pairs, self._threads)

    def remaining(self, subjects: Sequence[Subject], deadline: float, owners: Owners) -> list[int | None]:
        batch = self._begin(deadline, owners)
        try:
            # There is no such event. Any answer but a refusal shows that the eraser may delete.
            self._memory.call("DeleteEvent", deadline, **_NO_EVENT)
        except Fault as fault:
            if fault.code not in (NOT_FOUND, "AgentCore:ValidationException"):
                raise
        self._check_actor_pattern(deadline)
        return [self._count(batch, one) for one in subjects]

    def _check_actor_pattern(self, deadline: float) -> None:
        """Raise `Fault` if the memory has actors and none fits the pattern in the settings.

        A purge must not check this, or a memory with only another app's actors would block it for ever.
        """
        has_actors = False
        for page in self._memory.listed("ListActors", "actorSummaries", deadline):
            if any(self._actors.fits(one["actorId"]) for one in page):
                return
            has_actors |= bool(page)
        if has_actors:
            raise Fault("AgentCore:NoActorFits")

    def _begin(self, deadline: float, owners: Owners) -> _Batch:
        memory = self._memory.call("GetMemory", deadline, view="without_decryption").get("memory")
        if not memory:
            raise Fault("AgentCore:BadAnswer")
        return _Batch(agentcore_namespaces.of_owners(memory.get("strategies", ())), deadline, owners)

    def _without_asking(self, subject: Subject) -> Attempt | None:
        if self._account not in (None, subject.account):
            return Attempt("not_found")
        if subject.kind == "user" and not (
            subject.created_before and (subject.user_id or subject.user_digest)
        ):
            return Attempt("undeletable", "UnknownUser")
        # The service refuses such an id, so the app has stored this subject under another, or not at all.
        session = self._sessions.name(subject.account, subject.id if subject.kind == "chat" else "0")
        actor = self._actors.name(subject.account, subject.user_id or "0")
        if not _ACTOR.fullmatch(actor) or (subject.kind == "chat" and not _SESSION.fullmatch(session)):
            return Attempt("undeletable", "UnusableId")
        return None

    def _attempt(self, batch: _Batch, subject: Subject) -> Attempt | None:
        state = _State.model_validate_json(subject.state or "{}")
        has_moved = False
        try:
            if batch.is_throttled:
                raise Fault(THROTTLED)
            with self._breaker.guard(batch.deadline):
                for _ in self._steps(batch, subject, state):
                    has_moved = True
        except Fault as fault:
            if fault.code == THROTTLED:
                batch.is_throttled = True
            if has_moved and fault.code in ("OutOfTime", THROTTLED):
                return Attempt("pending", state=state.model_dump_json())
            if fault.code == "OutOfTime":
                return None
            return Attempt("pending", fault.code, fault.retry_after_seconds, state.model_dump_json())
        if state.ambiguous:
            return Attempt("pending", "AmbiguousId", state=_State(found=state.found).model_dump_json())
        if state.held:
            return Attempt("pending", HELD, state=_State(found=state.found).model_dump_json())
        if _needs_listing(subject) and None in self._paths(batch, subject).values():
            return Attempt("undeletable", OUT_OF_REACH)
        return Attempt("deleted" if state.found else "not_found")

    def _steps(self, batch: _Batch, subject: Subject, state: _State) -> Iterator[None]:
        """Erases the subject, and yields whenever it has come further."""
        for collection in self._of_session_alone(batch, subject):
            yield from self._empty(collection, state)
        for actor in self._actors_of(batch, subject, state):
            for collection in self._collections(batch, subject, actor) if actor else ():
                if self._actors.is_ambiguous(actor):
                    state.ambiguous |= any(collection.pages())
                else:
                    for _ in self._empty(collection, state):
                        self._note_actor_found(subject)
                        yield
            state.held |= subject in batch.held
            if not actor:
                yield

    def _empty(self, collection: _Collection, state: _State) -> Iterator[None]:
        sent: list[Any] = []
        # From the start each time: a token could name an item that is gone.
        while items := next(filter(None, collection.pages()), None):
            if any(one in sent for one in items):
                raise Fault("StillThere")
            # What outlived an earlier try's delete goes alone. Deletes that do nothing could otherwise
            # fill every try, and pass for progress.
            items = [one for one in items if keys.digest(str(one)) == state.sent] or items
            state.found = state.has_deleted = True
            state.sent, sent = keys.digest(str(items[0])), [*sent, *items]
            yield from collection.delete(items)

    def _count(self, batch: _Batch, subject: Subject) -> int:
        if answer := self._without_asking(subject):
            if answer.error:
                raise Fault(answer.error)
            return 0
        collections = list(self._of_session_alone(batch, subject))
        of_actors: list[_Collection] = []
        for actor in set(filter(None, self._actors_of(batch, subject, _State()))):
            if self._actors.is_ambiguous(actor):
                raise Fault("AmbiguousId")
            of_actors += self._collections(batch, subject, actor)
        alone, under_actors = (
            sum(len(page) for one in some for page in one.pages()) for some in (collections, of_actors)
        )
        if under_actors:
            self._note_actor_found(subject)
        return alone + under_actors

    def _note_actor_found(self, subject: Subject) -> None:
        """Count the lookup by user as working, since the subject was found under its user's actor."""
        if subject.user_id or subject.user_digest:
            self.matching_kinds.add("user")

    def _actors_of(self, batch: _Batch, subject: Subject, state: _State) -> Iterator[str]:
        """Yield the actors that may have data of the subject, and "" each time that `state` has moved on.

        The service may stop listing an actor whose events are gone, and a record needs no event. So after
        the memory's actors come those that the records of each namespace name.
        """
        if not _needs_listing(subject):
            yield self._actors.name(subject.account, subject.user_id or "")
            return
        is_anybodys = subject.kind == "account" or subject.user_digest is None
        listings = [None, *((one, path) for one, path in self._paths(batch, subject).items() if path)]
        while state.listing < len(listings):
            actors, following = self._actor_page(batch, subject, listings[state.listing], state)
            for digest, actor in sorted((keys.digest(one), one) for one in actors):
                user = self._actors.id_in(subject.account, actor)
                if user and digest > state.after and (is_anybodys or subject.is_user(user)):
                    yield actor
                    state.after = digest
                    yield ""
            state.listing, state.page, state.after = state.listing + (not following), following, ""
            if state.listing == len(listings) and state.has_deleted and subject.kind == "account":
                # Only a round that deleted nothing is sure to have skipped nobody.
                state.listing, state.has_deleted, state.ambiguous = 0, False, False
            yield ""

    def _paths(self, batch: _Batch, subject: Subject) -> dict[Namespace, str | None]:
        """Where the records of the account's actors are, in each namespace that can hold the subject's."""
        prefix = self._actors.around(subject.account)[0]
        return {
            one: one.path_of_actors(prefix)
            for one in batch.namespaces
            if one.is_of_an_actor and (subject.kind != "chat" or one.is_of_a_session)
        }

    def _actor_page(
        self, batch: _Batch, subject: Subject, records: tuple[Namespace, str] | None, state: _State
    ) -> tuple[set[str], str | None]:
        """The actors on one page of the memory's own list or of a namespace's records, and the next token."""
        key = (*((records[0].strategy, records[0].template, records[1]) if records else ()), state.page)
        if key in batch.actor_pages and subject.kind != "account":
            return batch.actor_pages[key]
        paging = {"maxResults": 100, **({"nextToken": state.page} if state.page else {})}
        try:
            if records is None:
                page = self._memory.call("ListActors", batch.deadline, **paging)
                actors = {one["actorId"] for one in page["actorSummaries"]}
            else:
                page = self._memory.call(
                    "ListMemoryRecords", batch.deadline, namespacePath=records[1], **paging
                )
                actors = set(filter(None, map(records[0].actor_of, page["memoryRecordSummaries"])))
        except Fault as fault:
            if fault.code == NOT_FOUND and records and not state.page:
                return set(), None
            if fault.code == "AgentCore:ValidationException":
                # The token has expired.
                state.page, state.after = None, ""
            raise
        batch.actor_pages[key] = actors, page.get("nextToken")
        return batch.actor_pages[key]

    def _of_session_alone(self, batch: _Batch, subject: Subject) -> Iterator[_Collection]:
        """A chat's records in namespaces that name no actor, if no other account can have such a session."""
        session = self._sessions.name(subject.account, subject.id)
        if subject.kind == "chat" and self._is_session_unique and not self._sessions.is_ambiguous(session):
            for namespace in (one for one in batch.namespaces if not one.is_of_an_actor):
                pages = partial(self._records, batch, subject, namespace, None, session)
                yield _Collection(pages, partial(self._delete_records, batch))

    def _collections(self, batch: _Batch, subject: Subject, actor: str) -> Iterator[_Collection]:
        session = self._sessions.name(subject.account, subject.id) if subject.kind == "chat" else None
        for namespace in batch.namespaces:
            if namespace.is_of_an_actor and (session is None or namespace.is_of_a_session):
                pages = partial(self._records, batch, subject, namespace, actor, session)
                yield _Collection(pages, partial(self._delete_records, batch))
        sessions = self._sessions_of(batch, actor) if session is None else iter([session])
        before = subject.created_before if subject.kind == "user" else None
        for one in self._of_no_chat(batch, subject, sessions) if subject.kind == "user" else sessions:
            where = {"actorId": actor, "sessionId": one}
            events = partial(self._events, batch, where, before)
            yield _Collection(events, partial(self._delete_events, batch, where))

    def _of_no_chat(self, batch: _Batch, user: Subject, sessions: Iterator[str]) -> Iterator[str]:
        """Those of a user's sessions whose chat no longer needs its events.

        If only a hold keeps a session, the user's purge waits, because no other purge will come for it.
        """
        ids = {one: self._sessions.id_in(user.account, one) for one in sessions}
        chats = {one: Owner(user.account, "chat", chat_id) for one, chat_id in ids.items() if chat_id}
        needs = batch.owners.needs(chats.values())
        held = batch.owners.held(set(chats.values()) - needs.keys())
        if held or any(need.waits_for_hold for need in needs.values()):
            batch.held.add(user)
        # A chat's own purge may come after this one and find nothing, although its session is named rightly.
        if "chat" not in self.matching_kinds and batch.owners.purged(chats.values()):
            self.matching_kinds.add("chat")
        yield from (one for one, chat in chats.items() if chat not in needs and chat not in held)

    def _sessions_of(self, batch: _Batch, actor: str) -> Iterator[str]:
        with_events = {"actorId": actor, "filter": {"eventFilter": "HAS_EVENTS"}}
        # List all sessions before emptying any, because emptying one changes the list.
        pages = list(self._memory.listed("ListSessions", "sessionSummaries", batch.deadline, **with_events))
        return (one["sessionId"] for page in pages for one in page)

    def _events(self, batch: _Batch, where: dict[str, str], before: datetime | None) -> Iterator[list[str]]:
        for page in self._memory.listed(
            "ListEvents", "events", batch.deadline, includePayloads=False, **where
        ):
            yield [one["eventId"] for one in page if before is None or one["eventTimestamp"] < before]

    def _delete_events(self, batch: _Batch, where: dict[str, str], ids: list[str]) -> Iterator[None]:
        for id in ids:
            try:
                self._memory.call("DeleteEvent", batch.deadline, eventId=id, **where)
            except Fault as fault:
                if fault.code != NOT_FOUND:
                    raise
            else:
                yield

    def _records(
        self, batch: _Batch, subject: Subject, namespace: Namespace, actor: str | None, session: str | None
    ) -> Iterator[list[dict[str, str]]]:
        before = subject.created_before if subject.kind == "user" else None
        search = namespace.search(actor, session)
        for page in self._memory.listed(
            "ListMemoryRecords", "memoryRecordSummaries", batch.deadline, **search
        ):
            yield [
                {"memoryRecordId": one["memoryRecordId"], "namespace": one["namespaces"][0]}
                for one in page
                if namespace.holds(one, actor, session) and (before is None or _source_time(one) < before)
            ]

    def _delete_records(self, batch: _Batch, records: list[dict[str, str]]) -> Iterator[None]:
        # One that it failed to delete is found by the next read.
        if self._memory.call("BatchDeleteMemoryRecords", batch.deadline, records=records)[
            "successfulRecords"
        ]:
            yield
