"""Requests and responses, to and from API Gateway's events."""

import base64
import hashlib
import re
from dataclasses import dataclass, field
from functools import cached_property
from importlib.resources import files
from io import BytesIO
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, quote

from werkzeug.formparser import MultiPartParser
from werkzeug.http import parse_accept_header, parse_cookie, parse_options_header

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


class _MultipartParser(MultiPartParser):
    """Keeps each field's bytes. Werkzeug would replace invalid UTF-8, and so turn one id into another."""

    def get_part_charset(self, headers: object) -> str:
        return "latin-1"


def _multipart(body: bytes, boundary: str) -> dict[str, str | Upload]:
    # Uploads stay in memory, because Lambda's disk outlasts the request.
    parser = _MultipartParser(stream_factory=lambda *_, **__: BytesIO())
    fields, sent = parser.parse(BytesIO(body), boundary.encode(), len(body))
    uploads = {name: Upload(file.filename, file.read()) for name, file in sent.items() if file.filename}
    return {name: text.encode("latin-1").decode() for name, text in fields.items()} | uploads


class Request:
    def __init__(self, event: dict[str, Any]) -> None:
        self._event = event
        self.method: str = event["requestContext"]["http"]["method"]
        # The pages work under any prefix: only the path's last two parts count, and every link is relative.
        self.area, self.name = ["", *event["rawPath"].split("/")][-2:]
        self.headers: dict[str, str] = {name.lower(): one for name, one in event.get("headers", {}).items()}
        self.query = dict(parse_qsl(event.get("rawQueryString") or ""))
        # API Gateway moves the header into `cookies`, and the emulator leaves it in `headers`.
        self.cookies = parse_cookie("; ".join(event.get("cookies") or [self.headers.get("cookie", "")]))

    @property
    def languages(self) -> list[str]:
        """The languages that the browser accepts, the preferred one first. "ja-JP" counts as "ja"."""
        accepted = parse_accept_header(self.headers.get("accept-language"))
        return [tag.partition("-")[0].lower() for tag, quality in accepted if quality]

    @cached_property
    def _parts(self) -> dict[str, str | Upload]:
        text = self._event.get("body") or ""
        body = base64.b64decode(text) if self._event.get("isBase64Encoded") else text.encode()
        kind, options = parse_options_header(self.headers.get("content-type"))
        try:
            if kind == "multipart/form-data":
                return _multipart(body, options.get("boundary", ""))
            return dict(parse_qsl(body.decode(), keep_blank_values=True, errors="strict"))
        except UnicodeError:
            raise InvalidInput.coded("form_not_utf8") from None
        except ValueError:
            raise InvalidInput.coded("form_malformed") from None

    @cached_property
    def form(self) -> dict[str, str]:
        return {name: one for name, one in self._parts.items() if isinstance(one, str)}

    @cached_property
    def uploads(self) -> dict[str, Upload]:
        return {name: one for name, one in self._parts.items() if isinstance(one, Upload)}

    @property
    def fingerprint(self) -> str:
        """Identifies a form that is sent twice, even though the browser picks a new multipart boundary."""
        return hashlib.sha256(repr((self.name, self.query, self._parts)).encode()).hexdigest()


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


@dataclass
class Response:
    status: int
    body: str | bytes = ""
    headers: dict[str, str] = field(default_factory=dict)
    cookies: list[str] = field(default_factory=list)
    # For a redirect: a message that the next page shows at its top.
    notice: str = ""

    def event(self) -> dict[str, Any]:
        # The policy allows only the first stylesheet. It is in the head, before any text from a user.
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
