"""Guarantee 7 for `assume_models`: receipts list what untracked calls left, and say that it is assumed."""

import json
from datetime import datetime, timedelta

import pytest

from chatpurge.core.errors import InvalidInput
from chatpurge.core.receipt import Receipt
from chatpurge.deployment.settings import Settings
from chatpurge.evidence import receipt_views
from tests.guarantees.test_7_changes_of_settings import purge, redeploy, said
from tests.library.kit import record
from tests.mapped import apps
from tests.web.client import Pages

LUNA = {"provider": "bedrock", "model": "global.openai.gpt-6-luna", "store": False}
CLAUDE = {"provider": "anthropic", "model": "claude-opus-5"}
FLAGGED = "Abuse-detection copy of traffic that a classifier flagged (assumed, not tracked)"
SOURCE = {"preset": "genu", "table": "theirs", "bucket": "theirs", "account": "acme"}


def assumed(receipt):
    """The days from the erasure to the end of each assumed copy."""
    erased_at = datetime.fromisoformat(receipt["erased_at"])
    return {
        one["what"].removesuffix(" (assumed, not tracked)"): one["lapses_at"]
        and round((datetime.fromisoformat(one["lapses_at"]) - erased_at) / timedelta(days=1))
        for one in receipt["remaining_copies"]
        if one["assumed"]
    }


def erased(world, chat):
    chat.delete()
    world.run_for(hours=3)
    return said(world, chat_id=chat.id)


def new_chat(world, chat_id="c1"):
    return world.account().create_chat("u1", chat_id=chat_id)


def test_each_sources_receipts_list_its_own_models(world):
    app = apps.preset("genu", world.now).create(world.dynamodb, world.s3)
    source = app.source | {"mode": "enforce", "assume_models": [LUNA]}
    redeploy(world, sources={"app": source}, assume_models=[CLAUDE])
    request = purge(world, chat_ids=[app.chats[0].id])
    ours = erased(world, new_chat(world))
    for subject in (request, {"chat_id": app.chats[0].id}, {"user_id": app.chats[0].user}):
        receipt = said(world, **subject)
        [line] = [one for one in receipt["remaining_copies"] if one["assumed"]]
        assert (line["holder"], line["what"], line["days"]) == ("AWS", FLAGGED, 30)
        assert line["place"] == "Any commercial AWS Region; can be outside the United States"
        assert any("called the model global.openai.gpt-6-luna at" in note for note in receipt["notes"])
    assert sorted(assumed(ours).values()) == [30, 731]
    world.api("POST", "/v1/offboardings", account_id="acme", ticket="T-2")
    world.run_for(hours=4)
    assert sorted(assumed(said(world)).values()) == [30, 30, 731]


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ({"model": "gpt-5", "store": False}, {}),
        ({"model": "gpt-5"}, {"Stored response, input included": None, "Stored chat completion": None}),
        ({"store": False}, {"Copies under unknown terms": None}),
    ],
)
def test_what_may_be_stored_or_is_unknown_leaves_no_end(make_world, model, expected):
    world = make_world(assume_models=[{"provider": "openai", **model}])
    receipt = erased(world, new_chat(world))
    assert assumed(receipt) == {"Abuse-monitoring log": 30, "Prompt cache": 1} | expected
    assert (receipt["last_copy_lapses_at"] is None) == bool(expected)


@pytest.mark.parametrize("later", [[], [LUNA], [CLAUDE, LUNA]])
def test_no_later_setting_changes_a_confirmed_receipt_and_it_outlives_its_dates(world, later):
    redeploy(world, assume_models=[CLAUDE], receipt_days=30)
    new_chat(world)
    subjects = [purge(world, chat_ids=["c1"]), {"chat_id": "c1"}, {"user_id": "u1"}]
    world.run_for(hours=3)
    before = [said(world, **subject) for subject in subjects]
    redeploy(world, assume_models=later, receipt_days=30)
    for subject, then in zip(subjects, before, strict=True):
        assert said(world, **subject) | {"history": None} == then | {"history": None}
        assert max(assumed(then).values()) == 731
    last = datetime.fromisoformat(before[0]["last_copy_lapses_at"]).timestamp()
    assert record(world, "c1", "chat")["expires_at"] > last
    assert record(world, subjects[0]["request_id"], "request")["expires_at"] > last


