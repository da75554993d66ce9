"""What a purge or an offboarding would erase, counted and put into words."""

from collections import Counter
from typing import Any

from chatpurge.aws.parallel import chunks
from chatpurge.cli.client import Client
from chatpurge.operations.schemas import MAX_PREVIEWED_IDS
from chatpurge.wording import count, first_few, listed

_COUNTED = ("chats", "folders", "files", "copies", "held", "files_staying", "not_understood")


def fetch(client: Client, account: str, selector: dict[str, Any]) -> dict[str, Any]:
    field = "user_ids" if "user_ids" in selector else "chat_ids"
    ids = selector.get(field, [])
    counts: Counter[str] = Counter()
    users_found = set()
    previewed_at = None
    for part in [selector | {field: part} for part in chunks(ids, MAX_PREVIEWED_IDS)] or [selector]:
        for page in client.pages("POST", "/v1/previews", account_id=account, **part):
            counts.update({name: page[name] for name in _COUNTED})
            counts["folders_skipped"] |= page.get("folders_skipped", False)
            previewed_at = previewed_at or page["previewed_at"]
            users_found.update(page.get("users_found", ()))
    preview: dict[str, Any] = {name: counts[name] for name in _COUNTED} | {"previewed_at": previewed_at}
    if counts["folders_skipped"]:
        preview["folders_skipped"] = True
    if field == "user_ids":
        preview["absent_users"] = [one for one in ids if one not in users_found]
    elif ids:
        preview["absent"] = max(0, len(ids) - counts["chats"] - counts["not_understood"])
    return preview


def describe(counts: dict[str, Any]) -> list[str]:
    covered = [count(counts[f"{noun}s"], noun) for noun in ("chat", "folder", "file") if counts[f"{noun}s"]]
    covered += [count(counts["copies"], "provider copy", "provider copies")] * bool(counts["copies"])
    notes = {
        "absent": "Ids that are erased already or unknown",
        "held": "Under a hold, to be hidden but not erased",
        "files_staying": "Files that stay in their folders (--with-files takes them)",
        "not_understood": "Chats that stay and keep the receipt open (`chatpurge source plan` says why)",
    }
    nothing = "Takes nothing." if counts["not_understood"] else "Nothing that is stored matches."
    first = f"Takes {listed(covered)}, with all that they own." if covered else nothing
    lines = [first, *(f"{note}: {counts[name]:,}" for name, note in notes.items() if counts.get(name))]
    if counts.get("folders_skipped"):
        lines.append("More of their files may stay in folders. A preview with --with-files counts them all.")
    if absent := counts.get("absent_users"):
        lines.append(f"Users of whom nothing is stored: {len(absent):,} ({first_few(absent)})")
    return lines
