"""An existing app with a table and a bucket of its own. It asks nobody before it writes or deletes."""

import json
from itertools import count

from tests.simulation.guarantees import SECRET, left_of
from tests.simulation.harness import piece_of
from tests.simulation.model import CHATS, Thing
from tests.simulation.product import HIDDEN, clock
from tests.simulation.steps.feature import ACCOUNTS, USERS, Feature, step
from tests.simulation.violation import require

SOURCE, TABLE, BUCKET = "app", "app-table", "app-files"
# The other account stays without a source, since tracking and purging differ for those.
ACCOUNT = ACCOUNTS[0]
_MAPPING = {
    "keys": {"partition": "pk", "sort": "sk"},
    "chat": {
        "match": {"pk": "user#{user}", "sk": "chat#{chat}"},
        "created": {"value": "created", "format": "epoch_milliseconds"},
    },
    "rows": {"messages": {"partition": "chat#{chat}"}},
    "objects": [{"prefix": "chats/{chat}/"}],
    "unreachable": [{"what": "The app's backups", "bound": "up_to", "days": 20}],
}
_ONE_ACCOUNT = {"mapping": _MAPPING, "account": ACCOUNT}
_ACCOUNTS_IN_ROWS = {
    "mapping": _MAPPING
    | {
        "chat": _MAPPING["chat"] | {"values": {"account": "tenant"}},
        "expiry_index": {"name": "by-age", "partition": "type", "values": ["chat"]},
    }
}
_USER_IN_ROWS = {
    "account": ACCOUNT,
    "mapping": _MAPPING
    | {
        "chat": _MAPPING["chat"] | {"match": {"pk": "root#{chat}", "sk": "root"}, "values": {"user": "owner"}}
    },
}


def _key_schema(partition, sort):
    return [{"AttributeName": partition, "KeyType": "HASH"}, {"AttributeName": sort, "KeyType": "RANGE"}]


