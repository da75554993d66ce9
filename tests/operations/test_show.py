"""`show` names every place, and the dates that it foretells come true."""

import json
from datetime import datetime, timedelta

import pytest

from chatpurge.operations import looking_up
from tests.guarantees.test_7_every_store import INDEX
from tests.mapped import apps
from tests.mapped.conftest import attach  # noqa: F401
from tests.operations.sample import Sample, chats, deliver, event, hold, purge


def show(world, *arguments):
    done = world.cli("show", "acme", *arguments, "--json")
    assert done.code == 0, done.err
    return json.loads(done.out)


def counted(shown):
    return {
        (one["what"].split()[0].strip(","), one["kept_by"]): sorted(one["ids"])
        for one in shown["places"]
        if one["count"]
    }


def ends(shown):
    return {
        one["kept_by"]: one["goes_at"] and datetime.fromisoformat(one["goes_at"]) for one in shown["places"]
    }


@pytest.mark.parametrize(("mode", "keeper"), [("enforce", "user"), ("observe", "store")])
def test_a_users_memories_are_out_of_reach_only_in_a_store_that_is_observed(make_world, mode, keeper):
    of_users = {"user_field": "user", "created_field": "at", "mode": mode}
    world = make_world(connections={"memory": INDEX | of_users})
    chats(world, "a")
    for selector in (["--user", "u1"], ["--chat", "a"], []):
        memories = [one for one in show(world, *selector)["places"] if "long-term memory" in one["what"]]
        assert [(one["kept_by"], one["goes_at"]) for one in memories] == [(keeper, None)]
    text = world.cli("show", "acme", "--chat", "a").out
    assert "\nConnection memory\n" in text
    assert "Unknown" not in text


@pytest.mark.parametrize("mode", ["enforce", "observe"])
def test_a_users_own_data_is_listed_once_whether_or_not_they_have_chats(make_world, mode):
    world = make_world(
        connections={"memory": INDEX | {"user_field": "user", "created_field": "at", "mode": mode}}
    )
    chats(world, "a")
    for user in ("u1", "u2"):
        own = [one for one in show(world, "--user", user)["places"] if "of the user" in one["what"]]
        assert [(one["holder"], one["goes_at"]) for one in own] == [("Connection memory", None)]


def test_a_living_chat_goes_when_show_said_and_its_backups_after_that(world):
    chats(world, "a")
    foretold, born = show(world, "--chat", "a"), world.now
    goes = born + timedelta(days=28, minutes=15, seconds=world.config.cooldown_seconds)
    assert ends(foretold) == {"period": goes, "backup": goes + timedelta(days=7)}
    assert datetime.fromisoformat(foretold["last_copy_goes_at"]) == goes + timedelta(days=7)

    world.advance(days=28, minutes=15)
    world.sweep()
    assert ends(show(world, "--chat", "a")) == {"cooldown": goes, "backup": goes + timedelta(days=7)}
    world.run_for(minutes=15)
    assert (world.content(), ends(show(world, "--chat", "a"))) == ({}, {"backup": goes + timedelta(days=7)})
    world.advance(days=7)
    assert show(world, "--chat", "a")["places"] == []
    assert "no copy is known" in world.cli("show", "acme", "--chat", "a").out


@pytest.mark.parametrize("work_seconds", [0, 60])
def test_a_user_and_an_account_show_their_own_data_and_what_keeps_it(world, monkeypatch, work_seconds):
    monkeypatch.setattr(looking_up, "WORK_SECONDS", work_seconds)
    sample = Sample(world)
    hold(world, chat_id="c1")
    purge(world, chat_ids=["c10"])
    world.settle()
    before = world.content()

    def files(*names):
        return sorted(sample.files[name] for name in names)

    of_user = {
        ("Chats", "period"): ["old"],
        ("Chats", "hold"): ["c1"],
        ("Files", "hold"): files("c1.export"),
        ("Files", "folder"): files("old.file", "c10.file", "c10.export"),
    }
    shown = show(world, "--user", "u1")
    assert (counted(shown), shown["last_copy_goes_at"]) == (of_user, None)
    assert counted(show(world)) == of_user | {
        ("Chats", "period"): ["c2", "old"],
        ("Files", "folder"): files("old.file", "c10.file", "c10.export", "c2.file"),
        ("Work", "account"): ["f1", "f2"],
    }
    assert counted(show(world, "--chat", "c10")) == {("Files", "folder"): files("c10.file", "c10.export")}
    assert "ecret" not in json.dumps(show(world)) + world.cli("show", "acme").out
    assert world.content() == before


