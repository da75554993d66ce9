import asyncio
import subprocess
import sys
import threading

import httpx2
import openai
import pytest
from openai.providers import bedrock
from pydantic import BaseModel, ValidationError

from chatpurge.connectors.generated_copies import LISTED
from chatpurge.core.errors import InvalidInput
from chatpurge.store.model_calls.openai_detection import OpenAICall
from chatpurge.store.model_calls.recorder import NotRecorded
from chatpurge.store.model_calls.recording import tracked
from tests.provider_mock import Answer
from tests.providers.harness import AWS_KEYS

ASK = {"model": "m", "input": "private words"}
CHAT = {"model": "m", "messages": [{"role": "user", "content": "hi"}]}
INTERPRETER = [{"type": "code_interpreter", "container": {"type": "auto"}}]
RESPONSE, SEEN = ("response", "resp_1", "m"), ("response", None, "m")


class Owner:
    def __init__(self):
        self.copies, self.threads, self.failing = [], set(), ()

    def _track(self, *, connection, kind, remote_id, model):
        assert connection == "main"
        if kind in self.failing:
            # The very error that the SDK would answer with a second POST.
            raise httpx2.ConnectError("the ledger is down")
        self.threads.add(threading.current_thread())
        self.copies.append((kind, remote_id, model))

    @property
    def ids(self):
        return {remote_id for _, remote_id, _ in self.copies}


@pytest.fixture
def mock(rig):
    return rig.mock()


@pytest.fixture
def owner():
    return Owner()


@pytest.fixture
def plain(mock):
    with openai.OpenAI(api_key=mock.key, base_url=mock.base_url, timeout=10) as client:
        yield client


@pytest.fixture
def client(plain, owner):
    return tracked(plain, owner, connection="main")


@pytest.fixture
def run_async(mock, owner):
    async def main(act, **options):
        async with openai.AsyncOpenAI(api_key=mock.key, base_url=mock.base_url, timeout=10) as plain:
            return await act(tracked(plain, owner, connection="main", **options))

    return lambda act, **options: asyncio.run(main(act, **options))


def within(manager, act):
    with manager as entered:
        return act(entered)


WAYS = {
    "create": lambda c: c.responses.create(**ASK).output_text,
    "parse": lambda c: c.responses.parse(**ASK).output_text,
    "beta": lambda c: c.beta.responses.create(**ASK).output[0].content[0].text,
    "stream=True": lambda c: list(c.responses.create(**ASK, stream=True))[-1].response.output_text,
    "stream": lambda c: within(c.responses.stream(**ASK), lambda s: s.get_final_response().output_text),
    "raw": lambda c: c.with_raw_response.responses.create(**ASK).parse().output_text,
    "raw stream": lambda c: list(c.responses.with_raw_response.create(**ASK, stream=True).parse())[-2].delta,
    "streaming": lambda c: within(
        c.responses.with_streaming_response.create(**ASK), lambda r: r.parse().output_text
    ),
    "lines": lambda c: within(
        c.responses.with_streaming_response.create(**ASK, stream=True), lambda r: "".join(r.iter_lines())
    ),
    "with_options": lambda c: c.with_options(timeout=5).copy().responses.create(**ASK).output_text,
}


@pytest.mark.parametrize("way", WAYS)
def test_a_response_is_recorded_once_however_it_is_asked_for(client, owner, way):
    assert "Hello" in WAYS[way](client)
    assert owner.copies == [RESPONSE]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_every_kind_that_a_client_creates_is_recorded_and_can_be_deleted(rig, mock, client, owner):
    client.chat.completions.create(**CHAT)
    within(client.chat.completions.stream(**CHAT), list)
    client.responses.create(**ASK, conversation=client.conversations.create().id, tools=INTERPRETER)
    list(client.responses.create(**ASK, tools=INTERPRETER, stream=True))
    client.files.create(file=("a.csv", b"1"), purpose="user_data")
    client.uploads.complete("upload_1", part_ids=["p"])
    client.vector_stores.create()
    client.containers.create(name="c")
    client.beta.threads.create()
    client.post("/agents/sessions", body={"agent": {"model": "m"}}, cast_to=object)
    owner.copies.remove(("conversation", None, None))
    assert owner.ids == mock.stored() - mock.stored("item")
    assert len(owner.copies) == 15

    rig.connect(main=mock.connection())
    attempts = [rig.delete(kind, remote_id, state=LISTED) for kind, remote_id, _ in owner.copies]
    assert {one.outcome for one in attempts} == {"deleted"}
    assert mock.stored() == set()


