"""Generates docs/openapi.json and docs/events.schema.json: `python -m tests.operations.documents`."""

import json
from pathlib import Path

from pydantic.json_schema import models_json_schema

from chatpurge.operations import schemas
from chatpurge.operations.api import app
from chatpurge.purge.monitoring import outbound_events
from chatpurge.purge.triggers import inbound_events

DOCS = Path(__file__).parents[2] / "docs"

_ERRORS = {
    "400": "InvalidInput: an argument was refused, and nothing was changed.",
    "403": "Forbidden: the role may not do it. Without `error`, IAM refused the call.",
    "404": "NotFound: nothing has this id. NoRoute: there is no such route.",
    "409": "Conflict: the id is taken, or the present state does not allow it.",
    "410": "Gone: the chat was deleted or has expired, or its folder or account is gone.",
    "429": "TryAgain: the call is safe to repeat. Without `error`, API Gateway throttled it.",
    "500": "The call failed. `error` is a code.",
}
_SIGV4 = {
    "type": "apiKey",
    "name": "Authorization",
    "in": "header",
    "description": "AWS Signature Version 4, for the service `execute-api` in the deployment's Region.",
    "x-amazon-apigateway-authtype": "awsSigv4",
}


def openapi():
    document = json.loads(app.app.get_openapi_json_schema(title="chatpurge", version="1"))
    url = {"default": "https://example.invalid", "description": "The stack's output ApiUrl."}
    document["servers"] = [{"url": "{apiUrl}", "variables": {"apiUrl": url}}]
    document["security"] = [{"sigv4": []}]
    components = document["components"]
    components["securitySchemes"] = {"sigv4": _SIGV4}
    # The app answers 400 with a `Problem` where the resolver would answer 422.
    for unused in ("HTTPValidationError", "ValidationError", "ResponseValidationError"):
        components["schemas"].pop(unused, None)
    components["schemas"]["Problem"] = schemas.Problem.model_json_schema()
    problem = {"application/json": {"schema": {"$ref": "#/components/schemas/Problem"}}}
    components["responses"] = {
        f"Error{status}": {"description": text, "content": problem} for status, text in _ERRORS.items()
    }
    errors = {status: {"$ref": f"#/components/responses/Error{status}"} for status in _ERRORS}
    for path in document["paths"].values():
        for operation in path.values():
            operation["responses"] = {"200": operation["responses"]["200"], **errors}
    return document


def events():
    models = (inbound_events.AccountOffboarded, inbound_events.UserOffboarded, outbound_events.Outbound)
    references, definitions = models_json_schema([(model, "validation") for model in models])
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Events on a chatpurge bus, as EventBridge delivers them",
        "oneOf": list(references.values()),
        **definitions,
    }


def texts():
    documents = {"openapi.json": openapi(), "events.schema.json": events()}
    return {
        DOCS / name: json.dumps(one, indent=1, ensure_ascii=False) + "\n" for name, one in documents.items()
    }


if __name__ == "__main__":
    for path, text in texts().items():
        path.write_text(text, encoding="utf-8")
