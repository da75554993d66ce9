"""Serves the emulator's web pages over plain HTTP on loopback, as a custom domain would on AWS.

The emulator speaks only TLS, with a certificate that no browser trusts. That keeps other web sites from
calling the emulator's APIs through the browser, so this relay forwards requests for the pages only.

It runs as a script in the emulator's directory, and uses only the standard library: `page_relay.py PORT
EMULATOR_PORT`.
"""

import json
import os
import re
import ssl
import sys
from http.client import HTTPSConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

_LOOPBACK = "127.0.0.1"
_PAGE = re.compile(r"/(admin|console)/[\w-]*(\?.*)?")
_PASSED_ON = ("accept-language", "content-type", "cookie", "sec-fetch-site")
_PER_HOP = ("connection", "content-length", "transfer-encoding")


def _api_id() -> str | None:
    """Reads the id of the pages' API. It is read for each request, since a deploy can change it."""
    outputs = Path("outputs.json")
    stacks = json.loads(outputs.read_text()).values() if outputs.exists() else ()
    return next((one.get("WebApiId") for one in stacks), None)


class _Relay(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if not (_PAGE.fullmatch(self.path) and (api_id := _api_id())):
            self.send_error(404, explain="Open the link that `chatpurge console` prints")
            return
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name: self.headers[name] for name in _PASSED_ON if name in self.headers}
        trust = ssl.create_default_context(cafile="certificate.pem")
        emulator = HTTPSConnection(_LOOPBACK, int(sys.argv[2]), context=trust)
        emulator.request(self.command, f"/_aws/execute-api/{api_id}/$default{self.path}", body, headers)
        answer = emulator.getresponse()
        self.send_response_only(answer.status)
        for name, value in answer.getheaders():
            if name.lower() not in _PER_HOP:
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer.read())
        emulator.close()

    do_HEAD = do_POST = do_GET


if __name__ == "__main__":
    emulator_pid = os.getppid()
    with ThreadingHTTPServer((_LOOPBACK, int(sys.argv[1])), _Relay) as server:
        server.timeout = 2
        while os.getppid() == emulator_pid:
            server.handle_request()
