"""Wraps the `anthropic` clients, including those for Bedrock and Vertex AI.

The recorder is the innermost middleware. So it sees each attempt with the model that is really called, even
when another middleware falls back to a second model.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from chatpurge.connectors.hosts import bedrock_region_at, provider_at
from chatpurge.store.model_calls.anthropic_detection import AnthropicCall
from chatpurge.store.model_calls.recorder import Recorder, Watch
from chatpurge.store.model_calls.sdk_classes import derives_from, require_hooks, require_parameters


def accepts(client: object) -> bool:
    return derives_from(client, "anthropic", "BaseClient")


def wrap(client: Any, recorder: Recorder, **options: Any) -> Any:
    """Returns a tracked copy of the client.

    `options` go to the SDK's `copy`. The SDK's `with_options` and `with_middleware` also end up here.
    """
    require_hooks(client, "anthropic", "middleware")
    require_parameters(client, "anthropic", "copy", "middleware")
    ours = (_AsyncRecording if derives_from(client, "anthropic", "AsyncAPIClient") else _Recording)(recorder)
    others = [one for one in options.pop("middleware", client.middleware) or () if not isinstance(one, _Hook)]
    clone = ours.client = type(client).copy(client, middleware=[*others, ours], **options)
    recorder.require_provider(*_providers_called(clone))
    if derives_from(client, "anthropic", "BaseVertexClient") and not (
        clone.access_token or clone.credentials
    ):
        # The copy shares the original's token. Otherwise each chat's client would look up Google's default
        # credentials and fetch a new token.
        clone._ensure_access_token = client._ensure_access_token
    clone.copy = clone.with_options = partial(wrap, clone, recorder)
    return clone


def _providers_called(client: Any) -> tuple[str, ...]:
    if derives_from(client, "anthropic", "BaseBedrockClient", "BaseMantleClient"):
        return ("bedrock",)
    if derives_from(client, "anthropic", "BaseVertexClient"):
        return ("vertex",)
    called = provider_at(client.base_url.host)
    return (called,) if called else ("anthropic", "bedrock", "vertex")


@dataclass
class _Hook:
    recorder: Recorder
    client: Any = None

    def _begin(self, request: Any) -> Watch:
        # The provider is checked on every call, because the app can change `base_url` at any time.
        self.recorder.require_provider(*_providers_called(self.client))
        route = urlsplit(request.url).path.strip("/").removeprefix("v1/")
        body = request.json if isinstance(request.json, Mapping) else {}
        region = bedrock_region_at(self.client.base_url.host) or getattr(self.client, "aws_region", None)
        return self.recorder.watch(AnthropicCall(request.method.lower(), route, body), region)


class _Recording(_Hook):
    def __call__(self, request: Any, call_next: Any) -> Any:
        watch = self._begin(request)
        with watch.sending():
            response = call_next(request)
            watch.read(response.http_response, stream=request.stream)
            return response


class _AsyncRecording(_Hook):
    async def __call__(self, request: Any, call_next: Any) -> Any:
        watch = self._begin(request)
        async with watch.asending():
            response = await call_next(request)
            await watch.aread(response.http_response, stream=request.stream)
            return response
