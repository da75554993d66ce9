"""A short run of the simulation. `make soak` is the long one."""

from collections import Counter
from itertools import count

from tests.simulation import machine

LEAST_WORLDS, MOST_WORLDS = 12, 150


def test_the_guarantees_hold_under_faults_and_all_drains_when_they_stop():
    counts = Counter()
    for seed in range(LEAST_WORLDS):
        counts += machine.run_world(seed)
    # Any change to the product's calls changes what a seed does, so it goes on until all has occurred.
    seeds = count(LEAST_WORLDS)
    while (missing := machine.gaps(counts)) and counts["worlds"] < MOST_WORLDS:
        counts += machine.run_world(next(seed for seed in seeds if machine.may_fill(seed, missing[0])))
    assert machine.gaps(counts) == []
    assert machine.total(counts, "fault") >= 500
