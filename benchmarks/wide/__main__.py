import argparse
import json
from pathlib import Path

from benchmarks.wide import table

OUT = Path(__file__).parents[1] / "out"


def main():
    parser = argparse.ArgumentParser(prog="benchmarks.wide", description="Writes benchmarks/out/wide.md.")
    parser.add_argument("--only", action="append", default=[], help="rows with this text; may be repeated")
    parser.add_argument("--sizes", nargs=2, type=int, default=(1, 10), help="as multiples of the usual size")
    options = parser.parse_args()
    rows = table.measure(options.only, options.sizes)
    OUT.mkdir(exist_ok=True)
    (OUT / "wide.json").write_text(json.dumps(rows, indent=2) + "\n", encoding="utf-8")
    (OUT / "wide.md").write_text(text := table.text(rows), encoding="utf-8")
    print(text)


if __name__ == "__main__":
    main()
