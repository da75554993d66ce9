"""An object stays while a living, cooling or held chat names it, and goes with the last of them."""

import pytest

from chatpurge.deployment.context import Pipeline
from chatpurge.deployment.settings import Settings
from chatpurge.ledger import holds
from chatpurge.purge.erasing import lanes
from chatpurge.sources.mapped import erasing, shared_objects
from tests.mapped.apps import without
from tests.mapped.test_other_apps import app_of


def attach_url(app, chat, url):
    app.put(id=f"chat#{chat.id}", createdDate="9#0", extraData=[{"source": {"type": "s3", "data": url}}])


def reference(app, chat, key):
    attach_url(app, chat, f"s3://{app.buckets[0]}/{key}")


@pytest.fixture
def pair(genu):
    return genu.chats[5], genu.chats[6]


@pytest.fixture
def slow_census(monkeypatch):
    """Each call of the eraser reads one slice of the table."""
    monkeypatch.setattr(shared_objects, "SLICE", 20)
    monkeypatch.setattr(erasing, "SECONDS", 0)


def test_two_chats_that_go_together_take_their_file(genu, pair, purge, finish):
    before = genu.state()
    purge(*pair)
    finish()
    assert genu.state() == without(before, *pair, keys=pair[0].shared_keys)


def test_a_chat_in_its_cooldown_keeps_the_file_and_then_takes_it(world, genu, pair, purge, finish):
    before = genu.state()
    purge(pair[0])
    world.advance(minutes=10)
    purge(pair[1])
    world.run_for(minutes=8)

    assert world.receipt(chat_id=pair[0].id)["state"] == "erased"
    assert pair[0].shared_keys <= {name[1] for name in genu.state()}
    finish()
    assert genu.state() == without(before, *pair, keys=pair[0].shared_keys)


def test_a_held_chat_keeps_the_file_until_its_release(world, genu, pair, purge, finish):
    before = genu.state()
    hold = world.api("POST", "/v1/holds", account_id="acme", ticket="L-1", chat_id=pair[1].id)
    purge(*pair)
    finish()
    assert pair[0].shared_keys <= {name[1] for name in genu.state()}

    world.api("POST", "/v1/holds/release", id=hold["id"])
    finish()
    assert genu.state() == without(before, *pair, keys=pair[0].shared_keys)


def test_a_hold_placed_while_the_table_is_read_keeps_the_file(world, genu, pair, purge, finish, monkeypatch):
    purge(*pair)
    note = shared_objects.SharedObjects._note

    def hold_once_it_was_seen_going(self, naming, askers, standing):
        note(self, naming, askers, standing)
        if any(one.owner and one.owner.subject.id == pair[1].id for one in naming) and not standing:
            holds.place(world.stores, "acme", chat_id=pair[1].id, ticket="L-1", actor="counsel")

    monkeypatch.setattr(shared_objects.SharedObjects, "_note", hold_once_it_was_seen_going)
    finish()
    assert world.receipt(chat_id=pair[0].id)["state"] == "confirmed"
    assert pair[0].shared_keys <= {name[1] for name in genu.state()}


def test_a_reference_made_after_hiding_counts(world, genu, purge, finish, slow_census):
    chat = genu.chats[1]
    purge(chat)
    world.advance(minutes=14)
    reference(genu, genu.chats[7], *chat.keys)
    before = genu.state()
    finish()
    assert genu.state() == without(before, rows=chat.rows)


def test_a_chat_that_is_hidden_while_the_table_is_read_still_counts(world, genu, pair, purge):
    purge(pair[0])
    with world.hook("Scan", lambda params: purge(pair[1]), times=1):
        world.first_pass()
    assert world.receipt(chat_id=pair[0].id)["state"] == "erased"
    assert pair[0].shared_keys <= {name[1] for name in genu.state()}


def test_a_reading_that_outlasts_a_call_resumes_and_serves_many_chats(
    world, genu, purge, finish, slow_census
):
    before = genu.state()
    purge(*genu.chats[:3], genu.chats[5])
    with world.hook(
        "Scan", lambda params: None, when=lambda params: "ExclusiveStartKey" not in params
    ) as rounds:
        finish()

    assert genu.state() == without(before, *genu.chats[:3], genu.chats[5])
    assert rounds.calls <= 2
    assert "user#" not in str(world.rows("ledger"))


