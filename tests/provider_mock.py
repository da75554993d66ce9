"""`ProviderService` on a loopback port, with the routes of OpenAI, Bedrock, Anthropic or Gemini.

    with ProviderMock("openai") as mock:
        client = OpenAI(api_key=mock.key, base_url=mock.base_url)
        client.responses.create(model="gpt-6-luna", input="hi")
        mock.fail(429, 500, "timeout", method="DELETE")    # the next three DELETEs
        mock.stored()                                      # {"resp_1"}

Its bodies are synthetic: they follow the SDKs' types, and were not captured from a provider.
"""

import re
from urllib.parse import parse_qs, unquote, urlsplit

import boto3
from botocore.config import Config

from tests import model_routes
from tests.loopback import Answer, LoopbackServer
from tests.provider_service import COLLECTIONS, ProviderService

KEYS = {"aws_access_key_id": "testing", "aws_secret_access_key": "testing-secret"}
# Gemini's answers to a missing copy that are a 403.
_MISSING_OR_FORBIDDEN = {
    "file": "You do not have permission to access the File or it may not exist.",
    "cache": "CachedContent not found (or permission denied)",
    "file_search_store": "Either this resource does not exist or permission is denied.",
}
PREFIXES = {"openai": "/v1", "bedrock": "/openai/v1", "anthropic": "/v1", "gemini": "/v1"}
_GOOGLE_STATUS = {400: "INVALID_ARGUMENT", 403: "PERMISSION_DENIED", 404: "NOT_FOUND"}


