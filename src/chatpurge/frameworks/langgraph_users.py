"""Finding the user on whose behalf LangGraph calls a checkpointer."""

from collections.abc import Mapping
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config

# LangGraph's own keys in `configurable`. The package `langgraph-checkpoint` does not export them.
_RUNTIME = "__pregel_runtime"
_CHECKPOINTER = "__pregel_checkpointer"


def as_id(value: object) -> str | None:
    """An id as text, since apps also use numbers and UUIDs."""
    return None if value is None else str(value)


def setting(config: RunnableConfig, name: str) -> str | None:
    return as_id(_configurable(config).get(name))


def _configurable(config: RunnableConfig) -> Mapping[str, Any]:
    return config.get("configurable") or {}


def is_run(config: RunnableConfig) -> bool:
    """True inside `invoke` and `stream`, and false for `get_state` and the like."""
    return _RUNTIME in _configurable(config)


def may_follow_a_read(config: RunnableConfig) -> bool:
    """Whether LangGraph may have built this config itself, with no user, to read an ancestor or subgraph."""
    return not is_run(config) and bool(setting(config, "checkpoint_id") or checkpointer_of(config))


def checkpointer_of(config: RunnableConfig) -> object:
    return _configurable(config).get(_CHECKPOINTER)


def named_user(config: RunnableConfig) -> str | None:
    """The `user_id` of the config, or else of the run's context."""
    if (user := setting(config, "user_id")) is not None:
        return user
    context = getattr(_configurable(config).get(_RUNTIME), "context", None)
    return as_id(
        context.get("user_id") if isinstance(context, Mapping) else getattr(context, "user_id", None)
    )


def parent_config() -> RunnableConfig:
    """The config of the node that makes this call, if one does.

    A node that starts another thread passes nothing of its own config on, so the user has to come from here.
    """
    return var_child_runnable_config.get() or {}
