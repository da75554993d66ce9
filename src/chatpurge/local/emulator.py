"""Starts and stops ministack, the AWS emulator.

It keeps its data in memory and its files in one directory.
"""

import fcntl
import json
import os
import shutil
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

from chatpurge.local import tools
from chatpurge.local.certificate import write_certificate
from chatpurge.local.environment import LOOPBACK, REGION, client_variables
from chatpurge.local.processes import LocalError, ProcessGroup, kill_group, remove_in_background

_START_SECONDS = 60
_DISCARDED = ".discarded-"
# The page relay starts as the emulator's child, so that it ends with the emulator. Its output is discarded,
# because inheriting the log file would also inherit the lock that shows that the emulator is running.
_WITH_RELAY = '"$0" -I "$@" >/dev/null 2>&1 & exec "$0" -m ministack'


class Emulator:
    def __init__(self, directory: Path) -> None:
        self.directory = directory.absolute()
        self.log = self.directory / "emulator.log"
        self._record = self.directory / "emulator.json"

    @property
    def running(self) -> bool:
        """Whether the emulator holds the lock on its log. A pid would not do, since pids are reused."""
        # An interrupted `stop` may have removed one of the two files.
        if not (self._record.exists() and self.log.exists()):
            return False
        with self.log.open("rb") as log:
            try:
                fcntl.flock(log, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    @property
    def pid(self) -> int:
        return int(json.loads(self._record.read_text())["pid"])

    @property
    def variables(self) -> dict[str, str]:
        """The environment variables with which an AWS client reaches this emulator as its administrator."""
        return dict(json.loads(self._record.read_text())["variables"])

    @property
    def pages_url(self) -> str | None:
        """Where a browser reaches the pages. None if the emulator was started without their relay."""
        url: str | None = json.loads(self._record.read_text()).get("pages_url")
        return url

    @contextmanager
    def started(self, *, enforce_iam: bool) -> Iterator[ProcessGroup]:
        """Runs the emulator until the block ends. It keeps running if the block detaches the group."""
        python = tools.emulator_python()
        self._remove_files()
        (self.directory / "tmp").mkdir(parents=True)
        self.directory.chmod(0o700)
        port, pages_port = _free_ports()
        certificate, key = self.directory / "certificate.pem", self.directory / "key.pem"
        server = self._server_variables(port)
        command, pages_url = [str(python), "-m", "ministack"], None
        if enforce_iam:
            write_certificate(certificate, key)
            server |= {"AUTH": "true", "USE_SSL": "1"}
            server |= {"MINISTACK_SSL_CERT": str(certificate), "MINISTACK_SSL_KEY": str(key)}
            client = client_variables(f"https://{LOOPBACK}:{port}", certificate)
            relay = Path(__file__).with_name("page_relay.py")
            command = ["/bin/sh", "-c", _WITH_RELAY, *map(str, (python, relay, pages_port, port))]
            pages_url = f"http://{LOOPBACK}:{pages_port}"
        else:
            client = client_variables(f"http://{LOOPBACK}:{port}", None)

        log = self.log.open("ab+")
        fcntl.flock(log, fcntl.LOCK_EX)
        with ExitStack() as running:
            # The emulator also binds port 443 if that is free. If two emulators try at the same moment, one
            # crashes, so they start one at a time.
            with tools.exclusively("starting"):
                group = running.enter_context(
                    ProcessGroup(
                        "The emulator",
                        command,
                        environment=server | client,
                        directory=self.directory,
                        output=log,
                    )
                )
                # The child shares our open log file, and with it the lock. We replace our own descriptor with
                # an unlocked one. Otherwise the emulator would seem to run for as long as this process does,
                # and `stop` would wait in vain.
                with self.log.open("rb") as unlocked:
                    os.dup2(unlocked.fileno(), log.fileno(), inheritable=False)
                record = {"pid": group.process.pid, "variables": client, "pages_url": pages_url}
                self._record.write_text(json.dumps(record))
                _await_port(port, group)
            yield group

    def stop(self) -> bool:
        """Stops the emulator and its Lambda workers, and removes its files.

        Returns whether it was running.
        """
        was_running = self.running
        deadline = time.monotonic() + _START_SECONDS
        while self.running:
            if time.monotonic() > deadline:
                raise LocalError(f"the emulator (pid {self.pid}) did not stop")
            kill_group(self.pid)
            time.sleep(0.05)
        self._remove_files()
        return was_running

    def _remove_files(self) -> None:
        """Removes the emulator's files.

        The workers' unpacked libraries are large, so they go in the background.
        """
        with suppress(FileNotFoundError):
            (self.directory / "tmp").rename(self.directory.with_name(f"{_DISCARDED}{uuid4()}"))
        shutil.rmtree(self.directory, ignore_errors=True)
        if discarded := list(self.directory.parent.glob(f"{_DISCARDED}*")):
            remove_in_background(discarded)

    def _server_variables(self, port: int) -> dict[str, str]:
        """Copies nothing from our environment, since the functions inherit it and must not see real keys."""
        return {
            "PATH": os.defpath,
            "HOME": str(self.directory),
            "TMPDIR": str(self.directory / "tmp"),
            "S3_DATA_DIR": str(self.directory / "tmp" / "s3"),
            "STATE_DIR": str(self.directory / "tmp" / "state"),
            "PYTHONUTF8": "1",
            "BIND_HOST": LOOPBACK,
            "GATEWAY_PORT": str(port),
            "MINISTACK_HOST": LOOPBACK,
            "MINISTACK_REGION": REGION,
            "LAMBDA_EXECUTOR": "local",
            "DOCKER_HOST": f"unix://{self.directory}/no-docker.sock",
            "IOT_MTLS_ENABLED": "0",
            "SFTP_ENABLED": "0",
        }


@contextmanager
def bare_emulator() -> Iterator[Emulator]:
    """An empty emulator on plain HTTP that checks no permissions, for the length of the block."""
    with TemporaryDirectory(prefix="chatpurge-") as directory:
        emulator = Emulator(Path(directory) / "emulator")
        with emulator.started(enforce_iam=False):
            yield emulator


def _free_ports() -> tuple[int, int]:
    with socket.create_server((LOOPBACK, 0)) as one, socket.create_server((LOOPBACK, 0)) as other:
        return one.getsockname()[1], other.getsockname()[1]


def _await_port(port: int, group: ProcessGroup) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while group.process.poll() is None and time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex((LOOPBACK, port)) == 0:
                return
        time.sleep(0.05)
    raise group.failure()
