"""An HTTP server on a loopback port, on which the mocks of outside services are built."""

import gzip
import json
import re
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials


@dataclass
class Request:
    method: str
    path: str
    headers: Message
    body: bytes

    @property
    def json(self):
        return json.loads(self.body) if self.body.startswith(b"{") else {}


@dataclass
class Answer:
    status: int
    # A dict or bytes; a list is a stream of events. None is the provider's own error body.
    body: object = None
    headers: dict = field(default_factory=dict)


class LoopbackServer:
    """Logs requests and plays scripted faults. A subclass answers the rest in `answer`."""

    def __init__(self):
        self.requests = []
        # Clear it to hold every stream after its first event.
        self.streams_flow = threading.Event()
        self.streams_flow.set()
        self.gzip = False
        self._faults = []
        self._lock = threading.RLock()
        self._stopping = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.socket.listen(128)
        self._server.owner = self
        self.origin = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self.streams_flow.set()
        self._server.shutdown()
        self._server.server_close()

    def fail(self, *faults, method=None, path="", times=1):
        """Spoils the next requests with this method whose path holds `path`, one fault each.

        A fault is a status, an `Answer`, "timeout" (no answer), "drop" (hang up) or "cut" (hang up
        after the headers). With `times=None` it lasts until `heal()`.
        """
        with self._lock:
            self._faults += [[fault, method, path, times] for fault in faults]

    def heal(self):
        with self._lock:
            self._faults.clear()

    @property
    def faults_left(self):
        return len(self._faults)

    def calls(self, method=None):
        return [f"{r.method} {r.path}" for r in self.requests if method in (None, r.method)]

    def error(self, status, message):
        return Answer(status, {"message": message})

    def answer(self, request):
        raise NotImplementedError

    def is_signed(self, request, services, aws_secret):
        """Without the secret, only the form of the signature is checked."""
        headers = request.headers
        match = re.fullmatch(
            rf"AWS4-HMAC-SHA256 Credential=([^/]+)/\d+/([^/]+)/({services})/aws4_request, "
            r"SignedHeaders=(.+), Signature=(.+)",
            headers.get("Authorization", ""),
        )
        if not match or aws_secret is None:
            return bool(match)
        access_key, region, service, names, signature = match.groups()
        signed = {name: headers[name] for name in names.split(";")}
        replica = AWSRequest(request.method, self.origin + request.path, signed, request.body)
        replica.context["timestamp"] = headers["X-Amz-Date"]
        signer = SigV4Auth(Credentials(access_key, aws_secret), service, region)
        text = signer.string_to_sign(replica, signer.canonical_request(replica))
        return signer.signature(text, replica) == signature

    def _handle(self, request):
        with self._lock:
            self.requests.append(request)
            for index, entry in enumerate(self._faults):
                fault, method, path, times = entry
                if method in (None, request.method) and path in request.path:
                    if times == 1:
                        del self._faults[index]
                    elif times:
                        entry[3] -= 1
                    fault = Answer(fault) if isinstance(fault, int) else fault
                    if isinstance(fault, Answer) and fault.body is None:
                        return Answer(fault.status, self.error(fault.status, "scripted").body, fault.headers)
                    return fault
            return self.answer(request)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def _serve(self):
        owner = self.server.owner
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        answer = owner._handle(Request(self.command, self.path, self.headers, body))
        if isinstance(answer, str):
            self.close_connection = True
            if answer == "timeout":
                owner._stopping.wait(120)
            elif answer == "cut":
                self._start(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        elif isinstance(answer.body, list):
            self._stream(answer.body, owner)
        else:
            data = answer.body if isinstance(answer.body, bytes) else json.dumps(answer.body).encode()
            headers = {"Content-Type": "application/json", "Content-Length": len(data), **answer.headers}
            self._start(answer.status, headers)
            self.wfile.write(data)

    do_GET = do_POST = do_PUT = do_DELETE = _serve

    def _start(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def _stream(self, events, owner):
        chunks = [
            (f"event: {event['type']}\n" if "type" in event else "").encode()
            + f"data: {json.dumps(event)}\n\n".encode()
            for event in events
        ] + [b"data: [DONE]\n\n"]
        headers = {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"}
        if owner.gzip:
            chunks, headers["Content-Encoding"] = [gzip.compress(b"".join(chunks))], "gzip"
        self._start(200, headers)
        for chunk in [*chunks, b""]:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
            owner.streams_flow.wait(120)
