"""The wrappers of boto3's, Anthropic's and Google's clients, against mocks that count what is stored."""

import asyncio
import gc
import inspect
import io
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest.mock import Mock

import anthropic
import boto3
import pytest
from botocore.exceptions import ClientError, ConnectionClosedError, ParamValidationError
from google import genai

from chatpurge import InvalidInput, NotRecorded
from chatpurge.store.model_calls.recording import tracked
from tests.model_routes import MESSAGE, message_events
from tests.provider_mock import KEYS, Answer, ProviderMock
from tests.providers.test_recording import SEEN, UNKNOWN, Owner

CONVERSE = {"modelId": "m", "messages": [{"role": "user", "content": [{"text": "hi"}]}]}
ASK = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "hi"}]}
GENERATE = {"model": "m", "contents": "hi"}


@pytest.fixture
def owner():
    return Owner()


@pytest.fixture
def track(owner):
    return lambda client, **options: tracked(client, owner, connection="main", **options)


@pytest.fixture
def aws():
    with ProviderMock("bedrock") as mock:
        yield mock


@pytest.fixture
def claude():
    with ProviderMock("anthropic") as mock:
        yield mock


@pytest.fixture
def google():
    with ProviderMock("gemini") as mock:
        yield mock


def anthropic_at(mock, kind=anthropic.Anthropic, **options):
    return kind(api_key=mock.key, base_url=mock.base_url, **options)


def genai_at(mock, **options):
    return genai.Client(
        api_key=mock.key, http_options={"base_url": mock.origin, "api_version": "v1"}, **options
    )


def assert_all_is_recorded_and_can_be_deleted(rig, mock, owner, count):
    stored = [(kind, remote_id) for kind, remote_id, _ in owner.copies if remote_id]
    assert len(stored) == len(mock.stored()) == count
    for remote_id in mock.stored():
        mock.finish(remote_id)
    rig.connect(main=mock.connection(**({"version": "v1"} if mock.provider == "gemini" else {})))
    assert {rig.delete(*copy).outcome for copy in stored} == {"deleted"}
    assert mock.stored() == set()


# boto3

BEDROCK_WAYS = {
    "converse": lambda c: c.converse(**CONVERSE)["output"],
    "converse_stream": lambda c: list(c.converse_stream(**CONVERSE)["stream"]),
    "invoke_model": lambda c: c.invoke_model(modelId="m", body="{}")["body"].read(),
    "invoke stream": lambda c: list(c.invoke_model_with_response_stream(modelId="m", body="{}")["body"]),
}


def test_each_bedrock_call_records_its_model_and_the_original_records_nothing(aws, owner, track):
    plain = aws.runtime()
    client = track(plain)
    for way in BEDROCK_WAYS.values():
        assert "Hello" in str(way(client))
        way(plain)
    client.converse_stream(**CONVERSE)["stream"].close()
    assert owner.copies == [SEEN] * 5
    assert type(client) is type(plain)


def test_a_bedrock_call_that_fails_is_recorded_unless_it_was_never_sent(aws, owner, track):
    client = track(aws.runtime())
    with pytest.raises(ParamValidationError):
        client.converse(modelId="m", messages="wrong")
    assert owner.copies == []
    aws.fail(400, "drop")
    for error in (ClientError, ConnectionClosedError):
        with pytest.raises(error):
            client.converse(**CONVERSE)
    assert owner.copies == [SEEN, SEEN]


def test_an_async_invocation_and_a_guardrail_are_recorded_and_a_listing_is_not(aws, owner, track):
    client, output = track(aws.runtime()), {"s3OutputDataConfig": {"s3Uri": "s3://videos"}}
    client.start_async_invoke(modelId="m", modelInput={}, outputDataConfig=output)
    aws.fail(Answer(200, {}), times=2)
    client.apply_guardrail(guardrailIdentifier="g", guardrailVersion="1", source="INPUT", content=[])
    list(client.get_paginator("list_async_invokes").paginate())
    assert owner.copies == [("async_invoke", *aws.stored(), "m"), UNKNOWN]


def test_another_aws_client_is_refused(aws, track):
    with pytest.raises(InvalidInput, match=r"bedrock-runtime.*not STS"):
        track(boto3.Session(**KEYS).client("sts", "us-east-1", endpoint_url=aws.origin))


# anthropic


def streamed_text(client):
    with client.messages.stream(**ASK) as stream:
        return stream.get_final_text()