class AttachedApp(Feature):
    EXPECTED = (
        *(f"destroyed: {TABLE}", f"destroyed: {BUCKET}", "late writes by the app"),
        *("chats that the app deleted", "copies that outlived their chat"),
    )

    def start(self):
        self._numbers, self._chats, self._writing = count(), [], None
        self.world.s3.create_bucket(Bucket=BUCKET)
        self.world.s3.put_bucket_versioning(Bucket=BUCKET, VersioningConfiguration={"Status": "Enabled"})
        source = {"bucket": BUCKET, "mode": "enforce", "scan_hours": 1} | self._create_stores()
        self.product.deploy(sources={SOURCE: source | {"scan_segments": self.rng.choice([1, 2])}})
        for _ in range(4):
            self.app_creates()
        # A source whose rows name their accounts has none until a sweep has met them.
        self.sim.sweep()

    def _create_stores(self):
        """Those beside the bucket. Returns the settings of the source."""
        types = {"pk": "S", "sk": "S", "type": "S", "created": "N"}
        by_age = {"KeySchema": _key_schema("type", "created"), "Projection": {"ProjectionType": "KEYS_ONLY"}}
        self.world.dynamodb.create_table(
            TableName=TABLE,
            KeySchema=_key_schema("pk", "sk"),
            AttributeDefinitions=[{"AttributeName": n, "AttributeType": t} for n, t in types.items()],
            GlobalSecondaryIndexes=[{"IndexName": "by-age", **by_age}],
        )
        settings = self.rng.choice([_ONE_ACCOUNT, _ACCOUNTS_IN_ROWS, _USER_IN_ROWS])
        self.has_user_in_key = settings is not _USER_IN_ROWS
        return {"table": TABLE} | settings

    def root(self, chat):
        key = (
            (f"user#{chat.user}", f"chat#{chat.id}") if self.has_user_in_key else (f"root#{chat.id}", "root")
        )
        return TABLE, key

    def stored(self):
        rows = {(TABLE, key) for key in self.world.dynamodb.tables[TABLE]}
        return rows | {(BUCKET, place) for place in self.world.s3.buckets[BUCKET]}

    def observe(self, call, changes):
        if self._writing is not None:
            self._follow_the_app(changes)
            return []
        noted = [tuple(one.after.get("key", ())) for one in changes if one.store == "ledger" and one.after]
        for chat in self._chats:
            chat.noted |= self.root(chat)[1] in noted
        theirs = [change for change in changes if change.store in (TABLE, BUCKET)]
        if theirs:
            require(SOURCE not in self.model.out_of_reach, f"nothing else: {theirs} while not enforced")
            require(not any(change.after for change in theirs), f"nothing else: {theirs} was written")
        moved = [
            one for one in changes if one.store == "chats" and one.after and one.key[0].startswith(HIDDEN)
        ]
        if not moved:
            return changes
        # Hiding moves the root row into the product's own table. One transaction may hide several chats.
        # Of the rows that it writes, one lists the chat and the others hold its root.
        removed = set(map(piece_of, theirs))
        for subject in (json.loads(one.after["subject"]) for one in moved if "subject" in one.after):
            *_, chat = (one for one in self.model.of_kind(*CHATS) if self._is_listing_of(one, subject))
            self._hidden(chat, [piece_of(one) for one in moved if subject["variant"] in "".join(one.key)])
            # The app may have deleted the root since the product read it.
            if self.root(chat) in removed:
                removed.remove(self.root(chat))
                self.sim.disown(self.root(chat))
        require(not removed, f"nothing else: {removed} went, and no hidden row has it")
        return [change for change in changes if change not in (*theirs, *moved)]

    def _is_listing_of(self, chat, subject):
        """What a root left behind names no user. The app has deleted that root, or a waived purge has."""
        is_waived = chat.place and chat.excused and self.root(chat) not in chat.pieces
        is_rootless = chat.has_lost_user or (is_waived and subject.get("user") == "unknown")
        if is_rootless and (chat.id, chat.account) == (subject["id"], subject["account"]):
            self.counts["chats found without their root"] += 1
            return True
        return self.product.is_listing_of(chat, subject)

    def _hidden(self, chat, moved):
        root = self.root(chat)
        require(chat.may_go_from is not None, f"nothing lost: the living {chat} was hidden")
        if root in chat.own_rows and root in chat.pieces:
            chat.last_read_at = self.sim.sent_at
        for piece in moved:
            self.sim.own(chat, piece)
        chat.own_rows = (chat.own_rows - {root}) | set(moved)
        if chat.kind == "twin":
            self.model.record(chat)
        chat.hide(clock.now())

    def finish(self):
        """The copies of a chat that the app deleted before any sweep saw it go when they expire."""
        missed = {copy.chat for copy in self.sim.sharing.not_found()}
        unseen = (chat for chat in self._chats if not chat.noted and not chat.is_stored)
        if any(chat in missed or left_of([chat]) for chat in unseen):
            self.world.advance(days=self.model.tenants[ACCOUNT].days)

    def _follow_the_app(self, changes):
        for change in changes:
            if change.after is None:
                self.sim.disown(piece_of(change))
            elif change.before is None:
                self.sim.own(self._writing, piece_of(change), late=self.sim.guarantees.is_late(self._writing))

    def _send(self, chat, operation, **params):
        self._writing = chat
        self.world.send(operation, params)
        self._writing = None

    def _put(self, chat, key, **more):
        item = {"pk": {"S": key[0]}, "sk": {"S": key[1]}, "text": {"S": f"{SECRET}-{next(self._numbers)}"}}
        self._send(chat, self.world.dynamodb.put_item, TableName=TABLE, Item=item | more)

    def put_root(self, chat):
        fields = {"created": {"N": str(chat.created_at)}, "type": {"S": "chat"}, "tenant": {"S": ACCOUNT}}
        self._put(chat, self.root(chat)[1], owner={"S": chat.user}, **fields)

    def put_message(self, chat):
        self._put(chat, (f"chat#{chat.id}", f"{next(self._numbers):04d}"))

    def put_object(self, chat):
        key = f"chats/{chat.id}/{SECRET}-{self.rng.randrange(2)}"
        self._send(chat, self.world.s3.put_object, Bucket=BUCKET, Key=key, Body=b"data")

    def _listed(self):
        return [chat for chat in self._chats if self.root(chat) in chat.pieces]

    @step(7)
    def app_creates(self):
        # No receipt could speak for a chat that the app begins for an account that it has offboarded.
        owner = self.sim.present(ACCOUNT)
        if owner.hidden:
            return
        chat_id, created_at = f"a{10 ** len(self._chats)}", clock.now() - self.age(ACCOUNT)
        chat = Thing("chat", ACCOUNT, chat_id, owner, created_at, self.rng.choice(USERS), place=SOURCE)
        self._begin(chat)

    def _begin(self, chat):
        chat.own_rows = frozenset([self.root(chat)])
        self._chats.append(self.model.add(chat))
        with self.sim.injecting():
            for write in [self.put_root, self.put_message, self.put_object, self.sim.track][
                : self.rng.randint(2, 4)
            ]:
                write(chat)

    @step(5)
    def app_writes(self):
        """A session goes on for a while after its chat was hidden, and may even write the root again."""
        since = clock.now() - self.world.config.upload_seconds * clock.SECOND
        hidden = [chat for chat in self._chats if (chat.last_read_at or 0) > since]
        unhidden = [chat for chat in self._listed() if chat.last_read_at is None]
        if hidden or unhidden:
            chat = self.rng.choice(hidden or unhidden)
            self.rng.choice([self.put_root, self.put_message, self.put_object])(chat)
            self.counts["late writes by the app"] += bool(hidden)

    @step(3)
    def app_tracks(self):
        self.sim.track(self.mostly_living(self._chats))

    @step(5)
    def app_deletes(self):
        """All that it keeps itself. Provider copies it leaves to the product."""
        if not (listed := self._listed()):
            return None
        chat = self.rng.choice(listed)
        chat.hide(clock.now())
        for store, key in list(chat.pieces):
            if store == TABLE:
                named = {"pk": {"S": key[0]}, "sk": {"S": key[1]}}
                self._send(chat, self.world.dynamodb.delete_item, TableName=TABLE, Key=named)
            elif store == BUCKET:
                self._send(chat, self.world.s3.delete_object, Bucket=BUCKET, Key=key[0], VersionId=key[1])
        for piece in [piece for copy in chat.members for piece in copy.pieces]:
            for feature in self.sim.features:
                feature.forget(piece)
        self.counts["chats that the app deleted"] += 1
        self.counts["copies that outlived their chat"] += sum(bool(copy.pieces) for copy in chat.members)
        return chat

    @step(4, meanwhile=0)
    def app_deletes_only_the_root_and_asks(self):
        """What it leaves can be found only where the id gives the root's key, and only if somebody asks."""
        unread = [chat for chat in self._listed() if chat.last_read_at is None]
        if type(self) is not AttachedApp or self.has_user_in_key or SOURCE in self.model.out_of_reach:
            return
        if not unread or self.sim.present(ACCOUNT).hidden:
            return
        chat = self.rng.choice(unread)
        chat.hide(clock.now())
        chat.has_lost_user = True
        partition, sort = self.root(chat)[1]
        with self.sim.injecting():
            named = {"pk": {"S": partition}, "sk": {"S": sort}}
            self._send(chat, self.world.dynamodb.delete_item, TableName=TABLE, Key=named)
            self.sim.purge(ACCOUNT, things=[chat])

    @step(3)
    def app_deletes_and_asks(self):
        if chat := self.app_deletes():
            self.sim.purge(ACCOUNT, **self.rng.choice([{"things": [chat]}, {"user": chat.user}]))
