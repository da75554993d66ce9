"""Whether another chat also reaches an object or a row, where only a reading of the whole table can say.

The danger is to erase what a chat that stays still needs. So what may be shared goes only on a fresh answer
from a round that read every chat after the question was put. A round also reads the other sources that are on
the same table, or can name objects in the same bucket.

A chat that is about to lose something leaves a question in the ledger: the digests of `sharing`. A round
gathers every open question, then reads the table, and so answers only those that were put before it began.
Any eraser moves the round on for a few seconds, so one round serves every lane and outlives an invocation.
Soon after one round, new questions do not start the next. Their chats go to the back of their lanes, so the
rest of a backlog has asked by the time that they return, and the table is not read for each batch.

Another chat keeps what it reaches unless it is itself due to be erased. So of two that go together neither
keeps it, and one that is still in its cooldown, or held, keeps it and then asks in its own turn.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from boto3.dynamodb.conditions import Attr
from pydantic import Field

from chatpurge.aws.dynamo import ABSENT, Refused, Row, Write
from chatpurge.aws.parallel import each
from chatpurge.aws.table import in_partition, key_of
from chatpurge.core import clock, keys, rules
from chatpurge.core.clock import Deadline
from chatpurge.core.keys import Key
from chatpurge.core.model import VERSION, Hold, PurgeRecord, Stored, Subject
from chatpurge.ledger import holds, leases, records
from chatpurge.sources.mapped import other_owners, sharing
from chatpurge.sources.mapped.app import App
from chatpurge.sources.mapped.other_owners import Claimant

# A question is one ledger row.
MAX_NAMES = 8000
SLICE = 64
# An answer, or a round that nobody moves on, is void after this.
FRESH = 600 * clock.SECOND
_QUESTIONS_A_ROUND = 5000
# After a round that outlasted an invocation, questions gather for this many times its length.
_REST, _LONGEST_REST = 3, clock.HOUR
_LEASE_SECONDS = 60


class _Finished(Stored):
    at: int
    holds: str


class _State(Stored):
    version: int = VERSION
    token: str = ""
    # The round under way, with a digest of the holds that stood when it began.
    round: str | None = None
    holds: str = ""
    # The source that is being read, if it is another one, and the position in it.
    source: str | None = None
    cursor: str | None = None
    started_at: int = 0
    moved_at: int = 0
    rest_until: int = 0
    finished: dict[str, _Finished] = Field(default_factory=dict)


class _Position(NamedTuple):
    source: str
    cursor: str | None


class Answer(NamedTuple):
    # It can be more than was asked this time.
    about: set[str]
    kept: set[str]


@dataclass(frozen=True)
class Answers:
    # By purge record. A record that is missing has to wait.
    given: dict[Key, Answer]
    again_at: int


class SharedObjects:
    def __init__(self, app: App) -> None:
        self._app = app
        self._stores = app.stores
        self._ledger = app.stores.ledger

    def _key(self, subject: Subject) -> Key:
        return keys.shared_objects_question(self._app.name, subject.account, subject.variant)

    def ask(self, wanted: Sequence[tuple[PurgeRecord, set[str]]], deadline: Deadline) -> Answers:
        state, in_force = self._state(), _digest(holds.in_force(self._stores))
        stored = self._ledger.get_many(self._key(record) for record, _ in wanted)
        fresh: dict[Key, Row] = {}
        waiting = 0
        for record, names in wanted:
            row = stored.get(key := self._key(record))
            # While this chat waited for a hold, others may have left a shared object to it.
            usable = row is not None and names <= set(row["names"]) and record.waiting_on != "hold"
            if row is not None and usable and _is_answered(row, state, in_force):
                continue
            waiting += 1
            if row is None or not usable or row.get("round") in state.finished:
                lapse = (clock.now() + 30 * clock.DAY) // clock.SECOND
                fresh[key] = {"version": VERSION, "token": records.new_token(), "names": sorted(names)}
                fresh[key][keys.TTL] = lapse
        self._ledger.put_many(fresh)
        # A retry does not wait its turn: that would clear its error, and restart its backoff.
        is_retry = any(record.waiting_on in ("error", "provider") for record, _ in wanted)
        if not waiting:
            again_at = 0
        elif state.finished and state.round is None and waiting == len(fresh) and not is_retry:
            again_at = max(state.rest_until, clock.now() + rules.poll_interval(self._stores.config))
        else:
            again_at = self._advance(deadline)
        if waiting:
            # The state first: a finished round has written all its findings.
            state, in_force = self._state(), _digest(holds.in_force(self._stores))
            stored = self._ledger.get_many(self._key(record) for record, _ in wanted)
        given = {
            record.key: Answer(set(row["names"]), set(row.get("kept", ())))
            for record, names in wanted
            if (row := stored.get(self._key(record)))
            and names <= set(row["names"])
            and _is_answered(row, state, in_force)
        }
        return Answers(given, again_at)

    def forget(self, subjects: Iterable[Subject]) -> None:
        """An answer serves one pass, however many steps that takes. Another pass asks again."""
        self._stores.db.commit_each([[self._ledger.delete(self._key(one))] for one in subjects])

    def _state(self) -> _State:
        state = _State.model_validate(self._ledger.get(keys.shared_objects_scan(self._app.name)) or {})
        since = clock.now() - FRESH
        state = state.but(finished={name: one for name, one in state.finished.items() if one.at > since})
        return state if state.moved_at > since else state.but(round=None, source=None, cursor=None)

    def _save(self, state: _State) -> _State:
        unchanged = Attr("token").eq(state.token) if state.token else ABSENT
        state = state.but(token=records.new_token(), moved_at=clock.now())
        # The cursor is a key of the app's table, so an abandoned one must not stay.
        row = state.row() | {keys.TTL: (clock.now() + clock.DAY) // clock.SECOND}
        self._stores.db.commit(
            self._ledger.put(keys.shared_objects_scan(self._app.name), row, when=unchanged)
        )
        return state

    def _advance(self, deadline: Deadline) -> int:
        """Move the round on, starting one if need be. Returns when to come back."""
        lease, holder = f"census-{self._app.name}", records.new_token()
        if leases.acquire(self._stores, lease, holder, _LEASE_SECONDS):
            try:
                with suppress(Refused):
                    state = self._state()
                    if state.round is None and clock.now() < state.rest_until:
                        return state.rest_until
                    self._run(state, deadline)
                    return clock.now()
            finally:
                leases.release(self._stores, lease, holder)
        return clock.now() + rules.poll_interval(self._stores.config)

    def _questions(self) -> Iterator[Row]:
        return self._ledger.rows(in_partition(keys.shared_objects_question(self._app.name, "-", "").pk))

    def _run(self, state: _State, deadline: Deadline) -> None:
        resumed = state.round is not None
        in_force = holds.in_force(self._stores)
        if not resumed:
            state = state.but(round=records.new_token(), holds=_digest(in_force), started_at=clock.now())
            unanswered = [row for row in self._questions() if row.get("round") not in state.finished]
            in_round = {"round": state.round, "kept": None, "leans": None}
            # One that fails is left to the next round.
            self._stores.db.commit_each(
                [[self._change(row, in_round)] for row in unanswered[:_QUESTIONS_A_ROUND]]
            )
            state = self._save(state)
        askers: dict[str, list[Row]] = {}
        for row in (row for row in self._questions() if row.get("round") == state.round):
            for name in row["names"]:
                askers.setdefault(name, []).append(row)
        position = None
        start = _Position(state.source or self._app.name, state.cursor)
        for claimants, position in self._claimants(start, askers.keys()) if askers else ():
            self._note(claimants, askers, in_force)
            if position is not None and deadline.passed:
                break
        if position is not None:
            self._save(state.but(source=position.source, cursor=position.cursor))
            return
        now = clock.now()
        finished = {**state.finished, str(state.round): _Finished(at=now, holds=state.holds)}
        recent = dict(sorted(finished.items(), key=lambda one: one[1].at)[-20:])
        rest = min(_REST * (now - state.started_at), _LONGEST_REST) if resumed else 0
        self._save(state.but(round=None, source=None, cursor=None, finished=recent, rest_until=now + rest))

    def _change(self, question: Row, changes: Row, add: Row | None = None) -> Write:
        same = Attr("token").eq(question["token"])
        return self._ledger.update(key_of(question), changes, add=add, when=same)

    def _claimants(
        self, start: _Position, asked: Collection[str]
    ) -> Iterator[tuple[list[Claimant], _Position | None]]:
        """A slice of the chats at a time, and where to go on from."""
        objects = not all(map(sharing.is_of_rows, asked))
        rows = any(map(sharing.is_of_rows, asked))
        on_same_table = self._app.on_same_table if rows else {}
        neighbours = (self._app.objects.neighbours if objects else {}) | on_same_table
        own = {self._app.name: self._app.attachment}
        names = [self._app.name, *sorted(neighbours)]
        # If the sources have changed since the round stopped, it reads all of them again.
        first, cursor = (names.index(start.source), start.cursor) if start.source in names else (0, None)
        for name, following in zip(names[first:], [*names[first + 1 :], None], strict=True):
            app = App(self._stores, name, neighbours[name], own) if name in neighbours else self._app
            has_our_rows = app is self._app or name in on_same_table
            read = partial(other_owners.claimant, app, objects=objects, rows=rows and has_our_rows)
            for items, roots, after in app.every_chat(cursor, SLICE):
                pinned = {one.digest: {one.digest} for item in items for one in app.objects.pinned(item)}
                claimants = [*each(read, roots, self._stores.threads), Claimant(None, pinned)]
                next_source = _Position(following, None) if following else None
                yield claimants, _Position(name, after) if after else next_source
            cursor = None

    def _note(
        self, claimants: Sequence[Claimant], askers: Mapping[str, list[Row]], in_force: Sequence[Hold]
    ) -> None:
        def questions(claimant: Claimant) -> Iterator[tuple[str, Row]]:
            own = claimant.owner and self._key(claimant.owner.subject)
            for digest in claimant.claims.keys() & askers.keys():
                yield from ((digest, question) for question in askers[digest] if key_of(question) != own)

        hits = [one for one in claimants if any(questions(one))]
        needing = list(other_owners.in_need(self._stores, hits, in_force))
        keeping = {one.owner for one in needing}
        changed: dict[Key, Row] = {}
        for claimant in hits:
            for digest, question in questions(claimant):
                # An answer about rows also says whether their other owner is held.
                leans = claimant.owner not in keeping or sharing.is_of_rows(digest)
                if leans and not question.get("leans"):
                    changed[key_of(question)] = question
                    question["leans"] = True
        for claimant in needing:
            for digest, question in questions(claimant):
                if not claimant.claims[digest] <= question.setdefault("kept", set()):
                    changed[key_of(question)] = question
                    question["kept"] |= claimant.claims[digest]
        writes = [
            self._change(
                row,
                {"leans": True} if row.get("leans") else {},
                {"kept": row["kept"]} if row.get("kept") else None,
            )
            for row in changed.values()
        ]
        for failure in self._stores.db.commit_each([[write] for write in writes]):
            # A question that was refused has been put again, for a later round.
            if failure is not None and not isinstance(failure, Refused):
                raise failure


def _digest(in_force: Sequence[Hold]) -> str:
    return keys.digest(*sorted(hold.id for hold in in_force))


def _is_answered(question: Row, state: _State, in_force: str) -> bool:
    """An answer that leans on another chat's going stands only while no hold can have come to cover it."""
    finished = state.finished.get(question.get("round", ""))
    return finished is not None and (not question.get("leans") or finished.holds == in_force)