def test_what_a_call_only_uses_or_reads_is_not_recorded(mock, plain, client, owner):
    foreign = plain.responses.create(**ASK, tools=INTERPRETER)
    shared = {mock.add("container", "cntr_shared"), mock.add("conversation", "conv_shared")} | mock.stored()
    tools = [
        {"type": "code_interpreter", "container": "cntr_shared"},
        {"type": "file_search", "vector_store_ids": ["vs_shared"]},
    ]
    client.responses.retrieve(foreign.id)
    client.responses.create(**ASK, tools=tools, conversation="conv_shared")
    assert owner.ids - {None} == mock.stored() - shared - mock.stored("item")
    # What its code wrote stays in that container, and its turn in that conversation.
    assert [kind for kind, remote_id, _ in owner.copies if remote_id is None] == ["container", "conversation"]


def test_what_a_background_response_generates_is_recorded_when_it_is_fetched(mock, client, owner):
    response = client.responses.create(**ASK, tools=INTERPRETER, background=True)
    assert owner.copies == [RESPONSE]
    client.responses.retrieve(response.id)
    assert owner.ids == mock.stored()


def test_the_original_is_untouched_and_each_wrapper_has_its_own_owner(plain, owner):
    plain.responses.create(**ASK)
    first, other = tracked(plain, owner, connection="main"), Owner()
    second = tracked(first, other, connection="main")
    for each in (first, plain, second):
        each.responses.create(**ASK)
    assert (owner.ids, other.ids) == ({"resp_2"}, {"resp_4"})
    assert type(first) is openai.OpenAI
    assert first._client is plain._client


def test_a_stream_is_recorded_at_its_first_event_and_not_buffered(mock, client, owner):
    mock.streams_flow.clear()
    stream = client.responses.create(**ASK, stream=True)
    assert owner.copies == [RESPONSE]
    assert next(stream).type == "response.created"
    mock.streams_flow.set()
    assert [event.sequence_number for event in stream] == [1, 2, 3, 4]


def test_a_stream_closed_unread_is_recorded(mock, client, owner):
    mock.streams_flow.clear()
    stream = client.responses.create(**ASK, stream=True)
    stream.close()
    assert stream.response.is_closed
    assert owner.copies == [RESPONSE]


def test_a_compressed_stream_is_recorded(mock, client, owner):
    mock.gzip = True
    assert WAYS["stream"](client) == "Hello"
    assert owner.copies == [RESPONSE]


def test_events_may_be_cut_anywhere():
    stream = b': ping\r\n\r\ndata: {"response":\r\ndata: {"id": "resp_1"}}\r\n\r\n'
    for cut in range(len(stream)):
        call = OpenAICall("post", "responses", ASK, bedrock=False)
        assert call.read_events(stream[:cut]) + call.read_events(stream[cut:]) == [RESPONSE]


def test_a_broken_stream_raises_the_sdks_own_error(mock, client, owner):
    mock.fail("cut")
    stream = client.responses.create(**ASK, stream=True)
    with pytest.raises(openai.APIConnectionError):
        list(stream)
    assert owner.copies == [SEEN]


def test_an_answer_that_fails_to_parse_is_recorded(client, owner):
    class Verdict(BaseModel):
        score: int

    with pytest.raises(ValidationError):
        client.responses.parse(**ASK, text_format=Verdict)
    assert owner.copies == [RESPONSE]


