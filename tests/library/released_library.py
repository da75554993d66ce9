"""The library of an earlier release, taken from git's history and imported beside the present one."""

import importlib
import io
import re
import subprocess
import sys
import tarfile
from pathlib import Path

_REPOSITORY = Path(__file__).parents[2]
_OWN_NAME = re.compile(r'(?<=from )chatpurge\b|(?<=import )chatpurge\b|(?<=")chatpurge(?=\.)')


def load(release, directory):
    """Only the package's name is changed, so that both releases can use the stores of one test."""
    name = f"chatpurge_{release}"
    if name not in sys.modules:
        command = ["git", "archive", f"{release}:src/chatpurge"]
        packed = subprocess.run(command, cwd=_REPOSITORY, capture_output=True, check=True).stdout
        with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
            for member in (one for one in archive if one.name.endswith(".py")):
                path = directory / name / member.name
                path.parent.mkdir(parents=True, exist_ok=True)
                source = archive.extractfile(member).read().decode()
                path.write_text(_OWN_NAME.sub(name, source), encoding="utf-8")
        sys.path.append(str(directory))
    return importlib.import_module(name)
