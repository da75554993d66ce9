"""The app deletes a chat's root after a purge has found it, and before it is hidden."""

import pytest

from chatpurge.core import clock
from chatpurge.core.model import Cause, Selection
from chatpurge.ledger import hiding
from tests.guarantees.test_7_changes_of_settings import redeploy
from tests.guarantees.test_long_requests import wait

ROOT = {"PK": "bo", "SK": "bo#CONV#c1"}


def before_hiding(world, app, action, sort_key=ROOT["SK"]):
    def hides(params):
        deletes = [one["Delete"] for one in params["TransactItems"] if "Delete" in one]
        return any(one["TableName"] == app.table and sort_key in str(one["Key"]) for one in deletes)

    return world.hook("TransactWriteItems", action, when=hides)


def slipping_away(world, app):
    """The app deletes the root while hiding it fails for another reason."""

    def delete_and_refuse(_):
        app.delete(**ROOT)
        return {"Error": {"Code": "AccessDeniedException"}}

    return before_hiding(world, app, delete_and_refuse)


def outcomes(world, request):
    receipt = world.receipt(request_id=request)
    return receipt["state"], {item["id"]: item["outcome"] for item in receipt["items"]}


@pytest.mark.parametrize("selector", [{"chat_ids": ["c1"]}, {"user_id": "bo"}])
def test_the_rest_of_the_chat_is_still_erased(world, bedrock, purge, finish, selector):
    before = bedrock.state()
    bedrock.put(**ROOT, CreateTime=clock.now() - clock.DAY, LargeMessagePath="large/c1")
    bedrock.put(PK="bo", SK="bo#RELATED_DOCUMENT#c1#1")
    bedrock.upload("large/c1")
    with before_hiding(world, bedrock, lambda _: bedrock.delete(**ROOT)):
        request = purge(**selector)
    finish()

    assert outcomes(world, request) == ("confirmed", {"c1": "purged"})
    assert (bedrock.state(), world.rows()) == (before, {})


def test_a_root_that_another_purge_took_meanwhile_is_hidden_once(world, bedrock, purge):
    bedrock.put(**ROOT, CreateTime=clock.now() - clock.DAY)
    page = world.pipeline.sources["app"].find("acme", Selection(user="bo"), None)
    purge("c1")
    hidden = world.rows()

    assert hiding.hide(world.stores, page.targets, Cause(reason="purged"), urgent=True).count == 0
    assert (len(page.targets), world.rows()) == (1, hidden)


@pytest.mark.parametrize("selector", [{"chat_ids": ["c1"]}, {"user_id": "bo"}])
def test_one_that_was_never_hidden_is_never_called_purged(world, bedrock, purge, finish, selector):
    before = bedrock.state()
    bedrock.put(**ROOT, CreateTime=clock.now() - clock.DAY)
    with slipping_away(world, bedrock):
        request = purge(**selector)
    finish()

    assert outcomes(world, request) == ("confirmed", {"c1": "not_found"})
    assert bedrock.state() == before
    # By then a missing record could be one that has lapsed.
    world.advance(days=world.config.receipt_days)
    assert outcomes(world, request) == ("confirmed", {"c1": "not_found"})


def test_it_is_not_called_purged_after_a_later_search_either(world, bedrock, purge, finish):
    bedrock.put(**ROOT, CreateTime="May")
    request = purge("c1")
    world.run_for(minutes=20)
    assert outcomes(world, request) == ("hidden", {"c1": "not_understood"})

    bedrock.put(**ROOT, CreateTime=clock.now() - clock.DAY)
    with slipping_away(world, bedrock):
        finish()

    assert outcomes(world, request) == ("confirmed", {"c1": "not_found"})


def test_an_offboarding_waits_for_it_if_the_app_writes_it_again(world, bedrock, finish):
    bedrock.put(**ROOT, CreateTime=clock.now() - 40 * clock.DAY)
    with slipping_away(world, bedrock):
        world.api("POST", "/v1/offboardings", account_id="acme", ticket="T-2")
        world.run_for(minutes=70)
    bedrock.put(**ROOT, CreateTime=clock.now() - 40 * clock.DAY)
    world.sweep()
    world.run_for(minutes=10)

    assert world.receipt(chat_id="c1")["state"] == world.receipt()["state"] == "hidden"
    finish()
    assert world.receipt(chat_id="c1")["state"] == world.receipt()["state"] == "confirmed"


def test_a_purged_chat_whose_record_has_lapsed_is_not_taken_for_one(world, bedrock, purge, finish):
    for sort_key in (ROOT["SK"], "bo#CONV#c2"):
        bedrock.put(PK="bo", SK=sort_key, CreateTime=clock.now() - clock.DAY)
    with before_hiding(world, bedrock, lambda _: {"Error": {"Code": "AccessDeniedException"}}, "bo#CONV#c2"):
        request = purge(user_id="bo")
        finish()
    world.advance(days=world.config.receipt_days + 5)
    world.lapse()
    finish()

    assert outcomes(world, request) == ("confirmed", {"c1": "purged", "c2": "purged"})


def test_a_listing_that_stalls_keeps_no_link_to_a_chat_that_it_never_hid(
    world, attach, bedrock, purge, finish
):
    bedrock.put(**ROOT, CreateTime=clock.now() - clock.DAY)
    with before_hiding(world, bedrock, lambda _: {"Error": {"Code": "AccessDeniedException"}}):
        request = purge("c1")
    redeploy(world)
    bedrock.delete(**ROOT)
    wait(world, world.config.receipt_days + 60, step=20)
    attach(bedrock)
    finish()

    assert outcomes(world, request) == ("confirmed", {"c1": "not_found"})
