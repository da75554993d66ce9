"""The context that the CDK CLI hands to an app."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any


def read_context(environment: Mapping[str, str]) -> dict[str, Any]:
    """CDK's own `get_all_context` drops each `null` on its way to Python, and `null` removes a setting."""
    context = json.loads(environment.get("CDK_CONTEXT_JSON") or "{}")
    # The CLI puts what does not fit into the environment in a file.
    overflow = environment.get("CONTEXT_OVERFLOW_LOCATION_ENV")
    return dict(context | (json.loads(Path(overflow).read_bytes()) if overflow else {}))
