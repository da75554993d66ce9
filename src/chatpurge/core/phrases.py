"""Every phrase that a fact on a receipt can contain, as a code with parameters.

    Say.former_table_backups(table="chats")

Codes are stored, and words are made last. `str(phrase)` gives the English of the JSON, and
`evidence/receipt_phrases.py` words a phrase for a reader in either language.

To add a phrase, add a member to `Say`, and its Japanese to `evidence/translations/ja/receipt_phrases.po`.
The members' names and parameters are stored, so never rename or remove one.
"""

from collections.abc import Callable
from enum import Enum, unique
from functools import cached_property
from string import Formatter
from typing import Annotated, Self

from pydantic import BeforeValidator, PlainSerializer, WithJsonSchema, model_validator

from chatpurge.core.model import Stored


@unique
class Say(Enum):
    # Text that is data: from the catalogue, a mapping, a connector or an operator. It is translated whole.
    text = "{text}"

    # Who holds a copy.
    our_backups = "AWS account of this deployment"
    our_services = "AWS services that this deployment's AWS account has turned on"
    deployment = "Deployment {name}"
    source = "Source {name}"
    connection = "Connection {name}"
    # The JSON has always named a function's connection bare, and its readers may rely on that.
    function = "{name}"
    provider = "{provider}"

    # A store, or a part of one.
    table = "table {name}"
    bucket = "bucket {name}"
    bedrock = "Bedrock in {name}"
    lookup = "lookup by {kind}"

    # What remains of the chats table.
    own_backups = "Point-in-time backups of the chats table: messages, titles and file names, but not files"
    former_table_rows = (
        "Chats in former table {table}: messages, titles and file names, which no purge reaches"
    )
    former_table_backups = "Backups of former table {table}"

    # What remains in an attached app.
    shared_files = "Any file that another chat or row of the app also names"
    shared_rows = "Rows and files that another chat in {store} also reaches: they go with the last such chat"
    observed_chats = "Chats in {store}: none is erased while the source is in observe mode"
    chats_without_user = "Any chats of the user in {store}, which does not say whose a chat is"
    chats_without_date = "Any older chats in {store}, which does not say when a chat was created"
    removed_chats = "Any chats of {store}, hidden ones too: a removed source is not searched"
    waived_chats = "Chats in {store}, and their files: the source was removed first"
    waived_under = "An operator waived their erasure under ticket {ticket}."
    never_reached = (
        "Chats there that the erasure never reached also keep their copies at providers and in other stores."
    )

    # What remains in a connected store.
    untouched_data = "Data in this store"
    shared_vectors = "Vectors whose keys another owner tracked too: they go with the last of their owners"
    shared_documents = (
        "Documents or traces that also name another owner: they go with the last of their owners"
    )
    out_of_reach = (
        "Any data that this store keeps but does not let us search, such as old traces or cold indexes"
    )
    was_not_asked = "Any data that it has: the purge did not ask it"
    will_not_be_asked = "Any data that it has: it has been disconnected, so no purge will ask it"

    # What remains at a model provider, and why.
    stored_copy = "Stored {kind}"
    unknown_terms = "Copies under unknown terms"
    if_it_exists = "{what} (if it still exists)"
    assumed = "{what} (assumed, not tracked)"
    not_found = "The provider did not find it, which does not prove that it was erased."
    not_deleted_yet = "It has not been deleted yet."
    undeletable = "It could not be deleted."
    waived = "An operator waived its deletion."
    only_seen = "It has another owner, or was tracked without its id, so this erasure does not delete it."
    also_owned = "Another chat or folder also owns it."
    goes_with_last_owner = "It goes with the last of its owners."
    unknown_provider = "The catalogue does not cover this provider."
    unknown_model = "The catalogue does not list the model {model}."
    unknown_kind = "The catalogue lists no copy of a deleted {kind}."
    no_model = "The call was tracked without its model."
    disputed = "The vendors disagree: {terms}."
    clock_not_started = "Its clock starts at deletion, and none is recorded."

    # Where Bedrock keeps a call.
    any_region = "Any commercial AWS Region; can be outside {home}"
    region_abroad = "An AWS Region in {area}; can be outside {home}"
    region_in_area = "An AWS Region in {area}"
    processing_region = (
        "The AWS Region that processed the call; with an inference profile it can be outside {home}"
    )
    called_region = "The AWS Region that you call"
    region = "{region} ({home})"

    # What discovery has found.
    point_in_time = "Point-in-time backups of table {table}"
    stream = "Changed rows in the stream of table {table}"
    kinesis = "Changed rows of table {table} in Kinesis stream {name}"
    replica = "A replica of table {table}"
    on_demand_backups = "On-demand backups of table {table}"
    system_backups = "System backups of table {table}"
    exports = "Exports of table {table} in bucket {bucket}"
    table_recovery_points = "AWS Backup recovery points of table {table}"
    bucket_recovery_points = "AWS Backup recovery points of bucket {bucket}"
    replicated_files = "Any files of bucket {bucket} that were replicated to bucket {other}"
    locked_files = "Any files under Object Lock in bucket {bucket}"
    logs_in_group = "Prompts and replies in Bedrock's invocation logs, in log group {name}"
    logs_in_bucket = "Prompts and replies in Bedrock's invocation logs, in bucket {name}"
    backup_taken = "Backup {id} was taken on {day}."
    more_backups = "There are {number} more."
    found_gone = "It was found gone or changed on {day}, and stays listed because it was there before."
    found_turned_off = "It was found turned off or changed on {day}, which leaves what it had copied."

    # What is still stored, as `show` lists it.
    chats = "Chats, with their messages and own files"
    files = "Files"
    folders = "Work folders"
    data_of_chats = "Anything that this store has of the chats"
    data_of_files = "Anything that this store has of the files"
    data_of_folders = "Anything that this store has of the work folders"
    data_of_user = "Anything that this store has of the user alone, such as long-term memory"

    # The notes at the foot of a receipt, which say what it does not cover.
    untracked_calls = "Calls to model providers that the app did not track are not covered."
    earlier_chats = (
        "Chats that were erased before this request are not covered. Their provider copies and backups are "
        "on their own receipts. Files that they left in work folders stay, unless the request also took "
        "files."
    )
    earlier_chats_of_user = (
        "The user's chats that were erased before this request are not counted or listed as its items. "
        "Their provider copies are covered, for as long as their own receipts were kept. Files that they "
        "left in work folders stay, unless the request also took files."
    )
    newer_user_data = "What outside stores recorded for a user after the request is not covered."
    unseen_chats = (
        "If an attached app deleted a chat before we had read it, its user is unknown, and an erasure by "
        "user does not cover its provider copies. They are erased when the chat would have expired."
    )
    left_by_the_app = "Rows and files that an app left behind when it deleted a chat itself are not covered."
    readable_until_erased = (
        "An attached app that keeps no row for a chat can still read the chat until it is erased."
    )
    dated_by_what_is_left = (
        "Such a chat is dated by the oldest data that it still has, and counts as new if the app has "
        "replaced it all."
    )
    removed_source = (
        "Source {name} ({store}) was removed from the deployment before this erasure, and is not covered."
    )
    assumed_model = "We assume that the app called the model {model} at {provider} without tracking it."
    assumed_provider = "We assume that the app called a model at {provider} without tracking it."

    def __call__(self, **params: "str | Phrase") -> "Phrase":
        return Phrase(code=self, params=params)

    @cached_property
    def parameters(self) -> set[str]:
        return {name for _, name, _, _ in Formatter().parse(self.value) if name}


