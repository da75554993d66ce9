"""`chatpurge.tracked` on the store's own handles: which connection, and whose copy."""

import anthropic
import openai
import pytest

import chatpurge
from chatpurge import aio
from chatpurge.core.errors import InvalidInput
from tests.provider_mock import Answer, ProviderMock
from tests.simulation.memory_world import MemoryWorld

CONNECTIONS = {
    "openai": {"provider": "openai", "secret": "key"},
    "claude": {"provider": "anthropic", "secret": "key"},
    "gemini": {"provider": "gemini", "secret": "key"},
    "tokyo": {"provider": "bedrock", "region": "ap-northeast-1"},
    "vertex": {"provider": "vertex"},
}
HOMES = {
    "openai": ["https://api.openai.com/v1", "https://eu.api.openai.com/v1"],
    "claude": ["https://api.anthropic.com/v1"],
    "gemini": ["https://generativelanguage.googleapis.com/v1beta/openai"],
    "tokyo": [
        "https://bedrock-runtime.ap-northeast-1.amazonaws.com/openai/v1",
        "https://bedrock-mantle.ap-northeast-1.api.aws/v1",
    ],
    "vertex": ["https://us-central1-aiplatform.googleapis.com/v1", "https://aiplatform.googleapis.com/v1"],
}
COMPATIBLE = {
    "mantle": {"provider": "openai", "secret": "key", "base_url": HOMES["tokyo"][1]},
    "proxy": {"provider": "openai", "secret": "key", "base_url": "http://127.0.0.1:9/v1"},
}


@pytest.fixture
def world():
    with MemoryWorld(connections=CONNECTIONS | COMPATIBLE) as world:
        yield world


@pytest.mark.parametrize(("home", "url"), [(name, url) for name, urls in HOMES.items() for url in urls])
def test_a_client_is_tracked_only_with_a_connection_of_the_provider_that_it_calls(world, home, url):
    """No request is made: wrapping sends nothing."""
    chat = world.account().create_chat(user="u1")
    with openai.OpenAI(api_key="test", base_url=url) as client:
        chatpurge.tracked(client, chat, connection=home)
        for name in CONNECTIONS.keys() - {home}:
            with pytest.raises(InvalidInput, match=f"client calls {CONNECTIONS[home]['provider']}.*'{name}'"):
                chatpurge.tracked(client, chat, connection=name)


def test_a_proxy_may_stand_for_any_provider_until_the_client_is_pointed_elsewhere(world):
    chat = world.account().create_chat(user="u1")
    with openai.OpenAI(api_key="test", base_url="http://127.0.0.1:9/v1") as proxied:
        client = chatpurge.tracked(proxied, chat, connection="claude")
        with pytest.raises(InvalidInput, match="client calls openai"):
            client.with_options(base_url="https://api.openai.com/v1")
        client.base_url = "https://api.openai.com/v1"
        client._client = None  # Whatever happens, nothing can be sent.
        with pytest.raises(InvalidInput, match="client calls openai"):
            client.responses.create(model="m", input="hi")


def test_an_openai_connection_may_point_at_another_providers_compatible_endpoint(world):
    chat = world.account().create_chat(user="u1")
    with openai.OpenAI(api_key="test", base_url=HOMES["tokyo"][1]) as client:
        for name in COMPATIBLE:
            assert type(chatpurge.tracked(client, chat, connection=name)) is openai.OpenAI
        client.base_url = HOMES["openai"][0]
        with pytest.raises(InvalidInput, match=r"client calls openai.*'mantle' is for bedrock"):
            chatpurge.tracked(client, chat, connection="mantle")


def run_code(mock, owner, container, named=None, **options):
    """The provider picks `container` by itself, as it does for a call that continues another's chain."""
    output = [{"type": "code_interpreter_call", "id": "ci_1", "container_id": container}]
    mock.fail(Answer(200, {"id": mock.add("response"), "output": output}))
    tools = [{"type": "code_interpreter", "container": named or {"type": "auto"}}]
    with openai.OpenAI(api_key=mock.key, base_url=mock.base_url) as plain:
        client = chatpurge.tracked(plain, owner, connection="openai")
        return client.responses.create(model="m", input="hi", tools=tools, **options).id


