"""What a page reads does not grow with the deployment. Calls and rows are counted, and nothing is timed."""

import pytest

from chatpurge.aws.dynamo import marshal
from chatpurge.core import clock, keys
from chatpurge.core.model import AccountPolicy, Hold, PurgeRecord
from tests.operations.sample import chats

# Page, query, and the most calls of AWS that it may make.
PAGES = [
    ("overview", {}, 120),
    ("accounts", {}, 20),
    ("show", {"account": "acme"}, 50),
    ("holds", {}, 150),
    # One for each shard that the account's rows can be in, beside the page's own.
    ("audit", {"account": "acme"}, 64 + 14),
    ("reports", {}, 50),
    ("search", {"q": "u1", "account": "acme"}, 50),
]


def fill(world, accounts, purges):
    now, ledger = clock.now(), {}
    for number in range(accounts):
        name = f"tenant-{number:05}"
        policy = AccountPolicy(account=name, days=28, revision=1).row()
        ledger[keys.account(name)] = policy | {"lane": keys.ACCOUNTS_LANE, "due_at": 0}
        if number < 45:
            hold = Hold(id=f"hold-{number}", account=name, ticket="L-1", actor="legal", placed_at=now)
            ledger[keys.hold(name, hold.id)] = hold.row()
    done = PurgeRecord(
        account="acme", kind="chat", id="", reason="expired", state="confirmed", erase_after=now
    )
    plant(world, "ledger", {key: marshal(row) for key, row in ledger.items()})
    row = marshal(done.row())
    ids = [f"p{number}" for number in range(purges)]
    plant(world, "ledger", {keys.record("acme", "chat", one): row | {"id": {"S": one}} for one in ids})
    entry = marshal({"at": now, "action": "Chat Confirmed", "account": "acme", keys.TTL: now})
    plant(world, "audit", {keys.audit("acme", now, one): entry for one in ids[::10]})


def plant(world, table, items):
    """Straight into memory, since botocore would take minutes over so many."""
    if world.memory is None:
        pytest.skip("too many rows for moto")
    world.memory.dynamodb.tables[table].update(
        {tuple(key): item | {"pk": {"S": key.pk}, "sk": {"S": key.sk}} for key, item in items.items()}
    )


@pytest.mark.parametrize(
    ("accounts", "purges"), [(350, 1000), pytest.param(10_000, 100_000, marks=pytest.mark.slow)]
)
def test_every_list_reads_a_bounded_share(world, pages, monkeypatch, accounts, purges):
    for module in ("searching", "console_lists", "looking_up"):
        monkeypatch.setattr(f"chatpurge.operations.{module}.PAGE_SECONDS", 600)
    chats(world, "c1")
    chats(world, "needle", user="last-user", account="zzz")
    fill(world, accounts, purges)
    operator = pages.sign_in("operator")

    def cost(name, **query):
        with world.hook("*", lambda _: None) as hook:
            page = operator.get(name, **query)
        print(accounts, name, query, hook.calls, len(page.body))
        assert (page.status, len(page.body) < 100_000) == (200, True)
        return hook.calls

    for name, query, most in PAGES:
        assert cost(name, **query) <= most, name
    for name in ("accounts", "holds"):
        first = operator.get(name)
        assert operator.get(first.links[-1]).text != first.text
    # The store in memory reads a whole table for each query of an index, and a search makes hundreds.
    if accounts < 10_000:
        assert cost("search", q="needle") <= 1300
        assert "./show?account=zzz&chat=needle" in operator.page.links
        seen = operator.get("search", q="last-user").links
        while "Search further" in operator.page.text:
            seen += operator.get(operator.page.links[-1]).links
        assert seen.count("./show?account=zzz&user=last-user") == 1
