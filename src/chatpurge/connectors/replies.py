"""Reads a provider's answer. A copy counts as still stored unless the answer says clearly that it is gone."""

import json
import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from typing import Any
from urllib.parse import unquote

from chatpurge.core.kinds import Kind

# A wild Retry-After must not put off an erasure for ever.
LONGEST_WAIT_SECONDS = 86400.0

_UNKNOWN_ROUTE = re.compile(
    r"(unknown|invalid|unrecognized|unsupported|no such|no)[ _]?(request )?"
    r"(operation|url|route|path|endpoint)"
    r"|(url|route|path|endpoint|deployment)[ _]?(was )?not[ _]?found",
    re.IGNORECASE,
)
# An id such as a project's or a request's. Its random letters could spell one of the phrases above.
_GENERATED_ID = re.compile(r"\b[a-z]+[_-](?=[\w-]*\d)[\w-]+")


def _without_ids(message: str, path: str) -> str:
    """The message with the ids taken out. An id that is a plain word is recognised only inside quotes."""
    for part in map(unquote, path.partition("?")[0].split("/")):
        edge = r"(?<=['\"`]){}(?=['\"`])" if part.isalpha() else r"(?<!\w){}(?!\w)"
        message = re.sub(edge.format(re.escape(part)), "?", message)
    return _GENERATED_ID.sub("?", message)


def json_object(data: bytes) -> dict[str, Any]:
    try:
        document = json.loads(data)
    except ValueError:
        return {}
    return document if isinstance(document, dict) else {}


def bounded_wait(seconds: object) -> float | None:
    if not isinstance(seconds, int | float) or (isinstance(seconds, float) and math.isnan(seconds)):
        return None
    return min(max(seconds, 0.0), LONGEST_WAIT_SECONDS)


@dataclass(frozen=True, repr=False)
class Reply:
    status: int
    headers: Mapping[str, str]
    data: bytes
    # What was asked for, under the base URL.
    path: str

    @property
    def body(self) -> dict[str, Any]:
        return json_object(self.data)

    @property
    def code(self) -> str:
        return "UnknownRoute" if self.status == 404 else f"Http{self.status}"

    @property
    def error(self) -> dict[str, Any]:
        error = self.body.get("error")
        return error if isinstance(error, dict) else {}

    @property
    def transient(self) -> bool:
        return self.status in (408, 429) or (self.status >= 500 and self.status != 501)

    @property
    def refuses_key(self) -> bool:
        # Gemini answers a bad key with 400.
        return self.status in (401, 403) or (self.status == 400 and b"API_KEY_INVALID" in self.data)

    @property
    def retry_after_seconds(self) -> float | None:
        with suppress(ValueError):
            return bounded_wait(float(self.headers.get("retry-after-ms", "")) / 1000)
        value = self.headers.get("retry-after", "")
        with suppress(ValueError):
            return bounded_wait(float(value))
        with suppress(ValueError, OverflowError):
            if date := parsedate_tz(value):
                return bounded_wait(mktime_tz(date) - time.time())
        # Google puts it in the body.
        delay = re.search(rb'"retryDelay":\s*"(\d+(?:\.\d+)?)s"', self.data)
        return bounded_wait(float(delay[1])) if delay else None

    def says_deleted(self, kind: Kind) -> bool:
        if kind.proof is None:
            return self.status in (200, 204) and b"".join(self.data.split()) in (b"", b"{}")
        field, value = kind.proof
        return self.status == 200 and self.body.get(field) == value

    def says_missing_or_forbidden(self, kind: Kind) -> bool:
        """Whether a 403 is about this copy.

        A 403 about the key or the project has other text, or `details`.
        """
        words = kind.forbidden_means_missing_if
        about_the_copy = words is not None and words in str(self.error.get("message"))
        return self.status == 403 and about_the_copy and not self.error.get("details")

    @property
    def says_missing(self) -> bool:
        """Whether the provider itself says that it has no such copy.

        A proxy or a wrong base URL answers 404 too, while the copy lives on.
        """
        if self.status != 404:
            return False
        aws_type = f"{self.headers.get('x-amzn-errortype', '')} {self.body.get('__type', '')}"
        message = str(self.error.get("message", ""))
        if _UNKNOWN_ROUTE.search(f"{aws_type} {self.error.get('code')} {_without_ids(message, self.path)}"):
            return False
        # Anthropic's and Azure's answers to an unknown path look like their others, but name nothing.
        if (self.body.get("type") == "error" and message.lower() == "not found") or (
            self.error.get("code") == "404" and message == "Resource not found"
        ):
            return False
        return bool(self.error) or "NotFound" in aws_type