def delete(world, owner):
    owner.delete()
    world.run_for(hours=2)


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_container_that_a_response_reuses_keeps_its_owner(world, rig, by_hand):
    mock, account = rig.mock(), world.account()
    first, fork = account.create_chat(user="u1"), account.create_chat(user="u2")
    if by_hand:
        account.track(connection="openai", kind="container", remote_id="cntr_a", chat_id=first.id)
    else:
        run_code(mock, first, "cntr_a")
    reusing = run_code(mock, fork, "cntr_a", previous_response_id="resp_1")
    fresh = run_code(mock, fork, "cntr_b", previous_response_id=reusing)
    world.provider.copies |= {"cntr_a", "cntr_b", reusing, fresh}

    delete(world, fork)
    assert world.provider.copies == {"cntr_a"}
    delete(world, first)
    assert world.provider.copies == set()


def test_a_container_tracked_by_hand_keeps_its_owner_and_stays_on_the_others_receipt(world, rig):
    account = world.account()
    first, second = account.create_chat(user="u1"), account.create_chat(user="u2")
    run_code(rig.mock(), first, "cntr_a")
    account.track(connection="openai", kind="container", remote_id="cntr_a", chat_id=second.id)
    world.provider.copies.add("cntr_a")

    def containers(chat):
        remaining = world.receipt(chat_id=chat.id)["remaining_copies"]
        return [copy["lapses_at"] for copy in remaining if copy["what"] == "Container and its files"]

    delete(world, second)
    assert (world.provider.copies, containers(second)) == ({"cntr_a"}, [None])
    delete(world, first)
    assert (world.provider.copies, containers(first)) == (set(), [])


def remaining(world, chat):
    delete(world, chat)
    return world.receipt(chat_id=chat.id)["remaining_copies"]


def converse(mock, owner, model, region):
    chatpurge.tracked(mock.runtime(region), owner, connection="tokyo").converse(modelId=model)


def ask_claude(mock, owner, model, region):
    login = {"aws_access_key": "testing", "aws_secret_key": "testing", "aws_region": region}
    plain = anthropic.AnthropicBedrock(base_url=mock.origin, **login)
    chatpurge.tracked(plain, owner, connection="tokyo").messages.create(
        model=model, max_tokens=9, messages=[]
    )


@pytest.mark.parametrize("call", [converse, ask_claude])
@pytest.mark.parametrize(
    ("profile", "regions", "places"),
    [
        ("", ["ap-northeast-1"], {"ap-northeast-1 (Japan)"}),
        ("", ["ap-northeast-1", "eu-west-1"], {"ap-northeast-1 (Japan)", "eu-west-1 (Ireland)"}),
        ("jp.", ["ap-northeast-1"], {"An AWS Region in Japan"}),
        ("global.", ["ap-northeast-1"], {"Any commercial AWS Region; can be outside Japan"}),
        ("global.", ["eu-west-1"], {"Any commercial AWS Region; can be outside Ireland"}),
    ],
)
def test_a_receipt_places_a_bedrock_call_by_its_profile_and_the_region_called(
    world, call, profile, regions, places
):
    chat, neighbour = (world.account().create_chat(user="u1") for _ in range(2))
    with ProviderMock("bedrock") as mock:
        for region in regions:
            call(mock, chat, f"{profile}anthropic.claude-fable-5", region)

    def at_aws(chat):
        return {
            (copy["what"], copy["place"])
            for copy in remaining(world, chat)
            if "backup" not in str(copy).lower()
        }

    assert at_aws(chat) == {("Abuse-detection copy of all traffic", place) for place in places}
    assert at_aws(neighbour) == set()


