"""Compressing the content of a message or a value of state, since DynamoDB charges for each KB of a row.

A compressed row has `size`, the number of bytes before compression. A row without it holds its content as it
was given, as every row of format version 1 does. Content that is too large for a row goes to S3 uncompressed,
because S3 charges a request the same whatever its size.
"""

import zlib

from chatpurge.aws.dynamo import Row
from chatpurge.core.errors import ChatpurgeError

# The most content that a row holds, before compression.
MOST_BYTES = 64 * 1024
# With its keys and other fields, smaller content fits into the first KB, which every row pays for.
_WORTH_TRYING = 700


class DamagedRow(ChatpurgeError):
    """A row's compressed content is not what the library wrote."""


def packed(content: str | bytes) -> Row:
    """The fields of a row that holds this content."""
    plain = content.encode() if isinstance(content, str) else content
    if len(plain) >= _WORTH_TRYING and len(smaller := zlib.compress(plain)) < len(plain):
        return {"content": smaller, "size": len(plain)}
    return {"content": content}


def unpacked(row: Row) -> bytes:
    """Never makes more than `MOST_BYTES`, so a damaged or forged row cannot fill the reader's memory."""
    content = row["content"]
    if "size" not in row:
        return content.encode() if isinstance(content, str) else bytes(content)
    stream = zlib.decompressobj()
    try:
        plain = stream.decompress(bytes(content), MOST_BYTES + 1)
    except (zlib.error, TypeError):
        raise DamagedRow("a row's content cannot be decompressed") from None
    if not stream.eof or len(plain) != row["size"] or len(plain) > MOST_BYTES:
        raise DamagedRow("a row's content does not have the size that the row states")
    return plain
