"""`chatpurge demo`, as a new user runs it."""

import json
import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
from rich.cells import cell_len

from tests.e2e.deployed import CHATPURGE, eventually

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="finds processes in /proc")


@pytest.fixture(scope="module")
def _as_the_app():
    """The demo brings its own deployment."""


def start(directory, *arguments, **variables):
    environment = os.environ | {"TMPDIR": str(directory), "COLUMNS": "80"} | variables
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([CHATPURGE, "demo", *arguments], env=environment, **pipes)


def processes_in(directory):
    """The emulator, its workers and the CDK CLI all work inside the demo's temporary directory."""
    found = []
    for link in Path("/proc").glob("[0-9]*/cwd"):
        with suppress(OSError):
            found += [link.parent.name] * link.readlink().is_relative_to(directory)
    return found


def assert_nothing_is_left(directory):
    eventually(lambda: not processes_in(directory), "the demo's processes to end")
    assert list(directory.glob("chatpurge-*")) == []


@pytest.fixture(scope="module")
def demo_runs(tmp_path_factory):
    """Side by side, since a run mostly waits."""

    def run(arguments):
        # A profile of the user's must play no part.
        with start(directories[arguments], *arguments, AWS_PROFILE="no-such-profile") as demo:
            out, err = demo.communicate()
        assert demo.returncode == 0, err
        assert_nothing_is_left(directories[arguments])
        return out, err

    directories = {
        arguments: tmp_path_factory.mktemp("demo") for arguments in [(), ("--json", "--name", "trial")]
    }
    with ThreadPoolExecutor() as pool:
        return dict(zip(("text", "json"), pool.map(run, directories), strict=True))


def test_the_demo_reports_what_each_store_held_before_during_the_cooldown_and_after(demo_runs):
    document = json.loads(demo_runs["json"][0])
    before, cooldown, after = (document["stores"][moment] for moment in ("before", "cooldown", "after"))
    assert before["app"] == {"chats": 6, "folder_files": 4}
    assert before["chats_table"] == {"chats": 6, "messages": 14, "files": 8, "folders": 2}
    assert before["bucket"] == {"chat_versions": 8, "folder_versions": 4, "unfinished_uploads": 1}

    assert cooldown["app"] == after["app"] == {"chats": 2, "folder_files": 4}
    assert (cooldown["chats_table"], cooldown["bucket"]) == (before["chats_table"], before["bucket"])
    assert cooldown["ledger"] == {"open": 4, "confirmed": 0}

    assert after["chats_table"] == {"chats": 2, "messages": 4, "files": 5, "folders": 2}
    assert after["bucket"] == {"chat_versions": 2, "folder_versions": 4, "unfinished_uploads": 0}
    assert after["ledger"] == {"open": 0, "confirmed": 4}
    assert after["audit_table"]["network_access"] == before["audit_table"]["network_access"] == 3


def test_the_demo_ends_with_a_confirmed_receipt_of_the_named_deployment(demo_runs):
    receipt = json.loads(demo_runs["json"][0])["receipt"]
    assert (receipt["deployment"], receipt["state"], receipt["reason"]) == ("trial", "confirmed", "expired")
    assert receipt["stayed"]["folder_files"] == 2


def test_the_demo_ends_with_a_users_signed_receipt(demo_runs):
    signed = json.loads(demo_runs["json"][0])["signed_receipt"]
    chats = {item["id"] for item in signed["items"] if item["kind"] == "chat"}
    assert (signed["state"], chats) == ("confirmed", {"churn-by-region", "sales-forecast"})


def test_the_demo_tells_its_story_within_80_columns(demo_runs):
    out, err = demo_runs["text"]
    assert re.search(r"地域別の解約率 .* gone\n", out)
    assert re.search(r"unfinished uploads +1 +1 +0\n", out)
    assert "churn-by-region" in out
    assert "Deploying the stack" in out
    assert (err, [line for line in out.splitlines() if cell_len(line) > 80]) == ("", [])


@pytest.mark.parametrize(
    ("ending", "step"), [(signal.SIGINT, "4. The pipeline"), (signal.SIGTERM, "Bootstrapping")]
)
def test_an_interrupted_demo_leaves_no_process_and_no_files(tmp_path, ending, step):
    with start(tmp_path) as demo:
        assert any(step in line for line in demo.stdout)
        assert processes_in(tmp_path)
        demo.send_signal(ending)
        _, err = demo.communicate()
    assert (demo.returncode, "Traceback" in err) == (128 + ending, False)
    assert_nothing_is_left(tmp_path)


def test_without_node_the_demo_says_so_in_one_line(tmp_path):
    with start(tmp_path, PATH="") as demo:
        out, err = demo.communicate()
    (line,) = err.splitlines()
    assert (demo.returncode, out) == (1, "")
    assert "needs Node.js 20 or later" in line


def test_without_the_deploy_extra_the_demo_says_so_in_one_line():
    hide = "import sys; sys.modules.update(aws_cdk=None, uv=None)"
    script = f"{hide}; from chatpurge.cli.main import main; main()"
    done = subprocess.run([sys.executable, "-c", script, "demo"], capture_output=True, text=True)
    (line,) = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (1, "")
    assert "chatpurge[deploy]" in line