def test_an_awaited_chat_owns_calls_too_and_its_model_is_kept_as_it_was_called(world):
    chat = aio.Chat(world.account().create_chat(user="u1"))
    with ProviderMock("bedrock") as mock:
        converse(mock, chat, "jp.amazon.nova-pro-v1:0", "ap-northeast-1")
    pointers = [(row["path"], row["model"]) for row in world.rows("ledger").values() if "model" in row]
    assert pointers == [(f"chat/{chat.id}/", "jp.amazon.nova-pro-v1:0")]


@pytest.mark.parametrize("in_folder", [False, True])
def test_a_conversation_goes_with_the_last_chat_that_added_to_it(world, rig, in_folder):
    mock, account = rig.mock(), world.account()
    folder_id = account.create_folder("f").id if in_folder else None
    first, second = (account.create_chat(user="u1", folder_id=folder_id) for _ in range(2))
    with openai.OpenAI(api_key=mock.key, base_url=mock.base_url) as plain:
        conversation = chatpurge.tracked(plain, first, connection="openai").conversations.create().id
        mock.fail(Answer(200, {"data": []}), times=2)
        for chat in (first, second):
            chatpurge.tracked(plain, chat, connection="openai").conversations.items.create(
                conversation, items=[]
            )
    world.provider.copies.add(conversation)

    assert None in {copy["lapses_at"] for copy in remaining(world, first)}
    assert world.provider.copies == {conversation}
    assert None not in {copy["lapses_at"] for copy in remaining(world, second)}
    assert world.provider.copies == set()


def test_a_store_that_a_chat_searched_or_that_nobody_tracked_does_not_become_its_own(world, rig):
    mock, account = rig.mock(), world.account()
    first, second = account.create_chat(user="u1"), account.create_chat(user="u2")
    account.track(connection="openai", kind="vector_store", remote_id="vs_a", chat_id=first.id)
    world.provider.copies |= {"vs_a", "vs_untracked"}
    mock.fail(Answer(200, {"data": []}), times=2)
    with openai.OpenAI(api_key=mock.key, base_url=mock.base_url) as plain:
        stores = chatpurge.tracked(plain, second, connection="openai").vector_stores
        stores.search("vs_a", query="churn")
        stores.files.create("vs_untracked", file_id="file_a")
    for chat in (first, second):
        delete(world, chat)
        assert world.provider.copies == {"vs_untracked"}


def test_a_batchs_output_goes_with_the_chat_that_made_the_batch(world, rig):
    mock, account = rig.mock(), world.account()
    first, reader = account.create_chat(user="u1"), account.create_chat(user="u2")
    account.track(connection="openai", kind="batch", remote_id="batch_a", chat_id=first.id)
    world.provider.copies |= {"file_out", "file_err"}
    mock.fail(
        Answer(200, {"id": "batch_a", "output_file_id": "file_out", "error_file_id": "file_err"}), times=2
    )
    with openai.OpenAI(api_key=mock.key, base_url=mock.base_url) as plain:
        for chat, left in ((reader, {"file_out", "file_err"}), (first, set())):
            chatpurge.tracked(plain, chat, connection="openai").batches.retrieve("batch_a")
            delete(world, chat)
            assert world.provider.copies == left


def test_a_call_that_is_not_known_leaves_the_receipt_without_an_end(world, rig):
    mock, chat = rig.mock(), world.account().create_chat(user="u1")
    mock.fail(Answer(200, {"id": "thing_1"}))
    with openai.OpenAI(api_key=mock.key, base_url=mock.base_url) as plain:
        client = chatpurge.tracked(plain, chat, connection="openai")
        client.post("/things", body={"model": "gpt-5"}, cast_to=object)
    at_openai = {copy["bound"] for copy in remaining(world, chat) if copy["holder"] == "OpenAI"}
    assert at_openai == {"up_to", "unknown"}


