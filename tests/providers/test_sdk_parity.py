"""Our requests are the ones that the providers' own SDKs send."""

import re

import anthropic
import openai
import pytest
from google import genai
from openai.providers import bedrock

from chatpurge.connectors.connections import AnthropicConnection, BedrockConnection, OpenAIConnection
from tests.providers.harness import AWS_KEYS

_MATTERS = re.compile(r"authorization|x-api-key|x-goog-api-key|api-revision|(openai|anthropic)-.*")


def essence(request):
    headers = {name.lower(): value for name, value in request.headers.items()}
    # The mock checks a signature itself. What is left is the key, date, Region and signing name.
    kept = {name: value.split(",")[0] for name, value in headers.items() if _MATTERS.fullmatch(name)}
    return request.method, request.path, kept


def assert_same_requests(rig, mock, kind, sdk_calls, remote_id="x", **state):
    def seen(act):
        mock.add(kind, "x", **state)
        if kind == "conversation":
            mock.add("item", "i", conversation="x")
        mock.requests.clear()
        act()
        return [essence(request) for request in mock.requests]

    theirs = seen(sdk_calls)
    assert theirs
    assert seen(lambda: rig.delete(kind, remote_id)) == theirs


def cancel_and_delete(resource):
    return resource.cancel("x"), resource.delete("x")


OPENAI_CALLS = {
    "response": lambda sdk: (
        sdk.responses.cancel("x"),
        sdk.responses.retrieve("x"),
        sdk.responses.delete("x"),
    ),
    "completion": lambda sdk: sdk.chat.completions.delete("x"),
    "file": lambda sdk: sdk.files.delete("x"),
    "vector_store": lambda sdk: sdk.vector_stores.delete("x"),
    "container": lambda sdk: sdk.containers.delete("x"),
    "batch": lambda sdk: (sdk.batches.cancel("x"), sdk.batches.retrieve("x")),
    "thread": lambda sdk: sdk.beta.threads.delete("x"),
    "agent_session": lambda sdk: sdk.beta.agents.sessions.delete("x"),
    "conversation": lambda sdk: (
        sdk.conversations.items.list("x", limit=100),
        sdk.conversations.items.delete("i", conversation_id="x"),
        sdk.conversations.items.list("x", limit=100),
        sdk.conversations.delete("x"),
    ),
}


@pytest.mark.filterwarnings("ignore::DeprecationWarning:tests")
@pytest.mark.parametrize("kind", OPENAI_CALLS)
def test_openai_requests_match_its_sdk(rig, kind):
    scope = {"organization": "org-1", "project": "proj_1"}
    mock = rig.start("openai", **scope)
    sdk = openai.OpenAI(api_key=mock.key, base_url=mock.base_url, **scope)
    assert_same_requests(
        rig, mock, kind, lambda: OPENAI_CALLS[kind](sdk), running=kind in ("response", "batch")
    )


def test_bedrock_runtime_requests_match_the_sdk(rig):
    mock = rig.start("bedrock")
    provider = bedrock(endpoint="runtime", region="ap-northeast-1", base_url=mock.base_url, **AWS_KEYS)
    assert_same_requests(
        rig, mock, "response", lambda: openai.OpenAI(provider=provider).responses.delete("x")
    )


def test_bedrock_mantle_requests_match_the_sdk(rig):
    mock = rig.start("bedrock", endpoint="mantle", project="proj_1")
    provider = bedrock(endpoint="mantle", region="ap-northeast-1", base_url=mock.base_url, **AWS_KEYS)
    sdk = openai.OpenAI(provider=provider, project="proj_1")
    assert_same_requests(rig, mock, "response", lambda: cancel_and_delete(sdk.responses), running=True)


def test_anthropic_requests_match_its_sdk(rig):
    mock = rig.start("anthropic", workspace="wrkspc_1")
    sdk = anthropic.Anthropic(api_key=mock.key, base_url=mock.base_url)
    scope = {"workspace_id": "wrkspc_1"}
    assert_same_requests(rig, mock, "file", lambda: sdk.files.delete("x", **scope))
    assert_same_requests(rig, mock, "session", lambda: sdk.beta.sessions.delete("x", **scope))
    assert_same_requests(rig, mock, "memory_store", lambda: sdk.beta.memory_stores.delete("x", **scope))
    batches = sdk.messages.batches
    assert_same_requests(
        rig,
        mock,
        "batch",
        lambda: (batches.cancel("x", **scope), mock.finish("x"), batches.delete("x", **scope)),
        running=True,
    )


def test_gemini_requests_match_its_sdk(rig):
    mock = rig.start("gemini")
    sdk = genai.Client(api_key=mock.key, vertexai=False, http_options={"base_url": mock.base_url})
    assert_same_requests(rig, mock, "file", lambda: sdk.files.delete(name="files/x"), remote_id="files/x")
    assert_same_requests(rig, mock, "interaction", lambda: cancel_and_delete(sdk.interactions), running=True)
    cache, batch, store = "cachedContents/x", "batches/x", "fileSearchStores/x"
    assert_same_requests(rig, mock, "cache", lambda: sdk.caches.delete(name=cache), remote_id=cache)
    assert_same_requests(
        rig,
        mock,
        "batch",
        lambda: (sdk.batches.cancel(name=batch), sdk.batches.delete(name=batch)),
        remote_id=batch,
        running=True,
    )
    assert_same_requests(
        rig,
        mock,
        "file_search_store",
        lambda: sdk.file_search_stores.delete(name=store, config={"force": True}),
        remote_id=store,
    )


def test_default_addresses_match_the_sdks(monkeypatch):
    for name in ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "AWS_BEDROCK_BASE_URL"):
        monkeypatch.delenv(name, raising=False)
    pairs = [
        (OpenAIConnection(secret="s").base_url, openai.OpenAI(api_key="k")),
        (AnthropicConnection(secret="s").base_url, anthropic.Anthropic(api_key="k")),
    ]
    for endpoint in ("runtime", "mantle"):
        place = {"endpoint": endpoint, "region": "ap-northeast-1"}
        pairs.append((BedrockConnection(**place).url, openai.OpenAI(provider=bedrock(**place, **AWS_KEYS))))
    assert [ours for ours, _ in pairs] == [str(sdk.base_url).rstrip("/") for _, sdk in pairs]
