"""The built bundle alone. On the emulator a function sees the emulator's packages too, and on AWS not."""

import io
import json
import os
import re
import subprocess
import sys
import time
import zipfile
from pathlib import Path
from types import SimpleNamespace
from unittest import mock
from urllib.parse import urlencode

import boto3
import pytest

from chatpurge import Deployment
from chatpurge.aws.clients import Clients
from chatpurge.aws.stores import Stores
from chatpurge.cdk import bundle
from chatpurge.core import keys
from chatpurge.core.config import Config, Policy
from chatpurge.deployment.settings import Settings, blank
from chatpurge.local import applied, bare_emulator, tools
from tests import tables
from tests.agentcore_mock import AgentCoreMock
from tests.provider_mock import Answer, LoopbackServer, ProviderMock
from tests.stack.conftest import FUNCTIONS, KEY

pytestmark = pytest.mark.slow

ROLE = "arn:aws:iam::000000000000:role/any"


@pytest.fixture(scope="module")
def provider():
    with ProviderMock() as server:
        yield server


@pytest.fixture(scope="module")
def memory():
    with AgentCoreMock() as server:
        yield server


@pytest.fixture(scope="module")
def built(tmp_path_factory, provider, memory):
    """Built afresh, by someone whose files nobody else may read."""
    directory = tmp_path_factory.mktemp("bundle")
    connections = {"openai": provider.connection(), "vectors": {"provider": "lambda", "function": "vectors"}}
    connections["memory"] = memory.connection(account="remembered")
    quick = {"cooldown_seconds": 1, "second_pass_seconds": 1, "check_days": 1}
    settings = Settings.from_context({**quick, "connections": connections}, emulated=True)
    caches = {"XDG_CACHE_HOME": str(directory), "UV_CACHE_DIR": tools.uv("cache", "dir").splitlines()[-1]}
    umask = os.umask(0o077)
    try:
        with mock.patch.dict(os.environ, caches):
            bundle.write_code(directory / "code", settings, emulated=True)
            archive = bundle.libraries(emulated=True)
    finally:
        os.umask(umask)
    with zipfile.ZipFile(archive) as layer:
        layer.extractall(directory)
    return SimpleNamespace(
        code=directory / "code", layer=directory / "python", zip=archive, settings=settings
    )


def call(built, module, event=None, variables=None):
    command = [
        sys.executable,
        "-I",
        "-S",
        Path(__file__).with_name("run_bundled.py"),
        built.code,
        built.layer,
    ]
    environment = {"AWS_EC2_METADATA_DISABLED": "true", **(variables or {})}
    done = subprocess.run(
        command, input=json.dumps([module, event]), env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout.splitlines()[-1])


@pytest.fixture(scope="module")
def aws(built):
    """Bare resources on an emulator, and `run(verb, event)` for a handler that uses them."""
    config = Config(
        **built.settings.model_dump(include=set(Policy.model_fields)),
        **built.settings.published_names,
        **{f"{name}_table": name for name in ("chats", "ledger", "audit")},
        region="us-east-1",
        bucket="files",
        bus="default",
    )
    with bare_emulator() as emulator, applied(emulator.variables):
        session = boto3.Session()
        clients = Clients(session)
        tables.create_stores(session, config)
        for name in ("vectors", "sweep"):
            with zipfile.ZipFile(code := io.BytesIO(), "w") as archive:
                archive.writestr("index.py", "def handler(event, context): return {'outcome': 'deleted'}")
            clients["lambda"].create_function(
                FunctionName=name,
                Runtime="python3.13",
                Role=ROLE,
                Handler="index.handler",
                Code={"ZipFile": code.getvalue()},
            )
        idle = json.dumps({"StartAt": "Done", "States": {"Done": {"Type": "Succeed"}}})
        machine = clients["stepfunctions"].create_state_machine(name="idle", definition=idle, roleArn=ROLE)
        variables = emulator.variables | {
            "CHATPURGE_CONFIG": config.model_dump_json(),
            "CHATPURGE_WORKFLOW_ARN": machine["stateMachineArn"],
            "CHATPURGE_DEAD_LETTERS_URL": clients["sqs"].create_queue(QueueName="dead")["QueueUrl"],
            "CHATPURGE_EXPIRE_FUNCTION": "sweep",
        }
        yield SimpleNamespace(
            clients=clients,
            variables=variables,
            account=Deployment(Stores(config, clients)).account("acme"),
            run=lambda verb, event: call(built, f"functions.{verb}", event, variables),
        )