def test_a_completion_at_another_providers_compatible_endpoint_is_an_ordinary_call(world, rig):
    mock, chat = rig.mock(), world.account().create_chat(user="u1")
    with openai.OpenAI(api_key=mock.key, base_url=mock.base_url) as plain:
        client = chatpurge.tracked(plain, chat, connection="claude")
        client.chat.completions.create(model="claude-opus-5", messages=[])
    assert {copy["bound"] for copy in remaining(world, chat) if copy["holder"] == "Anthropic"} == {"up_to"}


def test_a_connection_to_a_store_is_refused():
    vectors = {"provider": "s3vectors", "bucket": "embeddings", "index": "chats"}
    with MemoryWorld(connections={"vectors": vectors}) as world:
        plain = openai.OpenAI(api_key="test", base_url="http://127.0.0.1:9/v1")
        with pytest.raises(InvalidInput, match="s3vectors, which is no model provider"):
            chatpurge.tracked(plain, world.account(), connection="vectors")


@pytest.mark.parametrize("connection", COMPATIBLE)
def test_only_openais_client_goes_with_an_openai_connection_wherever_that_points(world, connection):
    """The receipt would list OpenAI's terms, and the eraser would call OpenAI's routes."""
    chat = world.account().create_chat(user="u1")
    with ProviderMock("bedrock") as mock:
        for client in (mock.runtime(), anthropic.Anthropic(api_key="test", base_url=mock.origin)):
            with pytest.raises(InvalidInput, match=f"'{connection}' is for openai"):
                chatpurge.tracked(client, chat, connection=connection)


def fetch_generated_file(mock, owner, response):
    text = {"type": "output_text", "annotations": [{"type": "file_path", "file_id": "file_made"}]}
    output = [{"type": "message", "content": [text]}]
    mock.fail(Answer(200, {"id": response, "background": True, "output": output}))
    with openai.OpenAI(api_key=mock.key, base_url=mock.base_url) as plain:
        chatpurge.tracked(plain, owner, connection="openai").responses.retrieve(response)


@pytest.mark.parametrize("late", [False, True])
def test_what_a_background_response_generated_is_its_owners_whoever_else_fetches_it(world, rig, late):
    mock, account = rig.mock(), world.account()
    first, reader = account.create_chat(user="u1"), account.create_chat(user="u2")
    account.track(connection="openai", remote_id="resp_a", model="gpt-5", chat_id=first.id)
    world.provider.copies |= {"resp_a", "file_made"}

    fetch_generated_file(mock, reader, "resp_a")
    assert None in {copy["lapses_at"] for copy in remaining(world, reader)}
    assert world.provider.copies == {"resp_a", "file_made"}

    if late:
        delete(world, first)
    fetch_generated_file(mock, first, "resp_a")
    delete(world, first)
    assert world.provider.copies == set()


def test_code_that_runs_in_a_container_that_the_call_names_goes_with_it_or_else_is_on_the_receipt(world, rig):
    mock, account = rig.mock(), world.account()
    first, second = account.create_chat(user="u1"), account.create_chat(user="u2")
    run_code(mock, first, "cntr_a")
    for chat in (first, second):
        run_code(mock, chat, "cntr_a", named="cntr_a")
    world.provider.copies.add("cntr_a")

    def holds_content(chat):
        return any(copy["what"] == "Container and its files" for copy in remaining(world, chat))

    assert (holds_content(second), world.provider.copies) == (True, {"cntr_a"})
    assert (holds_content(first), world.provider.copies) == (False, set())


def test_an_application_profile_is_placed_by_the_region_in_its_arn(world):
    chat = world.account().create_chat(user="u1")
    with ProviderMock("bedrock") as mock:
        profile = "arn:aws:bedrock:eu-west-1:123456789012:application-inference-profile/a1b2"
        converse(mock, chat, profile, "eu-west-1")
    places = {copy["place"] for copy in remaining(world, chat) if "profile" in copy["place"]}
    assert places == {
        "The AWS Region that processed the call; with an inference profile it can be outside Ireland"
    }
