"""Wraps the official `openai` client, by replacing `request` and `_process_response` on a copy.

`request` runs before the SDK signs the request, so the body can still be changed there. `_process_response`
runs after the SDK's retry loop and before its parsing. So a failure to record is never mistaken for a network
error and retried, and a response that fails to parse is still recorded.
"""

import copy
import inspect
from collections.abc import Mapping
from contextvars import ContextVar
from functools import cached_property, partial
from typing import Any
from urllib.parse import urlsplit

from chatpurge.connectors.hosts import bedrock_region_at, provider_at
from chatpurge.store.model_calls.calls import UNKNOWN, Call, Found
from chatpurge.store.model_calls.openai_detection import ACCEPTS_STORE, OpenAICall
from chatpurge.store.model_calls.recorder import Recorder, Watch
from chatpurge.store.model_calls.sdk_classes import derives_from, require_hooks, require_parameters

# Carries a call from `request` to `_process_response`; the SDK copies its options in between.
_current: ContextVar[Watch] = ContextVar("chatpurge_call")


def accepts(client: object) -> bool:
    return derives_from(client, "openai", "BaseClient")


def wrap(client: Any, recorder: Recorder) -> Any:
    require_hooks(client, "openai", "request", "copy", "_prepare_options")
    require_parameters(client, "openai", "_process_response", "response", "stream")
    # The SDK's own `copy` would look up AWS credentials anew, too slow to do for each request.
    clone = copy.copy(client)
    for name in list(vars(clone)):
        # Cached resources, such as `client.responses`, point back at the original.
        if isinstance(getattr(type(clone), name, None), cached_property):
            del vars(clone)[name]
    return _install(clone, recorder)


def recorder_of(client: object) -> Recorder | None:
    return vars(client).get("_chatpurge_recorder") if accepts(client) else None


def _install(client: Any, recorder: Recorder) -> Any:
    _require_same_provider(client, recorder)
    is_async = inspect.iscoroutinefunction(inspect.unwrap(type(client)._process_response))
    client.request = partial(_arequest if is_async else _request, client, recorder)
    client._process_response = partial(_aprocess if is_async else _process, client)
    client._prepare_options = partial(_aprepare if is_async else _prepare, client, recorder)
    client._chatpurge_recorder = recorder
    client.copy = client.with_options = partial(_copy, client, recorder)
    return client


def _copy(client: Any, recorder: Recorder, **options: Any) -> Any:
    return _install(type(client).copy(client, **options), recorder)


def _provider_called(client: Any) -> str | None:
    if getattr(getattr(client, "_provider_runtime", None), "name", None) == "bedrock":
        return "bedrock"
    return provider_at(client.base_url.host)


def _require_same_provider(client: Any, recorder: Recorder) -> None:
    if called := _provider_called(client):
        recorder.require_provider(called, speaks_openai=True)


def _begin(client: Any, recorder: Recorder, options: Any) -> Watch:
    # The provider is checked on every call, because the app can change `base_url` at any time.
    _require_same_provider(client, recorder)
    method, host = options.method.lower(), client.base_url.host
    route = urlsplit(options.url).path.removeprefix(client.base_url.path).strip("/")
    body: dict[str, Any] = {}
    if isinstance(options.json_data, Mapping):
        body = {**options.json_data, **(options.extra_json or {})}
        unset = not isinstance(body.get("store"), bool)
        if recorder.store is not None and unset and method == "post" and route in ACCEPTS_STORE:
            options.extra_json = {**(options.extra_json or {}), "store": recorder.store}
            body["store"] = recorder.store
    bedrock = _provider_called(client) == "bedrock" or host.startswith("bedrock-")
    return recorder.watch(OpenAICall(method, route, body, bedrock=bedrock), bedrock_region_at(host))


def _request(client: Any, recorder: Recorder, cast_to: Any, options: Any, **rest: Any) -> Any:
    watch = _begin(client, recorder, options)
    with watch.sending():
        token = _current.set(watch)
        try:
            return type(client).request(client, cast_to, options, **rest)
        finally:
            _current.reset(token)


async def _arequest(client: Any, recorder: Recorder, cast_to: Any, options: Any, **rest: Any) -> Any:
    watch = _begin(client, recorder, options)
    async with watch.asending():
        token = _current.set(watch)
        try:
            return await type(client).request(client, cast_to, options, **rest)
        finally:
            _current.reset(token)


def _unseen(options: Any) -> list[Found]:
    """Records a WebSocket as unknown. The SDK prepares it like a request, but we cannot see its traffic."""
    return [UNKNOWN] if options.url.startswith(("ws://", "wss://")) else []


def _prepare(client: Any, recorder: Recorder, options: Any) -> Any:
    recorder.watch(Call()).record(_unseen(options))
    return type(client)._prepare_options(client, options)


async def _aprepare(client: Any, recorder: Recorder, options: Any) -> Any:
    await recorder.watch(Call()).arecord(_unseen(options))
    return await type(client)._prepare_options(client, options)


def _process(client: Any, *, response: Any, **rest: Any) -> Any:
    _current.get().read(response, stream=rest["stream"])
    return type(client)._process_response(client, response=response, **rest)


async def _aprocess(client: Any, *, response: Any, **rest: Any) -> Any:
    await _current.get().aread(response, stream=rest["stream"])
    return await type(client)._process_response(client, response=response, **rest)
