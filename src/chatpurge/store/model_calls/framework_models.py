"""Copies a framework's model with tracked clients in place of its own.

Only the models listed here are accepted. Another model might create new clients later, and their calls would
silently go untracked.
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
    # LangChain's `bind_tools` returns this wrapper around a model.
    ("langchain_core", "RunnableBindingBase"): ("bound",),
}
NAMES = "ChatOpenAI, OpenAIEmbeddings, ChatBedrockConverse, BedrockEmbeddings and Strands' BedrockModel"


def wrap(model: Any, track: Callable[[Any], Any]) -> Any:
    """Returns a tracked copy, or None if `model` or any client in it cannot be tracked.

    `track` does the same for one client.
    """
    names = next((names for origin, names in _MODELS.items() if derives_from(model, *origin)), None)
    if names is None:
        return None
    require_hooks(model, type(model).__module__.partition(".")[0], *names)
    clone = copy.copy(model)
    if derives_from(model, "strands"):
        # Strands' `update_config` changes the config in place, so the copy needs its own.
        clone.config = copy.copy(model.config)
    for name in names:
        # A LangChain model has no synchronous client if its API key comes from a coroutine.
        if (held := getattr(model, name)) is None:
            continue
        is_resource = derives_from(held, "openai", "SyncAPIResource", "AsyncAPIResource")
        client = track(held._client if is_resource else held)
        if client is None:
            return None
        setattr(clone, name, type(held)(client) if is_resource else client)
    return clone
