"""Tracks LiteLLM's calls to the Responses API, for which it accepts a tracked client and then ignores it.

`_EveryCall` is a process-wide callback that sees which client a call was given. It adds a `_OneCall` callback
to that call, which reads the request and the response. LiteLLM swallows exceptions from `_OneCall`, so
`_EveryCall` records that the model sees the content before anything is sent.
"""

import json
import logging
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

import litellm
from litellm.integrations.custom_logger import CustomLogger
from litellm.responses.utils import ResponsesAPIRequestUtils as Ids

from chatpurge.connectors.hosts import bedrock_region_at, provider_at
from chatpurge.store.model_calls.calls import Call, field, seen_by
from chatpurge.store.model_calls.openai_client import recorder_of
from chatpurge.store.model_calls.openai_detection import OpenAICall
from chatpurge.store.model_calls.recorder import NotRecorded, Recorder, Watch
from chatpurge.store.model_calls.sdk_classes import require_hooks, untrackable

# LiteLLM sends some completions to the Responses API. An async completion no longer has its client at that
# point, so it is caught earlier, as `acompletion`.
_FOLLOWED = ("responses", "aresponses", "acompletion")

_logger = logging.getLogger(__name__)


def follow() -> None:
    """Registers the callback. It runs for each tracked client, as an app may replace `litellm.callbacks`."""
    require_hooks(
        CustomLogger(),
        "litellm",
        "async_pre_call_deployment_hook",
        "async_post_call_streaming_deployment_hook",
        "log_pre_api_call",
        "log_post_api_call",
    )
    if _EVERY_CALL not in litellm.callbacks:
        litellm.callbacks.append(_EVERY_CALL)


class _EveryCall(CustomLogger):  # type: ignore[misc]
    async def async_pre_call_deployment_hook(self, kwargs: dict[str, Any], call_type: Any) -> Any:
        recorder = recorder_of(kwargs.get("client"))
        if recorder is None or getattr(call_type, "value", None) not in _FOLLOWED:
            return None
        if (log := kwargs.get("litellm_logging_obj")) is None:
            raise untrackable("litellm", "its callbacks are not given the log of a call")
        model, provider, _, _ = litellm.get_llm_provider(kwargs["model"], kwargs.get("custom_llm_provider"))
        if provider == "openai":
            # LiteLLM also reports `openai` for any OpenAI-compatible endpoint, so the host decides.
            provider = provider_at(urlsplit(kwargs.get("api_base") or "").hostname or "")
        if provider is not None:
            recorder.require_provider("bedrock" if "bedrock" in provider else provider, speaks_openai=True)
        await recorder.watch(Call()).arecord([seen_by(model)])
        # A retry runs this hook again with the same log object, so the earlier callback is replaced.
        others = [one for one in log.dynamic_input_callbacks or () if not isinstance(one, _OneCall)]
        log.dynamic_input_callbacks = [*others, _OneCall(recorder)]
        if recorder.store is not None and not isinstance(kwargs.get("store"), bool):
            return kwargs | {"store": recorder.store}
        return None

    async def async_post_call_streaming_deployment_hook(
        self, request_data: Mapping[str, Any], response_chunk: Any, call_type: Any
    ) -> None:
        log = field(request_data, "litellm_params", "litellm_logging_obj")
        for callback in getattr(log, "dynamic_input_callbacks", None) or ():
            if isinstance(callback, _OneCall):
                await callback.read_event(response_chunk)


class _OneCall(CustomLogger):  # type: ignore[misc]
    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = recorder
        self._watch: Watch | None = None

    def log_pre_api_call(self, model: str, messages: object, kwargs: Mapping[str, Any]) -> None:
        request = kwargs["additional_args"]
        url = urlsplit(str(request.get("api_base")))
        # A chat completion is sent by the tracked client itself.
        if url.path.endswith("/responses"):
            host = url.hostname or ""
            call = OpenAICall("post", "responses", request["complete_input_dict"], bedrock=False)
            self._watch = self._recorder.watch(call, bedrock_region_at(host))

    def log_post_api_call(self, kwargs: Mapping[str, Any], **_: object) -> None:
        if self._watch is not None:
            try:
                found = self._watch.call.read_document(kwargs["original_response"])
                self._watch.record(found + self._watch.call.exposure())
            except NotRecorded as failure:
                _report(failure)

    async def read_event(self, event: Any) -> None:
        if self._watch is not None and not str(field(vars(event), "type")).lower().endswith("delta"):
            document = _with_the_providers_ids(event.model_dump(mode="json", warnings=False))
            try:
                found = self._watch.call.read_document(json.dumps(document))
                await self._watch.arecord(found + self._watch.call.exposure())
            except NotRecorded as failure:
                _report(failure)


def _with_the_providers_ids(node: Any, name: str = "") -> Any:
    """Restores the provider's ids in a stream event. LiteLLM encodes each with the provider's name."""
    if isinstance(node, dict):
        return {key: _with_the_providers_ids(value, key) for key, value in node.items()}
    if isinstance(node, list):
        return [_with_the_providers_ids(one) for one in node]
    if isinstance(node, str) and name == "id":
        return Ids.decode_previous_response_id_to_original_previous_response_id(node)
    if isinstance(node, str) and name == "container_id":
        return Ids.decode_container_id_to_original(node)
    return node


def _report(failure: NotRecorded) -> None:
    _logger.error("%s. Pass each of these to account.track: %s", failure, failure.copies)


_EVERY_CALL = _EveryCall()