@pytest.mark.parametrize("scope", [["--chat", "a"], ["--user", "u1"], []])
def test_provider_copies_are_shown_before_and_after_the_purge(connected, provider, scope):
    world, remote_id = connected, provider.add("response")
    chats(world, "a")
    world.account().track(
        connection="openai", kind="response", remote_id=remote_id, model="gpt-6-luna", chat_id="a"
    )
    assert counted(show(world, *scope))["Stored", "period"] == [remote_id]
    purge(world, chat_ids=["a"])
    world.settle()

    shown, receipt = show(world, *scope), world.receipt(chat_id="a")
    assert counted(shown) == {}
    assert {one["what"] for one in shown["places"]} == {one["what"] for one in receipt["remaining_copies"]}
    assert "provider" in ends(shown)


def test_an_attached_app_is_shown_and_one_that_is_only_observed_has_no_date(world, attach):  # noqa: F811
    app = attach(apps.preset("genu", world.now))
    chat = app.chats[0]
    [place] = (one for one in show(world, "--chat", chat.id)["places"] if one["count"])
    assert (place["holder"], place["ids"], place["kept_by"]) == ("Source app", [chat.id], "period")
    attach(app, mode="observe")
    assert ends(show(world, "--chat", chat.id)) == {"app": None}


def test_the_pause_leaves_no_date_and_bad_input_is_named(world):
    chats(world, "a")
    world.api("PUT", "/v1/pause", paused=True)
    assert ends(show(world)) == {"pause": None, "backup": None}
    assert "no account 'typo'" in world.cli("show", "typo").err
    assert world.cli("show", "acme", "--user", "u", "--chat", "a").code == 2


def test_accounts_lists_each_with_its_period_state_and_holds(world, monkeypatch):
    monkeypatch.setattr(looking_up, "ACCOUNTS_A_PAGE", 2)
    for name in ("acme", "gone", "[red]kept"):
        world.account(name).create_chat(user="u1")
    world.account("[red]kept").set_retention(60, actor="u1")
    world.api("POST", "/v1/holds", account_id="[red]kept", ticket="T-1")
    world.api("POST", "/v1/offboardings", account_id="gone", ticket="T-2")
    world.settle()
    deliver(world, event(world))

    listed = json.loads(world.cli("accounts", "--json").out)["accounts"]
    assert [(one["account_id"], one["retention_days"], one["state"], one["holds"]) for one in listed] == [
        ("[red]kept", 60, "open", 1),
        ("acme", 28, "offboarding_scheduled", 0),
        ("gone", 28, "offboarded", 0),
    ]
    assert "[red]kept  60 days  open" in world.cli("accounts").out


def test_a_copy_that_outlasts_its_erased_chat_leaves_the_account_without_a_date(connected):
    chats(connected, "a")
    purge(connected, chat_ids=["a"])
    connected.settle()
    connected.advance(days=8)
    connected.api("PUT", "/v1/pause", paused=True)
    connected.account().track(connection="openai", kind="file", remote_id="file-late", chat_id="a")
    for scope in ([], ["--chat", "a"], ["--user", "u1"]):
        assert ends(show(connected, *scope))["provider"] is None


def test_a_living_chats_copy_at_bedrock_is_placed_as_its_receipt_will_place_it(make_world):
    world = make_world(connections={"tokyo": {"provider": "bedrock", "region": "ap-northeast-1"}})
    chat = world.account().create_chat("u1", chat_id="a")
    world.account().track(connection="tokyo", model="openai.gpt-6-luna", chat_id="a")
    foretold = [one["location"] for one in show(world, "--chat", "a")["places"] if one["holder"] == "AWS"]
    chat.delete()
    world.settle()
    remaining = world.receipt(chat_id="a")["remaining_copies"]
    assert foretold == [one["place"] for one in remaining if one["holder"] == "AWS"]
    assert "ap-northeast-1" in foretold[0]
