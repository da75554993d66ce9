"""The file of `purge --from-file`."""

from pathlib import Path

from chatpurge.cli.error_wording import worded
from chatpurge.core.errors import InvalidInput
from chatpurge.operations.spreadsheets import reading


def read_ids(
    path: Path, *, column: str | None = None, encoding: str = "utf-8", of: str = "chat"
) -> list[str]:
    try:
        with path.open("rb") as file:
            data = file.read(reading.MAX_FILE_BYTES + 1)
        return reading.ids_in(data, column=column, encoding=encoding, of=of)
    except OSError as error:
        raise InvalidInput(f"{path}: cannot be read: {error.strerror}.") from None
    except InvalidInput as error:
        raise InvalidInput(f"{path}: {worded(error)}") from None
