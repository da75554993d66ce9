"""What a response or a batch generated goes with its chat, though the app never read that far."""

import pytest
from openai import OpenAI

import chatpurge
from tests.guarantees.test_provider_copies import outcomes, pointers
from tests.guarantees.ways import standing
from tests.library.kit import place_hold, release_hold
from tests.provider_mock import Answer
from tests.world import Crash

CODE = {"model": "gpt-6-luna", "input": "Plot it", "tools": [{"type": "code_interpreter", "container": {}}]}


@pytest.fixture
def world(connect):
    return connect()


@pytest.fixture
def client_of(world, provider):
    def make(chat_id):
        chat = world.account().create_chat(user="u1", chat_id=chat_id)
        client = OpenAI(api_key=provider.key, base_url=provider.base_url)
        return chatpurge.tracked(client, chat, connection="main")

    return make


def delete(world, chat_id="c1"):
    world.account().chat(chat_id).delete()
    world.settle()


def lapses(world, chat_id):
    """Whether every copy that remains has an end date."""
    return world.receipt(chat_id=chat_id)["last_copy_lapses_at"] is not None


@pytest.mark.parametrize("read", ["never polled", "a stream closed early", "to its end"])
def test_guarantee_3_a_responses_container_and_file_go_with_its_chat(world, provider, client_of, read):
    client_of("c10").responses.create(**CODE, background=True)
    staying, client = provider.stored(), client_of("c1")
    if read == "a stream closed early":
        # The wrapper reads as far as the first event, which has only the response's id.
        made = provider._create("response", CODE).body
        provider.fail(Answer(200, [{"type": "response.created", "response": {"id": made["id"]}}]))
        client.responses.create(**CODE, stream=True).close()
    else:
        client.responses.create(**CODE, background=read == "never polled")
    made = provider.stored() - staying
    assert len(made) == 3

    delete(world)
    assert (provider.stored(), outcomes(world, chat_id="c1")) == (staying, dict.fromkeys(made, "deleted"))
    assert standing(world, chat_id="c1") == ("confirmed", None)
    assert "Hello" not in str([world.rows("ledger"), world.rows("audit")])


def test_guarantee_2_a_container_that_the_request_named_is_not_the_responses(world, provider, client_of):
    given = provider.add("container")
    tools = [{"type": "code_interpreter", "container": given}]
    client_of("c1").responses.create(**CODE | {"tools": tools}, background=True)
    delete(world)
    assert provider.stored() == {given}


def test_guarantee_5_a_generated_file_that_a_held_chat_tracks_too_stays(world, provider, client_of):
    client_of("c1").responses.create(**CODE, background=True)
    [file] = provider.stored("file")
    world.account().create_chat(user="u2", chat_id="c2")
    world.account().track(connection="main", kind="file", remote_id=file, chat_id="c2")
    hold = place_hold(world, chat_id="c2")
    delete(world, "c2"), delete(world)
    assert (provider.stored(), outcomes(world, chat_id="c1")[file]) == ({file}, "undeletable")
    release_hold(world, hold)
    world.settle()
    assert provider.stored() == set()


def test_guarantee_3_a_batchs_results_go_once_it_has_stopped(world, provider, client_of):
    batch = client_of("c1").batches.create(
        input_file_id="f", endpoint="/v1/responses", completion_window="24h"
    )
    document = provider.objects[batch.id].document
    document["status"] = "cancelling"
    delete(world)
    assert (standing(world, chat_id="c1"), pointers(world)) == (("erased", "provider"), {batch.id})

    files = {"output_file_id": provider.add("file"), "error_file_id": provider.add("file")}
    document.update(status="cancelled", **files)
    world.settle()
    assert outcomes(world, chat_id="c1") == {batch.id: "undeletable"} | dict.fromkeys(
        files.values(), "deleted"
    )
    assert (provider.stored(), standing(world, chat_id="c1")) == ({batch.id}, ("confirmed", None))


def test_guarantee_3_a_response_stays_until_its_files_have_pointers(world, provider, client_of):
    response = client_of("c1").responses.create(**CODE, background=True)
    made = provider.stored()
    provider.fail(500, method="GET", times=None)
    delete(world)
    assert (provider.stored(), pointers(world)) == (made, {response.id})

    def crash(*_):
        raise Crash

    provider.heal()
    crashing = world.hook("TransactWriteItems", crash, when=lambda params: "file-" in str(params))
    with crashing, pytest.raises(Crash):
        world.settle()
    assert provider.stored() == made
    world.settle()
    assert (provider.stored(), standing(world, chat_id="c1")) == (set(), ("confirmed", None))


@pytest.mark.parametrize("status", [400, 401, 403, 405, 501])
def test_guarantee_7_a_response_that_cannot_be_read_is_deleted_and_its_files_are_on_the_receipt(
    world, provider, client_of, status
):
    """A proxy may have no route for reading, and a key may be allowed only to delete."""
    client_of("c2").responses.create(**CODE, background=True)
    delete(world, "c2")
    response = client_of("c1").responses.create(**CODE, background=True)
    generated = provider.stored() - {response.id}
    provider.fail(status, method="GET", times=None)
    delete(world)
    assert (provider.stored(), standing(world, chat_id="c1")) == (generated, ("confirmed", None))
    assert outcomes(world, chat_id="c1") == {response.id: "deleted"}
    assert (lapses(world, "c1"), lapses(world, "c2")) == (False, True)


def test_guarantee_3_a_key_that_was_refused_for_a_while_loses_no_file(world, provider, client_of):
    client_of("c1").responses.create(**CODE, background=True)
    made = provider.stored()
    provider.fail(401, times=None)
    delete(world)
    provider.heal()
    world.run_for(hours=3)
    assert (provider.stored(), outcomes(world, chat_id="c1")) == (set(), dict.fromkeys(made, "deleted"))