def test_a_model_that_was_taken_out_stays_on_the_chats_that_lived_under_it(world):
    redeploy(world, assume_models=[CLAUDE], receipt_days=30)
    old = new_chat(world, "old")
    redeploy(world, receipt_days=30)
    new = new_chat(world, "new")
    world.advance(days=10)
    receipt = erased(world, old)
    assert sorted(assumed(receipt).values()) == [20, 721]
    last = datetime.fromisoformat(receipt["last_copy_lapses_at"]).timestamp()
    assert record(world, "old", "chat")["expires_at"] > last
    assert assumed(erased(world, new)) == {}

    world.advance(days=30)
    world.api("POST", "/v1/offboardings", account_id="acme", ticket="T-2")
    world.run_for(hours=4)
    assert list(assumed(said(world))) == ["Input and output judged to violate the usage policy"]


def test_a_chat_that_is_dated_by_what_is_left_of_it_may_be_older(world):
    world.s3.create_bucket(Bucket="sessions")
    source = {"preset": "strands", "bucket": "sessions", "account": "acme", "mode": "enforce"}
    redeploy(world, sources={"app": source | {"assume_models": [CLAUDE]}})
    redeploy(world, sources={"app": source})
    world.advance(days=10)
    world.s3.put_object(Bucket="sessions", Key="session_c1/session.json", Body=b"{}")
    purge(world, chat_ids=["c1"])
    world.run_for(hours=3)
    assert sorted(assumed(said(world, chat_id="c1")).values()) == [20, 721]


def test_show_and_every_view_of_a_receipt_say_that_it_is_assumed(make_world):
    world = make_world(assume_models=[LUNA])
    chat = new_chat(world)

    def goes_in_days(*subject):
        places = json.loads(world.cli("show", "acme", *subject, "--json").out)["places"]
        [place] = [one for one in places if one["assumed"]]
        assert (place["what"], place["kept_by"]) == (FLAGGED, "provider")
        return round((datetime.fromisoformat(place["goes_at"]) - world.now) / timedelta(days=1))

    assert goes_in_days("--chat", "c1") == 28 + 30
    receipt = Receipt.model_validate(erased(world, chat) | {"issued_at": world.now})
    assert [goes_in_days(*subject) for subject in (("--chat", "c1"), ("--user", "u1"), ())] == [30] * 3
    for view in (receipt_views.as_text, receipt_views.as_html):
        english, japanese = ("".join(view(receipt, lang, "UTC").split()) for lang in ("en", "ja"))
        assert "(assumed,nottracked)" in english
        assert "不正利用検知用の複製（推定・呼び出しの記録なし）" in japanese
        assert "assume" not in japanese


def test_an_admin_sees_the_models_of_their_own_apps(make_world):
    sources = {
        "ours": SOURCE | {"assume_models": [LUNA, {"provider": "bedrock", "store": False}]},
        "other": SOURCE | {"account": "other", "table": "others", "assume_models": [CLAUDE]},
    }
    text = Pages(make_world(web=True, sources=sources)).sign_in().get("providers").text
    assert "Amazon Bedrock: global.openai.gpt-6-luna Assumed" in text
    assert "that a classifier flagged Up to 30 days from the call" in text
    assert "Copies under this model's own terms Unknown" in text
    assert "Anthropic" not in text
    assert "No model provider is on record" not in text


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"provider": "azure"}, "0.provider: must be one of bedrock, openai"),
        (LUNA | {"model": "us.openai.gpt-6-lunar"}, "0.model: .* did you mean openai.gpt-6-luna"),
        (CLAUDE | {"region": "us-east-1"}, "0.region: goes only with the provider bedrock"),
        (LUNA | {"region": "Tokyo"}, "0.region: String should match"),
        (LUNA | {"modle": "x"}, "0.modle: there is no such setting"),
        ("gpt-5", "0: Input should be a valid dictionary"),
    ],
)
def test_a_wrong_name_fails_the_synth(model, message):
    with pytest.raises(InvalidInput, match=f"wrong setting assume_models.{message}"):
        Settings.from_context({"assume_models": [model]})
    with pytest.raises(InvalidInput, match=f"wrong setting sources.app.assume_models.{message}"):
        Settings.from_context({"sources": {"app": SOURCE | {"assume_models": [model]}}})


def test_a_model_that_the_deployment_lists_is_accepted():
    own = {"source": "Its terms", "checked": "2026-06-01", "models": {"amazon.nova-pro": {}}}
    source = SOURCE | {"assume_models": [LUNA | {"model": "us.amazon.nova-pro-v1:0"}]}
    settings = Settings.from_context(
        Settings.portable({"catalogue": {"bedrock": own}, "sources": {"a": source}})
    )
    assert Settings.from_bundle(settings.model_dump_json()) == settings
