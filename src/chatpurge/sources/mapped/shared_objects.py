"""Finding out whether another chat also reaches an object or a row, when that takes a scan of the table.

The danger is to erase what another chat still needs. So data that may be shared is erased only after a recent
scan that began after the question was asked. One such scan is called a round. It also reads other sources
that use the same table or can name objects in the same bucket.

1. A chat that is about to delete something writes a question to the ledger, with the digests of `sharing`.
2. A round collects all open questions, reads the table, and writes into each question what has to stay.
3. Any eraser continues the round for a few seconds, so a round serves all lanes and can span invocations.

A new question does not start a round soon after the last one. Its chat is postponed, so that the rest of a
backlog can ask too, and the table is not scanned once for each batch.

Another chat keeps what it reaches unless it is due to be erased itself. So when two chats are erased
together, neither keeps the data. A chat that is held or still in its cooldown keeps it, and asks again when
its own turn comes.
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
# An answer expires after this time, and so does a round that no eraser continues.
FRESH = 600 * clock.SECOND
_QUESTIONS_A_ROUND = 5000
# After a round that took more than one invocation, the next waits for this many times its duration, up to an
# hour, while questions collect.
_GAP_FACTOR, _LONGEST_GAP = 3, clock.HOUR
_LEASE_SECONDS = 60


class _Finished(Stored):
    at: int
    holds: str


class _State(Stored):
    version: int = VERSION
    token: str = ""
    # The id of the current round, and a digest of the holds that were in force when it began.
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
    # The digests that were checked, which can be more than were asked about this time.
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
        # A retry is not postponed, because that would clear its error and restart its backoff.
        is_retry = any(record.waiting_on in ("error", "provider") for record, _ in wanted)
        if not waiting:
            again_at = 0
        elif state.finished and state.round is None and waiting == len(fresh) and not is_retry:
            again_at = max(state.rest_until, clock.now() + rules.poll_interval(self._stores.config))
        else:
            again_at = self._advance(deadline)
        if waiting:
            # The state is read before the questions, because a round is marked finished only after it has
            # written all answers.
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
        """Delete the questions.

        An answer is valid for all steps of one pass, and the next pass asks again.
        """
        self._stores.db.commit_each([[self._ledger.delete(self._key(one))] for one in subjects])

    def _state(self) -> _State:
        state = _State.model_validate(self._ledger.get(keys.shared_objects_scan(self._app.name)) or {})
        since = clock.now() - FRESH
        state = state.but(finished={name: one for name, one in state.finished.items() if one.at > since})
        return state if state.moved_at > since else state.but(round=None, source=None, cursor=None)

    def _save(self, state: _State) -> _State:
        unchanged = Attr("token").eq(state.token) if state.token else ABSENT
        state = state.but(token=records.new_token(), moved_at=clock.now())
        # The cursor is a key of the app's table and may name a user, so a TTL removes an abandoned one.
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
        gap = min(_GAP_FACTOR * (now - state.started_at), _LONGEST_GAP) if resumed else 0
        self._save(state.but(round=None, source=None, cursor=None, finished=recent, rest_until=now + gap))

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
                # `leans` marks an answer that a change of holds would make wrong. Either it counts on the
                # other chat being erased, or it is about rows, and so says whether their other owner is held.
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
        # A refused write means that the question was asked again, and a later round will answer it.
        self._stores.db.commit_each_unless_refused([[write] for write in writes])


def _digest(in_force: Sequence[Hold]) -> str:
    return keys.digest(*sorted(hold.id for hold in in_force))


def _is_answered(question: Row, state: _State, in_force: str) -> bool:
    """Whether a recent round answered it.

    An answer marked `leans` is valid only while no hold has changed.
    """
    finished = state.finished.get(question.get("round", ""))
    return finished is not None and (not question.get("leans") or finished.holds == in_force)
