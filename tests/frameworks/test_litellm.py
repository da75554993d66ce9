"""Whatever LiteLLM stores at OpenAI when it is given a tracked client is recorded, also if it ignores it."""

import asyncio
from importlib import import_module

import openai
import pytest

from chatpurge.store.model_calls.recording import tracked
from tests.provider_mock import ProviderMock
from tests.providers.test_recording import Owner

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pydantic")

RUNS_CODE = [{"type": "code_interpreter", "container": {"type": "auto"}}]


@pytest.fixture
def litellm(monkeypatch):
    module = import_module("litellm")
    monkeypatch.setattr(module, "callbacks", [])
    # Or it would keep a session of aiohttp for each test's event loop.
    monkeypatch.setattr(module, "disable_aiohttp_transport", True)
    return module


class Dating(ProviderMock):
    """LiteLLM requires a response's time of creation."""

    def _respond(self, document, body):
        document["created_at"] = 0
        return super()._respond(document, body)


@pytest.fixture
def mock():
    with Dating() as mock:
        yield mock


@pytest.fixture
def call(litellm, mock):
    def call(function, owner, *, store=None, of_connection=None, **request):
        make = openai.AsyncOpenAI if function.startswith("a") else openai.OpenAI
        client = make(api_key=mock.key, base_url=mock.base_url)
        if owner is not None:
            client = tracked(client, owner, connection="main", store=store, **(of_connection or {}))
        said = (
            {"input": "hi"} if "responses" in function else {"messages": [{"role": "user", "content": "hi"}]}
        )
        request = {"model": "openai/gpt-4o", "api_key": mock.key, "api_base": mock.base_url} | said | request

        async def awaited():
            answer = await getattr(litellm, function)(client=client, **request)
            return [one async for one in answer] if request.get("stream") else answer

        if function.startswith("a"):
            return asyncio.run(awaited())
        answer = getattr(litellm, function)(client=client, **request)
        return list(answer) if request.get("stream") else answer

    return call


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("function", "request_"),
    [
        ("responses", {"tools": RUNS_CODE}),
        ("aresponses", {"tools": RUNS_CODE}),
        ("completion", {}),
        ("acompletion", {}),
        # LiteLLM turns these into calls of the Responses API.
        ("completion", {"model": "openai/gpt-5-pro"}),
        ("acompletion", {"model": "openai/gpt-5-pro"}),
    ],
)
def test_what_is_stored_is_recorded_for_the_clients_owner_alone(call, mock, function, request_, stream):
    owner, other = Owner(), Owner()
    call(function, owner, stream=stream, **request_)
    stored = mock.stored()
    assert len(stored) == (3 if "tools" in request_ else 1)
    call(function, None, stream=stream, **request_)
    before = mock.stored()
    call(function, other, stream=stream, **request_)
    assert (owner.ids - {None}, other.ids - {None}) == (stored, mock.stored() - before)


@pytest.mark.parametrize("function", ["responses", "aresponses"])
def test_store_false_is_a_default_and_the_model_is_recorded(call, mock, function):
    owner = Owner()
    call(function, owner, store=False)
    assert (mock.stored(), set(owner.copies)) == (set(), {("response", None, "gpt-4o")})


@pytest.mark.parametrize("function", ["responses", "aresponses"])
def test_nothing_is_sent_if_it_could_not_be_recorded_or_deleted(call, mock, function):
    failing = Owner()
    failing.failing = ("response",)
    with pytest.raises(Exception, match="could not track"):
        call(function, failing)
    with pytest.raises(Exception, match="could never delete its copies"):
        call(function, Owner(), model="azure/gpt-4o", of_connection={"reaches": "openai"})
    assert mock.requests == []
