"""A user's purge misses no chat because its date is vague or ahead, and nothing else takes one early."""

from datetime import timedelta

import pytest

from tests.library.kit import place_hold
from tests.mapped.test_other_apps import app_of

MAPPING = {
    "keys": {"partition": "pk", "sort": "sk"},
    "chat": {
        "match": {"pk": "{user}", "sk": "{chat}"},
        "created": {"value": "at", "format": "iso8601", "zone": "UTC"},
    },
}


@pytest.fixture(params=["today's bare date", "a clock that is ahead"])
def app(request, world, attach):
    ahead = (world.now + timedelta(hours=9)).isoformat()
    at = ahead if "ahead" in request.param else world.now.date().isoformat()
    rows = [{"pk": user, "sk": f"of-{user}", "at": at} for user in ("ann", "bob")]
    return attach(app_of(MAPPING, {"pk": "S", "sk": "S"}, rows, account="acme"))


@pytest.mark.parametrize("selector", [{"user_id": "ann"}, {"user_ids": ["ann", "eve"]}])
def test_a_purge_of_its_user_takes_it(world, app, purge, finish, selector):
    request = purge(**selector)
    finish()
    assert list(app.state()) == [("row", ("bob", "of-bob"))]
    assert world.receipt(request_id=request)["members"]["outcomes"] == {"purged": 1}


def test_that_purge_also_waits_for_it_once_it_is_hidden(world, app, purge, finish):
    place_hold(world, chat_id="of-ann")
    purge("of-ann")
    request = purge(user_id="ann")
    finish()
    assert world.receipt(request_id=request)["members"]["outcomes"] == {"held": 1}


def test_neither_a_purge_by_date_nor_expiry_takes_it_early(world, app, purge, finish):
    before = app.state()
    purge(created_before=world.now.isoformat())
    finish()
    world.advance(days=28)
    world.settle()
    assert app.state() == before
