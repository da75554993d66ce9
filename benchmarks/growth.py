"""Whether a sweep's cost grows with idle accounts, and a user's purge with their account.

Both are counts, so they run on the stores in memory, under a clock that skips the waiting.
"""

from collections import Counter
from contextlib import contextmanager

from benchmarks.metering import Meter
from benchmarks.rig import Call
from chatpurge.aws.dynamo import marshal
from chatpurge.core import clock, keys
from chatpurge.ledger import user_entries
from chatpurge.sources.builtin.rows import ChatRow, FolderRow
from tests.world import World

USERS_CHATS = 20
CHATS_A_FOLDER = 10
SWEEPS_A_DAY = 96


class _Meter(Meter):
    def _query(self, params, answer):
        """A filter's rejects are billed too, and only the store knows their size."""
        return answer["ConsumedCapacity"]["CapacityUnits"]


@contextmanager
def metered(world):
    used, meter = Counter(), _Meter(world)

    def ask(params, model, context, **_):
        context["api_params"] = params
        if model.name == "Query":
            params["ReturnConsumedCapacity"] = "TOTAL"

    def count(model, context, parsed, **_):
        used.update(meter.units(Call(0, model.name, context["api_params"], parsed)), calls=1)

    events = world.stores.db.client.meta.events
    events.register("before-parameter-build", ask)
    events.register("after-call", count)
    yield used
    events.unregister("before-parameter-build", ask)
    events.unregister("after-call", count)


def _idle_sweep(accounts):
    """The mean of a day's sweeps, so that the daily look at every account is in it."""
    with World() as world:
        for number in range(accounts):
            world.account(f"a{number}").create_chat(user="u1")
        world.sweep()
        with metered(world) as used:
            for _ in range(SWEEPS_A_DAY):
                world.advance(minutes=15)
                assert not +world.sweep(), "a sweep hid something, or failed"
    return {name: used[name] / SWEEPS_A_DAY for name in ("calls", "reads", "writes")}


def _fill(world, chats):
    """Other users' chats, all in folders and all with a tracked copy's marker."""

    def put(table, key, row):
        world.memory.dynamodb.put_item(TableName=table, Item=marshal(row | key._asdict()))

    own = {"account": "acme", "created_at": clock.now()}
    for number in range(chats):
        folder = FolderRow(**own, id=f"f{number // CHATS_A_FOLDER:05d}", name="Folder")
        chat = ChatRow(**own, id=f"c{number:06d}", user=f"u{number // USERS_CHATS}", folder_id=folder.id)
        put("chats", folder.key, folder.stored())
        put("chats", chat.key, chat.stored())
        put("chats", keys.folder_member("acme", folder.id, chat.created_at, chat.id), chat.member_row())
        put("ledger", user_entries.key(chat.subject), {"version": 1, "stored_at": chat.created_at})
        marker = {"version": 1, "user": chat.subject.user, "folder_id": folder.id}
        put("ledger", keys.tracked_marker("acme", "chat", chat.id), marker)


def _user_purge(chats):
    """From the preview until the request is confirmed."""
    with World() as world:
        account = world.deployment.create_account("acme")
        _fill(world, chats - USERS_CHATS)
        others = set(world.memory.dynamodb.tables["chats"])
        for _ in range(USERS_CHATS):
            account.create_chat(user="leaver").append("user", "Hello")
        with metered(world) as used:
            selection = {"account_id": "acme", "user_id": "leaver"}
            preview = world.api("POST", "/v1/previews", **selection)
            assert (preview["chats"], preview["cursor"]) == (USERS_CHATS, None)
            world.api("POST", "/v1/purges", **selection, ticket="T-1", request_id="r1")
            world.run_for(hours=2)
        assert world.stores.ledger.get(keys.record("acme", "request", "r1"))["state"] == "confirmed"
        assert set(world.memory.dynamodb.tables["chats"]) == others
    return {name: used[name] for name in ("calls", "reads", "writes")}


def measure(_chats=None):
    """The sizes are part of what the keys mean, so `--chats` does not scale them."""
    idle = {accounts: _idle_sweep(accounts) for accounts in (100, 1000)}
    purge = {chats: _user_purge(chats) for chats in (1000, 10_000)}
    return {
        "idle_accounts_growth": idle[1000]["calls"] / idle[100]["calls"],
        "idle_sweep_by_accounts": idle,
        "user_purge_growth": purge[10_000]["reads"] / purge[1000]["reads"],
        "user_purge_by_chats": purge,
    }
