"""Reading many prefixes at once gives just what a query for each would, in fewer calls."""

import random

import pytest

from chatpurge.aws.dynamo import marshal
from chatpurge.core.keys import Key
from chatpurge.ledger import prefix_reads


def store(world, sort_keys):
    for key in sort_keys:
        world.dynamodb.put_item(TableName="ledger", Item=marshal(Key("P", key)._asdict()))


def read(world, prefixes, most=None):
    with world.hook("Query", lambda _: None) as queries:
        found = prefix_reads.read(world.stores, "P", prefixes, most)
    return {prefix: [row["sk"] for row in rows] for prefix, rows in found.items()}, queries.calls


def test_each_prefix_gets_exactly_its_rows_wherever_a_page_ends(world):
    dice = random.Random(1)
    folders = ["", "folder/f1/", "folder/f10/", "folder/~Zg/"]
    owners = [f"{dice.choice(folders)}chat/c{number}/" for number in range(40)]
    stored = sorted(f"{one}={copy}" for one in owners for copy in range(dice.choice([0, 1, 2, 9])))
    store(world, stored)
    for page_size in (1, 2, 7, 1000):
        if world.memory:
            world.memory.dynamodb.page_size = page_size
        for most in (None, 3):
            prefixes = dice.sample([*owners, *folders, *(f"{one}=" for one in owners)], 30)
            expected = {one: [key for key in stored if key.startswith(one)][:most] for one in prefixes}
            assert read(world, prefixes, most)[0] == expected


@pytest.mark.parametrize(("step", "calls"), [(1, 1), (100, 1 + 5)], ids=["neighbours", "far apart"])
def test_a_range_is_read_only_while_it_is_cheaper(world, step, calls):
    store(world, (f"chat/{number:03d}/=" for number in range(600)))
    found, made = read(world, [f"chat/{number * step:03d}/" for number in range(6)])
    assert (list(map(len, found.values())), made) == ([1] * 6, calls)


def test_the_chats_of_a_folder_share_a_query_though_folders_are_far_apart(world):
    store(world, (f"folder/{folder}/chat/{number:03d}/=" for folder in "abc" for number in range(300)))
    found, made = read(
        world, [f"folder/{folder}/chat/{number:03d}/" for folder in "abc" for number in range(5)]
    )
    assert (list(map(len, found.values())), made) == ([1] * 15, 1 + 2)
