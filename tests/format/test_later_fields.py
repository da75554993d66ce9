"""A release leaves alone what a later one has added to a row."""

from decimal import Decimal

import pytest
from boto3.dynamodb.types import Binary

from chatpurge.aws.dynamo import marshal
from chatpurge.core.model import AccountPolicy

ADDED = {
    "count": Decimal(7),
    "ratio": Decimal("0.5"),
    "tags": {"a"},
    "mac": Binary(b"\xff"),
    "map": {"n": [1]},
}


def add_fields(world, tag):
    changed = {}
    for key, row in world.rows("ledger").items():
        if key[0].startswith(tag):
            changed[key] = row | ADDED | ({"progress": row["progress"] | ADDED} if "progress" in row else {})
            world.dynamodb.put_item(TableName="ledger", Item=marshal(changed[key]))
    return changed


def test_a_change_of_period_keeps_them(world):
    world.account().create_chat(user="u1")
    [key] = add_fields(world, "ACCOUNT#")
    world.account().set_retention(14, actor="admin")
    row = world.rows("ledger")[key]
    assert (row["days"], {name: row.get(name) for name in ADDED}) == (14, ADDED)


def test_a_purge_keeps_them_at_every_depth(world):
    world.account().create_chat(user="u1", chat_id="c1")
    world.api("POST", "/v1/purges", account_id="acme", ticket="T-1", chat_ids=["c1"])
    changed = add_fields(world, "PURGE#")
    world.settle()
    rows = [world.rows("ledger")[key] for key in changed]
    assert [(row["state"], "lane" in row) for row in rows] == [("confirmed", False)] * 2
    for part in (*rows, *(row["progress"] for row in rows if "progress" in row)):
        assert {name: part.get(name) for name in ADDED} == ADDED


def test_a_misspelt_field_is_not_taken_for_a_later_one():
    with pytest.raises(TypeError, match="AccountPolicy has no field closed"):
        AccountPolicy(account="acme", days=28).but(closed=1)
