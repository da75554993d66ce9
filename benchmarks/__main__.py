import argparse
import json
import os
import platform
import time
from concurrent.futures import ProcessPoolExecutor, wait
from multiprocessing import get_context
from pathlib import Path

from benchmarks import (
    chart,
    checkpointers,
    cold_start,
    figures,
    growth,
    reference,
    scale,
    steady,
    talk,
    user_lookup,
)
from benchmarks.wide import table as wide

OUT = Path(__file__).parent / "out"
# These run side by side while `growth` fills its stores, and end before any clock starts.
UNTIMED = {
    "counts": growth.measure,
    "memory": scale.peak_memory,
    "cap": scale.write_cap,
    "wide": wide.results,
    "user": user_lookup.measure,
    "idle": scale.idle_growth,
}
TIMED = {"reference": reference.measure, "cold": cold_start.measure, "langgraph": checkpointers.measure}
WITH_TEXT = {"talk": talk.measure, "steady": steady.measure}
PARTS = [*UNTIMED, "growth", *TIMED, *WITH_TEXT]


def rounded(value):
    if isinstance(value, dict):
        return {name: rounded(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return [rounded(inner) for inner in value]
    return round(value, 3) if isinstance(value, float) else value


def main():
    parser = argparse.ArgumentParser(prog="benchmarks", description="Writes benchmarks/out/results.json.")
    parser.add_argument("--only", action="append", choices=PARTS, help="run this part; may be repeated")
    parser.add_argument("--chats", type=int, default=1000, help="scale every workload, for a quick look")
    parser.add_argument("--turns", help="a file of real text, with a JSON `question` and `answer` a line")
    options = parser.parse_args()

    started = time.perf_counter()
    chosen, results = options.only or PARTS, {}

    def begin(name):
        if name in chosen:
            print(f"{time.perf_counter() - started:4.0f} s  {name}", flush=True)
        return name in chosen

    with ProcessPoolExecutor(2, get_context("spawn")) as aside:
        untimed = [aside.submit(part, options.chats) for name, part in UNTIMED.items() if begin(name)]
        if begin("growth"):
            results |= scale.growth(options.chats, lambda: wait(untimed))
        for part in untimed:
            results |= part.result()
    for name, part in TIMED.items():
        if begin(name):
            results |= part(options.chats)
    for name, part in WITH_TEXT.items():
        if begin(name):
            results |= part(options.chats, options.turns)
    results["run"] = {
        "seconds": time.perf_counter() - started,
        "cores": os.cpu_count(),
        "machine": platform.machine(),
        "python": platform.python_version(),
    }
    OUT.mkdir(exist_ok=True)
    (OUT / "results.json").write_text(json.dumps(rounded(results), indent=2) + "\n", encoding="utf-8")
    if not options.only:
        (OUT / "performance.svg").write_text(chart.draw(results), encoding="utf-8")
    (OUT / "figures.md").write_text(tables := figures.text(results), encoding="utf-8")
    print(f"\n{tables}")
    print(f"Wrote {OUT / 'results.json'} after {results['run']['seconds']:.0f} s.")


if __name__ == "__main__":
    main()
