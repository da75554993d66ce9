"""What a process remembers of a chat's newest value of state, so that it can read that value by its key.

The danger is to return an older value after another process has written, or after a restore. So every write
of state adds a random number to `state_sum` in the chat's row, in its own transaction. The sum identifies the
set of writes, and what is remembered counts only while the stored sum equals the remembered one.
"""

import secrets
from collections.abc import Iterable
from typing import NamedTuple

from chatpurge.aws.dynamo import Row
from chatpurge.core import keys


def new_summand() -> int:
    return 1 + secrets.randbits(62)


class Newest(NamedTuple):
    """While the chat's row has this sum, `row` has the highest key under `name`. No value is kept here."""

    state_sum: int
    name: str
    row: Row | None = None
    is_in_bucket: bool = False

    def with_row(self, row: Row) -> "Newest":
        kept = {field: row[field] for field in (keys.PARTITION, keys.SORT, "name", "ids", "nonce")}
        return self._replace(row=kept, is_in_bucket="content" not in row)

    def after(self, written: Iterable[Row], summand: int) -> "Newest | None":
        """What is known once this process has committed these rows."""
        known = self._replace(state_sum=self.state_sum + summand)
        for row in written:
            highest = known.row[keys.SORT] if known.row else ""
            if "deleted" in row:
                if row[keys.SORT] == highest:
                    return None
            elif row["name"] == self.name and row[keys.SORT] >= highest:
                known = known.with_row(row)
        return known
