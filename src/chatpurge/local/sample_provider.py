"""A stand-in for OpenAI on a loopback port, for the demo. It deletes every response but one."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SECRET = "sample-provider-key"
UNDELETABLE = "resp_stuck"


class _Handler(BaseHTTPRequestHandler):
    def do_DELETE(self) -> None:
        deleted = not self.path.endswith(UNDELETABLE)
        body = json.dumps({"deleted": deleted}).encode()
        self.send_response(200 if deleted else 400)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        """Logs nothing, so that requests do not appear in the demo's output."""


@contextmanager
def serving() -> Iterator[dict[str, str]]:
    """Runs the server during the block, and yields an entry for it in the setting `connections`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            url = f"http://127.0.0.1:{server.server_port}/v1"
            yield {"provider": "openai", "secret": SECRET, "base_url": url}
        finally:
            server.shutdown()
