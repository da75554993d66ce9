"""A shortcut for DynamoDB's reads, whose answers are already in the form of their JSON.

botocore converts them by walking its model of the API for every attribute, which is slow for an answer with
many items. Only binary values differ from the JSON, where they are in base64.
Signing, retries, errors and event hooks stay botocore's.
"""

import json
from base64 import b64decode
from typing import Any

_READS = ("GetItem", "BatchGetItem", "Query", "Scan")


def shorten(client: Any) -> None:
    for operation in _READS:
        event = f"before-parse.dynamodb.{operation}"
        client.meta.events.register(event, _parse, unique_id=f"{__name__}.{operation}")


def _is_json(operation: Any) -> bool:
    """A later botocore may prefer another of DynamoDB's protocols."""
    return bool(operation.service_model.resolved_protocol == "json")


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