ANTHROPIC_WAYS = [
    lambda c: c.messages.create(**ASK).content[0].text,
    lambda c: c.beta.messages.create(**ASK).content[0].text,
    lambda c: c.messages.with_raw_response.create(**ASK).parse().content[0].text,
    lambda c: c.with_options(timeout=9).copy().messages.create(**ASK).content[0].text,
    lambda c: c.messages.create(**ASK, stream=True).close() or "Hello",
    streamed_text,
]
AWS_LOGIN = {"aws_access_key": "testing", "aws_secret_key": "testing", "aws_region": "ap-northeast-1"}
PLATFORMS = {
    "Anthropic": {"api_key": "test-key"},
    "AnthropicBedrock": AWS_LOGIN,
    "AnthropicBedrockMantle": AWS_LOGIN,
    "AnthropicVertex": {"access_token": "test", "project_id": "p", "region": "us-east5"},
}


@pytest.mark.parametrize("name", PLATFORMS)
def test_each_anthropic_call_records_its_model_and_the_original_records_nothing(aws, owner, track, name):
    plain = getattr(anthropic, name)(base_url=aws.origin, **PLATFORMS[name])
    client = track(plain)
    for way in ANTHROPIC_WAYS:
        assert way(client) == way(plain) == "Hello"
    assert owner.copies == [SEEN] * len(ANTHROPIC_WAYS)


@pytest.mark.parametrize("name", PLATFORMS)
def test_async_anthropic_calls_are_recorded_off_the_event_loop(aws, owner, track, name):
    async def main():
        async with getattr(anthropic, f"Async{name}")(base_url=aws.origin, **PLATFORMS[name]) as plain:
            client = track(plain)
            await client.messages.create(**ASK)
            await plain.messages.create(**ASK)
            async with client.messages.stream(**ASK) as stream:
                return await stream.get_final_text()

    assert asyncio.run(main()) == "Hello"
    assert owner.copies == [SEEN, SEEN]
    assert threading.current_thread() not in owner.threads


@pytest.mark.parametrize("kind", [anthropic.AnthropicVertex, anthropic.AsyncAnthropicVertex])
def test_googles_default_credentials_are_loaded_once_and_not_for_each_chat(aws, track, monkeypatch, kind):
    load = Mock(return_value=(SimpleNamespace(expired=False, token="default"), "p"))
    monkeypatch.setattr(f"{kind.__module__}.load_auth", load)
    plain = kind(base_url=aws.origin, project_id="p", region="us-east5")

    async def main():
        for client in (track(plain), track(track(plain)), track(plain).with_options(access_token="own")):
            if inspect.isawaitable(answer := client.messages.create(**ASK)):
                await answer

    asyncio.run(main())
    tokens = [request.headers["authorization"] for request in aws.requests]
    assert (load.call_count, tokens) == (1, ["Bearer default", "Bearer default", "Bearer own"])


def test_all_that_anthropic_stores_is_recorded_and_can_be_deleted(rig, claude, owner, track):
    client = track(anthropic_at(claude))
    client.beta.files.upload(file=("a.csv", b"1"))
    requests = [{"custom_id": model, "params": {**ASK, "model": model}} for model in ("m", "other")]
    client.messages.batches.create(requests=iter(requests))
    client.beta.sessions.create(agent="agent_1", environment_id="env_1")
    client.beta.memory_stores.create(name="notes")
    assert owner.copies[1:3] == [("batch", "msgbatch_2", "m"), ("response", None, "other")]
    assert_all_is_recorded_and_can_be_deleted(rig, claude, owner, 4)


@pytest.mark.parametrize("stream", [False, True])
def test_a_file_that_claudes_code_makes_is_recorded_and_one_that_it_was_given_is_not(
    claude, owner, track, stream
):
    files = [{"type": "bash_code_execution_output", "file_id": name} for name in ("file_given", "file_made")]
    result = {"type": "bash_code_execution_result", "content": files}
    block = {"type": "bash_code_execution_tool_result", "content": result}
    container = {"container": {"id": "container_1"}}
    events = [*message_events([block]), {"type": "message_delta", "delta": container, "usage": {}}]
    claude.fail(Answer(200, events if stream else {**MESSAGE, **container, "content": [block]}))
    upload = {"role": "user", "content": [{"type": "container_upload", "file_id": "file_given"}]}
    ask = {
        **ASK,
        "messages": [upload],
        "tools": [{"type": "code_execution_20250825", "name": "code_execution"}],
    }
    list(track(anthropic_at(claude)).messages.create(**ask, stream=stream))
    assert set(owner.copies) == {SEEN, UNKNOWN, ("file", "file_made", "m")}