class ProviderMock(ProviderService, LoopbackServer):
    """`key` is the API key that it accepts. Bedrock takes SigV4 instead, and checks the signature
    itself if `aws_secret` is given."""

    def __init__(self, provider="openai", *, key="test-key", aws_secret=None):
        ProviderService.__init__(self, provider)
        LoopbackServer.__init__(self)
        self.key, self.aws_secret = key, aws_secret
        # What both the provider's SDK and a connection take.
        self.base_url = self.origin + (PREFIXES[provider] if provider in ("openai", "bedrock") else "")

    def connection(self, **settings):
        """This mock as an entry of the `connections` setting."""
        own = {"region": "ap-northeast-1"} if self.provider == "bedrock" else {"secret": "provider-key"}
        return {"provider": self.provider, "base_url": self.base_url, **own, **settings}

    def runtime(self, region="ap-northeast-1"):
        """A boto3 client of Bedrock that calls this mock."""
        config = Config(retries={"total_max_attempts": 1})
        return boto3.Session(**KEYS).client(
            "bedrock-runtime", region, endpoint_url=self.origin, config=config
        )

    def error(self, status, message):
        if self.provider == "anthropic":
            kind = "not_found_error" if status == 404 else "api_error"
            return Answer(status, {"type": "error", "error": {"type": kind, "message": message}})
        if self.provider == "gemini":
            error = {"code": status, "message": message, "status": _GOOGLE_STATUS.get(status, "UNAVAILABLE")}
            return Answer(status, {"error": error})
        return Answer(status, {"error": {"message": message, "type": "invalid_request_error", "code": None}})

    def answer(self, request):
        if from_model := model_routes.answer(self, request):
            return from_model
        if not self._authorized(request):
            return self.error(*((400, "API_KEY_INVALID") if self.provider == "gemini" else (401, "Bad key")))
        path = urlsplit(request.path).path
        prefix = PREFIXES[self.provider]
        if (request.method, path) == ("POST", f"{prefix}/embeddings"):
            return Answer(200, {"data": [{"embedding": [0.5], "index": 0}]})
        if request.method == "POST" and re.fullmatch(f"{prefix}/uploads/[^/]+/complete", path):
            return Answer(200, {"id": path.split("/")[-2], "file": {"id": self.add("file")}})
        for collection, (kind, _) in COLLECTIONS[self.provider].items():
            if (request.method, path) == ("POST", f"{prefix}/{collection}"):
                answer = self._create(kind, request.json)
                if self.provider == "gemini" and kind != "interaction":
                    answer.body["name"] = f"{collection}/{answer.body['id']}"
                return answer
            if match := re.fullmatch(f"{prefix}/{collection}/([^/:]+)(.*)", path):
                return self._act(request, kind, unquote(match[1]), match[2])
        return self._unknown_route(request)

    def _authorized(self, request):
        headers = request.headers
        if self.provider == "gemini":
            return headers["x-goog-api-key"] == self.key
        if self.provider != "bedrock":
            return headers["Authorization"] == f"Bearer {self.key}"
        return self.is_signed(request, "bedrock|bedrock-mantle", self.aws_secret)

    def _unknown_route(self, request):
        if self.provider == "bedrock":
            return Answer(404, b"<UnknownOperationException/>", {"Content-Type": "text/xml"})
        if self.provider == "gemini":
            return Answer(404, b"", {"Content-Type": "text/html"})
        openai = f"Invalid URL ({request.method} {request.path})"
        return self.error(404, "Not found" if self.provider == "anthropic" else openai)

    def _create(self, kind, body):
        running = kind == "batch" or bool(body.get("background"))
        remote_id = self.add(kind, running=running, items=len(body.get("items", ())))
        document = self.objects[remote_id].document
        if body.get("store") is False:
            del self.objects[remote_id]
        if kind == "response":
            return self._respond(document, body)
        if kind == "completion":
            message = {"role": "assistant", "content": "Hello"}
            document.update(object="chat.completion", model=body.get("model"), created=0)
            if body.get("stream"):
                chunk = {**document, "object": "chat.completion.chunk"}
                choices = [{"delta": message}, {"delta": {}, "finish_reason": "stop"}]
                return Answer(200, [{**chunk, "choices": [{"index": 0, **choice}]} for choice in choices])
            document["choices"] = [{"index": 0, "message": message, "finish_reason": "stop"}]
        return Answer(200, document)

    def _respond(self, document, body):
        """A code interpreter makes a file, and a container unless given one. A file search cites a file."""
        output, annotations = [], []
        for tool in body.get("tools", ()):
            if tool["type"] == "code_interpreter":
                given = tool["container"]
                container = given if isinstance(given, str) else self.add("container")
                output.append({"type": "code_interpreter_call", "id": "ci_1", "container_id": container})
                annotations.append({"type": "file_path", "file_id": self.add("file"), "index": 0})
            elif tool["type"] == "file_search":
                annotations.append({"type": "file_citation", "file_id": "file-handbook", "index": 0})
        text = {"type": "output_text", "text": "Hello", "annotations": annotations}
        message = {"type": "message", "id": "msg_0", "role": "assistant", "content": [text]}
        output.append(message)
        if conversation := body.get("conversation"):
            self.add("item", conversation=conversation)
        document.update({name: body.get(name) for name in ("model", "tools", "background")})
        started = {**document, "status": "in_progress", "output": []}
        document.update(status="completed", output=output)
        if not body.get("stream"):
            return Answer(200, started if body.get("background") else document)
        place = {"output_index": len(output) - 1, "content_index": 0, "item_id": "msg_0"}
        events = [
            {"type": "response.created", "response": started},
            *(
                {"type": "response.output_item.added", "output_index": n, "item": {**item, "content": []}}
                for n, item in enumerate(output)
            ),
            {"type": "response.content_part.added", **place, "part": {**text, "text": "", "annotations": []}},
            {"type": "response.output_text.delta", **place, "delta": "Hello", "logprobs": []},
            {"type": "response.completed", "response": document},
        ]
        return Answer(200, [{**event, "sequence_number": n} for n, event in enumerate(events)])

    def _act(self, request, kind, remote_id, rest):
        stored = self.find(remote_id)
        if stored is None or stored.kind != kind:
            if self.provider == "gemini" and kind in _MISSING_OR_FORBIDDEN:
                return self.error(403, _MISSING_OR_FORBIDDEN[kind])
            return self.error(404, f"No {kind} found with id '{remote_id}'.")
        action = (request.method, rest)
        if action == ("GET", ""):
            return Answer(200, stored.document)
        if action == ("POST", ":cancel" if (self.provider, kind) == ("gemini", "batch") else "/cancel"):
            if not stored.running:
                return self.error(400, f"This {kind} is not running.")
            # Anthropic takes its time: call `finish`.
            stored.running = self.provider == "anthropic"
            return Answer(200, {**stored.document, "status": "cancelled"})
        if action == ("DELETE", "") and self.can_delete(kind):
            if stored.running:
                return self.error(400, f"This {kind} is still running.")
            if kind == "file_search_store" and "force=true" not in request.path.lower():
                return self.error(400, "This store has documents.")
            self.remove(remote_id)
            if self.provider == "anthropic":
                name = "message_batch" if kind == "batch" else kind
                return Answer(200, {"id": remote_id, "type": f"{name}_deleted"})
            return Answer(200, {} if self.provider == "gemini" else {"id": remote_id, "deleted": True})
        items = [name for name, item in self.objects.items() if item.conversation == remote_id]
        if action == ("GET", "/items"):
            limit = int(parse_qs(urlsplit(request.path).query).get("limit", [20])[0])
            page = [{"id": name, "type": "message"} for name in items[:limit]]
            return Answer(200, {"object": "list", "data": page, "has_more": len(items) > limit})
        if request.method == "DELETE" and rest.startswith("/items/"):
            if (item := unquote(rest.removeprefix("/items/"))) not in items:
                return self.error(404, f"No item found with id '{item}'.")
            self.remove(item)
            return Answer(200, stored.document)
        return self._unknown_route(request)
