from datetime import datetime

from chatpurge.core.phrases import Say

BEDROCK = {
    "here": {"provider": "bedrock", "region": "us-east-1"},
    "tokyo": {"provider": "bedrock", "region": "ap-northeast-1"},
}
ON_DEMAND = "On-demand backups of table chats"


def look(world):
    world.advance(minutes=2)
    world.look()
    world.advance(minutes=2)
    return world.api("GET", "/v1/discovery")


def create(world, chat_id, user="u1", **more):
    world.advance(minutes=2)
    chat = world.account().create_chat(user, chat_id=chat_id, **more)
    world.advance(minutes=2)
    return chat


def erase(world, *things):
    for one in things:
        one.delete()
    world.run_for(hours=3)


def found(world, account="acme", **subject):
    """What discovery has added to a receipt, by `what`."""
    ours = [
        one for one in world.receipt(account, **subject)["remaining_copies"] if "AWS account" in one["holder"]
    ]
    lines = {one["what"]: one for one in ours}
    return {what: one for what, one in lines.items() if (what, one["days"]) != (Say.own_backups.value, 7)}


def days_after_erasure(world, line, **subject):
    erased_at = datetime.fromisoformat(world.receipt(**subject)["erased_at"])
    return (datetime.fromisoformat(line["lapses_at"]) - erased_at).total_seconds() / 86400
