"""The emulator's life: nothing real leaks into it, and no process outlives it."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

import boto3
import pytest

from chatpurge.core.errors import InvalidInput
from chatpurge.local import Emulator, LocalError, LocalStack, applied, bare_emulator, tools
from chatpurge.local.environment import emulator_endpoint
from chatpurge.local.processes import ProcessGroup

pytestmark = pytest.mark.slow

CHATPURGE = Path(sys.executable).with_name("chatpurge")


def chatpurge(home, *arguments, **variables):
    environment = os.environ | {"CHATPURGE_HOME": str(home), "CHATPURGE_NAME": "chatpurge"} | variables
    return subprocess.run([CHATPURGE, *arguments], env=environment, capture_output=True, text=True)


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


def listens(variables):
    endpoint = urlsplit(variables["AWS_ENDPOINT_URL"])
    with socket.socket() as probe:
        return probe.connect_ex((endpoint.hostname, endpoint.port)) == 0


def test_the_bare_emulator_serves_for_the_length_of_its_block(monkeypatch):
    monkeypatch.setenv("AWS_PROFILE", "no-such-profile")
    with bare_emulator() as emulator, applied(variables := emulator.variables):
        assert boto3.Session().client("s3").list_buckets()["Buckets"] == []
    assert not listens(variables)
    assert os.environ["AWS_PROFILE"] == "no-such-profile"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_emulator_inherits_none_of_our_variables(monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "planted")
    monkeypatch.setenv("OPENAI_API_KEY", "planted")
    with bare_emulator() as emulator:
        inherited = Path(f"/proc/{emulator.pid}/environ").read_text()
    assert "AWS_SECRET_ACCESS_KEY=test" in inherited
    assert "planted" not in inherited


def test_what_a_command_started_ends_with_it():
    reading, writing = os.pipe()
    with ProcessGroup(
        "test", ["sh", "-c", "sleep 600 & echo started"], output=os.fdopen(writing, "wb")
    ) as group:
        group.process.wait()
    # The pipe ends only once no process holds it.
    with os.fdopen(reading) as output:
        assert output.read() == "started\n"


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_the_emulator_ends_with_an_interrupted_up(tmp_path, ending):
    emulator = LocalStack(home=tmp_path).emulator
    environment = os.environ | {"CHATPURGE_HOME": str(tmp_path)}
    command = [CHATPURGE, "local", "up", "--name", "chatpurge"]
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as up:
        assert any(line.startswith("Bootstrapping") for line in up.stderr)
        assert emulator.running
        up.send_signal(ending)
    assert eventually(lambda: not emulator.running)
    assert not listens(emulator.variables)


def test_a_failed_up_says_why_and_leaves_nothing_running(tmp_path, monkeypatch):
    monkeypatch.setattr(tools, "cdk_command", lambda: ["sh", "-c", "echo out of luck; exit 1"])
    stack = LocalStack(home=tmp_path)
    with pytest.raises(LocalError, match="cdk bootstrap failed:\nout of luck"):
        stack.up()
    assert not listens(stack.emulator.variables)


def test_down_stops_a_detached_emulator_and_may_be_repeated(tmp_path):
    emulator = LocalStack(home=tmp_path).emulator
    with emulator.started(enforce_iam=False) as group:
        group.detach()
    variables = emulator.variables
    assert listens(variables)
    assert json.loads(chatpurge(tmp_path, "local", "down", "--json").stdout)["stopped"] is True
    assert group.process.wait() == -signal.SIGKILL
    assert not emulator.directory.exists()
    assert json.loads(chatpurge(tmp_path, "local", "down", "--json").stdout)["stopped"] is False


def test_down_stops_an_emulator_while_the_process_that_started_it_is_still_at_work(tmp_path):
    stack, steps = LocalStack(home=tmp_path), []
    with stack.emulator.started(enforce_iam=False):
        variables = stack.emulator.variables
        assert stack.down(progress=steps.append) is True
        assert not listens(variables)
    assert (steps, stack.emulator.directory.exists()) == (["Stopping the emulator"], False)
    assert eventually(lambda: list((tmp_path / "local").iterdir()) == [])


def test_a_demos_deployment_is_found_only_while_it_stays(tmp_path, monkeypatch):
    monkeypatch.setenv("CHATPURGE_HOME", str(tmp_path / "home"))
    demo = LocalStack(home=tmp_path / "temporary")
    with demo.emulator.started(enforce_iam=False):
        (demo.emulator.directory / "outputs.json").write_text("{}")
        assert LocalStack.find() is None
        with demo.findable():
            assert LocalStack.find().variables == demo.variables
            assert LocalStack.find("other") is None
        assert LocalStack.find() is None


def test_down_does_not_kill_a_process_that_has_taken_over_the_pid(tmp_path):
    with ProcessGroup("bystander", ["sleep", "600"]) as bystander:
        (tmp_path / "emulator.json").write_text(json.dumps({"pid": bystander.process.pid}))
        (tmp_path / "emulator.log").touch()
        assert Emulator(tmp_path).stop() is False
        assert bystander.process.poll() is None


def test_a_name_cannot_lead_down_out_of_its_directory(tmp_path):
    with pytest.raises(InvalidInput, match="wrong setting name"):
        LocalStack("..", tmp_path)


@pytest.mark.parametrize(
    ("arguments", "variables", "code", "message"),
    [
        (["up", "--set", "cooldown=5"], {}, 2, "wrong setting cooldown: there is no such setting"),
        (["up", "--set", "cooldown"], {}, 2, "--set takes KEY=VALUE"),
        (["up"], {"PATH": ""}, 1, "needs Node.js 20 or later"),
        (["env"], {}, 1, "run `chatpurge local up`"),
    ],
)
def test_a_refusal_is_one_line_and_starts_nothing(tmp_path, arguments, variables, code, message):
    done = chatpurge(tmp_path, "local", *arguments, **variables)
    (line,) = done.stderr.splitlines()
    assert message in line
    assert (done.returncode, done.stdout, list(tmp_path.iterdir())) == (code, "", [])


@pytest.mark.parametrize(
    ("endpoint", "account", "emulated"),
    [
        ("https://127.0.0.1:4566", "000000000000", True),
        ("https://127.0.0.1:4566", "111122223333", False),
        ("", "000000000000", False),
    ],
)
def test_a_real_account_is_never_taken_for_the_emulator(endpoint, account, emulated):
    found = emulator_endpoint({"AWS_ENDPOINT_URL": endpoint, "CDK_DEFAULT_ACCOUNT": account})
    assert found == (endpoint if emulated else None)


def test_a_down_that_was_interrupted_can_be_run_again(tmp_path):
    stack = LocalStack(home=tmp_path)
    stack.emulator.directory.mkdir(parents=True)
    (stack.emulator.directory / "emulator.json").write_text("{}")
    assert (stack.down(), stack.emulator.directory.exists()) == (False, False)
