"""A pattern or a prefix that is valid and wrong finds nothing, and that proves nothing."""

from chatpurge.ledger import store_proofs
from tests.mapped import apps
from tests.mapped.test_other_apps import app_of

MAPPING = {
    "keys": {"partition": "pk"},
    "chat": {"match": {"pk": "chat#{chat}"}, "created": None},
    "objects": [{"prefix": "{chat}/"}],
}


def unproven(world):
    """The parts of the source that have answered, and never with anything."""
    proofs = store_proofs.read(world.stores)
    lookups = world.pipeline.sources["app"].terms.lookups
    return {part for part, one in lookups.items() if one in proofs and proofs[one].found_at is None}


def small_app():
    app = app_of(
        MAPPING, {"pk": "S"}, [{"pk": "chat#c1"}, {"pk": "chat#c2"}], account="acme", bucket="app-files"
    )
    app.objects += [("app-files", f"right/{chat}/a", b"file") for chat in ("c1", "c2")]
    return app


def test_a_bucket_is_unproven_until_its_prefix_finds_an_object(world, attach, purge, finish):
    app = attach(small_app(), prefix="wrong")
    purge("c1")
    finish()
    assert unproven(world) == {"bucket app-files"}

    attach(app, prefix="right")
    purge("c2")
    finish()
    assert unproven(world) == set()
    assert [name[1] for name in app.state()] == ["right/c1/a"]


def test_a_plan_can_prove_a_bucket(world, attach, purge, finish):
    app = attach(small_app(), prefix="right")
    app.put(pk="chat#no-files")
    purge("no-files")
    finish()
    assert unproven(world) == {"bucket app-files"}
    world.cli("source", "plan", "app")
    assert unproven(world) == set()


def test_a_table_is_unproven_while_its_pattern_fits_no_row(world, attach):
    app = attach(small_app())
    world.sweep()
    assert unproven(world) == set()

    attach(app, mapping=MAPPING | {"chat": {"match": {"pk": "CHAT#{chat}"}, "created": None}})
    world.api("POST", "/v1/runs")
    assert unproven(world) == {"table example-app"}


def test_a_bucket_alone_with_a_wrong_prefix_is_unproven(world, attach, purge, finish):
    source = {"preset": "strands", "bucket": "sessions", "prefix": "wrong", "account": "acme"}
    attach(apps.App(None, [], [("sessions", "right/session_s1/session.json", b"{}")], [], source))
    request = purge("s1")
    finish()
    assert unproven(world) == {"s3://sessions/wrong/"}
    assert "unproven" in str(world.receipt(request_id=request)["stores"])