def test_a_refused_call_and_an_embedding_record_that_a_model_saw_content(mock, client, owner):
    mock.fail(400)
    with pytest.raises(openai.BadRequestError):
        client.responses.create(**ASK)
    client.embeddings.create(**ASK)
    assert owner.copies == [SEEN, SEEN]


@pytest.mark.parametrize(
    ("default", "arguments", "stored"),
    [
        (None, {"store": False}, False),
        (False, {}, False),
        (False, {"store": None}, False),
        (False, {"stream": True}, False),
        (False, {"store": True}, True),
        (False, {"extra_body": {"store": True}}, True),
    ],
)
def test_store_false_is_a_default_that_a_call_can_override(mock, plain, owner, default, arguments, stored):
    list(tracked(plain, owner, connection="main", store=default).responses.create(**ASK, **arguments))
    assert mock.stored() == ({"resp_1"} if stored else set())
    assert owner.copies == [RESPONSE if stored else SEEN]


def test_bedrocks_signature_covers_the_injected_default(rig, owner):
    mock = rig.mock("bedrock")
    provider = bedrock(endpoint="runtime", region="ap-northeast-1", base_url=mock.base_url, **AWS_KEYS)
    plain = openai.OpenAI(provider=provider)
    tracked(plain, owner, connection="main", store=False).responses.create(**ASK)
    assert mock.stored() == set()
    client = tracked(plain, owner, connection="main")
    client.responses.create(**ASK, stream=True).close()
    client.chat.completions.create(**CHAT)
    assert owner.copies == [SEEN, ("response", "resp_2", "m"), ("completion", None, "m")]


@pytest.mark.parametrize("stream", [False, True])
def test_a_failure_to_record_is_raised_and_nothing_is_posted_again(mock, client, owner, stream):
    owner.failing = ("response",)
    with pytest.raises(NotRecorded, match="resp_1") as failure:
        client.responses.create(**ASK, stream=stream)
    assert failure.value.copies == (RESPONSE,)
    assert mock.calls() == ["POST /v1/responses"]


def test_a_failure_to_record_in_mid_stream_is_raised(client, owner):
    owner.failing = ("container",)
    stream = client.responses.create(**ASK, tools=INTERPRETER, stream=True)
    with pytest.raises(NotRecorded, match="cntr_2"):
        list(stream)
    assert stream.response.is_closed


def test_async_calls_are_recorded_off_the_event_loop(mock, owner, run_async):
    async def streamed(client):
        async with client.responses.stream(**ASK, tools=INTERPRETER) as stream:
            return await stream.get_final_response()

    async def act(client):
        return await asyncio.gather(
            client.responses.create(**ASK), streamed(client), streamed(client.with_options(timeout=5))
        )

    assert [response.output_text for response in run_async(act)] == ["Hello"] * 3
    assert owner.ids == mock.stored()
    assert len(owner.copies) == 7
    assert threading.current_thread() not in owner.threads


def test_an_async_stream_is_not_buffered_and_may_be_closed_unread(mock, owner, run_async):
    async def act(client):
        await (await client.responses.create(**ASK, stream=True)).close()
        async with await client.responses.create(**ASK, stream=True) as stream:
            return await anext(stream)

    mock.streams_flow.clear()
    assert run_async(act).type == "response.created"
    assert owner.ids == {"resp_1", "resp_2"}


def test_an_async_client_takes_the_default_and_hears_of_failures(mock, owner, run_async):
    run_async(lambda client: client.responses.create(**ASK), store=False)
    assert (mock.stored(), owner.copies) == (set(), [SEEN])
    owner.failing = ("response",)
    with pytest.raises(NotRecorded):
        run_async(lambda client: client.responses.create(**ASK, stream=True))
    assert len(mock.requests) == 2


def test_wrong_arguments_are_named(plain, owner):
    with pytest.raises(InvalidInput, match="client must"):
        tracked(owner, plain, connection="main")
    with pytest.raises(InvalidInput, match="owner must"):
        tracked(plain, "chat-1", connection="main")


