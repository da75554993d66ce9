"""A shortcut for DynamoDB's item calls, whose parameters and answers are already in the form of their JSON.

botocore converts them by walking its model of the API for every attribute, which is about a third of what a
call with many items costs the processor. Only binary values differ from the JSON, where they are in base64.
Signing, retries, errors and event hooks stay botocore's.
"""

import json
from base64 import b64decode, b64encode
from typing import Any

_ITEM_CALLS = (
    *("GetItem", "BatchGetItem", "Query", "Scan"),
    *("PutItem", "UpdateItem", "DeleteItem", "BatchWriteItem", "TransactWriteItems"),
)


def shorten(client: Any) -> None:
    for operation in _ITEM_CALLS:
        event = f"before-parse.dynamodb.{operation}"
        client.meta.events.register(event, _parse, unique_id=f"{__name__}.{operation}")
    # botocore has no hook for this. If a later release renames the attribute, calls are only slower.
    if hasattr(client, "_serializer") and not isinstance(client._serializer, _Serializer):
        client._serializer = _Serializer(client._serializer)


def _is_json(operation: Any) -> bool:
    """A later botocore may prefer another of DynamoDB's protocols."""
    return bool(operation.service_model.resolved_protocol == "json")


class _Serializer:
    def __init__(self, general: Any) -> None:
        self._general = general

    def serialize_to_request(self, parameters: dict[str, Any], operation: Any) -> Any:
        if operation.name not in _ITEM_CALLS or not _is_json(operation):
            return self._general.serialize_to_request(parameters, operation)
        body = json.dumps(parameters, separators=(",", ":"), default=lambda data: b64encode(data).decode())
        return self._general.serialize_to_request({}, operation) | {"body": body.encode()}


def _parse(
    operation_model: Any, response_dict: dict[str, Any], customized_response_dict: dict[str, Any], **_: Any
) -> None:
    if response_dict["status_code"] != 200 or not _is_json(operation_model):
        return
    try:
        answer = json.loads(response_dict["body"], object_hook=_with_bytes)
    except ValueError:
        # botocore goes on to check the body's checksum, and sends the request again if it was damaged.
        return
    customized_response_dict.update(answer)
    response_dict["body"] = b""


def _with_bytes(value: dict[str, Any]) -> dict[str, Any]:
    """An attribute that is named `B` or `BS` is left alone, because its value is an object."""
    if isinstance(value.get("B"), str):
        return {"B": b64decode(value["B"])}
    if isinstance(value.get("BS"), list):
        return {"BS": [b64decode(one) for one in value["BS"]]}
    return value
