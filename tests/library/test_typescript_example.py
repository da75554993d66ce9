"""The TypeScript example compiles against docs/openapi.json. A story in tests/e2e runs it."""

import pytest

from chatpurge.local import LocalError
from tests import typescript


def test_the_lock_file_names_no_registry():
    assert '"resolved"' not in (typescript.EXAMPLE / "package-lock.json").read_text()


@pytest.mark.slow
def test_it_compiles_and_would_not_if_the_api_renamed_a_field(tmp_path):
    copy = typescript.copied(tmp_path)
    assert typescript.build(copy).exists()

    document = tmp_path / "docs" / "openapi.json"
    document.write_text(document.read_text().replace('"expires_at"', '"ends_at"'))
    with pytest.raises(LocalError, match="expires_at"):
        typescript.build(copy)