def serve(aws, method, path, query=None, function="serve", **body):
    context = {"stage": "$default", "http": {"method": method, "path": path}}
    event = {
        "version": "2.0",
        "rawPath": path,
        "rawQueryString": urlencode(query or {}),
        "queryStringParameters": query or {},
        "headers": {"content-type": "application/json"},
        "body": json.dumps(body) if method != "GET" else None,
        "requestContext": context | {"authorizer": {"iam": {"userArn": ROLE}}},
    }
    answer = aws.run(function, event)
    assert answer["statusCode"] == 200, answer
    return json.loads(answer["body"])


def metrics(aws):
    return {one["MetricName"] for one in aws.clients["cloudwatch"].list_metrics()["Metrics"]}


def test_lambda_can_read_every_file_whatever_the_builders_umask(built):
    modes = {path.stat().st_mode for path in (built.code, *built.code.rglob("*"))}
    with zipfile.ZipFile(built.zip) as layer:
        modes |= {entry.external_attr >> 16 for entry in layer.infolist()}
    assert {oct(mode) for mode in modes} == {"0o40755", "0o100644"}


def test_every_module_imports_and_every_handler_is_known_here(built):
    assert "chatpurge.operations.api.app" in call(built, "chatpurge")
    handlers = {name.removeprefix("functions.") for name in call(built, "functions")} - {"wiring"}
    assert handlers == {*FUNCTIONS, "check_keys", "check_store", "notice_upload", "register", "render"}


def test_the_tests_own_packages_are_out_of_reach(built):
    with pytest.raises(AssertionError, match="No module named 'jwcrypto'"):
        call(built, "jwcrypto")


def test_every_service_that_the_code_names_has_its_model(built):
    code = "".join(path.read_text() for path in built.code.rglob("*.py"))
    named = set(
        re.findall(r'(?:clients\[|\._?client\(\s*|question\.(?:ask|listed)\(\s*)"([a-z0-9-]+)"', code)
    )
    assert {"backup", "dynamodb", "secretsmanager"} <= named
    assert named - {path.name for path in (built.layer / "botocore" / "data").iterdir()} == set()


def test_erase_tries_a_memory(aws, memory):
    memory.add_event("remembered/u1", "c1")
    trial = aws.run("erase", {"trial": {"connection": "memory", "account_id": "remembered", "chat_id": "c1"}})
    assert (trial["error"], [one["items"] for one in trial["subjects"]]) == (None, [1])


def test_serve_dispatch_erase_and_announce_purge_a_chat(aws, provider):
    aws.clients["secretsmanager"].create_secret(Name="provider-key", SecretString=provider.key)
    chat = aws.account.create_chat(user="u1", title="Churn")
    chat.attach("a.csv", b"1,2")
    aws.account.track(connection="openai", remote_id=provider.add("response"), chat_id=chat.id)
    chat.delete()

    aws.run("dispatch", {})
    machine = aws.variables["CHATPURGE_WORKFLOW_ARN"]
    workflow = aws.clients["stepfunctions"]
    (execution,) = workflow.list_executions(stateMachineArn=machine)["executions"]
    turn = json.loads(workflow.describe_execution(executionArn=execution["executionArn"])["input"])
    while turn["more"] and turn["turn"] < 10:
        time.sleep(turn["wait_seconds"])
        turn = aws.run("erase", turn)

    receipt = serve(aws, "GET", "/v1/receipts", {"account_id": "acme", "chat_id": chat.id})
    assert (receipt["state"], provider.stored()) == ("confirmed", set())
    assert tables.read_bucket(aws.clients["s3"], "files") == {}
    assert {"DispatchRuns", "Overdue", "Erased", "Confirmed"} <= metrics(aws)

    audit = aws.clients["dynamodb"].scan(TableName="audit")["Items"]
    assert any("announce" in row for row in audit)
    changes = [{"SequenceNumber": row[keys.SORT]["S"], "NewImage": row} for row in audit]
    records = [{"eventName": "INSERT", "dynamodb": change} for change in changes]
    assert aws.run("announce", {"Records": records}) == {"batchItemFailures": []}


def test_serve_asks_for_a_sweep_and_expire_makes_it(aws):
    assert serve(aws, "POST", "/v1/runs", sweep=True)["sweeping"] is True
    aws.run("expire", {})
    assert serve(aws, "POST", "/v1/runs", sweep=False)["sweeping"] is False
    assert "SweepRuns" in metrics(aws)


