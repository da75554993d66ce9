"""Reads the rows under many sort key prefixes of one partition, in few queries.

One query over a range of keys replaces a query for each prefix in it, but it also pays for the rows between
the prefixes. So a range is read only for as long as it proves cheaper, and the rest is asked one by one.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice

from boto3.dynamodb.conditions import Key as KeyCondition

from chatpurge.aws.dynamo import Row
from chatpurge.aws.parallel import each
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import in_partition
from chatpurge.core import keys

# About this many small rows fit in the 4 KB for which any query is billed.
_ROWS_FOR_A_QUERY = 16
# This bounds what is read in vain when the prefixes turn out to be far apart.
_LARGEST_PAGE = 500
_FEWEST_IN_A_RANGE = 4
# It sorts after every character of a key.
_END = "\x7f"

_Found = dict[str, list[Row]]


def read(stores: Stores, partition: str, prefixes: Iterable[str], most: int | None = None) -> _Found:
    """The ledger's rows under each prefix, in key order and at most `most` of each. Reads are consistent."""
    wanted = sorted(set(prefixes))
    found = _in_range(stores, partition, wanted)
    # Chats with neighbouring ids are far apart if their folders differ, and close together within a folder.
    siblings: dict[str, list[str]] = defaultdict(list)
    for prefix in (one for one in wanted if one not in found):
        siblings["/".join(prefix.split("/")[:-2])].append(prefix)
    if len(siblings) > 1:
        for more in each(lambda own: _in_range(stores, partition, own), siblings.values(), stores.threads):
            found |= more

    def alone(prefix: str) -> list[Row]:
        return list(islice(stores.ledger.rows(in_partition(partition, prefix), limit=most), most))

    left = [one for one in wanted if one not in found]
    found |= zip(left, each(alone, left, stores.threads), strict=True)
    return {one: found[one][:most] for one in wanted}


def _in_range(stores: Stores, partition: str, prefixes: Sequence[str]) -> _Found:
    """The rows of the prefixes that range queries reach cheaply. Each prefix in the result was read whole."""
    # DynamoDB refuses an empty bound.
    left = list(filter(None, prefixes))
    found: _Found = {}
    while len(left) >= _FEWEST_IN_A_RANGE:
        span = KeyCondition(keys.SORT).between(left[0], max(one + _END for one in left))
        limit = min(_LARGEST_PAGE, _ROWS_FOR_A_QUERY * len(left))
        page = stores.ledger.page(in_partition(partition) & span, limit=limit)
        order = [row[keys.SORT] for row in page.rows]
        # The next page may have more rows of the prefix in which this one ends.
        whole = [one for one in left if page.cursor is None or (order and one + _END < order[-1])]
        for one in whole:
            found[one] = page.rows[bisect_left(order, one) : bisect_left(order, one + _END)]
        if _ROWS_FOR_A_QUERY * len(whole) < max(1, len(order)):
            break
        left = [one for one in left if one not in found]
    return found
