"""Errors as the CLI prints them: with the names of flags in place of the API's fields."""

from chatpurge.core.errors import ChatpurgeError

# The inputs whose flag does not follow from their name.
_NAMES = {
    "account_id": "ACCOUNT",
    "id": "ID",
    "text": "TEXT",
    "ids": "--chat or --user",
    "retention_days": "DAYS",
    "remote_id": "--remote-id",
    "key_id": "--key-id",
}


def _flag(field: str) -> str:
    if field in _NAMES or field.startswith("--"):
        return _NAMES.get(field, field)
    return "--" + field.removesuffix("_ids").removesuffix("_id").replace("_", "-")


def worded(error: Exception, **names: str) -> str:
    """`names` has the inputs that this command calls something else."""
    if not isinstance(error, ChatpurgeError):
        return str(error)
    return error.worded(lambda field: names.get(field) or _flag(field))
