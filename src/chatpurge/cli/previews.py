"""What a purge or an offboarding would erase, counted and put into words."""

from collections import Counter
from typing import Any

from chatpurge.aws.parallel import chunks
from chatpurge.cli.client import Client
from chatpurge.core.wording import count, first_few, listed
from chatpurge.operations.schemas import MAX_PREVIEWED_IDS

_COUNTED = ("chats", "folders", "files", "copies", "held", "files_staying", "not_understood")


def fetch(client: Client, account: str, selector: dict[str, Any]) -> dict[str, Any]:
    field = "user_ids" if "user_ids" in selector else "chat_ids"
    ids = selector.get(field, [])
    counts: Counter[str] = Counter()
    users_found = set()
    first: dict[str, Any] = {}
    for part in [selector | {field: part} for part in chunks(ids, MAX_PREVIEWED_IDS)] or [selector]:
        for page in client.pages("POST", "/v1/previews", account_id=account, **part):
            counts.update({name: page[name] for name in _COUNTED})
            counts["folders_skipped"] |= page.get("folders_skipped", False)
            first = first or page
            users_found.update(page.get("users_found", ()))
    preview: dict[str, Any] = {name: counts[name] for name in _COUNTED}
    preview |= {name: first[name] for name in ("previewed_at", "stores")}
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
    if counts["stores"]:
        nothing = "Takes no chat, folder or file."
    first = f"Takes {listed(covered)}, with all that they own." if covered else nothing
    lines = [first, *(f"{note}: {counts[name]:,}" for name, note in notes.items() if counts.get(name))]
    if counts.get("folders_skipped"):
        lines.append("More of their files may stay in folders. A preview with --with-files counts them all.")
    if absent := counts.get("absent_users"):
        stored = "no chat or file" if counts["stores"] else "nothing"
        lines.append(f"Users of whom {stored} is stored: {len(absent):,} ({first_few(absent)})")
    return [*lines, *map(_store, counts["stores"])]


def _store(store: Any) -> str:
    name = f"{store['name']} ({store['provider']})"
    if not store["enforced"]:
        return f"Deletes nothing in {name}, which is only observed."
    own = ", and what it keeps of the users themselves, such as memories" * store["of_user"]
    doubt = " Nothing has ever been found there." * (not store["proven"])
    return f"Also erases the copies in {name}{own}.{doubt}"
