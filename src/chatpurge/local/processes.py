"""Runs child processes so that they end when this process ends, even if it is killed."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Self

from chatpurge.core.errors import ChatpurgeError

# A watcher in the command's process group reads a pipe from this process. If the pipe closes before a line
# arrives, the watcher kills the group. The kernel closes the pipe however this process ends, even on SIGKILL.
# `detach` sends the line.
_WATCHED = 'exec 3<&0 </dev/null; (read -r _ <&3 || kill -s KILL 0) & exec "$@" 3<&-'
_LINES_SHOWN = 25


class LocalError(ChatpurgeError):
    """A tool is missing or failed, or the emulator is not running."""


class ProcessGroup:
    """A command and its child processes. They are killed when the `with` block ends, unless detached."""

    def __init__(
        self,
        label: str,
        command: Sequence[str | Path],
        *,
        environment: Mapping[str, str] | None = None,
        directory: Path | None = None,
        output: IO[bytes] | None = None,
    ) -> None:
        self._label = label
        self._detached = False
        self._output = output or TemporaryFile()  # noqa: SIM115 (closed on exit)
        self.process = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHED, "sh", *command],
            stdin=subprocess.PIPE,
            stdout=self._output,
            stderr=subprocess.STDOUT,
            env=environment,
            cwd=directory,
            start_new_session=True,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if not self._detached:
            kill_group(self.process.pid)
            self.process.communicate()
        self._output.close()

    def detach(self) -> None:
        assert self.process.stdin is not None
        self.process.stdin.write(b"\n")
        self.process.stdin.close()
        self._detached = True

    def finish(self) -> str:
        """Waits, and returns what the command printed."""
        if self.process.wait() != 0:
            raise self.failure()
        return self.printed()

    def failure(self) -> LocalError:
        return LocalError("\n".join([f"{self._label} failed:", *self.printed().splitlines()[-_LINES_SHOWN:]]))

    def printed(self) -> str:
        self._output.seek(0)
        return self._output.read().decode(errors="replace")


def run(label: str, *command: str | Path) -> str:
    with ProcessGroup(label, command) as group:
        return group.finish()


def remove_in_background(directories: Sequence[Path]) -> None:
    """Removes directories in a process that may outlive this one, and that exits when it is done."""
    command: list[str | Path] = ["/bin/sh", "-c", 'rm -rf -- "$@" >/dev/null 2>&1 &', "sh", *directories]
    subprocess.run(command, env={"PATH": os.defpath}, start_new_session=True, check=False)


def kill_group(leader: int) -> None:
    # macOS answers EPERM for a group that has only zombies left.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)
