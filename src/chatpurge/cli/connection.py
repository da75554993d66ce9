"""`connection try`: check what a purge would delete in an outside store, without deleting it."""

from typing import Annotated

import typer

from chatpurge.cli.client import Client
from chatpurge.cli.options import AccountId, Json, Name, err, out, print_json, print_table
from chatpurge.core.config import DEFAULT_NAME
from chatpurge.core.wording import count
from chatpurge.operations import connections
from chatpurge.purge.monitoring.connection_trial import Trial

connection_app = typer.Typer(help="Look at an outside store.", no_args_is_help=True)

# An explanation for each error code. For a code such as `OpenSearch:NoSuchIndex`, the key is the part after
# the colon.
_CAUSES = {
    "AccessDeniedException": "The eraser's role is not allowed this.",
    "AmbiguousId": "An id holds the separator of its pattern, so the name could be another account's.",
    "BadAnswer": "What answers at base_url is not this service.",
    "ColdIndexes": "Indexes of this name may be in cold storage, or the eraser may not list those.",
    "DocumentsLackAField": "Documents with this id lack the account field, or a user's lack the date.",
    "FieldChangesIds": "A field has a normalizer or a null_value, so one id could find another's documents.",
    "FieldDropsLongIds": "A field's ignore_above is shorter than an id can be.",
    "FieldLacksDocValues": "An id field has doc_values off, so a document's other owners cannot be read.",
    "FieldNotFilled": "Older documents lack a multi-field. Fill it with _update_by_query.",
    "FieldNotSearchable": "A field is nested, disabled or not indexed.",
    "Http401": "The store refuses the secret.",
    "Http403": "The store does not allow the eraser this.",
    "Http422": "The search was too slow for the store. A purge goes on in shorter slices of time.",
    "NoActorFits": "None of the memory's actors fits the pattern in `actor`.",
    "NoSuchField": "An index lacks one of the fields.",
    "NoSuchIndex": "No index has this name.",
    "NotADate": "created_field is not a date.",
    "NotAKeyword": "A field is not a keyword. With a dynamic mapping, name FIELD.keyword.",
    "NotAPair": "The secret must be a user name or public key, a colon, and a password or secret key.",
    "NotFoundException": "There is no such bucket or index in that Region.",
    "OutOfReach": "The store may keep data that it does not let anybody search.",
    "ResourceNotFoundException": "It does not exist in that Region.",
    "ShardsFailed": "Some shards did not answer.",
    "SharedTrace": "A trace is also in a session, or of a user, whose id does not fit the pattern.",
    "SharedWithHeld": "A document or trace also names a held chat or user. It goes after the release.",
    "TraceLacksAccountTag": "A trace with this id has no tag that fits account_tag.",
    "UnclearNamespace": "A strategy's namespace needs a slash before each of its variables.",
    "UnknownRoute": "base_url is wrong, or the server is too old.",
    "Unreachable": "The eraser cannot connect to base_url.",
    "UnusableId": "The service does not accept an id like this one.",
    "WrongProject": "The keys are another project's.",
}


@connection_app.command("try")
def try_connection(
    connection: Annotated[str, typer.Argument(metavar="NAME", help="The connection's name in the settings.")],
    account: AccountId,
    chat: Annotated[str | None, typer.Option(help="A chat that you know the store holds.")] = None,
    user: Annotated[str | None, typer.Option(help="A user: their chats, and their own data.")] = None,
    name: Name = DEFAULT_NAME,
    as_json: Json = False,
) -> None:
    """Say what a purge would delete in a store, with the eraser's own access. It deletes nothing."""
    asked = connections.TrialRequest(connection=connection, account_id=account, chat_id=chat, user_id=user)
    trial = Client(name).run(connections.try_connection, body=asked)
    if as_json:
        print_json(trial)
    elif trial.error is None:
        _show(trial)
    if trial.error is not None:
        cause = trial.cause or _CAUSES.get(trial.error.rpartition(":")[2], "")
        err.print(f"Error: connection {trial.connection}: {trial.error}. {cause}".rstrip())
        raise typer.Exit(1)


def _show(trial: Trial) -> None:
    total = sum(one.items for one in trial.subjects)
    when = "Once it is enforced, a" if trial.mode == "observe" else "A"
    out.print(f"Connection {trial.connection} ({trial.provider}) answers, and is in {trial.mode} mode.")
    out.print(f"{when} purge would delete {count(total, 'item')}. Nothing was deleted.\n")
    rows = ((one.kind, one.id, one.items, "yes" if one.held else "no") for one in trial.subjects)
    print_table(("Subject", "Id", "Items", "Held"), rows)
    if not total:
        out.print("\nIf the store holds any of this, the settings do not match how the app writes its ids.")
    if not trial.complete:
        out.print("\nOnly a part was tried, so a purge may delete more.")
    for warning in trial.warnings:
        out.print(f"\nWarning: {warning}")
    if trial.keeps:
        out.print("\nIt cannot delete:" + "".join(f"\n  {one}" for one in trial.keeps))
