import os
import zipfile

import pytest

from tests.frameworks import LITELLM_OFFLINE

os.environ.update(LITELLM_OFFLINE)


@pytest.fixture
def exported(world, tmp_path):
    """All the bytes in an export of the account."""

    def export(*arguments):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.zip"
        assert world.cli("export", "acme", *arguments, "--to", path, "--ticket", "T").code == 0
        with zipfile.ZipFile(path) as zipped:
            return b"".join(map(zipped.read, zipped.namelist()))

    return export
