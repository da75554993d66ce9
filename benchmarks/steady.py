"""Steady expiry of chats with real text, beside the bare deletes and the threaded script on a plain table."""

from functools import partial

from benchmarks import conversations, prices, reference, talk

_MONTH_DAYS = 30


def measure(chats, turns_file=None):
    texts = conversations.chats(turns_file)
    ours, plain, compressing = (partial(talk.fill, side, texts) for side in talk.SIDES)
    script, floor = reference.threaded_script(chats, plain)
    with reference.no_listing_shared():
        life = reference.whole_life(chats, ours)
    compressed_script, compressed_floor = reference.threaded_script(chats, compressing)
    reading_back, _ = reference.threaded_script(chats, plain, reads_back=True)
    runs = {"chatpurge": life.profiles["first pass"], "plain": script, "compressing": compressed_script}
    dollars = {"chatpurge": life.dollars, "plain": floor, "compressing": compressed_floor}
    a_chat = life.dollars / chats
    return {
        "steady_threaded_ratio": script.seconds / runs["chatpurge"].seconds,
        "steady_read_back_ratio": script.seconds / reading_back.seconds,
        "steady_cost_ratio": life.dollars / floor,
        "steady": {
            side: {
                "calls": run.calls.total() / chats,
                "ms": 1000 * run.seconds / chats,
                "cpu_ms": 1000 * run.cpu_seconds / chats,
                "dollars": 1e6 * dollars[side] / chats,
            }
            for side, run in runs.items()
        },
        "steady_units_per_chat": {unit: amount / chats for unit, amount in life.units().items()},
        "steady_dollars_per_million": {
            step: 1e6 * prices.dollars(life.units(step)) / chats for step in life.steps
        },
        "monthly_dollars": {
            str(a_day): {
                "idle": life.idle,
                "purging": a_chat * a_day * _MONTH_DAYS,
                "storage": life.storage * a_day,
            }
            for a_day in (0, 10_000, 1_000_000)
        },
    }
