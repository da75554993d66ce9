"""The long run of the simulation, on every core: `python -m tests.simulation.soak --help`."""

import argparse
import gc
import itertools
import os
import secrets
import sys
import time
import traceback
from collections import Counter, deque
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing

from tests.simulation import machine

WORLDS_PER_WORKER = 10
MOST_FAILURES = 30


def _spare_the_collector():
    """The garbage collector would otherwise walk all the imported modules several times in each world."""
    gc.freeze()
    gc.set_threshold(100_000)


def _run(run_seed):
    try:
        return machine.run_world(run_seed), None
    except Exception:
        return Counter(), traceback.format_exc()


def _report(counts, seconds):
    for name, number in sorted(counts.items()):
        print(f"{number:>9,}  {name}")
    print(
        f"\n{machine.total(counts, 'fault'):,} faults in {counts['steps']:,} steps "
        f"of {counts['worlds']:,} worlds; "
        f"{machine.total(counts, 'confirmed'):,} purges confirmed; {seconds:.0f} s"
    )


def _worlds(first_seed, workers):
    """Each world's seed, counts and failure, in order. Enough are queued that none waits for a slow one."""
    with ProcessPoolExecutor(workers, initializer=_spare_the_collector) as pool:
        queued = deque()
        try:
            for seed in itertools.count(first_seed):
                queued.append((seed, pool.submit(_run, seed)))
                if len(queued) >= workers * WORLDS_PER_WORKER:
                    first, world = queued.popleft()
                    yield first, *world.result()
        finally:
            pool.shutdown(cancel_futures=True)


def soak(first_seed, faults, workers):
    """Goes on after a failure, so that one long run finds all that it can."""
    counts, failed, started = Counter(), [], time.monotonic()
    print(f"Seed {first_seed}, {faults:,} faults, {workers} processes", flush=True)
    with closing(_worlds(first_seed, workers)) as worlds:
        for seed, done, failure in worlds:
            if failure is not None:
                failed.append(seed)
                print(failure, f'Replay: make soak ARGS="--replay {seed}"', sep="\n", flush=True)
            before = machine.total(counts, "fault")
            counts.update(done)
            struck = machine.total(counts, "fault")
            if struck // 1000 > before // 1000:
                print(f"{struck:>9,} faults up to seed {seed}", file=sys.stderr, flush=True)
            if struck >= faults or len(failed) >= MOST_FAILURES:
                break
    _report(counts, time.monotonic() - started)
    if failed:
        print(f"These worlds failed, and are not counted above: {', '.join(map(str, failed))}")
        return 1
    if gaps := machine.gaps(counts):
        print(f"The run proves too little. It had too few of: {', '.join(gaps)}")
        return 1
    print("Nothing lost, nothing left and no false receipt.")
    return 0


def _positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def main():
    parser = argparse.ArgumentParser(prog="soak", description="Check the guarantees under random faults.")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**9), help="default: a random one")
    parser.add_argument("--faults", type=_positive, default=10_000, help="stop after at least this many")
    parser.add_argument("--workers", type=_positive, default=os.cpu_count(), help="default: one a core")
    parser.add_argument("--replay", type=int, metavar="SEED", help="repeat the one world that failed")
    options = parser.parse_args()
    if options.replay is None:
        return soak(options.seed, options.faults, options.workers)
    machine.run_world(options.replay)
    print("This world passes.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
