"""The cap on purging's write units, which keeps a backlog from starving the live app."""

import random
from collections import Counter

import pytest

from chatpurge.core import clock
from chatpurge.ledger.pace import Pacer


def spend(pacers, sizes):
    by_second = Counter()
    for number, units in enumerate(sizes):
        pacers[number % len(pacers)](units)
        by_second[clock.now() // clock.SECOND] += units
    return by_second


@pytest.mark.parametrize(("urgent", "share"), [(False, 400), (True, 500)])
def test_workers_together_take_no_more_than_their_share_in_any_second(make_world, urgent, share):
    world = make_world(purge_write_units=500)
    pacers = [Pacer(world.stores, urgent=urgent) for _ in range(3)]

    by_second = spend(pacers, [50, 150, 1, 6, 399, 50, 50] * 4)

    assert share / 2 < max(by_second.values()) <= share


def test_a_backlog_leaves_units_for_a_requested_purge_in_the_same_second(make_world):
    world = make_world(purge_write_units=500)
    started = clock.now()

    Pacer(world.stores, urgent=False)(399)
    Pacer(world.stores, urgent=True)(99)

    assert clock.now() == started


def test_a_write_larger_than_the_cap_waits_for_as_many_seconds_as_it_takes(make_world):
    world = make_world(purge_write_units=50)
    started = clock.now()

    Pacer(world.stores, urgent=True)(490)

    assert clock.now() - started == 9 * clock.SECOND


def test_guarantee_6_many_lanes_share_the_cap_over_many_counters(make_world):
    world = make_world(purge_write_units=16_000, lanes=256)
    random.seed(1)
    pacers = [Pacer(world.stores, urgent=False) for _ in range(256)]
    started, spent = world.now, 0
    while world.now == started:
        pacers[spent // 50 % 256](50)
        spent += 50
    counters = {pk: row["used"] for (pk, _), row in world.rows("ledger").items() if pk.startswith("PACE#")}
    in_that_second = [used for pk, used in counters.items() if str(int(started.timestamp())) in pk]
    assert len(in_that_second) == 16
    assert 8_000 < spent - 50 <= sum(in_that_second) <= 12_800
