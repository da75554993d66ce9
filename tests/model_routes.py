"""The routes of `ProviderMock` by which SDKs other than OpenAI's call a model or upload a file."""

import base64
import json
import re
import struct
import zlib
from urllib.parse import unquote, urlsplit

from tests.loopback import Answer

MESSAGE = {
    "id": "msg_0",
    "type": "message",
    "role": "assistant",
    "model": "as-answered",
    "content": [{"type": "text", "text": "Hello"}],
    "stop_reason": "end_turn",
    "usage": {"input_tokens": 1, "output_tokens": 1},
}
_COUNTS = {"usage": {"inputTokens": 1, "outputTokens": 1, "totalTokens": 2}, "metrics": {"latencyMs": 1}}


def message_events(blocks=()):
    starts = [{"type": "text", "text": ""}, *blocks]
    return [
        {"type": "message_start", "message": {**MESSAGE, "content": []}},
        *({"type": "content_block_start", "index": n, "content_block": one} for n, one in enumerate(starts)),
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Hello"}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 1}},
        {"type": "message_stop"},
    ]


def _frames(events):
    """AWS's binary event stream."""
    data = b""
    for name, event in events:
        headers = b"".join(
            struct.pack("B", len(key)) + key + b"\x07" + struct.pack(">H", len(value)) + value
            for key, value in ((b":event-type", name.encode()), (b":message-type", b"event"))
        )
        payload = json.dumps(event).encode()
        lengths = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
        frame = lengths + struct.pack(">I", zlib.crc32(lengths)) + headers + payload
        data += frame + struct.pack(">I", zlib.crc32(frame))
    return Answer(200, data, {"Content-Type": "application/vnd.amazon.eventstream"})


def answer(mock, request):
    """None if the request is for none of these routes. They do not check the caller's key."""
    route = {"bedrock": _bedrock, "anthropic": _anthropic, "gemini": _gemini}.get(mock.provider)
    if route is None or request.method != "POST":
        return None
    return route(mock, request, unquote(urlsplit(request.path).path))


def _bedrock(mock, request, path):
    tools = request.json.get("toolConfig", {}).get("tools")
    use = tools and {"toolUse": {"toolUseId": "t1", "name": tools[0]["toolSpec"]["name"], "input": {}}}
    match path.rpartition("/")[2]:
        case "converse":
            message = {"role": "assistant", "content": [use or {"text": "Hello"}]}
            return Answer(200, {"output": {"message": message}, "stopReason": "end_turn", **_COUNTS})
        case "converse-stream":
            return _frames(
                [
                    ("messageStart", {"role": "assistant"}),
                    ("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": "Hello"}}),
                    ("contentBlockStop", {"contentBlockIndex": 0}),
                    ("messageStop", {"stopReason": "end_turn"}),
                    ("metadata", _COUNTS),
                ]
            )
        case "invoke":
            return Answer(200, {**MESSAGE, "embedding": [0.5]})
        case "invoke-with-response-stream":
            encoded = (base64.b64encode(json.dumps(event).encode()) for event in message_events())
            return _frames(("chunk", {"bytes": event.decode()}) for event in encoded)
        case "async-invoke":
            return Answer(200, {"invocationArn": mock.add("async_invoke", "arn:async-invoke/a1")})
    return _anthropic(mock, request, path)


def _anthropic(mock, request, path):
    if re.search(r"/messages$|[rR]awPredict$", path):
        return Answer(200, message_events() if request.json.get("stream") else MESSAGE)
    return None


def _gemini(mock, request, path):
    body = request.json
    candidate = {"candidates": [{"content": {"role": "model", "parts": [{"text": "Hello"}]}}]}
    if path.endswith(":generateContent"):
        return Answer(200, candidate)
    if path.endswith(":streamGenerateContent"):
        return _events(candidate, candidate)
    if path.endswith(":batchGenerateContent"):
        return Answer(200, {"name": f"batches/{mock.add('batch')}"})
    if path.startswith("/upload/"):
        return Answer(200, {}, {"X-Goog-Upload-URL": f"{mock.origin}/bytes{path}"})
    if path.startswith("/bytes/"):
        made = {"file": {"name": f"files/{mock.add('file')}"}} if path.endswith("/files") else {"name": "op"}
        return Answer(200, made, {"X-Goog-Upload-Status": "final"})
    if path.endswith("/interactions"):
        made = {"id": mock._create("interaction", body).body["id"], "status": "completed"}
        if body.get("stream"):
            return _events({"event_type": "interaction.created", "interaction": made})
        return Answer(200, made)
    return None


def _events(*events):
    data = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
    return Answer(200, data.encode(), {"Content-Type": "text/event-stream"})
