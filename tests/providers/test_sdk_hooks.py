"""No call goes past a wrapper in silence: it refuses an SDK that lacks its hooks, and notes a WebSocket."""

import asyncio
from contextlib import suppress

import anthropic
import boto3
import openai
import pytest
from google import genai

from chatpurge import InvalidInput
from chatpurge.store.model_calls.calls import UNKNOWN
from chatpurge.store.model_calls.recording import tracked
from tests.provider_mock import KEYS, ProviderMock
from tests.providers.test_recording import Owner


@pytest.fixture
def mock():
    with ProviderMock() as mock:
        yield mock


CLIENTS = {
    "openai": lambda url: openai.OpenAI(api_key="key", base_url=url),
    "anthropic": lambda url: anthropic.Anthropic(api_key="key", base_url=url),
    "botocore": lambda url: boto3.client("bedrock-runtime", "ap-northeast-1", endpoint_url=url, **KEYS),
    "google-genai": lambda url: genai.Client(api_key="key", http_options={"base_url": url}),
}


@pytest.mark.parametrize(
    ("package", "hook"),
    [
        ("openai", "request"),
        ("openai", "_process_response"),
        ("anthropic", "middleware"),
        ("botocore", "_make_api_call"),
        *(("google-genai", hook) for hook in ("_request", "_async_request", "_upload_fd", "_httpx_client")),
    ],
)
def test_a_client_that_lacks_a_hook_is_refused(mock, monkeypatch, package, hook):
    client = CLIENTS[package](mock.origin)
    hooked = client._api_client if package == "google-genai" else client
    with monkeypatch.context() as patch:
        for holder in (hooked, *type(hooked).__mro__):
            if hook in vars(holder):
                patch.delattr(holder, hook)
        with pytest.raises(InvalidInput, match=f"this version of {package} cannot be tracked.*{hook}"):
            tracked(client, Owner(), connection="main")


def test_a_gemini_resource_that_would_go_past_the_wrapper_is_refused(mock):
    client = CLIENTS["google-genai"](mock.origin)
    del client._models._api_client
    with pytest.raises(InvalidInput, match="its Models has no _api_client"):
        tracked(client, Owner(), connection="main")


@pytest.mark.parametrize("way", ["responses", "realtime", "awaited", "gemini"])
def test_a_websocket_is_recorded_as_a_copy_under_unknown_terms(mock, way):
    owner = Owner()

    def track(client):
        return tracked(client, owner, connection="main")

    async def connect():
        if way == "gemini":
            socket = track(CLIENTS["google-genai"](mock.origin)).aio.live.connect(model="m")
        else:
            socket = track(openai.AsyncOpenAI(api_key="key", base_url=mock.base_url)).responses.connect()
        async with socket:
            pass

    # The mock refuses the handshake.
    with suppress(Exception):
        if way in ("awaited", "gemini"):
            asyncio.run(connect())
        else:
            getattr(track(CLIENTS["openai"](mock.base_url)), way).connect().enter()
    assert set(owner.copies) == {UNKNOWN}