def test_a_chat_without_objects_costs_no_scan_where_keys_keep_rows_apart(world, bedrock, purge, finish):
    chat = next(chat for chat in bedrock.chats if not chat.keys and len(chat.rows) > 1)
    purge(chat)
    with world.hook("Scan", pytest.fail):
        finish()
    assert world.receipt(chat_id=chat.id)["state"] == "confirmed"


def test_a_file_that_another_sources_chat_names_goes_with_that_chat(world, genu, purge, finish, slow_census):
    chat = genu.chats[1]
    (key,) = chat.keys
    mapping = {
        "keys": {"partition": "id"},
        "chat": {"match": {"id": "{chat}", "owner": "{user}"}, "created": None},
        "objects": [{"keys": "file", "shared": False}],
    }
    notes = app_of(mapping, {"id": "S"}, [{"id": "n1", "owner": "bo", "file": key}], account="acme")
    notes.create(world.dynamodb, world.s3)
    enforced = {"mode": "enforce", "bucket": genu.buckets[0]}
    world.settings = Settings(sources={"app": genu.source | enforced, "notes": notes.source | enforced})
    world.pipeline = Pipeline(world.stores, world.settings)
    before = genu.state()

    purge(chat)
    finish()
    assert world.receipt(chat_id=chat.id)["state"] == "confirmed"
    assert genu.state() == without(before, rows=chat.rows)
    purge("n1")
    finish()
    assert (genu.state(), notes.state()) == (without(before, chat), {})


def test_a_chat_whose_date_cannot_be_read_keeps_its_files(genu, purge, finish):
    chat = genu.chats[1]
    genu.put(id="user#bo", createdDate="soon", chatId="chat#odd")
    genu.put(
        id="chat#odd",
        createdDate="1#0",
        extraData=[{"source": {"data": f"s3://{genu.buckets[0]}/{min(chat.keys)}"}}],
    )
    before = genu.state()
    purge(chat)
    finish()
    assert genu.state() == without(before, rows=chat.rows)


def test_a_file_of_a_row_that_is_not_a_chat_stays(genu, purge, finish):
    chat, before = genu.chats[3], genu.state()
    reference(genu, chat, "k3v9x2m7q1ab/output.mp4")
    purge(chat)
    finish()
    assert genu.state() == without(before, chat)


@pytest.mark.parametrize(
    "url",
    [
        "https://other.s3.amazonaws.com/{key}",
        "https://example-genu-files.s3.amazonaws.com.example.net/{key}",
        "https://example-genu-files.s3.amazonaws.com/",
        "https://example-genu-files.s3.amazonaws.com/b0a844e5",
    ],
)
def test_only_the_named_key_in_the_named_bucket_is_deleted(world, genu, purge, finish, url):
    chat, key, before = genu.chats[3], genu.objects[-1][1], genu.state()
    world.s3.create_bucket(Bucket="other")
    world.s3.put_object(Bucket="other", Key=key, Body=b"theirs")
    attach_url(genu, chat, url.format(key=key))
    purge(chat)
    finish()

    assert genu.state() == without(before, chat)
    assert world.s3.get_object(Bucket="other", Key=key)["Body"].read() == b"theirs"


def test_a_backlog_of_many_batches_has_the_table_read_twice_for_its_first_pass(
    world, genu, purge, monkeypatch
):
    monkeypatch.setattr(lanes, "_MAX_BATCH", 1)
    readings = []
    read = shared_objects.SharedObjects._claimants
    monkeypatch.setattr(
        shared_objects.SharedObjects, "_claimants", lambda *given: readings.append(1) or read(*given)
    )
    chats = genu.chats[:12]
    for chat in chats:
        name = f"own/{chat.id}"
        world.s3.put_object(Bucket=genu.buckets[0], Key=name, Body=b"x")
        reference(genu, chat, name)
    request = purge(*chats)
    world.first_pass()
    assert world.receipt(request_id=request)["state"] == "erased"
    assert not [name for name in genu.state() if str(name[1]).startswith("own/")]
    assert len(readings) == 2
