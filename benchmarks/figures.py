"""The results as Markdown, with the tables of `docs/performance.md`."""

from collections import Counter

from benchmarks.wide import table as wide

AT_LEAST = {"steady_threaded_ratio": 1.0, "threaded_ratio": 0.7}
AT_MOST = {
    "talk_cost_ratio": 1.2,
    "talk_time_ratio": 1.3,
    "steady_cost_ratio": 1.2,
    "calls_per_chat": 6.5,
    "cost_ratio": 1.6,
    "growth": 1.1,
    "idle_growth": 1.1,
    "idle_accounts_growth": 1.5,
    "user_purge_growth": 1.2,
    "user_lookup_growth": 1.2,
    "peak_mb": 128,
    "langgraph_ratio": 1.0,
}
NO_AIM = ("steady_read_back_ratio", "speedup", "growth_with_listings")
_LEAST_SHOWN = 0.05


def text(results):
    """Of the parts that ran."""
    sections = {
        "run": _keys,
        "talk": _talk,
        "steady": _steady,
        "profile": _profile,
        "monthly_dollars": _monthly,
        "growth_runs": _growth,
        "write_cap": _write_cap,
        "cold_start": _cold_start,
        "checkpointers": _checkpointers,
        "wide": lambda results: [wide.text(results["wide"])],
    }
    blocks = [block for key, section in sections.items() if key in results for block in section(results)]
    return "\n\n".join(blocks) + "\n"


def _table(heads, rows):
    head, *body = (f"| {' | '.join(map(str, cells))} |" for cells in (heads, *rows))
    return "\n".join([head, "|---" * len(heads) + "|", *body])


def _keys(results):
    def line(key):
        value, aim, short = results[key], "None", False
        if key in AT_LEAST:
            aim, short = f"{AT_LEAST[key]} or more", value < AT_LEAST[key]
        elif key in AT_MOST:
            aim, short = f"{AT_MOST[key]} or less", value > AT_MOST[key]
        return f"`{key}`", aim, f"{value:.2f}{', FALLS SHORT' * short}"

    yield _table(
        ("Key", "Aim", "Measured"), [line(key) for key in (*AT_LEAST, *AT_MOST, *NO_AIM) if key in results]
    )


def _beside_peers(title, sides, lines):
    heads = (title, "chatpurge", "A plain table", "A plain table that compresses")
    return _table(
        heads, [(name, *(form.format(**side) for side in sides.values())) for name, form in lines.items()]
    )


def _talk(results):
    lines = {
        "AWS calls": "{calls:.0f}",
        "Write units": "{writes:.0f}",
        "Read units": "{reads:.0f}",
        "Seconds": "{seconds:.2f}",
        "A million chats": "${dollars:.0f}",
    }
    yield _beside_peers("A chat of ten turns", results["talk"], lines)


def _steady(results):
    lines = {
        "AWS calls to erase it": "{calls:.1f}",
        "Time to erase it, in ms": "{ms:.1f}",
        "Of which on a processor": "{cpu_ms:.1f}",
        "A million purges": "${dollars:.1f}",
    }
    yield _beside_peers("A chat in steady expiry", results["steady"], lines)


def _profile(results):
    times, reference = results["profile"]["time"], results["reference"]
    lines = {
        "Calls": [f"{one['calls']:.2f}" for one in times.values()],
        "Time": [f"{one['ms']:.1f}" for one in times.values()],
        "Waiting": [f"{one['waiting_ms']:.1f}" for one in times.values()],
        "Processor": [f"{one['cpu_ms']:.1f}" for one in times.values()],
    }
    for part in times["first pass"]["cpu_ms_by_part"]:
        lines[f"Of which {part}"] = [f"{one['cpu_ms_by_part'][part]:.1f}" for one in times.values()]
    lines["Time in each run"] = [
        ", ".join(f"{ms:.1f}" for ms in one["ms_of_each_run"]) for one in times.values()
    ]
    yield _table(
        ("For a chat, in ms", *map(str.capitalize, times)), [(name, *cells) for name, cells in lines.items()]
    )

    steps, dollars = results["profile"]["units"], reference["dollars_per_million"]
    amounts = Counter(
        {
            (step, store, unit): amount
            for step, stores in steps.items()
            for store, units in stores.items()
            for unit, amount in units.items()
        }
    )
    rows = []
    for unit in ("writes", "reads", "listings", "events"):
        for store in sorted({store for _, store, own in amounts if own == unit}):
            cells = [amounts[step, store, unit] for step in steps]
            if sum(cells) >= _LEAST_SHOWN:
                rows.append(
                    (f"{unit.capitalize()}: {store}", *(f"{one:.1f}" for one in (*cells, sum(cells))))
                )
    prices = [dollars[step] for step in steps]
    rows.append(("A million purges", *(f"${one:.1f}" for one in (*prices, sum(prices)))))
    yield _table(("Units for a purge", *map(str.capitalize, steps), "In all"), rows)

    units = reference["units_per_chat"]
    yield (
        f"A purge takes {units['writes']:.1f} write units, {units['reads']:.1f} read units and"
        f" {units['listings']:.2f} listings. A million cost ${sum(prices):.1f},"
        f" and the floor is ${dollars['floor']:.1f}."
    )


def _monthly(results):
    heads = (
        "Chats a day",
        "Schedules, alarms, dashboard",
        "Purging",
        "Receipts and audit rows kept",
        "Total",
    )
    rows = [
        (f"{int(a_day):,}", *(f"${one:,.0f}" for one in (*parts.values(), sum(parts.values()))))
        for a_day, parts in results["monthly_dollars"].items()
    ]
    yield _table(heads, rows)


def _growth(results):
    columns = {
        "ms_per_chat": "Time, in ms",
        "emulator_listing_ms_per_chat": "The emulator's search of its bucket",
        "net_ms_per_chat": "Time without that",
        "eraser_cpu_ms_per_chat": "The eraser's processor time",
        "calls_per_chat": "Calls",
    }
    rows = [
        (f"{run['chats']:,}", *(f"{run[name]:.1f}" for name in columns)) for run in results["growth_runs"]
    ]
    yield _table(("For a chat among", *columns.values()), rows)


def _write_cap(results):
    cap = results["write_cap"]
    yield (
        f"Under a cap of {cap['cap']}, for {len(cap['by_second'])} seconds: {cap['mean']:.0f} units a second"
        f" on average, and {cap['busiest_second']:.0f} at most."
    )


def _cold_start(results):
    cold = results["cold_start"]
    imports = cold["import_ms"].values()
    rows = [
        (
            "The libraries' layer",
            f"{cold['layer_zip_mb']:.1f} MB zipped, {cold['layer_unzipped_mb']:.0f} MB unzipped",
        ),
        ("The functions' code", f"{cold['code_zip_mb']:.1f} MB zipped"),
        ("Importing a handler, median of three", f"{min(imports):,.0f} to {max(imports):,.0f} ms"),
        ("Importing the eraser without bytecode", f"{cold['erase_import_ms_without_bytecode']:,.0f} ms"),
    ]
    yield _table(("Cold starts", ""), rows)


def _checkpointers(results):
    def both(figures):
        return f"{figures['chatpurge']:.0f}, {figures['aws']:.0f}"

    timings = results["checkpointers"]["timings"]
    rows = [
        (name, both(one["calls"]), both(one["ms"]), f"{one['ratio']:.2f}") for name, one in timings.items()
    ]
    yield _table(("LangGraph, chatpurge first", "AWS calls", "Time in ms", "Ratio"), rows)
