"""Destroying an attached app's chats.

One danger is to delete what belongs to another chat. So only what the mapping reaches from the chat is
deleted, and nothing that another chat also reaches and still needs. `nearby_chats` and `shared_objects` find
those other chats.

The other danger is a crash that leaves data to which nothing points. So each turn deletes one layer, starting
with the farthest from the root: objects, the rows that pointers lead to, the rows that hold the pointers, a
root that was written again, and last the hidden rows. A layer is deleted only after those beyond it were read
and found empty, so whatever a crash leaves can still be found.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from chatpurge.aws.bucket import Upload
from chatpurge.aws.dynamo import MAX_BATCH_WRITE, Refused
from chatpurge.aws.parallel import each
from chatpurge.core import keys, kinds, rules
from chatpurge.core.clock import Deadline
from chatpurge.core.keys import Key
from chatpurge.core.model import Hold, PassResult, PurgeRecord, Wait
from chatpurge.ledger import copies
from chatpurge.sources import erase_loop
from chatpurge.sources.erase_loop import Deleter, Layer
from chatpurge.sources.mapped import hidden_rows, left_behind, shared_objects, sharing
from chatpurge.sources.mapped.app import App, ChatPart
from chatpurge.sources.mapped.chats import Chat
from chatpurge.sources.mapped.expressions import Unreadable
from chatpurge.sources.mapped.mapping import ROOT
from chatpurge.sources.mapped.nearby_chats import NearbyChats
from chatpurge.sources.mapped.objects import Contents, Name
from chatpurge.sources.mapped.table import Item, RowKey

# What one chat gets in one turn.
ROWS = 1000
VERSIONS = 5000
SECONDS = 10
# Under a low read rate, reading all chats of a batch could take longer than the function may run.
READING_SECONDS = 10
_TURNS = 12


@dataclass(eq=False)
class _Job(erase_loop.Job):
    record: PurgeRecord
    listing: hidden_rows.Listing | None = None
    hidden: hidden_rows.HiddenRows = field(default_factory=hidden_rows.HiddenRows)
    # What the latest reading found: objects by key, and the rows of the farthest layer.
    objects: dict[Name, Contents] = field(default_factory=dict)
    rows: dict[RowKey, int] = field(default_factory=dict)
    # Names under which nothing is left to delete.
    cleared: set[Name] = field(default_factory=set)
    # What the nearby chats still need, or None until they have been looked up. This and the next three fields
    # hold digests: see `sharing`.
    claims: sharing.Claims | None = None
    # `questions` is what a scan of the table has to check for other owners, and `answered` is what a scan has
    # checked. `kept` is what has to stay for other chats.
    questions: set[str] = field(default_factory=set)
    answered: set[str] = field(default_factory=set)
    kept: set[str] = field(default_factory=set)
    # The chat was read up to the check of whether another chat has its id.
    was_read: bool = False
    # One of its hidden rows is also a held chat's.
    hides_a_held_row: bool = False

    @property
    def is_for_a_late_copy(self) -> bool:
        """Whether only provider copies are left, as after a late copy or when the app deleted the chat."""
        return self.listing is None and self.record.locator is None

    @property
    def asker(self) -> PurgeRecord:
        """The record under which the job asks about shared data.

        A scan skips the asking chat's own root. After the purge was confirmed, a root under that key is a new
        chat's and must not be skipped, so a late copy asks under another variant.
        """
        return (
            self.record.but(variant=f"{self.record.variant}-late") if self.is_for_a_late_copy else self.record
        )

    @property
    def id_digest(self) -> str:
        return sharing.of_id(self.record.account, self.record.id)

    def ask(self, digests: set[str], *, of_the_table: bool) -> None:
        if self.claims:
            self.kept.update(*(self.claims.get(digest, ()) for digest in digests))
        if of_the_table:
            self.questions |= digests

    def fail(self, store: str, error: Exception | str) -> None:
        super().fail(store, error.code if isinstance(error, Unreadable) else error)


def _ends_the_pass(result: PassResult) -> bool:
    return result.empty or (result.wait is not None and result.wait.reason is not None)


class Eraser:
    def __init__(self, app: App, holds: Sequence[Hold], deadline: Deadline) -> None:
        self._app = app
        self._holds = holds
        self._nearby = NearbyChats(app)
        self._stores = app.stores
        self._deadline = deadline.at_most(SECONDS)
        self._shared = shared_objects.SharedObjects(app)
        self._row_units: dict[RowKey, int] = {}
        self._of_rows = Deleter("dynamodb", "rows", MAX_BATCH_WRITE, self._delete_rows)
        self._of_hidden_rows = Deleter("dynamodb", None, 1, self._discard)

    def erase(self, records: Sequence[PurgeRecord]) -> dict[Key, PassResult]:
        jobs = [_Job(record, look_only=record.state == "erased") for record in records]
        threads = self._stores.threads
        for job in erase_loop.drain(
            jobs, self._read_all, turns=_TURNS, deadline=self._deadline, threads=threads, reading_is_slow=True
        ):
            job.result.empty = True
        for job in jobs:
            self._note_use_of_id(job)
        self._shared.forget(job.asker for job in jobs if job.answered and _ends_the_pass(job.result))
        return {job.record.key: job.result for job in jobs}

    def _note_use_of_id(self, job: _Job) -> None:
        """Note whether another chat has this id.

        Outside stores file by id, so the copies would be its too.
        """
        result = job.result
        if sharing.held(job.id_digest) in job.kept:
            result.id_in_use = "held"
        elif job.id_digest in job.kept:
            result.id_in_use = "alive"
        elif job.questions - job.answered or not job.was_read:
            result.id_in_use = "unsure"
        # `left_to_others` makes later passes check the id again.
        result.left_to_others |= result.id_in_use in ("held", "alive") and not job.is_for_a_late_copy

    def _ask_about_id(self, job: _Job) -> None:
        record = job.record
        is_told = any(map(kinds.is_told, self._stores.config.providers.values()))
        is_outside = record.tracked or is_told
        is_worth_a_reading = record.left_to_others or (job.listing and (is_outside or job.questions))
        of_the_table = self._app.sharing.ids_may_repeat and (
            is_worth_a_reading or self._has_late_copy(record)
        )
        job.ask({job.id_digest}, of_the_table=bool(of_the_table))

    def _has_late_copy(self, record: PurgeRecord) -> bool:
        """A copy that was tracked after the first pass may belong to a new chat with the same id."""
        if not (record.tracked and record.erased_at):
            return False
        pending = copies.all_pending(self._stores, record.account, keys.own_copies(record.path))
        return any(not kinds.is_told(one.provider) and one.tracked_at >= record.erased_at for one in pending)

    def _look_for_new_chat(self, job: _Job) -> None:
        """The app may have used the id again, and the late copy may be the new chat's."""
        app, record = self._app, job.record
        if not (app.attachment.enforced and record.state == "erased"):
            return
        may_be_needed = record.left_to_others or any(hold.account == record.account for hold in self._holds)
        if not (
            may_be_needed or copies.pending(self._stores, record.account, keys.own_copies(record.path), 1)
        ):
            return
        if key := app.recogniser.root_keys({"account": (record.account,), "chat": (record.id,)}):
            for chat, _ in app.chats(app.table.get_many([key])):
                self._note_visible(job, chat)
        else:
            job.ask({job.id_digest}, of_the_table=True)

    def _note_visible(self, job: _Job, other: Chat) -> None:
        digest = sharing.of_id(other.account, other.id)
        job.kept |= {digest, sharing.held(digest)} if rules.is_held(other.subject, self._holds) else {digest}

    def _read_all(self, jobs: Sequence[_Job]) -> None:
        read = partial(self._read, stop=Deadline(READING_SECONDS), first=jobs[0])
        unread = jobs
        while unread:
            each(read, unread, self._stores.threads)
            unread = self._ask([job for job in unread if not job.is_stopped and job.questions - job.answered])
        # What is left to another chat does not count as found, or no pass could ever confirm the purge.
        for job in (job for job in jobs if not job.is_stopped):
            self._row_units |= job.rows
            if job.hides_a_held_row:
                job.result.wait = Wait("hold")
            elif job.objects:
                job.note_left(self._objects_layer(job))
            elif job.rows:
                job.note_left({self._of_rows: list(job.rows)})
            else:
                job.note_left({self._of_hidden_rows: [(job, job.listing)] if job.listing else []})

    def _objects_layer(self, job: _Job) -> Layer:
        layer: dict[Deleter, list[Hashable]] = {}
        for key, contents in job.objects.items():
            bucket = self._app.objects.buckets[key.bucket]
            for entry in contents:
                deleter = erase_loop.of_uploads if isinstance(entry, Upload) else erase_loop.of_versions
                layer.setdefault(deleter(bucket), []).append(entry)
        return layer

    def _read(self, job: _Job, *, stop: Deadline, first: _Job) -> None:
        if stop.passed and job is not first:
            job.result.wait = Wait(None)
            return
        app, store = self._app, "dynamodb"
        try:
            job.listing = hidden_rows.listings(self._stores, [job.record]).get(job.record.key)
            if job.is_for_a_late_copy:
                job.objects, job.rows = {}, {}
                self._look_for_new_chat(job)
                job.was_read = True
                return
            chat = Chat.of(job.listing.subject if job.listing else job.record)
            if not app.attachment.enforced:
                raise Unreadable("SourceObserved")
            if chat.table != app.table.name:
                raise Unreadable("TableChanged")
            job.hidden = (
                hidden_rows.read(self._stores, job.record) if job.listing else hidden_rows.HiddenRows()
            )
            if chat.is_left_behind and self._leave_to_its_root(job, chat):
                return
            root = None if chat.is_left_behind else self._root(job, chat)
            # The batch has checked the holds on the record's user. The roots under its key can name others.
            in_force = self._nearby.holds if app.on_same_table else self._holds
            if any(rules.is_held(one, in_force) for one in app.owners(chat, root, job.hidden.rows)):
                job.result.wait = Wait("hold")
                return
            if job.claims is None:
                job.claims = self._nearby.claims(chat)
            names = self._read_rows(job, chat, root, stop)
            store = "s3"
            self._read_objects(job, chat, names)
            self._ask_about_id(job)
            job.was_read = True
        except Exception as error:
            job.fail(store, error)
            return
        # This is noted at once, so that data which survived its deletion becomes an error and does not start
        # another scan for other owners.
        job.note_left({**self._objects_layer(job), self._of_rows: list(job.rows)})
        job.result.found |= bool(job.listing or (job.rows and job.questions <= job.answered))

    def _leave_to_its_root(self, job: _Job, chat: Chat) -> bool:
        """End the job if what seemed to be left behind has a root now. It goes with that root's chat."""
        has_root, visible = left_behind.has_root_again(self._app, chat)
        if has_root:
            job.objects, job.rows = {}, {}
            job.was_read = job.result.left_to_others = True
            if visible is not None:
                self._note_visible(job, visible)
        return has_root

    def _read_rows(self, job: _Job, chat: Chat, root: Item | None, stop: Deadline) -> dict[Name, bool]:
        """Read the chat's rows.

        Returns its objects' names, each with whether another chat could name it too.
        """
        depths: dict[RowKey, tuple[int, int]] = {}
        names: dict[Name, bool] = {}
        kept_rows = set()
        for part in self._app.walk(chat, root, job.hidden.rows):
            for rule, name in part.named:
                names[name] = names.get(name, False) or rule in self._app.sharing.object_rules
            if self._stays(job, part):
                # The row stays, so the objects that it names must stay too.
                job.kept.update(name.digest for rule, name in part.named if not rule.template)
                if part.item is not None:
                    job.result.left_to_others = True
                    kept_rows.add(part.item.key)
                    depths.pop(part.item.key, None)
            elif part.item is not None and part.item.key not in kept_rows:
                found = (part.depth, part.item.units)
                depths[part.item.key] = min(found, depths.get(part.item.key, found))
                # A row comes after all that it points to, so the walk may stop at any.
                if len(depths) >= ROWS or stop.passed:
                    break
        farthest = max((depth for depth, _ in depths.values()), default=0)
        job.rows = {key: units for key, (depth, units) in depths.items() if depth == farthest}
        return names

    def _stays(self, job: _Job, part: ChatPart) -> bool:
        """Whether another chat is known to need this row. If only a scan can tell, it adds a question."""
        shared = self._app.sharing
        of_the_table = shared.anywhere and part.rule in shared.row_rules
        if part.rule == ROOT or part.row is None:
            return False
        if part.is_root_elsewhere:
            job.result.left_to_others = True
            return True
        crossings = list(shared.crossings(part.rule, part.scope, part.row))
        if not (of_the_table or crossings or job.claims or job.kept):
            return False
        places = shared.places_of(part.rule, part.scope, part.row)
        job.ask(shared.questions(part.rule, places), of_the_table=of_the_table)
        for one in crossings:
            job.ask(one.questions, of_the_table=one.needs_a_scan)
        aliases = shared.aliases(part.rule, part.row, places).union(*(one.aliases for one in crossings))
        keeping = aliases & job.kept
        if self._app.mapping.rows[part.rule].hide and not part.in_table:
            # Hiding moved the row out of the app's table. Its only copy would be deleted with this chat's
            # hidden rows.
            job.hides_a_held_row |= any(sharing.held(digest) in job.kept for digest in keeping)
        return bool(keeping)

    def _root(self, job: _Job, chat: Chat) -> Item | None:
        """The root row, if a late write has made it again. It need not look like a chat any more."""
        if not self._app.has_root_rows:
            return None
        root = next(iter(self._app.table.get_many([chat.root_key])), None)
        other = root and self._app.recogniser.chat(root)
        if not other or not other.id:
            return root
        if other.id != chat.id:
            return None
        if (other.account or chat.account, other.user or chat.user) != (
            chat.account,
            chat.user or other.user,
        ):
            # Another user or account has this id now, and the old chat's rows cannot be told from the new
            # one's.
            self._note_visible(job, other)
            raise Unreadable("IdReused")
        return root

    def _read_objects(self, job: _Job, chat: Chat, names: Mapping[Name, bool]) -> None:
        app, objects = self._app, self._app.objects
        job.objects = {}
        # Whether anything was found, by bucket. Under a wrong setting, a chat may name nothing at all there.
        answers = dict.fromkeys(app.lookups.of_buckets, False)
        for name in names.keys() - job.cleared:
            is_shared = name.bucket in objects.shared_buckets
            # If some objects may have to stay, all are listed. A limited listing could be filled by those
            # that stay, and never reach the rest.
            found = app.contents(chat, name, None if is_shared or job.claims or job.kept else VERSIONS)
            answers[name.bucket] = answers.get(name.bucket, False) or bool(found)
            if found:
                of_the_table = names[name] and app.sharing.anywhere
                job.ask({name.digest, sharing.within(name.digest)}, of_the_table=of_the_table)
            for key in found if is_shared else ():
                job.ask(objects.aliases(key), of_the_table=True)
            own = {
                key: held for key, held in found.items() if not (job.kept and objects.aliases(key) & job.kept)
            }
            job.result.left_to_others |= len(own) < len(found)
            job.objects |= own
            if not own:
                job.cleared.add(name)
        for bucket, any_found in answers.items():
            app.lookups.note_objects(bucket, found=any_found)

    def _ask(self, jobs: Sequence[_Job]) -> list[_Job]:
        """Ask who else needs the jobs' data.

        Returns the jobs to read again because some of it has to stay.
        """
        for job in jobs:
            if len(job.questions) > shared_objects.MAX_NAMES:
                job.fail("s3", "TooManyObjects")
        if not (asking := [job for job in jobs if not job.is_stopped]):
            return []
        try:
            answers = self._shared.ask([(job.asker, job.questions) for job in asking], self._deadline)
        except Exception as error:
            for job in asking:
                job.fail("dynamodb", error)
            return []
        again = []
        for job in asking:
            if (answer := answers.given.get(job.asker.key)) is None:
                job.result.wait = Wait(None, answers.again_at)
                continue
            job.answered |= answer.about
            if not answer.kept <= job.kept:
                job.kept |= answer.kept
                again.append(job)
        return again

    def _delete_rows(self, rows: Sequence[RowKey]) -> dict[RowKey, str]:
        return self._app.table.delete(rows, sum(self._row_units[key] for key in rows))

    def _discard(self, batch: Sequence[tuple[_Job, hidden_rows.Listing]]) -> dict[Hashable, str]:
        [(job, listing)] = batch
        try:
            hidden_rows.discard(self._stores, listing, job.hidden)
        except Refused:
            # It was hidden again, and has a new cooldown.
            job.result.wait = Wait(None)
            return {(job, listing): erase_loop.LATER}
        job.result.rows += len(job.hidden.rows)
        return {}
