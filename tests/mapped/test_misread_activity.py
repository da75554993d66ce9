"""An attached app's chat must not count as idle because the sweep missed its latest write."""

from datetime import timedelta

import pytest

from chatpurge.sources.mapped.mapping import Mapping
from tests.mapped.test_last_activity import ACTIVE, DATED, INDEXES, app, in_app, switched, write  # noqa: F401
from tests.races.scene import meanwhile, naming


def with_active(**changes):
    return DATED | {"chat": DATED["chat"] | {"active": ACTIVE | changes}}


@pytest.mark.parametrize("other_attributes", [0, 200])
def test_a_racing_write_keeps_the_chat_even_if_it_is_the_first(world, app, other_attributes):  # noqa: F811
    switched(world, mapping=with_active(value="updated || created"))
    world.advance(days=40)
    now = int(world.now.timestamp())
    root = {"PK": "THREAD#c1", "SK": "THREAD", **{f"a{n}": n for n in range(other_attributes)}}
    root["created"] = now - 39 * 86400
    app.put(**root)
    write(world, app, "idle", -39, None)
    with meanwhile(
        world, "TransactWriteItems", lambda: app.put(**root, updated=now), when=naming("THREAD#c1")
    ):
        world.sweep()
    world.settle()
    assert in_app(world) == {"c1"}


def test_a_step_whose_time_cannot_be_read_may_be_the_latest(world, app):  # noqa: F811
    switched(world, preset="chainlit")
    world.advance(days=40)
    latest = {
        "other-format": world.now.strftime("%d/%m/%Y"),
        "clock-ahead": (world.now + timedelta(3)).isoformat(),
        "empty": "",
        "epoch": "1970-01-01T00:00:00Z",
    }
    for chat_id, at in latest.items():
        app.put(PK=f"THREAD#{chat_id}", SK="THREAD", userId="ann")
        app.put(PK=f"THREAD#{chat_id}", SK="STEP#1", createdAt=(world.now - timedelta(39)).isoformat())
        app.put(PK=f"THREAD#{chat_id}", SK="STEP#2", createdAt=at)
    assert world.sweep()["SweepErrors"] == 2
    assert in_app(world) == {"other-format", "clock-ahead"}


@pytest.mark.parametrize("changes", [{"value": "updated || created"}, {"from_partition": True}])
def test_an_index_that_cannot_sort_by_the_activity_is_refused(changes):
    with pytest.raises(ValueError, match="to be one attribute of the root"):
        Mapping.model_validate(with_active(**changes) | INDEXES)
