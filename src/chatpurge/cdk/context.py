"""The context that the CDK CLI hands to an app."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any


def read_context(environment: Mapping[str, str]) -> dict[str, Any]:
    """Reads the context from the environment.

    CDK's own `get_all_context` drops `null` values on their way to Python, and we need them: a user removes a
    connection or a source by setting it to `null`.
    """
    context = json.loads(environment.get("CDK_CONTEXT_JSON") or "{}")
    # The CLI writes context that does not fit into an environment variable to a file.
    overflow = environment.get("CONTEXT_OVERFLOW_LOCATION_ENV")
    return dict(context | (json.loads(Path(overflow).read_bytes()) if overflow else {}))