def _by_name(code: object) -> Say:
    if isinstance(code, str) and code in Say.__members__:
        return Say[code]
    if isinstance(code, Say):
        return code
    raise ValueError("no phrase has this code")


class Phrase(Stored):
    """A code with its parameters. A parameter is a name, such as a table's, or another phrase."""

    code: Annotated[
        Say,
        BeforeValidator(_by_name),
        PlainSerializer(lambda code: code.name),
        WithJsonSchema({"type": "string"}),
    ]
    params: dict[str, "str | Phrase"] = {}  # noqa: RUF012

    @model_validator(mode="after")
    def _has_its_parameters(self) -> Self:
        if self.params.keys() != self.code.parameters:
            raise ValueError(f"{self.code.name} takes the parameters {sorted(self.code.parameters)}")
        return self

    def worded(self, translate: Callable[[str], str]) -> str:
        """`translate` is given each English template, and each piece of text that is data."""
        params = {n: one if isinstance(one, str) else one.worded(translate) for n, one in self.params.items()}
        if self.code is Say.text:
            return translate(params["text"])
        return translate(self.code.value).format(**params)

    def __str__(self) -> str:
        return self.worded(str)


def text(words: str) -> Phrase:
    return Say.text(text=words)


def store_named(key: str) -> Phrase:
    """The phrase for a store's key in the ledger, such as `table chats`, or for a lookup's."""
    sort, _, name = key.rpartition(" ")
    if sort == "lookup by":
        return Say.lookup(kind=text(name))
    code = {"table": Say.table, "bucket": Say.bucket, "Bedrock in": Say.bedrock}.get(sort)
    return code(name=name) if code else text(key)
