"""Errors as the pages show them: beside the field that they are about, and in the reader's language."""

from collections.abc import Callable
from functools import wraps

from pydantic import ValidationError

from chatpurge.core.errors import MESSAGES, ChatpurgeError
from chatpurge.evidence.translation import Translator, translatable
from chatpurge.operations.api.page_calls import invalid
from chatpurge.web.http import Response
from chatpurge.web.visit import Visit

Handler = Callable[[Visit], Response]

# For each input that an error can name: the name of its field in a form, and that field's label.
_FIELDS = {
    "account_id": ("account", translatable("Account")),
    "user_id": ("user", translatable("User")),
    "chat_id": ("chat", translatable("Chat")),
    "folder_id": ("folder", translatable("Work folder")),
    "file_id": ("file", translatable("File")),
    "request_id": ("request", translatable("Request")),
    "id": ("id", translatable("Id")),
    "ids": ("ids", translatable("Ids")),
    "chat_ids": ("ids", translatable("Ids")),
    "user_ids": ("ids", translatable("Ids")),
    "text": ("q", translatable("Id or ticket")),
    "about": ("about", translatable("Id, ticket or actor")),
    "ticket": ("ticket", translatable("Ticket")),
    "since": ("since", translatable("First day")),
    "until": ("until", translatable("Last day")),
    "before": ("before", translatable("Created before")),
    "list": ("list", translatable("List")),
    "column": ("column", translatable("Column")),
    "encoding": ("encoding", translatable("Encoding")),
    "users": ("kind", translatable("Users")),
    "source": ("source", translatable("Removed attached app")),
    "retention_days": ("days", translatable("Retention period")),
    "as_given": ("as_given", translatable("The account does not exist yet")),
}

# The errors that a form words differently from the API, by code.
_NO_ACCOUNT = translatable("There is no account with this id. Check its letter case.")
_OWN_MESSAGES = {
    "no_account": _NO_ACCOUNT,
    "no_account_to_hold": _NO_ACCOUNT,
    "not_a_ticket": translatable("Give a reference such as SUP-1234: up to 64 letters, digits or ._:/#-"),
    "in_the_future": translatable("Give today or an earlier day."),
    "invalid": translatable("{field} cannot be accepted. Check it."),
    "lists_users": translatable("this is a list of users. Choose “Users”, and send it again."),
    "lists_chats": translatable("this is a list of chats, and not of users."),
}
# The English words that an error's `kind` or `state` can be.
_WORDS = {
    "chat": translatable("chat"),
    "file": translatable("file"),
    "folder": translatable("work folder"),
    "request": translatable("request"),
    "account": translatable("account"),
    "copy": translatable("provider copy"),
    "hidden": translatable("hidden"),
    "erased": translatable("erased"),
}


def worded(visit: Visit, error: Exception) -> str:
    """The error in the reader's language, or "" if it cannot be said in that language."""
    _ = visit._

    def label(field: str) -> str:
        return _("“{label}”", label=_(_FIELDS[field][1])) if field in _FIELDS else field

    if not isinstance(error, ChatpurgeError) or error.code is None:
        return str(error)
    if error.code not in MESSAGES:
        return str(error) if _.lang == "en" else ""
    named = {name: str(one) for name, one in error.params.items() if name in ("kind", "state")}
    words = {name: _(_WORDS.get(one, one)) for name, one in named.items()}
    own = _OWN_MESSAGES.get(error.code)
    message = _(own) if own else Translator("errors", _.lang)(MESSAGES[error.code])
    return ChatpurgeError().about(error.field, error.code, {**error.params, **words}).worded(label, message)


def errors_beside_fields(
    show: Callable[[Visit, dict[str, str]], Response], **renamed: str
) -> Callable[[Handler], Handler]:
    """If the handler raises an error about one field, `show` displays the form again with that error.

    `renamed` is for a form whose field has an unusual name, such as `folder="id"`.
    """

    def decorate(handler: Handler) -> Handler:
        @wraps(handler)
        def guarded(visit: Visit) -> Response:
            try:
                return handler(visit)
            except (ChatpurgeError, ValidationError) as raised:
                error = raised if isinstance(raised, ChatpurgeError) else invalid(raised)
                if error.field not in _FIELDS:
                    raise
                field = _FIELDS[error.field][0]
                return show(
                    visit, {renamed.get(field, field): worded(visit, error) or visit._("Check this.")}
                )

        return guarded

    return decorate
