"""Requests and responses, to and from API Gateway's events."""

import base64
import email
import email.policy
import hashlib
import re
from dataclasses import dataclass, field
from functools import cached_property
from importlib.resources import files
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, quote

from chatpurge.core.errors import InvalidInput

SCRIPT = files(__package__).joinpath("templates", "site.js").read_text("utf-8")

_HEADERS = {
    "cache-control": "no-store",
    "cross-origin-opener-policy": "same-origin",
    "referrer-policy": "no-referrer",
    "strict-transport-security": "max-age=31536000",
    "x-content-type-options": "nosniff",
    "x-frame-options": "DENY",
    "x-robots-tag": "noindex",
}


class Upload(NamedTuple):
    name: str
    data: bytes


class Request:
    def __init__(self, event: dict[str, Any]) -> None:
        self._event = event
        self.method: str = event["requestContext"]["http"]["method"]
        # Only the last two parts count and every link is relative, so any prefix may stand before them.
        self.area, self.name = ["", *event["rawPath"].split("/")][-2:]
        self.headers: dict[str, str] = {name.lower(): one for name, one in event.get("headers", {}).items()}
        self.query = dict(parse_qsl(event.get("rawQueryString") or ""))
        # AWS moves the header into `cookies`, and the emulator leaves it.
        pairs = [*(event.get("cookies") or ()), *self.headers.get("cookie", "").split(";")]
        self.cookies = dict(pair.strip().partition("=")[::2] for pair in reversed(pairs))

    @cached_property
    def _parts(self) -> list[tuple[str, str | Upload]]:
        text = self._event.get("body") or ""
        body = base64.b64decode(text) if self._event.get("isBase64Encoded") else text.encode()
        kind = self.headers.get("content-type", "")
        try:
            if not kind.startswith("multipart/"):
                return list(parse_qsl(body.decode(), keep_blank_values=True, errors="strict"))
            whole = f"Content-Type: {kind}\r\n\r\n".encode() + body
            parts: list[tuple[str, str | Upload]] = []
            for part in email.message_from_bytes(whole, policy=email.policy.HTTP).iter_parts():
                data, file = part.get_payload(decode=True), part.get_filename()
                if isinstance(data, bytes) and file != "":
                    name = str(part.get_param("name", header="content-disposition"))
                    parts.append((name, data.decode() if file is None else Upload(file, data)))
            return parts
        except UnicodeError:
            raise InvalidInput("the form must be sent as UTF-8") from None

    @cached_property
    def form(self) -> dict[str, str]:
        return {name: one for name, one in self._parts if isinstance(one, str)}

    @cached_property
    def uploads(self) -> dict[str, Upload]:
        return {name: one for name, one in self._parts if isinstance(one, Upload)}

    @property
    def fingerprint(self) -> str:
        """The same for the same form sent again, though a browser picks a new multipart boundary."""
        return hashlib.sha256(repr((self.name, self.query, self._parts)).encode()).hexdigest()


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


@dataclass
class Response:
    status: int
    body: str | bytes = ""
    headers: dict[str, str] = field(default_factory=dict)
    cookies: list[str] = field(default_factory=list)
    # Of a redirect: what the page that it leads to says first.
    notice: str = ""

    def event(self) -> dict[str, Any]:
        # Only the head's stylesheet, which comes before any user's text.
        style = re.search("<style>(.*?)</style>", self.body, re.S) if isinstance(self.body, str) else None
        policy = {
            "default-src": "'none'",
            "style-src": _hash(style[1]) if style else "'none'",
            "script-src": _hash(SCRIPT),
            "img-src": "data:",
            "connect-src": "'self'",
            "form-action": "'self'",
            "base-uri": "'none'",
            "frame-ancestors": "'none'",
        }
        own = {
            "content-type": "text/html; charset=utf-8",
            "content-security-policy": "; ".join(map(" ".join, policy.items())),
        }
        return {
            "statusCode": self.status,
            "headers": _HEADERS | own | self.headers,
            "cookies": self.cookies,
            "body": self.body if isinstance(self.body, str) else base64.b64encode(self.body).decode(),
            "isBase64Encoded": isinstance(self.body, bytes),
        }


def download(data: bytes, name: str, content_type: str) -> Response:
    disposition = f"attachment; filename*=UTF-8''{quote(name, safe='')}"
    return Response(200, data, {"content-type": content_type, "content-disposition": disposition})
