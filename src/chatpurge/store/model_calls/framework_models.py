"""Copies a framework's model with tracked clients in place of its own.

Only the models listed here are taken. Another may make clients as it goes, and then some of its
calls would be tracked and others silently not.
"""

import copy
from collections.abc import Callable
from typing import Any

from chatpurge.store.model_calls.sdk_classes import derives_from, require_hooks

# The attributes that hold a client, or one resource of a client.
_MODELS = {
    ("langchain_openai", "BaseChatOpenAI"): ("root_client", "client", "root_async_client", "async_client"),
    ("langchain_openai", "OpenAIEmbeddings"): ("client", "async_client"),
    ("langchain_aws", "ChatBedrockConverse"): ("client",),
    ("langchain_aws", "BedrockEmbeddings"): ("client",),
    ("strands", "BedrockModel"): ("client",),
    # What `bind_tools` gives.
    ("langchain_core", "RunnableBindingBase"): ("bound",),
}
NAMES = "ChatOpenAI, OpenAIEmbeddings, ChatBedrockConverse, BedrockEmbeddings and Strands' BedrockModel"


def wrap(model: Any, track: Callable[[Any], Any]) -> Any:
    """None if `model`, or any client in it, cannot be tracked. `track` answers likewise for one client."""
    names = next((names for origin, names in _MODELS.items() if derives_from(model, *origin)), None)
    if names is None:
        return None
    require_hooks(model, type(model).__module__.partition(".")[0], *names)
    clone = copy.copy(model)
    if derives_from(model, "strands"):
        # `update_config` changes it in place.
        clone.config = copy.copy(model.config)
    for name in names:
        # LangChain has no blocking client if the key comes from a coroutine.
        if (held := getattr(model, name)) is None:
            continue
        is_resource = derives_from(held, "openai", "SyncAPIResource", "AsyncAPIResource")
        client = track(held._client if is_resource else held)
        if client is None:
            return None
        setattr(clone, name, type(held)(client) if is_resource else client)
    return clone
