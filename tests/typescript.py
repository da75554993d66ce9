"""Builds the TypeScript example as its reader would, outside the clone."""

import shutil
from pathlib import Path

from chatpurge.local import tools
from chatpurge.local.processes import run

ROOT = Path(__file__).parents[1]
EXAMPLE = ROOT / "examples" / "typescript_backend"


def _install(directory):
    for name in ("package.json", "package-lock.json"):
        shutil.copy(EXAMPLE / name, directory)
    run("Installing the example", "npm", "ci", "--prefix", directory, "--ignore-scripts", "--no-audit")


def copied(directory):
    """A copy with its packages, and with docs/openapi.json where its scripts look for it."""
    generated = shutil.ignore_patterns("node_modules", "dist", "openapi.d.ts")
    copy = shutil.copytree(EXAMPLE, directory / EXAMPLE.relative_to(ROOT), ignore=generated)
    (directory / "docs").mkdir()
    shutil.copy(ROOT / "docs" / "openapi.json", directory / "docs")
    installed = tools.cached("typescript-example", _install, (EXAMPLE / "package-lock.json").read_text())
    (copy / "node_modules").symlink_to(installed / "node_modules")
    return copy


def build(copy):
    """Generates the API's types, and compiles. A type error raises `LocalError`."""
    run("Building the example", "npm", "run", "--prefix", copy, "build")
    return copy / "dist" / "server.js"
