import subprocess
import sys
import zipfile
from pathlib import Path

from chatpurge.local import tools

ROOT = Path(__file__).parents[2]


def test_importing_the_library_loads_neither_cdk_nor_the_cli():
    code = "import sys; from chatpurge import *; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "chatpurge.store.connecting" in loaded
    assert (
        not {"aws_cdk", "jsii", "typer", "rich", "chatpurge.cdk", "chatpurge.cli", "chatpurge.local"} & loaded
    )


def test_the_wheel_carries_the_app_inside_the_package(tmp_path):
    tools.uv("build", "--wheel", "--out-dir", tmp_path, ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    app = ("app.py", "stacks/stack.py", "functions/erase.py", "pyproject.toml", "uv.lock")
    assert {f"chatpurge/_app/{name}" for name in app} | {"chatpurge/local/emulator-requirements.txt"} <= names
    assert {name.split("/")[0] for name in names if ".dist-info/" not in name} == {"chatpurge"}
