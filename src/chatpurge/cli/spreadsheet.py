"""Reads the file given to `--from-file`, and writes the file given to `--unmatched`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from chatpurge.cli.error_wording import worded
from chatpurge.cli.options import err
from chatpurge.core.errors import InvalidInput
from chatpurge.core.wording import count
from chatpurge.operations.spreadsheets import reading, writing

Unmatched = Annotated[Path | None, typer.Option(metavar="FILE", help="Write the ids that matched nothing.")]


def write_unmatched(path: Path, kind: str, ids: Sequence[str], source: Path | None) -> None:
    """Write the ids as CSV. Refuse to overwrite `source`, the input file, which may be the only copy."""
    if source is not None and path.exists() and path.samefile(source):
        raise InvalidInput("--unmatched would overwrite --from-file; give it another name")
    path.write_bytes(writing.ids_as_csv(kind, ids))
    err.print(f"Wrote {count(len(ids), 'id')} to {path}.")


def read_ids(
    path: Path, *, column: str | None = None, encoding: str = "utf-8", of: str = "chat"
) -> list[str]:
    with opened(path) as data:
        return reading.ids_in(data, column=column, encoding=encoding, of=of)


@contextmanager
def opened(path: Path, **names: str) -> Iterator[bytes]:
    """Gives the file's bytes, and puts the file's name before any error. `names` go to `worded`."""
    try:
        with path.open("rb") as file:
            yield file.read(reading.MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InvalidInput(f"{path}: cannot be read: {error.strerror}.") from None
    except InvalidInput as error:
        raise InvalidInput(f"{path}: {worded(error, **names)}") from None
