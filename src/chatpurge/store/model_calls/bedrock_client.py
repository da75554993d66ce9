"""Wraps the `bedrock-runtime` clients of boto3 and aiobotocore.

Every operation goes through `_make_api_call`, once however often botocore retries. The wrapper is a second
client object with that one method replaced. botocore's event hooks would not work, because the copy shares
them with the original, so a hook could not tell which chat made a call.
"""

import inspect
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from botocore.exceptions import ParamValidationError

from chatpurge.store.model_calls.calls import UNKNOWN, Call, Found, StoredCopy, seen_by
from chatpurge.store.model_calls.recorder import Recorder
from chatpurge.store.model_calls.sdk_classes import derives_from, require_hooks

_STORES_NOTHING = (
    "Converse",
    "ConverseStream",
    "CountTokens",
    "InvokeModel",
    "InvokeModelWithBidirectionalStream",
    "InvokeModelWithResponseStream",
)


class BedrockCall(Call):
    def __init__(self, operation: str, parameters: Mapping[str, Any]) -> None:
        super().__init__(parameters.get("modelId"))
        if operation == "StartAsyncInvoke":
            self._kind, self._wants_id = "async_invoke", True
        elif operation in _STORES_NOTHING:
            self._exposed.append(seen_by(self._model))
        elif not operation.startswith(("Get", "List")):
            self._expose_model()
            self._exposed.append(UNKNOWN)

    def read_answer(self, answer: dict[str, Any]) -> list[Found]:
        return self._new(self._find(answer))

    def was_not_sent(self) -> None:
        self._kind, self._exposed = None, []

    def _find(self, document: dict[str, Any]) -> Iterator[StoredCopy]:
        return self._made(document.get("invocationArn"))


def accepts(client: Any) -> bool:
    is_boto = derives_from(client, "botocore", "BaseClient")
    return is_boto and client.meta.service_model.service_name == "bedrock-runtime"


def wrap(client: Any, recorder: Recorder) -> Any:
    require_hooks(client, "botocore", "_make_api_call")
    recorder.require_provider("bedrock")
    # `copy.copy` fails on a client, whose `__getattr__` needs its attributes to be there.
    clone = object.__new__(type(client))
    vars(clone).update(vars(client))
    is_async = inspect.iscoroutinefunction(type(client)._make_api_call)
    clone._make_api_call = partial(_acall if is_async else _call, clone, recorder)
    return clone


def _call(client: Any, recorder: Recorder, operation: str, parameters: dict[str, Any]) -> Any:
    call = BedrockCall(operation, parameters)
    watch = recorder.watch(call, client.meta.region_name)
    with watch.sending():
        try:
            answer = type(client)._make_api_call(client, operation, parameters)
        except ParamValidationError:
            call.was_not_sent()
            raise
        watch.record(call.read_answer(answer))
        return answer


async def _acall(client: Any, recorder: Recorder, operation: str, parameters: dict[str, Any]) -> Any:
    call = BedrockCall(operation, parameters)
    watch = recorder.watch(call, client.meta.region_name)
    async with watch.asending():
        try:
            answer = await type(client)._make_api_call(client, operation, parameters)
        except ParamValidationError:
            call.was_not_sent()
            raise
        await watch.arecord(call.read_answer(answer))
        return answer