def test_code_whose_files_anthropic_shows_only_to_the_reader_is_recorded_as_unknown(claude, owner, track):
    ask = {**ASK, "tools": [{"type": "code_execution_20250825", "name": "code_execution"}]}
    claude.fail(Answer(200, message_events([])))
    track(anthropic_at(claude)).messages.create(**ask, stream=True).close()
    assert set(owner.copies) == {SEEN, UNKNOWN}

    owner.copies.clear()
    batch = track(anthropic_at(claude)).messages.batches.create(requests=[{"custom_id": "1", "params": ask}])
    assert set(owner.copies) == {("batch", batch.id, "m"), UNKNOWN}


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda c: c.messages.count_tokens(model="m", messages=[]), [SEEN]),
        (lambda c: c.beta.messages.create(**ASK, thread={"type": "create"}), [SEEN, UNKNOWN]),
        (lambda c: c.beta.messages.create(**ASK, fallbacks="default"), [SEEN, UNKNOWN]),
        (
            lambda c: c.beta.messages.create(**ASK, fallbacks=[{"model": "n"}]),
            [SEEN, ("response", None, "n")],
        ),
        (lambda c: c.beta.sessions.events.send("sesn_a", events=[]), [("session", None, None)]),
        (lambda c: c.post("/v1/new", body={"a": 1}, cast_to=object), [UNKNOWN]),
        (lambda c: c.messages.batches.cancel("msgbatch_a"), []),
        (lambda c: c.models.list(), []),
    ],
)
def test_anthropics_other_calls(claude, owner, track, call, expected):
    claude.fail(Answer(200, {**MESSAGE, "data": []}))
    call(track(anthropic_at(claude)))
    assert owner.copies == expected


def test_the_model_that_a_middleware_puts_in_is_the_one_recorded(claude, owner, track):
    def reroute(request, call_next):
        return call_next(request.copy(body={**request.json, "model": "other"}))

    track(anthropic_at(claude, middleware=[reroute])).messages.create(**ASK)
    track(anthropic_at(claude)).with_middleware(reroute).messages.create(**ASK)
    assert owner.copies == [("response", None, "other")] * 2


# google-genai


def test_each_gemini_call_records_its_model_and_the_original_records_nothing(google, owner, track):
    plain = genai_at(google)
    for client in (track(plain), plain):
        assert client.models.generate_content(**GENERATE).text == "Hello"
        assert next(client.models.generate_content_stream(**GENERATE)).text == "Hello"
        assert client.chats.create(model="models/m").send_message("hi").text == "Hello"
    assert owner.copies == [SEEN] * 3


def test_a_vertex_call_records_its_model(google, owner, track):
    track(genai_at(google, vertexai=True), store=False).models.generate_content(**GENERATE)
    assert owner.copies == [SEEN]
    assert "store" not in google.requests[0].json


def gemini_creations(client):
    return [
        lambda: client.files.upload(file=io.BytesIO(b"1"), config={"mime_type": "text/csv"}),
        lambda: client.caches.create(model="m", config={"contents": "hi"}),
        lambda: client.batches.create(model="m", src=[{"contents": "hi"}]),
        lambda: client.file_search_stores.create(),
        lambda: client.interactions.create(model="m", input="hi"),
        # It is never read.
        lambda: client.interactions.create(model="m", input="hi", stream=True),
    ]


@pytest.mark.parametrize("awaited", [False, True])
def test_all_that_gemini_stores_is_recorded_and_can_be_deleted(rig, google, owner, track, awaited):
    plain = genai_at(google)
    google.objects.pop(plain.interactions.create(model="m", input="hi").id)

    async def main():
        for create in gemini_creations(track(plain).aio):
            last = await create()
        assert [event.event_type async for event in last] == ["interaction.created"]
        await plain.aio.aclose()

    if awaited:
        asyncio.run(main())
    else:
        for create in gemini_creations(track(plain)):
            create()
    assert [model for _, _, model in owner.copies] == [None, "m", "m", None, "m", "m"]
    assert_all_is_recorded_and_can_be_deleted(rig, google, owner, 6)


def test_an_async_gemini_client_may_be_given_by_itself(google, owner, track):
    async def main(plain):
        async with plain.aio:
            client = track(plain.aio)
            await client.models.generate_content(**GENERATE)
            return [chunk.text async for chunk in await client.models.generate_content_stream(**GENERATE)]

    assert asyncio.run(main(genai_at(google))) == ["Hello", "Hello"]
    assert owner.copies == [SEEN, SEEN]


