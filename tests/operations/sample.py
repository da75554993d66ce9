"""An account whose every row and object has a known owner, and the few calls that most tests make."""

import json
from contextlib import contextmanager
from datetime import timedelta

from chatpurge.core import clock
from chatpurge.core.keys import Key
from chatpurge.purge.triggers import inbound_events

QUICK = {"cooldown_seconds": 10, "second_pass_seconds": 20}
DENIED = {"Error": {"Code": "AccessDenied", "Message": "scripted"}}


class Sample:
    """`c1` (u1) is in no folder. `c10` (u1), `old` (u1) and `c2` (u2) are in `f1`, which owns their files.

    `c1` and `c10` were exported to `f2`. The account `other` uses the same ids.
    """

    _built = None

    def __init__(self, world):
        self.world, self.account = world, world.account()
        if Sample._built is None:
            self._build()
            Sample._built = self.parts, self.files, self._known, world.rows("ledger")
        else:
            self._copy()

    def _copy(self):
        """Building through the library is slow on moto, so only the first test does."""
        parts, self.files, content, ledger = Sample._built
        world, renamed = self.world, {}
        world.stores.chats.put_many({Key(*key): row for key, row in content.items() if isinstance(row, dict)})
        world.stores.ledger.put_many({Key(*key): row for key, row in ledger.items()})
        for key, body in content.items():
            if isinstance(body, bytes):
                renamed[key] = key[0], world.s3.put_object(Bucket="files", Key=key[0], Body=body)["VersionId"]
        self.parts = {name: {renamed.get(key, key) for key in own} for name, own in parts.items()}
        self._known = {renamed.get(key, key): value for key, value in content.items()}

    def _build(self):
        world, account = self.world, self.account
        self.parts, self.files, self._known = {}, {}, {}
        other = world.account("other")
        other.create_folder("Theirs", folder_id="f1")
        other.create_chat(user="u1", chat_id="c1", folder_id="f1").attach("theirs", b"1")
        self._note("other")
        for folder_id in ("f1", "f2"):
            account.create_folder("Secret folder", folder_id=folder_id)
            self._note(folder_id)
        for chat_id, user, folder_id, days in (
            ("old", "u1", "f1", 20),
            ("c1", "u1", None, 3),
            ("c10", "u1", "f1", 2),
            ("c2", "u2", "f1", 1),
        ):
            born = world.now - timedelta(days=days)
            chat = account.create_chat(
                user=user, title="Secret title", chat_id=chat_id, folder_id=folder_id, created_at=born
            )
            chat.append("user", "Secret words")
            self._note(chat_id)
            self.files[f"{chat_id}.file"] = chat.attach("secret.csv", b"1").id
            self._note(f"{chat_id}.file")
            if chat_id in ("c1", "c10"):
                self.files[f"{chat_id}.export"] = chat.export(to_folder=account.folder("f2")).id
                self._note(f"{chat_id}.export")

    def _note(self, name):
        content = self.world.content()
        self.parts[name] = content.keys() - self._known.keys()
        self._known = content

    @property
    def everything(self):
        return " ".join(name for name in self.parts if name != "other")

    def assert_gone(self, names="", *, hidden=""):
        """Exactly these parts went. The others are as they were, but for the mark on the `hidden` ones."""
        gone = {key for name in names.split() for key in self.parts[name]}
        content = self.world.content()
        assert content.keys() == self._known.keys() - gone
        marked = {key for name in hidden.split() for key in self.parts[name]}
        for key, value in content.items():
            if key in marked and isinstance(value, dict):
                assert without_marks(value) == without_marks(self._known[key])
            else:
                assert value == self._known[key], key


def without_marks(row):
    return {name: value for name, value in row.items() if name not in ("hidden_at", "age_key", "user_key")}


def chats(world, *chat_ids, user="u1", account="acme"):
    return [world.account(account).create_chat(user=user, chat_id=chat_id) for chat_id in chat_ids]


def stored_chats(world):
    return {row["id"] for (_, sort_key), row in world.rows().items() if sort_key.startswith("CHAT#")}


def purge(world, expect=200, **selection):
    return world.api("POST", "/v1/purges", expect, **{"account_id": "acme", "ticket": "T-1"} | selection)


def hold(world, account_id="acme", **scope):
    return world.api("POST", "/v1/holds", account_id=account_id, ticket="LEGAL-1", as_given=True, **scope)[
        "id"
    ]


def as_json(result, code=0):
    assert result.code == code, result.err
    return json.loads(result.out)


def outcomes(receipt):
    return {item["id"]: item["outcome"] for item in receipt["items"]}


def actions(world, account_id="acme"):
    return [entry["action"] for entry in world.api("GET", "/v1/audit", account_id=account_id)["entries"]]


def event(world, name="Account Offboarded", *, at=None, source="account-system", **detail):
    """As EventBridge delivers it."""
    return {
        "version": "0",
        "id": "6a7e8feb-b491-4cf7-a9f1-bf3703467718",
        "detail-type": name,
        "source": source,
        "account": "111122223333",
        "time": f"{at or world.now:%Y-%m-%dT%H:%M:%SZ}",
        "region": "us-east-1",
        "resources": [],
        "detail": {"account_id": "acme", **detail},
    }


def deliver(world, message):
    inbound_events.receive(world.pipeline, json.dumps(message), clock.now())


@contextmanager
def s3_refusing(world, chat_id):
    def mine(params):
        return f"/chats/{chat_id}/" in params.get("Prefix", "")

    with world.hook("ListObjectVersions", lambda _: DENIED, when=mine):
        yield
