"""Deploys the real stack to the emulator with the real CDK CLI, IAM enforced."""

import fcntl
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from chatpurge.core.config import DEFAULT_NAME
from chatpurge.core.errors import InvalidInput
from chatpurge.deployment.settings import UNNAMED_CONTEXT, Settings
from chatpurge.local import tools
from chatpurge.local.emulator import Emulator
from chatpurge.local.environment import ACCOUNT, REGION, isolated
from chatpurge.local.processes import LocalError, ProcessGroup

Progress = Callable[[str], None]

QUICK_SETTINGS = {"cooldown_seconds": 5, "second_pass_seconds": 10, "grace_seconds": 10}

# Matches the line in which the CDK CLI reports why the check of the settings stopped a deploy.
_REFUSAL = re.compile(r"_FAILED .*\| Custom::KeyCheck .*\(KeyCheck\) (.+)")


def _silent(step: str) -> None:
    pass


class LocalStack:
    """One named deployment on its own emulator. All state is on disk, so any process can manage it."""

    def __init__(self, name: str = DEFAULT_NAME, home: Path | None = None) -> None:
        # The name becomes a directory that `down` removes, so it is checked first.
        self.name = Settings.from_context({"name": name}).name
        self.emulator = Emulator((home or _default_home()) / "local" / self.name)
        self._outputs = self.emulator.directory / "outputs.json"

    @classmethod
    def find(cls, name: str = DEFAULT_NAME) -> "LocalStack | None":
        """Returns the running deployment of this name: the one from `local up`, or else a demo's."""
        own = cls(name)
        return next((one for one in (own, cls(name, own._demo_link)) if one._is_deployed), None)

    @contextmanager
    def findable(self) -> Iterator[None]:
        """Lets other processes `find` this temporary deployment during the block."""
        link, home = LocalStack(self.name)._demo_link, self.emulator.directory.parent.parent
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(home)
        try:
            yield
        finally:
            # A later demo of the same name may have taken the link over.
            if link.resolve() == home.resolve():
                link.unlink(missing_ok=True)

    @property
    def _demo_link(self) -> Path:
        return self.emulator.directory.with_suffix(".demo")

    @property
    def _is_deployed(self) -> bool:
        return self.emulator.running and self._outputs.exists()

    @property
    def variables(self) -> dict[str, str]:
        """What the library, the CLI and any AWS client need to reach this deployment."""
        self._require_deployed()
        return self.emulator.variables | {"CHATPURGE_NAME": self.name}

    @property
    def outputs(self) -> dict[str, str]:
        self._require_deployed()
        (outputs,) = json.loads(self._outputs.read_text()).values()
        return dict(outputs)

    def up(self, settings: Mapping[str, Any] | None = None, *, progress: Progress = _silent) -> None:
        """Starts the emulator, deploys, and leaves it running. A running one is redeployed and keeps its
        data.

        A setting that is left out goes back to its default. If that would cause a loss, the deploy stops.
        """
        context = self._context(settings)
        with self._exclusively():
            if self.emulator.running:
                self._deploy(context, progress)
                return
            with self._started(context, progress) as group:
                group.detach()

    def down(self, *, progress: Progress = _silent) -> bool:
        """Stops the emulator, which discards its data. Returns whether it was running."""
        if self.emulator.running:
            progress("Stopping the emulator")
        return self.emulator.stop()

    def _context(self, settings: Mapping[str, Any] | None) -> dict[str, Any]:
        defaults, settings = {**QUICK_SETTINGS, "web": True}, settings or {}
        context = {**defaults, "name": self.name, **settings}
        context[UNNAMED_CONTEXT] = sorted(defaults.keys() - settings.keys())
        if context["name"] != self.name:
            raise InvalidInput("wrong setting name: a local deployment is named with --name")
        # The app checks these again, but only after CDK has taken seconds to load.
        Settings.from_context(context, emulated=True)
        tools.check_prerequisites()
        # The synth runs in another directory, where a relative path to a mapping file would not be found.
        return Settings.portable(context)

    @contextmanager
    def _started(self, context: Mapping[str, Any], progress: Progress) -> Iterator[ProcessGroup]:
        progress("Installing the emulator and the CDK CLI (first run only)")
        tools.cdk_command()
        tools.emulator_python()
        progress("Starting the emulator")
        with self.emulator.started(enforce_iam=True) as group:
            self._deploy(context, progress)
            yield group

    def _deploy(self, context: Mapping[str, Any], progress: Progress) -> None:
        directory = self.emulator.directory
        if self.emulator.pages_url:
            context = {"web_url": self.emulator.pages_url, **context}
        (directory / "cdk.json").write_text(json.dumps({"context": context}))
        with self.cdk("synth", "--quiet", "--app", tools.app_command()) as synth:
            if not self._outputs.exists():
                progress("Bootstrapping the emulator's account")
                with self.cdk("bootstrap", f"aws://{ACCOUNT}/{REGION}") as bootstrap:
                    bootstrap.finish()
            progress("Synthesizing the stack")
            synth.finish()
        progress("Deploying the stack")
        # The CLI empties its outputs file when a deploy fails, although the old stack is still there. So it
        # writes to a new file, which replaces ours only on success.
        fresh = directory / "outputs.new.json"
        options = ("--app", "cdk.out", "--require-approval", "never", "--method", "direct")
        with self.cdk("deploy", *options, "--outputs-file", str(fresh)) as deploy:
            if deploy.process.wait() != 0:
                refusal = _REFUSAL.search(deploy.printed())
                raise LocalError(refusal[1].strip()) if refusal else deploy.failure()
        fresh.replace(self._outputs)

    def cdk(self, verb: str, *arguments: str) -> ProcessGroup:
        """Starts the CDK CLI, pointed at this emulator."""
        directory = self.emulator.directory
        # CDK's template checks add seconds to each synth; the stack's tests run them.
        own = {"CDK_HOME": str(directory / "cdk-home"), "CDK_VALIDATION": "false", **tools.QUIET_CDK}
        # A killed CDK cannot remove its temporary files, so they go where the emulator's do.
        own["TMPDIR"] = str(directory / "tmp")
        return ProcessGroup(
            f"cdk {verb}",
            [*tools.cdk_command(), verb, *arguments],
            environment=isolated(self.emulator.variables | own),
            directory=directory,
        )

    @contextmanager
    def _exclusively(self) -> Iterator[None]:
        self.emulator.directory.parent.mkdir(parents=True, exist_ok=True)
        with open(f"{self.emulator.directory}.lock", "w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise LocalError(f"another `chatpurge local up` is deploying {self.name}") from None
            yield

    def _require_deployed(self) -> None:
        if not self._is_deployed:
            raise LocalError(f"the local deployment {self.name} is not up; run `chatpurge local up`")


@contextmanager
def temporary_stack(
    settings: Mapping[str, Any] | None = None, *, name: str = DEFAULT_NAME, progress: Progress = _silent
) -> Iterator[LocalStack]:
    """A deployment that ends with the block, or with this process. `up` on it redeploys."""
    with TemporaryDirectory(prefix="chatpurge-", ignore_cleanup_errors=True) as home:
        stack = LocalStack(name, Path(home))
        with stack._started(stack._context(settings), progress):
            yield stack


def _default_home() -> Path:
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
    return Path(os.environ.get("CHATPURGE_HOME") or state / "chatpurge")
