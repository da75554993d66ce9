"""A report lists the waiver of a removed source, and does not count the chats left there as erased."""

from chatpurge.ledger import accounts, history
from tests.guarantees.test_7_changes_of_settings import redeploy
from tests.mapped import apps
from tests.operations.sample import purge


def test_the_waiver_outlives_the_audit_window_and_its_chats_are_counted_apart(world):
    app = apps.preset("bedrock-chat", world.now).create(world.dynamodb, world.s3)
    redeploy(world, sources={"app": app.source | {"mode": "enforce"}})
    erased, left = app.chats[:2]
    accounts.ensure(world.stores, "acme", attached=True)
    purge(world, chat_ids=[erased.id])
    world.run_for(hours=5)
    purge(world, chat_ids=[left.id])
    redeploy(world)
    world.run_for(hours=5)
    assert world.cli("waive", "acme", "--source", "app", "--ticket", "T-9", "--yes").code == 0
    world.run_for(hours=5)
    history.keep(world.stores, world.rows("audit").values())
    world.advance(days=300)
    world.lapse()

    report = world.api("GET", "/v1/reports", since="2026-06-01T00:00:00Z")
    assert (report["purges"]["count"], report["not_erased"]) == (1, 1)
    assert [(one["topic"], one["ticket"]) for one in report["decisions"]] == [("waiver", "T-9")]
    text = world.cli("report", "--since", "2026-06-01").out
    assert ("1 chat was not erased" in text, "removed app waived: app" in text) == (True, True)
