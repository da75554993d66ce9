"""Handles settings whose values are CDK tokens, such as the name of another construct's table.

A token's value is known only during the deploy. So the settings file in the functions' code has a
placeholder, called a blank, for each token, and an environment variable supplies the real values. A blank
fails validation, so a function never acts on a value that was not filled in.
"""

import hashlib
import json
from collections.abc import Callable, Mapping
from pathlib import PurePath
from typing import Any, NamedTuple

from aws_cdk import Fn, Token
from pydantic import BaseModel

from chatpurge.core.errors import InvalidInput
from chatpurge.deployment.settings import Settings, blank

Place = tuple[str | int, ...]


class _Kind(NamedTuple):
    # A template for a valid dummy value, which the synth validates in place of the token.
    stand_in: str
    # If a construct is given, its value is read from the first of these attributes that is set.
    attributes: tuple[str, ...] = ()


_TABLE = _Kind("{}", ("table_name",))
_BUCKET = _Kind("{}", ("bucket_name",))
_KEY = _Kind("arn:aws:kms:us-east-1:000000000000:key/{}", ("key_arn",))
_URL = _Kind("https://{}.invalid")

# Only these settings may be tokens. The others decide what is built or what is erased, so the synth must know
# their values.
_KINDS = {
    "alarm_emails": _Kind("{}@example.invalid"),
    "app_roles": _Kind("arn:aws:iam::000000000000:role/{}", ("role_arn",)),
    "chats_table": _TABLE,
    "cors_origins": _URL,
    "kms_key_arn": _KEY,
    "other_kms_key_arns": _KEY,
    "web_url": _URL,
    "connections.base_url": _URL,
    "connections.bucket": _Kind("{}"),
    "connections.domain": _Kind("d{}", ("domain_name",)),
    "connections.function": _Kind("{}", ("function_arn",)),
    "connections.host": _Kind("{}.invalid", ("db_instance_endpoint_address",)),
    "connections.memory": _Kind("m{}-0000000000", ("memory_id",)),
    "connections.secret": _Kind("{}", ("secret_full_arn", "secret_name")),
    "sources.bucket": _BUCKET,
    "sources.buckets": _BUCKET,
    "sources.kms_key_arn": _KEY,
    "sources.table": _TABLE,
}


class GivenSettings:
    """The construct's keyword arguments, validated as far as a synth can. Raises `InvalidInput`."""

    def __init__(self, given: Mapping[str, Any], *, emulated: bool) -> None:
        self._tokens: dict[Place, str] = {}
        self.with_stand_ins = Settings.from_context(self._checkable(given, ()), emulated=emulated)
        self.with_tokens = self._with(self._tokens.__getitem__)
        self.with_blanks = self._with(lambda place: blank(_dotted(place)))

    @property
    def blanks(self) -> str | None:
        """The tokens' values as JSON, for `Settings.from_bundle`. CloudFormation resolves them."""
        values = {_dotted(place): token for place, token in self._tokens.items()}
        return json.dumps(values, separators=(",", ":")) if values else None

    def _with(self, value_at: Callable[[Place], str]) -> Settings:
        settings = self.with_stand_ins
        for place in self._tokens:
            settings = _replaced(settings, place, value_at(place))
        return settings

    def _checkable(self, value: Any, place: Place) -> Any:
        if isinstance(value, Mapping):
            if any(map(_is_token, value)):
                raise _refusal(place, "a name in it is a token, and must be known at synth")
            return {key: self._checkable(item, (*place, key)) for key, item in value.items()}
        if isinstance(value, list | tuple):
            if len(value) == 1 and isinstance(value[0], str) and _is_list_token(value[0]):
                raise _refusal(place, "the list is a token; give a list whose items are tokens")
            return [self._checkable(item, (*place, at)) for at, item in enumerate(value)]
        if isinstance(value, PurePath):
            return str(value)

        # The second part of a place is a name that the user chose, or a list index, so it is skipped. For
        # example, `connections.search.secret` is looked up as `connections.secret`.
        kind = _KINDS.get(_dotted(place[:3:2]))
        if kind:
            value = next(filter(None, (getattr(value, name, None) for name in kind.attributes)), value)
        if not _is_token(value):
            return value
        if not (kind and isinstance(value, str)):
            raise _refusal(place, "is a token, and must be known at synth")
        self._tokens[place] = value
        # Equal tokens get equal dummy values, so that validation still finds a value that is given twice.
        return kind.stand_in.format(hashlib.sha256(value.encode()).hexdigest()[:12])


def as_arn(name_or_arn: str, arn_if_a_name: str) -> str:
    """Returns an ARN for a value that is either a name or an ARN. For a token, CloudFormation decides."""
    if not _is_token(name_or_arn):
        return name_or_arn if name_or_arn.startswith("arn:") else arn_if_a_name
    # CloudFormation cannot branch on a token. So the two values are joined and the first ARN in the result is
    # selected: the token itself if it is an ARN, and otherwise `arn_if_a_name`.
    return "arn:aws" + Fn.select(1, Fn.split("arn:aws", name_or_arn + arn_if_a_name))


def _is_token(value: Any) -> bool:
    return isinstance(value, str | float) and Token.is_unresolved(value)


def _is_list_token(only_item: str) -> bool:
    return Token.is_unresolved([only_item])


def _replaced(holder: Any, place: Place, value: str) -> Any:
    if not place:
        return value
    step, rest = place[0], place[1:]
    if isinstance(holder, BaseModel):
        return holder.model_copy(update={str(step): _replaced(getattr(holder, str(step)), rest, value)})
    if isinstance(holder, dict):
        return holder | {step: _replaced(holder[step], rest, value)}
    return tuple(_replaced(item, rest, value) if at == step else item for at, item in enumerate(holder))


def _dotted(place: Place) -> str:
    return ".".join(map(str, place))


def _refusal(place: Place, problem: str) -> InvalidInput:
    return InvalidInput(f"wrong setting {_dotted(place)}: {problem}")
