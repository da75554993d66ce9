"""Installing a server from conda-forge for a test run, and running it as a user other than root."""

import os
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from chatpurge.local.processes import LocalError, run

# OpenSearch and PostgreSQL both refuse to run as root.
_IS_ROOT = os.geteuid() == 0
_NOBODY = 65534
_AS_NOBODY = (
    f"import os, sys; os.setgroups([]); os.setgid({_NOBODY}); os.setuid({_NOBODY}); "
    "os.execv(sys.argv[1], sys.argv[1:])"
)


@contextmanager
def installed(name, *packages):
    """Gives the installation's prefix, and a path for the server's own files. Both are removed afterwards."""
    if shutil.which("micromamba") is None:
        raise LocalError(f"these tests install {name} from conda-forge, and need `micromamba` on PATH")
    # Another user may not enter root's home, clone or TMPDIR.
    with TemporaryDirectory(
        prefix=f"chatpurge-{name.lower()}-", dir="/tmp" if _IS_ROOT else None
    ) as directory:
        Path(directory).chmod(0o755)
        prefix = Path(directory, "prefix")
        create = ("micromamba", "create", "-y", "-p", prefix, "-c", "conda-forge", *packages)
        run(f"Installing {name}", "/bin/sh", "-c", 'umask 022; exec "$@"', "sh", *create)
        yield prefix, Path(directory, "work")


def hand_over(directory):
    """To the user who runs an `unprivileged` command."""
    for path in (directory, *directory.rglob("*")) if _IS_ROOT else ():
        os.chown(path, _NOBODY, _NOBODY)


def unprivileged(*command):
    return [sys.executable, "-I", "-c", _AS_NOBODY, *command] if _IS_ROOT else list(command)
