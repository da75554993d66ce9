"""Builds the functions' code and libraries without Docker."""

import shutil
import sys
from pathlib import Path

import chatpurge
from chatpurge.deployment.settings import BUNDLED_AS, Settings
from chatpurge.local import tools
from chatpurge.local.processes import LocalError, run

PYTHON = "3.13"

_APP = tools.app_directory()
_LAMBDA = ("--python-platform", "aarch64-manylinux_2_28", "--python-version", PYTHON)
# botocore ships models of some 400 services, which are most of its size. The bundle keeps only these.
_SERVICES = (
    "backup",
    "bedrock",
    "bedrock-agentcore",
    "bedrock-agentcore-control",
    "cloudformation",
    "cloudwatch",
    "dynamodb",
    "events",
    "iam",
    "kinesis",
    "kms",
    "lambda",
    "logs",
    "s3",
    "s3vectors",
    "secretsmanager",
    "sqs",
    "ssm",
    "stepfunctions",
    "sts",
)
# Babel ships some 1,000 locales in 30 MB. The bundle keeps those that the pages use, and their parents.
_LOCALES = ("root", "en", "en_001", "en_GB", "ja")
# No function runs these parts of the package, and they import libraries that the bundle does not have.
_NOT_FOR_FUNCTIONS = ("_app", "cdk", "cli", "frameworks", "local", "litellm_calls.py")


def _compiler(*, emulated: bool) -> str | None:
    """Returns a Python of the functions' version to compile bytecode with, or None if there is none."""
    if emulated or sys.version.startswith(f"{PYTHON}."):
        return sys.executable
    try:
        return tools.uv("python", "find", PYTHON, "--no-project", "--no-python-downloads").splitlines()[-1]
    except LocalError:
        return None


def _compile(directory: Path, python: str | None) -> None:
    """Lambda's disk is read-only, so without bytecode every cold start compiles everything again."""
    if python is not None:
        # The bytecode is not checked against file times, because a zip loses them. `-s` strips the temporary
        # path, so that the same code always gives the same asset hash.
        options = ("-q", "--invalidation-mode", "unchecked-hash", "-s", directory)
        run("Compiling the functions", python, "-I", "-m", "compileall", *options, directory)


def _make_readable(directory: Path) -> None:
    """Makes the files readable by all, since a zip keeps their modes and Lambda runs as another user."""
    for path in (directory, *directory.rglob("*")):
        path.chmod(0o755 if path.is_dir() else 0o644)


def write_code(directory: Path, settings: Settings, *, emulated: bool) -> None:
    package = Path(chatpurge.__file__).parent
    unwanted = shutil.ignore_patterns("__pycache__", *_NOT_FOR_FUNCTIONS)
    shutil.copytree(package, directory / "chatpurge", ignore=unwanted)
    shutil.copytree(_APP / "functions", directory / "functions", ignore=unwanted)
    (directory / BUNDLED_AS).write_text(settings.model_dump_json(), encoding="utf-8")
    _compile(directory, _compiler(emulated=emulated))
    _make_readable(directory)


def libraries(*, emulated: bool) -> Path:
    """Builds the Lambda layer, a zip of the lock file's `functions` group.

    A layer for the emulator is built for this machine's Python, because the emulator runs it there.
    """
    target = () if emulated else _LAMBDA
    compiler = _compiler(emulated=emulated)

    def build(directory: Path) -> None:
        requirements, site = directory / "requirements.txt", directory / "layer" / "python"
        tools.uv("export", "--project", _APP, "--frozen", "--only-group", "functions", "-o", requirements)
        options = ("--python", sys.executable, *target, "--only-binary", ":all:", "--no-deps")
        # The files are copied, because changing the mode of a linked file would also change it in uv's cache.
        tools.uv(
            "pip", "install", *options, "--link-mode=copy", "--target", site, "--requirements", requirements
        )
        shutil.rmtree(site / "bin", ignore_errors=True)
        for service in (site / "botocore" / "data").iterdir():
            if service.is_dir() and service.name not in _SERVICES:
                shutil.rmtree(service)
        for locale in (site / "babel" / "locale-data").iterdir():
            if locale.stem not in _LOCALES:
                locale.unlink()
        _compile(site, compiler)
        _make_readable(site)
        shutil.make_archive(str(directory / "libraries"), "zip", site.parent)
        shutil.rmtree(site.parent)

    recipe = [path.read_text(encoding="utf-8") for path in (_APP / "uv.lock", Path(__file__))]
    return (
        tools.cached("libraries", build, *recipe, tools.HOST if emulated else str(bool(compiler)))
        / "libraries.zip"
    )
