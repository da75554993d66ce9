"""Errors. Their text names fields, limits and ids, and never content."""


class ChatpurgeError(Exception):
    """The base of every error that chatpurge raises on purpose."""


class InvalidInput(ChatpurgeError, ValueError):
    """An argument was refused, and nothing was changed."""


class Gone(ChatpurgeError):
    """The chat, file, folder or account was deleted, has expired or was offboarded."""


class NotFound(Gone, LookupError):
    """Nothing has this id.

    It is a kind of `Gone`, because once a tombstone lapses the two cannot be told apart.
    """


class Conflict(ChatpurgeError):
    """The id is taken, or the present state does not allow the change."""


class Forbidden(ChatpurgeError):
    """The caller's role does not allow it."""


class SignedOut(ChatpurgeError):
    """The sign-in link or the session is unknown, used up, expired or revoked."""


def too_many_writers(kind: str, subject_id: str) -> Conflict:
    return Conflict(f"{kind} {subject_id!r} is being written by too many at once; try again")
