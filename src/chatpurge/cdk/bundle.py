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
# botocore describes some 400 services, which is most of its size.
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
# Babel describes some 1,000 locales in 30 MB. These are the ones that pages use, and what they inherit from.
_LOCALES = ("root", "en", "en_001", "en_GB", "ja")
# No function runs these parts of the package, and they import libraries that the bundle does not have.
_NOT_FOR_FUNCTIONS = ("_app", "cdk", "cli", "frameworks", "local", "litellm_calls.py")


def _compiler(*, emulated: bool) -> str | None:
    """The Python whose bytecode the functions can use, if this machine has it."""
    if emulated or sys.version.startswith(f"{PYTHON}."):
        return sys.executable
    try:
        return tools.uv("python", "find", PYTHON, "--no-project", "--no-python-downloads").splitlines()[-1]
    except LocalError:
        return None


def _compile(directory: Path, python: str | None) -> None:
    """Lambda's disk is read-only, so without bytecode every cold start compiles everything again."""
    if python is not None:
        # Unchecked, since a zip loses exact file times. Without the path, so that the asset's hash repeats.
        options = ("-q", "--invalidation-mode", "unchecked-hash", "-s", directory)
        run("Compiling the functions", python, "-I", "-m", "compileall", *options, directory)


def _make_readable(directory: Path) -> None:
    """A zip keeps the modes that the builder's umask gave, and Lambda reads it as another user."""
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
    """A layer's zip of the lock file's `functions` group. The emulator runs it on this machine's Python."""
    target = () if emulated else _LAMBDA
    compiler = _compiler(emulated=emulated)

    def build(directory: Path) -> None:
        requirements, site = directory / "requirements.txt", directory / "layer" / "python"
        tools.uv("export", "--project", _APP, "--frozen", "--only-group", "functions", "-o", requirements)
        options = ("--python", sys.executable, *target, "--only-binary", ":all:", "--no-deps")
        # Copies, since changing the mode of a link would change it in uv's cache.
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
