"""Returns a copy of a client or a framework's model that tracks its calls, without importing any SDK."""

import sys
from typing import Any, TypeVar

from chatpurge.core.errors import InvalidInput
from chatpurge.store.model_calls import (
    anthropic_client,
    bedrock_client,
    framework_models,
    gemini_client,
    openai_client,
)
from chatpurge.store.model_calls.recorder import Recorder, Tracker

Client = TypeVar("Client")

_SDKS = (openai_client, anthropic_client, bedrock_client, gemini_client)


def tracked(
    client: Client, owner: Tracker, *, connection: str, store: bool | None = None, **of_connection: Any
) -> Client:
    """Returns a tracked copy of `client`. `of_connection` has the other fields of `Recorder`."""
    recorder = Recorder(owner, connection, store, **of_connection)
    result: Client | None = _wrapped(client, recorder)
    if result is None:
        raise InvalidInput(
            "client must be a client of openai, anthropic, google-genai or boto3's bedrock-runtime, or one"
            f" of {framework_models.NAMES}, not {type(client).__name__}. Track a client or a model first,"
            " and build on the result"
        )
    if not hasattr(owner, "_track"):
        raise InvalidInput(f"owner must be a chat, a folder or an account, not {type(owner).__name__}")
    if store is not None and not isinstance(store, bool):
        raise InvalidInput("store must be True, False or None")
    if "litellm" in sys.modules and openai_client.accepts(client):
        from chatpurge.store.model_calls import litellm_calls

        litellm_calls.follow()
    return result


def _wrapped(client: Any, recorder: Recorder) -> Any:
    for sdk in _SDKS:
        if sdk.accepts(client):
            return sdk.wrap(client, recorder)
    return framework_models.wrap(client, lambda inner: _wrapped(inner, recorder))