def test_serve_encrypts_a_cursor_and_opens_it_again(aws):
    aws.account.create_chat(user="u1")
    first = serve(aws, "POST", "/v1/checks")
    assert serve(aws, "POST", "/v1/checks", cursor=first["cursor"])["cursor"] != first["cursor"]


def test_register_creates_a_chat_that_the_library_can_open(aws):
    serve(aws, "PUT", "/v1/chats", function="register", account_id="acme", chat_id="elsewhere", user_id="u2")
    assert aws.account.chat("elsewhere").user == "u2"


def test_check_store_finishes_a_round(aws):
    aws.account.create_chat(user="u1")
    aws.run("check_store", {})
    check = serve(aws, "GET", "/v1/status")["check"]
    assert (bool(check["finished_at"]), check["found"]) == (True, {})
    assert "CheckRuns" in metrics(aws)


def test_offboard_acts_on_one_event_and_sets_aside_another(aws):
    event = {"source": "account-system", "detail-type": "Account Offboarded", "time": "2026-01-01T00:00:00Z"}
    sent = {"SentTimestamp": str(int(time.time() * 1000))}
    bodies = [json.dumps(event | {"detail": {"account_id": "leaving"}}), "malformed"]
    records = [{"messageId": body, "body": body, "attributes": sent} for body in bodies]
    assert aws.run("offboard", {"Records": records}) == {"batchItemFailures": []}
    assert serve(aws, "GET", "/v1/receipts", {"account_id": "leaving"})["state"] == "scheduled"
    dead = aws.clients["sqs"].receive_message(QueueUrl=aws.variables["CHATPURGE_DEAD_LETTERS_URL"])
    assert [message["Body"] for message in dead["Messages"]] == ["malformed"]


@pytest.fixture(scope="module")
def earlier_stacks(aws, built):
    """Each has an eraser whose code holds the settings that the stack was deployed with."""
    cloudformation = aws.clients["cloudformation"]
    aws.clients["s3"].create_bucket(Bucket="code")
    deployed = built.settings.model_dump(mode="json") | {"kms_key_arn": blank("kms_key_arn"), "log_days": 90}
    with zipfile.ZipFile(code := io.BytesIO(), "w") as archive:
        archive.writestr("settings.json", json.dumps(deployed))
    aws.clients["s3"].put_object(Bucket="code", Key="code.zip", Body=code.getvalue())
    for stack, name in {"deployed": "chatpurge-erase", "renamed": "chatpurge-staging-erase"}.items():
        properties = {
            "FunctionName": name,
            "Runtime": "python3.13",
            "Role": ROLE,
            "Handler": "functions.erase.handler",
            "Code": {"S3Bucket": "code", "S3Key": "code.zip"},
            "Environment": {"Variables": {"CHATPURGE_BLANKS": json.dumps({"kms_key_arn": KEY})}},
        }
        template = {"Resources": {"Erase": {"Type": "AWS::Lambda::Function", "Properties": properties}}}
        cloudformation.create_stack(StackName=stack, TemplateBody=json.dumps(template))
        cloudformation.get_waiter("stack_create_complete").wait(StackName=stack, WaiterConfig={"Delay": 1})


class AnswerInbox(LoopbackServer):
    def answer(self, request):
        return Answer(200, {})


@pytest.mark.usefixtures("earlier_stacks")
@pytest.mark.parametrize(
    ("change", "stack", "eraser", "status", "reason"),
    [
        ("Create", "deployed", "NotYetMade", "SUCCESS", "Nothing is left out"),
        ("Update", "deployed", "Erase", "FAILED", f"encrypted with {KEY}, and"),
        ("Create", "deployed", "Erase", "FAILED", "log_days is 90 and would become 30"),
        ("Update", "renamed", "Erase", "FAILED", "A name cannot be changed"),
        ("Delete", "deployed", "Erase", "SUCCESS", "Nothing is left out"),
        ("Update", "unknown", "Erase", "FAILED", "Could not read the deployment's settings"),
    ],
)
def test_check_keys_answers_cloudformation(aws, change, stack, eraser, status, reason):
    event = {"RequestType": change, "StackId": stack, "RequestId": "1", "LogicalResourceId": "KeyCheck"}
    with AnswerInbox() as inbox:
        asked = {"ResponseURL": inbox.origin, "ResourceProperties": {"Eraser": eraser, "Named": []}}
        aws.run("check_keys", event | asked)
        (answer,) = (request.json for request in inbox.requests)
    assert answer["Status"] == status
    assert reason in answer["Reason"]
