"""Installs the pinned CDK CLI and emulator on first use, into a cache that later runs share."""

import fcntl
import hashlib
import os
import shlex
import shutil
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from chatpurge.local.processes import LocalError, run

CDK_VERSION = "2.1149.0"
OLDEST_NODE = 20
# This is part of the cache key of anything that is built for this machine's Python.
HOST = f"{sys.base_prefix} {sys.version} {sysconfig.get_platform()}"
QUIET_CDK = {
    "CDK_DISABLE_CLI_TELEMETRY": "true",
    "CDK_DISABLE_VERSION_CHECK": "true",
    "JSII_SILENCE_WARNING_DEPRECATED_NODE_VERSION": "1",
    "JSII_SILENCE_WARNING_END_OF_LIFE_NODE_VERSION": str(OLDEST_NODE),
}

_PACKAGE = Path(__file__).parent.parent


@contextmanager
def exclusively(name: str) -> Iterator[Path]:
    """Holds a lock of this name against the user's other processes, and yields its path in the cache."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "chatpurge"
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield cache / name


def cached(name: str, build: Callable[[Path], None], *inputs: str) -> Path:
    """A directory that `build` fills once for these inputs. An interrupted build is started afresh."""
    with exclusively(f"{name}-{hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]}") as directory:
        if not (directory / ".built").exists():
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
            build(directory)
            (directory / ".built").touch()
    return directory


def check_prerequisites() -> None:
    if not all(map(find_spec, ("aws_cdk", "cryptography", "uv"))):
        raise LocalError("this needs the `deploy` extra: install chatpurge[deploy]")
    needed = f"the AWS CDK needs Node.js {OLDEST_NODE} or later, with npm (https://nodejs.org)"
    for program in ("node", "npm"):
        if shutil.which(program) is None:
            raise LocalError(f"{needed}, and there is no `{program}` on PATH")
    version = run("node", "node", "--version").split()[-1]
    if int(version.removeprefix("v").partition(".")[0]) < OLDEST_NODE:
        raise LocalError(f"{needed}, and this is {version}")


def uv(*arguments: str | Path) -> str:
    return run("uv", sys.executable, "-m", "uv", *arguments)


def cdk_command() -> list[str]:
    def install(directory: Path) -> None:
        run("Installing the CDK CLI", "npm", "install", "--prefix", directory, f"aws-cdk@{CDK_VERSION}")

    return [str(cached("cdk", install, CDK_VERSION) / "node_modules" / ".bin" / "cdk"), "--no-notices"]


def app_directory() -> Path:
    """Where the CDK app is: the copy inside an installed wheel, or the clone's own."""
    shipped = _PACKAGE / "_app"
    return shipped if shipped.exists() else _PACKAGE.parent.parent


def app_command() -> str:
    return shlex.join([sys.executable, str(app_directory() / "app.py")])


def emulator_python() -> Path:
    """Returns the Python of the emulator's own virtual environment.

    The emulator needs one because it pins botocore, and because its Lambda functions can import its packages.
    """
    requirements = Path(__file__).with_name("emulator-requirements.txt")

    def install(directory: Path) -> None:
        uv("venv", "--no-project", "--python", sys.executable, directory / "venv")
        uv("pip", "install", "--python", directory / "venv", "--compile-bytecode", "-r", requirements)

    return cached("emulator", install, requirements.read_text(), HOST) / "venv" / "bin" / "python"
