"""What could leave a chat or a folder file off its user's list: older backends, restores and slow writers."""

from unittest import mock

from boto3.dynamodb.conditions import Attr

from chatpurge import Conflict
from chatpurge.aws.dynamo import ABSENT, EXISTS, Refused
from chatpurge.core import keys
from chatpurge.ledger import records
from chatpurge.purge.repair import entries_backfill
from chatpurge.sources.builtin.rows import VISIBLE, ChatRow, FileRow
from chatpurge.store import backdating, parents
from tests.simulation.harness import Call
from tests.simulation.model import Thing
from tests.simulation.product import clock
from tests.simulation.steps.feature import ACCOUNTS, USERS, Feature, step
from tests.simulation.violation import require


def _is_complete(account_row):
    return "closed_at" in account_row and account_row.get("entries_for") == "chats"


class UserEntries(Feature):
    EXPECTED = ("created by an older backend", "older backend refused", "accounts backfilled", "late chats")

    def start(self):
        self.world._exits.enter_context(mock.patch.object(entries_backfill, "RESTART_TIME", 0))
        # The chats that a request must leave, each with that request's id.
        self._came_later = set()
        # By account and request id, the chat whose creation outlasted that request's first listing.
        self._stalled = {}
        # Such an account is from before the upgrade, and older backends go on creating chats in it.
        for account in self.rng.sample(ACCOUNTS, self.rng.choice([1, 2])):
            self._edit_account(account, {"closed_at": None})
            for _ in range(3):
                self.an_older_backend_creates()

    def _entries(self, account):
        """Whether each entry lasts, by kind and id."""
        rows = self.world.rows("ledger").items()
        own = ((sk.split("#"), row) for (pk, sk), row in rows if pk == f"ACCOUNT#{account}#users")
        found = {}
        for (_, kind, own_id), row in own:
            name = kind, keys.decode(own_id)
            found[name] = found.get(name) or "expires_at" not in row
        return found

    def _stored(self, account):
        things = (t for t in self.model.of_kind("chat", "file") if t.account == account and not t.place)
        listed = (t for t in things if t.kind == "chat" or t.owner.kind == "folder")
        return [t for t in listed if any(one in t.pieces for one in t.own_rows if "MEMBER#" not in one[1][1])]

    def observe(self, call, changes):
        for change in (one for one in changes if one.store == "ledger" and one.after):
            row, before = change.after, change.before or {}
            if before and _is_complete(row) and not _is_complete(before):
                self.counts["accounts backfilled"] += 1
                entries = self._entries(row["account"])
                # What a restore put back behind the product's back is the check's to find.
                stored = (t for t in self._stored(row["account"]) if not t.came_back_at)
                missing = [t for t in stored if not entries.get((t.kind, t.id))]
                require(not missing, f"nothing left: the backfill ended without {missing}")
            named = row.get("account"), row.get("id"), row.get("request_id")
            require(named not in self._came_later, f"nothing else: {named} came after its request")
            if row.get("kind") == "request" and row.get("state") in ("erased", "confirmed"):
                self._require_no_missed_chat(row["account"], row["id"])
        return changes

    def _require_no_missed_chat(self, account, request_id):
        if (chat := self._stalled.pop((account, request_id), None)) and not chat.came_back_at:
            is_stored = keys.chat(account, chat.id) in self.world.rows()
            require(not is_stored, f"false receipt: {request_id} is erased, and {chat} is stored")

    def _edit_account(self, account, changes):
        stores = self.world.stores
        write = stores.ledger.update(keys.account(account), changes, add={"revision": 1}, when=EXISTS)
        with self.sim.injecting():
            self.sim.attempt(lambda: stores.db.commit(write))

    @step(2, meanwhile=3)
    def an_older_backend_rewrites_an_account(self):
        """It keeps the fields that it does not know, and leaves out every NULL."""
        account = self.rng.choice(ACCOUNTS)
        if not self.world.rows("ledger")[keys.account(account)].get("closed_at"):
            self._edit_account(account, {"closed_at": None})

    @step(1)
    def restore_a_backup_from_before_the_upgrade(self):
        """Its rows have no entries, and the table has a new name."""
        account, stores = self.rng.choice(ACCOUNTS), self.world.stores
        with self.sim.injecting():
            # A backfill belongs to one table. One that is stalled would finish for the former.
            if self.sim._calls:
                return
            self._edit_account(account, {"entries_for": "the table before"})
            gone = [key for key in self.world.rows("ledger") if key[0] == f"ACCOUNT#{account}#users"]
            # No restore removes an entry. This stands for an older row, which a chat that came later is not.
            later = {keys.encode(chat_id) for _, chat_id, _ in self._came_later}
            gone = [key for key in gone if key[1].rpartition("#")[2] not in later]
            for key in (*gone[::2], entries_backfill.KEY):
                self.sim.attempt(lambda key=key: stores.db.commit(stores.ledger.delete(keys.Key(*key))))

    @step(5, meanwhile=5)
    def an_older_backend_creates(self):
        """The transaction of c48d418, which checks the account and writes no entry."""
        stores, user, folder = self.world.stores, self.rng.choice(USERS), self.pick("folder")
        in_folder = folder is not None and not folder.is_gone and self.rng.random() < 0.4
        account = folder.account if in_folder else self.rng.choice(ACCOUNTS)
        own = {"account": account, "id": self.new_id(account, "old"), "user": user, "created_at": clock.now()}
        row = FileRow(**own, folder_id=folder.id) if in_folder else ChatRow(**own)
        writes = [
            stores.chats.put(row.key, row.stored(), when=ABSENT),
            stores.ledger.check(keys.account(account), EXISTS & Attr("closed_at").not_exists()),
            stores.chats.check(keys.folder(account, folder.id), VISIBLE)
            if in_folder
            else records.no_tombstone(stores, row.subject.key),
        ]
        owner = lambda: folder if in_folder else self.sim.present(account)  # noqa: E731
        call = self.sim._create(
            lambda: stores.db.commit(*writes),
            lambda own_id, _: Thing(row.subject.kind, account, own_id, owner(), row.created_at, user),
            lambda thing: None if in_folder else self.world.account(account).chat(thing.id),
            through=owner,
            refusals=(Refused,),
        )
        self.counts["created by an older backend" if call.writer else "older backend refused"] += 1

    @step(8, pipeline=True)
    def backfill_user_entries(self):
        stores = self.world.stores
        due_now = stores.ledger.update(entries_backfill.KEY, {"next_round_at": 0}, when=EXISTS)
        self.sim.attempt(lambda: stores.db.commit(due_now), refusals=(Refused,))
        self.sim.attempt(lambda: entries_backfill.advance(stores, clock.Deadline(self.seconds())))

    def _purge(self, account, user):
        """The record of a new request for the user."""
        request_id = self.new_id(None, "late")
        self.sim.purge(account, user=user, request_id=request_id)
        return self.world.rows("ledger").get(keys.record(account, "request", request_id))

    @step(2, meanwhile=0)
    def create_a_chat_while_its_user_is_purged(self):
        account, user, create_under = self.rng.choice(ACCOUNTS), self.rng.choice(USERS), parents.create_under

        requests = []

        def stalled(*arguments):
            requests.append(self._purge(account, user))
            create_under(*arguments)

        with self.sim.injecting(), mock.patch.object(parents, "create_under", stalled):
            chat = self.sim.create_chat(account, self.new_id(account, "stalled"), user)
        if chat:
            chat.owed = True
            self._stalled |= {(account, one["id"]): chat for one in requests if one}
            self.counts["late chats"] += 1

    @step(2, meanwhile=0)
    def backdate_a_chat_after_its_user_was_purged(self):
        account, user = self.rng.choice(ACCOUNTS), self.rng.choice(USERS)
        with self.sim.injecting():
            request = self._purge(account, user)
            self.world.advance(seconds=1)
            chat = self.sim.create_chat(account, self.new_id(account, "copy"), user)
            if not (chat and request and request["progress"]["phase"] == "counting"):
                return
            chat.created_at -= 60 * clock.SECOND
            for one in (one for one in self.model.requests if one.account == account and one.selects(chat)):
                chat.doom(one.at)
            work = lambda: backdating.backdate(self.world.stores, account, chat.id, chat.created_at)  # noqa: E731
            self.sim.attempt(work, Call(chat), refusals=(Conflict,))
        self._came_later.add((account, chat.id, request["id"]))

    def check_drained(self, owed):
        for account in ACCOUNTS:
            lasting = {name for name, lasts in self._entries(account).items() if lasts}
            stray = lasting - {(t.kind, t.id) for t in self._stored(account)}
            require(not stray, f"nothing left: the entries of {stray} in {account} never lapse")
