"""Wraps the `google-genai` client, for the Gemini API and Vertex AI.

All of the client's resources share one internal API client. The wrapper makes a proxy of that, called a view,
and rebuilds the resources on the view. Older resources, such as `models`, call its `_request`. Newer ones,
such as `interactions`, use its httpx clients directly, so those get views too.

The SDK closes its connections when a client is garbage-collected. So a view never closes anything, and it
holds a reference to the original.
"""

import json
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any
from urllib.parse import urlsplit

from chatpurge.connectors.hosts import provider_at
from chatpurge.store.model_calls.calls import UNKNOWN, Call, Found
from chatpurge.store.model_calls.gemini_detection import GeminiCall, GeminiUpload, accepts_store
from chatpurge.store.model_calls.recorder import Recorder, Watch
from chatpurge.store.model_calls.sdk_classes import derives_from, require_hooks, untrackable

_PACKAGE = "google-genai"
# What `_ApiView` replaces.
_HOOKS = (
    *("_request", "_async_request", "_upload_fd", "_async_upload_fd"),
    *("_httpx_client", "_async_httpx_client", "_websocket_base_url"),
)


def accepts(client: object) -> bool:
    return derives_from(client, "google.genai", "Client", "AsyncClient")


def wrap(client: Any, recorder: Recorder) -> Any:
    require_hooks(client, _PACKAGE, "_api_client")
    api = client._api_client
    api = api._original if isinstance(api, _View) else api
    require_hooks(api, _PACKAGE, *_HOOKS)
    called = "vertex" if api.vertexai else provider_at(urlsplit(api._http_options.base_url).hostname or "")
    recorder.require_provider(*([called] if called else ["gemini", "vertex"]))
    view = _ApiView.of(api, _recorder=recorder, _kept_alive=client)

    clone = object.__new__(type(client))
    for name, value in vars(client).items():
        if name == "_api_client":
            value = view
        elif derives_from(value, "google.genai._gaos"):
            # The SDK creates these resources again on first use.
            value = None
        elif hasattr(value, "_api_client"):
            value = type(value)(view)
        elif derives_from(value, "google.genai") and not derives_from(value, "pydantic"):
            # A resource that cannot be rebuilt would make untracked calls through the original client.
            raise untrackable(_PACKAGE, f"its {type(value).__name__} has no _api_client")
        vars(clone)[name] = value
    return clone


class _View:
    """A proxy that shares the original's attributes. It subclasses its type, since the SDK checks types."""

    _original: Any

    @classmethod
    def of(cls, original: object, **own: object) -> Any:
        bases: tuple[type, type] = (cls, type(original))
        view: Any = object.__new__(_mixed(*bases, ("_original", *own)))
        view.__dict__ = vars(original)
        for name, value in {"_original": original, **own}.items():
            setattr(view, name, value)
        return view

    def close(self) -> None:
        pass

    async def aclose(self) -> None:
        pass

    def __del__(self) -> None:
        pass


@cache
def _mixed(view: type, viewed: type, own: tuple[str, ...]) -> type:
    # The view's own attributes are slots, which keeps them out of the `__dict__` that it shares with the
    # original.
    return type(viewed.__name__, (view, viewed), {"__slots__": own})


class _ApiView(_View):
    _recorder: Recorder
    _kept_alive: object

    def _begin(self, method: str, url: str, body: object) -> tuple[Watch, dict[str, Any] | None]:
        """Starts watching a call. Also returns a new request body, if the default for `store` changes it."""
        method, path, store = method.lower(), urlsplit(url).path, self._recorder.store
        fields = dict(body) if isinstance(body, Mapping) else {}
        unset = store is not None and method == "post" and not isinstance(fields.get("store"), bool)
        changed = unset and accepts_store(path, vertex=bool(self._original.vertexai))
        if changed:
            fields["store"] = store
        return self._recorder.watch(GeminiCall(method, path, fields)), fields if changed else None

    def _request(self, http_request: Any, http_options: Any = None, stream: bool = False) -> Any:
        watch, body = self._begin(http_request.method, http_request.url, http_request.data)
        request = replace(http_request, data=body or http_request.data)
        with watch.sending():
            response = self._original._request(request, http_options, stream)
            watch.record(_read(watch, response))
            return response

    async def _async_request(self, http_request: Any, http_options: Any = None, stream: bool = False) -> Any:
        watch, body = self._begin(http_request.method, http_request.url, http_request.data)
        request = replace(http_request, data=body or http_request.data)
        async with watch.asending():
            response = await self._original._async_request(request, http_options, stream)
            await watch.arecord(_read(watch, response))
            return response

    def _upload_fd(self, *arguments: Any, **options: Any) -> Any:
        watch = self._recorder.watch(GeminiUpload())
        with watch.sending():
            response = self._original._upload_fd(*arguments, **options)
            watch.record(_read(watch, response))
            return response

    async def _async_upload_fd(self, *arguments: Any, **options: Any) -> Any:
        watch = self._recorder.watch(GeminiUpload())
        async with watch.asending():
            response = await self._original._async_upload_fd(*arguments, **options)
            await watch.arecord(_read(watch, response))
            return response

    def _websocket_base_url(self, *arguments: Any, **options: Any) -> Any:
        """Gemini Live calls this before it connects.

        We cannot see its traffic, so it is recorded as unknown.
        """
        self._recorder.watch(Call()).record([UNKNOWN])
        return self._original._websocket_base_url(*arguments, **options)

    @property
    def _httpx_client(self) -> Any:
        return _Http.of(self._original._httpx_client, _api=self)

    @property
    def _async_httpx_client(self) -> Any:
        http = self._original._async_httpx_client
        return http and _AsyncHttp.of(http, _api=self)


def _read(watch: Watch, response: Any) -> list[Found]:
    """Reads only the first chunk, since no call of the older resources both streams and stores a copy."""
    return watch.call.read_document(response.response_stream[0]) if watch.call.reads_body else []


class _HttpView(_View):
    _api: _ApiView

    def _begin(self, request: Any) -> tuple[Watch, Any]:
        is_json = request.headers.get("content-type", "").startswith("application/json")
        given = json.loads(request.read() or "{}") if is_json else None
        watch, body = self._api._begin(request.method, str(request.url), given)
        if body is None:
            return watch, request
        headers = {name: value for name, value in request.headers.items() if name != "content-length"}
        return watch, type(request)(
            request.method, request.url, headers=headers, json=body, extensions=request.extensions
        )


class _Http(_HttpView):
    def send(self, request: Any, *, stream: bool = False, **options: Any) -> Any:
        watch, request = self._begin(request)
        with watch.sending():
            response = self._original.send(request, stream=stream, **options)
            watch.read(response, stream=False)
            return response


class _AsyncHttp(_HttpView):
    async def send(self, request: Any, *, stream: bool = False, **options: Any) -> Any:
        watch, request = self._begin(request)
        async with watch.asending():
            response = await self._original.send(request, stream=stream, **options)
            await watch.aread(response, stream=False)
            return response