def test_importing_chatpurge_imports_no_sdk_and_no_framework():
    code = "import sys; from chatpurge import tracked; print(*sys.modules)"
    imported = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "chatpurge.store.model_calls.gemini_client" in imported
    assert imported.isdisjoint({"openai", "anthropic", "google.genai", "langchain_core", "strands", "agents"})


def test_a_wrapper_of_a_wrapper_inherits_nothing_in_any_way_of_calling(mock, plain, owner):
    first, other = tracked(plain, owner, connection="main", store=False), Owner()
    first.responses.with_raw_response.create(**ASK)
    second = tracked(first, other, connection="main")
    for way in WAYS.values():
        way(second)
    assert (owner.copies, other.ids) == ([SEEN], mock.stored())
    assert len(other.ids) == len(WAYS)


UNKNOWN, FILE = ("response", None, None), ("a.png", b"1")
OTHER_ROUTES = {
    "images.edit": (lambda c: c.images.edit(image=FILE, prompt="p"), [UNKNOWN]),
    "images.edit with a model": (lambda c: c.images.edit(image=FILE, prompt="p", model="m"), [SEEN]),
    "moderations": (lambda c: c.moderations.create(input="p"), [UNKNOWN]),
    "responses.compact": (lambda c: c.responses.compact(**ASK), [SEEN]),
    "search": (lambda c: c.vector_stores.search("vs_a", query="p"), [("vector_store", None, None)]),
    "containers.files": (lambda c: c.containers.files.create("c_a", file=FILE), [("container", None, None)]),
    "items": (lambda c: c.conversations.items.create("conv_a", items=[]), [("conversation", None, None)]),
    "stores what we cannot delete": (lambda c: c.videos.create(prompt="p", model="m"), [SEEN, UNKNOWN]),
    "a route of the future": (lambda c: c.post("/new", content=b"p", cast_to=object), [UNKNOWN]),
    "cancel": (lambda c: c.responses.cancel("resp_a"), []),
    "delete": (lambda c: c.files.delete("file-a"), []),
    "list": (lambda c: c.models.list(), []),
}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("route", OTHER_ROUTES)
def test_every_call_that_sends_content_is_recorded_and_takes_nothing_over(mock, client, owner, route):
    call, expected = OTHER_ROUTES[route]
    mock.fail(Answer(200, {"id": "someone-elses", "data": []}))
    call(client)
    assert owner.copies == expected


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_thread_or_session_that_a_run_makes_is_recorded_and_not_the_run(mock, client, owner):
    threads, agent = client.beta.threads, {"model": "m"}
    mock.fail(Answer(200, {"id": "run_1", "thread_id": "thread_a", "model": "m"}))
    threads.create_and_run(assistant_id="asst_1")
    mock.fail(Answer(200, [{"type": "thread.created", "id": "thread_b"}]))
    threads.create_and_run(assistant_id="asst_1", stream=True).close()
    mock.fail(Answer(200, [{"type": "agent.session.created", "session": {"id": "sess_a", "agent": agent}}]))
    client.beta.agents.sessions.create(agent_id="a", environment={"type": "none"}, stream=True).close()
    assert owner.copies == [
        ("thread", "thread_a", "m"),
        ("thread", "thread_b", None),
        ("agent_session", "sess_a", "m"),
    ]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("given", "made"), [({"vector_stores": [{}]}, {"vs_a"}), ({"vector_store_ids": ["vs_a"]}, set())]
)
def test_a_threads_vector_store_is_recorded_only_if_the_thread_made_it(mock, client, owner, given, made):
    mock.fail(
        Answer(200, {"id": "thread_a", "tool_resources": {"file_search": {"vector_store_ids": ["vs_a"]}}})
    )
    client.beta.threads.create(tool_resources={"file_search": given})
    assert owner.ids == {"thread_a"} | made


def test_a_failure_to_record_names_all_that_the_call_left(mock, client, owner):
    owner.failing = ("response", "conversation")
    with pytest.raises(NotRecorded) as failure:
        client.responses.create(**ASK, conversation=mock.add("conversation"))
    assert failure.value.copies == (("response", "resp_2", "m"), ("conversation", None, None))
