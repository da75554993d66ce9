"""`exposure --live` against a loopback stub. Its answers are synthetic, shaped after botocore's models."""

import json
import os
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from chatpurge.catalogue import bedrock_account
from chatpurge.core.errors import InvalidInput
from tests.providers.test_exposure import LUNA, report, run

PROFILE = "/inference-profiles/global.openai.gpt-6-luna"
MODEL = "/v1/models/openai.gpt-6-luna"
TRAIL = "LookupEvents"
DENIED = (403, {"__type": "AccessDeniedException", "message": "no"})


def event(region=None, model="global.openai.gpt-6-luna", name="Converse"):
    body = {"eventName": name, "requestParameters": model and {"modelId": model}}
    return {
        "CloudTrailEvent": json.dumps(body | {"additionalEventData": region and {"inferenceRegion": region}})
    }


def models(*regions):
    return {"models": [{"modelArn": f"arn:aws:bedrock:{name}::foundation-model/m"} for name in regions]}


@pytest.fixture
def aws(monkeypatch):
    """Answers are (status, body) by route, or a function that gives one. Any other route is denied."""
    stub = SimpleNamespace(answers={}, calls=[])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
            route = self.headers.get("X-Amz-Target", "").rpartition(".")[2] or self.path
            region, service = re.search(r"/\d{8}/([^/]+)/([^/]+)/", self.headers["Authorization"]).groups()
            stub.calls.append((self.command, service, region, route))
            answer = stub.answers.get(route, DENIED)
            status, document = answer(region, body) if callable(answer) else answer
            data = document if isinstance(document, bytes) else json.dumps(document).encode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "127.0.0.1",
    }.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(bedrock_account, "PAGE_INTERVAL_SECONDS", 0)
    yield stub
    server.shutdown()
    server.server_close()


def findings():
    return {finding["check"]: finding for finding in report(*LUNA, "--live")["live"]}


def test_live_reads_each_setting_and_makes_no_other_call(aws):
    events = [
        event("us-east-1"),
        event("us-east-1", name="SomeResponsesEvent"),
        event("us-west-2", model=None),
        event(),
        event("eu-west-1", model="global.openai.gpt-6-sol"),
        event(name="ListFoundationModels"),
    ]
    logging = {"s3Config": {"bucketName": "prompts"}, "textDataDeliveryEnabled": True}
    aws.answers = {
        "/data-retention": lambda region, _: (200, {"mode": "inherit" if region[0] == "a" else "future"}),
        MODEL: (200, {"data_retention": {"mode": "default", "allowed_modes": ["default", "aws_review"]}}),
        "/logging/modelinvocations": (200, {"loggingConfig": logging}),
        PROFILE: (200, models("", "ap-northeast-1", "us-east-1")),
        TRAIL: (200, {"Events": events}),
    }

    found = [(row["check"], row["region"], row["value"]) for row in report(*LUNA, "--live")["live"]]

    tokyo = "ap-northeast-1"
    calls = {"us-east-1": 2, "us-west-2 (model not recorded)": 1, "not recorded": 1}
    assert found == [
        ("retention_mode", tokyo, "inherit"),
        ("allowed_modes", tokyo, {"allowed_modes": ["default", "aws_review"], "mode": "default"}),
        (
            "invocation_logging",
            tokyo,
            {"enabled": True, "destinations": ["bucket prompts"], "data": ["text"]},
        ),
        ("profile_regions", tokyo, ["*", tokyo, "us-east-1"]),
        ("retention_mode", "us-east-1", "future"),
        (
            "inference_regions",
            tokyo,
            {"calls": calls, "events_read": 6, "complete": True, "stopped_by": None},
        ),
    ]
    assert aws.calls == [
        ("GET", "bedrock", tokyo, "/data-retention"),
        ("GET", "bedrock-mantle", tokyo, MODEL),
        ("GET", "bedrock", tokyo, "/logging/modelinvocations"),
        ("GET", "bedrock", tokyo, PROFILE),
        ("GET", "bedrock", "us-east-1", "/data-retention"),
        ("POST", "cloudtrail", tokyo, TRAIL),
    ]
    assert "| any commercial Region |" in run(*LUNA, "--live", "--format", "markdown")


def test_what_may_not_be_read_is_unknown_and_hides_nothing_else(aws):
    aws.answers = {"/logging/modelinvocations": (200, {})}
    assert {check: finding["text"] for check, finding in findings().items()} == {
        "retention_mode": "unknown (AccessDeniedException)",
        "allowed_modes": "unknown (Http403)",
        "invocation_logging": "off",
        "profile_regions": "unknown (AccessDeniedException)",
        "inference_regions": "unknown (AccessDeniedException)",
    }


def test_without_credentials_everything_is_unknown(aws, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    assert [finding["error"] for finding in findings().values()] == ["NoCredentialsError"] * 5


@pytest.mark.parametrize("body", [b"<html>", {}, {"data_retention": "none"}])
def test_an_answer_that_says_nothing_is_unknown(aws, body):
    aws.answers = dict.fromkeys(("/data-retention", MODEL, PROFILE, TRAIL), (200, body))
    found = findings()
    del found["invocation_logging"]
    assert [finding["error"] for finding in found.values()] == ["UnexpectedAnswer"] * 4


def test_an_endless_history_is_read_only_to_the_limit(aws):
    aws.answers[TRAIL] = lambda *_: (
        200,
        {"Events": [event("us-east-1")] * 50, "NextToken": str(len(aws.calls))},
    )
    assert findings()["inference_regions"]["value"] == {
        "calls": {"us-east-1": 500},
        "events_read": 500,
        "complete": False,
        "stopped_by": "Limit",
    }


def test_a_count_that_was_cut_short_says_so(aws):
    first = (200, {"Events": [event("us-east-1")], "NextToken": "more"})
    aws.answers[TRAIL] = lambda _, body: DENIED if "NextToken" in body else first
    finding = findings()["inference_regions"]
    assert (finding["value"]["calls"], finding["value"]["complete"]) == ({"us-east-1": 1}, False)
    assert "older ones are unknown" in finding["text"]


def test_live_needs_a_region(aws):
    with pytest.raises(InvalidInput, match="--live needs --region"):
        run("--provider", "bedrock", "--live")


def test_without_live_aws_is_not_called(aws):
    assert (report(*LUNA)["live"], aws.calls) == ([], [])
