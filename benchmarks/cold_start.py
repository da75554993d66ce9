"""The functions' bundle: its size, and how long each handler takes to import from it."""

import shutil
import statistics
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

from chatpurge.cdk import bundle
from chatpurge.deployment.settings import Settings

HANDLERS = ("expire", "dispatch", "erase", "serve", "offboard", "announce")
_TIMER = """
import sys, time
sys.path[:0] = {paths}
started = time.perf_counter()
import functions.{name}
print(time.perf_counter() - started)
"""


def _import_ms(name, paths):
    # No site-packages and no writing of bytecode, as on Lambda's read-only disk.
    command = [sys.executable, "-I", "-S", "-B", "-c", _TIMER.format(paths=list(map(str, paths)), name=name)]
    return 1000 * statistics.median(float(subprocess.check_output(command)) for _ in range(3))


def measure(_):
    for_aws = bundle.libraries(emulated=False)
    with TemporaryDirectory() as directory, ZipFile(for_aws) as layer:
        code, libraries = Path(directory, "code"), Path(directory, "layer")
        bundle.write_code(code, Settings(), emulated=True)
        shutil.unpack_archive(bundle.libraries(emulated=True), libraries)
        code_zip = Path(shutil.make_archive(str(code), "zip", code))
        paths = [code, libraries / "python"]
        figures = {
            "layer_zip_mb": for_aws.stat().st_size / 1024**2,
            "layer_unzipped_mb": sum(entry.file_size for entry in layer.infolist()) / 1024**2,
            "layer_has_bytecode": any(name.endswith(".pyc") for name in layer.namelist()),
            "code_zip_mb": code_zip.stat().st_size / 1024**2,
            "import_ms": {name: _import_ms(name, paths) for name in HANDLERS},
        }
        for cache in list(Path(directory).rglob("__pycache__")):
            shutil.rmtree(cache)
        return {"cold_start": figures | {"erase_import_ms_without_bytecode": _import_ms("erase", paths)}}
