"""The history of a deployment's terms: which were in force from when. It only grows, and never lapses."""

import hashlib
from contextlib import suppress

from boto3.dynamodb.conditions import Key as KeyCondition

from chatpurge.aws.dynamo import ABSENT, Refused
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import in_partition
from chatpurge.core import clock, keys
from chatpurge.core.model import VERSION, Stored


class Edition(Stored):
    version: int = VERSION
    number: int
    since: int
    digest: str


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def editions_from(stores: Stores, number: int) -> list[Edition]:
    first = keys.terms_edition(number)
    rows = stores.ledger.rows(in_partition(first.pk) & KeyCondition(keys.SORT).gte(first.sk))
    return [Edition.model_validate(row) for row in rows]


def append(stores: Stores, number: int, text: str) -> None:
    """Store a new edition, unless somebody else has already written one with this number."""
    # The edition starts at the next instant, because a purge that was hidden in this instant may have used
    # the previous terms.
    edition = Edition(number=number, since=clock.now() + 1, digest=digest(text))
    with suppress(Refused):
        stores.db.commit(
            stores.ledger.put(keys.terms_edition(number), edition.row(), when=ABSENT),
            stores.ledger.put(keys.terms_text(edition.digest), {"version": VERSION, "text": text}),
        )


def text_of(stores: Stores, edition: Edition) -> str:
    key = keys.terms_text(edition.digest)
    return str(stores.ledger.get_many([key])[key]["text"])