def test_store_false_is_a_default_for_gemini_too(google, owner, track):
    client = track(genai_at(google), store=False)
    client.models.generate_content(**GENERATE)
    client.interactions.create(model="m", input="hi")
    kept = client.interactions.create(model="m", input="hi", store=True)
    assert [request.json["store"] for request in google.requests] == [False, False, True]
    assert google.stored() == {kept.id}
    assert owner.copies == [SEEN, ("interaction", None, "m"), ("interaction", kept.id, "m")]


def test_geminis_other_calls(google, owner, track):
    client = track(genai_at(google))
    client.file_search_stores.upload_to_file_search_store(
        file_search_store_name="fileSearchStores/a", file=io.BytesIO(b"1"), config={"mime_type": "text/csv"}
    )
    google.fail(Answer(200, {"name": "someone-elses"}), times=None)
    client._api_client.request("post", "models/m:somethingNew", {"prompt": "hi"})
    client.batches.cancel(name="batches/a")
    client.files.list()
    assert owner.copies == [("file_search_store", None, None), SEEN, UNKNOWN]


def test_the_results_file_of_a_gemini_batch_is_recorded_as_unknown(google, owner, track):
    google.fail(Answer(200, {"name": "batches/b1"}))
    track(genai_at(google)).batches.create(model="m", src="files/input")
    assert owner.copies == [("batch", "batches/b1", "m"), UNKNOWN]


def test_neither_gemini_client_closes_the_others_connections_when_it_is_collected(google, owner, track):
    plain = genai_at(google)
    track(plain).interactions.create(model="m", input="hi")
    only_tracked = track(genai_at(google))
    gc.collect()
    for client in (plain, only_tracked):
        assert client.models.generate_content(**GENERATE).text == "Hello"


# All of them

SDKS = {
    "boto3": ("bedrock", ProviderMock.runtime, lambda c, model: c.converse(**{**CONVERSE, "modelId": model})),
    "anthropic": ("anthropic", anthropic_at, lambda c, model: c.messages.create(**{**ASK, "model": model})),
    "gemini": ("gemini", genai_at, lambda c, model: c.models.generate_content(model=model, contents="hi")),
    "interactions": ("gemini", genai_at, lambda c, model: c.interactions.create(model=model, input="hi")),
}


@pytest.fixture(params=SDKS)
def sdk(request):
    provider, connect, call = SDKS[request.param]
    with ProviderMock(provider) as mock:
        yield mock, connect(mock), call


def test_threads_that_share_a_client_keep_their_chats_apart(sdk):
    mock, plain, call = sdk
    owners = {f"model-{n}": Owner() for n in range(4)}
    all_sent, handle = threading.Barrier(len(owners)), mock._handle
    # No call is answered before every one is under way.
    mock._handle = lambda request: (all_sent.wait(60), handle(request))[1]
    with ThreadPoolExecutor(len(owners)) as pool:
        list(pool.map(lambda model: call(tracked(plain, owners[model], connection="main"), model), owners))
    assert {name: [model for _, _, model in own.copies] for name, own in owners.items()} == {
        name: [name] for name in owners
    }


def test_a_wrapper_of_a_wrapper_has_only_its_own_owner(sdk, owner, track):
    (_, plain, call), other = sdk, Owner()
    call(tracked(track(plain), other, connection="main"), "m")
    assert (owner.copies, len(other.copies)) == ([], 1)


def test_nothing_keeps_a_chat_once_its_tracked_client_is_dropped(sdk):
    (_, plain, call), owner = sdk, Owner()
    call(tracked(plain, owner, connection="main"), "m")
    owner = weakref.ref(owner)
    # A finalizer of Google's lets go in the first collection.
    gc.collect()
    gc.collect()
    assert owner() is None


def test_a_refused_call_is_recorded(sdk, owner, track):
    mock, plain, call = sdk
    mock.fail(400)
    with pytest.raises(Exception, match="400"):
        call(track(plain), "m")
    assert [copy[1:] for copy in owner.copies] == [(None, "m")]


def test_a_failure_to_record_is_raised_and_nothing_is_sent_again(sdk, owner, track):
    mock, plain, call = sdk
    owner.failing = ("response", "interaction")
    with pytest.raises(NotRecorded) as failure:
        call(track(plain), "m")
    assert [copy[1:] for copy in failure.value.copies] == [(min(mock.stored(), default=None), "m")]
    assert len(mock.requests) == 1


def test_a_connection_of_another_provider_is_refused(sdk, track):
    with pytest.raises(InvalidInput, match=r"client calls .*'main' is for openai"):
        track(sdk[1], provider="openai")
