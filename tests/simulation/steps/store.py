"""The chat app, on the built-in store."""

from tests.simulation.model import Thing
from tests.simulation.product import clock
from tests.simulation.steps.feature import ACCOUNTS, MINUTES, PERIODS, SECONDS, USERS, Feature, step


class Store(Feature):
    EXPECTED = (
        *(f"confirmed: {kind}" for kind in ("chat", "file", "folder", "copy")),
        *(f"destroyed: {store}" for store in ("chats", "files", "provider")),
        *("late objects", "late copies", "writes refused"),
    )

    def start(self):
        for account in ACCOUNTS:
            self.sim.create_account(account, self.rng.choice(PERIODS))
        writes = [self.append, self.attach, self.track, self.grant]
        for move in 2 * [self.create_folder] + 4 * [self.create_chat] + 2 * writes:
            move()

    def observe(self, call, changes):
        for change in changes:
            row = change.after if change.store == "ledger" and change.before is None else {}
            if call.writer is None and row.get("kind") == "revision" and "state" in row:
                self._give_up_failed_write(row)
        return changes

    def _give_up_failed_write(self, record):
        """The scheduled check makes a revision of a large value's object whose row was never written."""
        table = self.world.dynamodb.tables["chats"]
        for chat in self.model.of_kind("chat"):
            if (chat.account, chat.id) != (record["account"], record["chat_id"]):
                continue
            named = {table[key].row.get("nonce") for store, key in chat.pieces if store == "chats"}
            for piece in [one for one in chat.pieces if one[0] == "files"]:
                nonce = piece[1][0].rpartition("/")[2]
                if nonce not in named and record["id"].endswith(nonce[:16]):
                    failed = Thing(
                        "failed write", chat.account, record["id"], chat, clock.now(), chat.user, chat
                    )
                    self.model.add(failed).hide(clock.now() - clock.DAY)
                    self.sim.disown(piece)
                    self.sim.own(failed, piece)
                    self.counts["objects of failed writes"] += 1

    @step(7)
    def create_chat(self):
        account = self.rng.choice(ACCOUNTS)
        folder = self.pick("folder", account=account) if self.rng.random() < 0.5 else None
        user = self.rng.choice(USERS)
        self.sim.create_chat(account, self.new_id(account, "c"), user, folder, self.age(account))

    @step(2)
    def create_folder(self):
        account = self.rng.choice(ACCOUNTS)
        self.sim.create_folder(account, self.new_id(account, "f"))

    @step(1)
    def reuse_id(self):
        thing = self.rng.choice([t for t in self.model.of_kind("chat", "folder") if t.place is None])
        if thing.has_lapsed and not self.model.may_be_used_again(thing):
            return
        if thing.kind == "chat":
            self.sim.create_chat(thing.account, thing.id, thing.user)
        else:
            self.sim.create_folder(thing.account, thing.id)

    @step(5)
    def append(self):
        self.sim.append(self.pick("chat"), large=self.rng.random() < 0.3)

    @step(4)
    def attach(self):
        self.sim.attach(self.pick("chat", "folder"), self.rng.choice([None, *USERS]))

    @step(3)
    def other_write(self):
        chat = self.pick("chat")
        folder = self.pick("folder", account=chat.account)
        if folder and self.rng.random() < 0.5:
            self.sim.export(chat, folder)
        else:
            self.sim.write_scratch(chat)

    @step(3)
    def grant(self, chat=None):
        self.rng.choice([self.sim.issue_upload_url, self.sim.issue_sandbox_access])(chat or self.pick("chat"))

    @step(4)
    def use_grant(self):
        valid = [grant for grant in self.sim.grants if grant[2] > clock.now()]
        if valid:
            grant = self.rng.choice([grant for grant in valid if grant[0].is_gone] or valid)
            ways = [["put_object"], ["create_multipart_upload"], ["put_object", "delete_object"]]
            for operation in self.rng.choice(ways) if grant[0].kind == "chat" else ways[0]:
                self.sim.use_grant(grant, operation)

    @step(3, meanwhile=0, stalls=MINUTES, pipeline=True)
    def upload_late(self):
        """Chance alone seldom lines these four up."""
        chat = self.pick("chat")
        self.grant(chat)
        self.sim.delete(self.rng.choice([thing for thing in chat.and_owners() if thing.handle]))
        self.sim.first_pass()
        self.use_grant()

    @step(6)
    def track(self):
        owners = self.model.of_kind(self.rng.choice(["chat", "chat", "chat", "folder", "account"]))
        self.sim.track(self.rng.choice([one for one in owners if not one.has_lapsed] or owners))

    @step(7, meanwhile=14)
    def delete(self):
        self.sim.delete(self.pick(self.rng.choice(["chat", "chat", "file", "folder"])) or self.pick("chat"))

    @step(3, meanwhile=4, stalls=SECONDS)
    def set_period(self):
        self.sim.set_period(self.rng.choice(ACCOUNTS), self.rng.choice(self.world.config.retention_choices))
