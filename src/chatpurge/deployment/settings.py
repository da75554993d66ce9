"""A deployment's settings: flat CDK context keys, checked before anything is built."""

import json
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ModelWrapValidatorHandler,
    PrivateAttr,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_core import ErrorDetails, to_json

from chatpurge.catalogue import assumed_models
from chatpurge.catalogue.catalogue import Catalogue, Overrides
from chatpurge.connectors.connections import Connections, need_user_ids, served_elsewhere
from chatpurge.core.config import DEFAULT_NAME, Config, Policy
from chatpurge.core.copies import AssumedModels
from chatpurge.core.errors import InvalidInput
from chatpurge.core.model import BUILTIN
from chatpurge.sources.mapped.attachment import Attachments, KeyArn, TableName

# The retention periods that CloudWatch Logs offers, except "never expire".
_LOG_DAYS = (
    1,
    3,
    5,
    7,
    14,
    30,
    60,
    90,
    120,
    150,
    180,
    365,
    400,
    545,
    731,
    1096,
    1827,
    2192,
    2557,
    2922,
    3288,
    3653,
)

# These values end up in IAM policies, so their patterns do not allow wildcards.
AwsAccount = Annotated[str, Field(pattern=r"^\d{12}$")]
EventSource = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._/-]{0,127}$")]
RoleArn = Annotated[str, Field(pattern=r"^arn:aws[a-z-]*:iam::\d{12}:role/[A-Za-z0-9_+=,.@/-]+$")]
SubnetId = Annotated[str, Field(pattern=r"^subnet-[0-9a-f]{8,17}$")]
SecurityGroupId = Annotated[str, Field(pattern=r"^sg-[0-9a-f]{8,17}$")]
Email = Annotated[str, Field(pattern=r"^[^@\s]+@[^@\s]+\.[^@\s]+$")]
Origin = Annotated[str, Field(pattern=r"^https?://[A-Za-z0-9.*-]+(:\d{1,5})?$")]
PagesUrl = Annotated[
    str,
    Field(
        pattern=r"^(https://[A-Za-z0-9.-]+|http://127\.0\.0\.1)(:\d{1,5})?(/[A-Za-z0-9._-]+)*/?$",
        max_length=200,
    ),
]

# The file in the functions' code that holds the settings.
BUNDLED_AS = "settings.json"

# Under this CDK context key, `local up` lists the settings that it filled in itself. The deploy's check
# treats them as left out, because the user did not give them.
UNNAMED_CONTEXT = "chatpurge:unnamed"

# `Config` must fit an SSM parameter of 4 KB. Its other fields need less than half of that.
_MAX_NAMES_BYTES = 2000

# These context keys are the CDK CLI's own, as is every key that contains a colon.
_CDK_KEYS = ("acknowledged-issue-numbers", "cli-telemetry")

# These settings map names to entries. Setting an entry to `null` removes it on purpose.
_WITH_ENTRIES = ("connections", "sources", "catalogue")

# With this pydantic validation context, `upload_seconds` may exceed the cooldown plus the second pass.
_ANY_UPLOAD_WINDOW = "any upload window"


class ExistingNetwork(BaseModel):
    """Subnets and security groups of an existing VPC, for the functions. The limits are Lambda's."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    subnet_ids: tuple[SubnetId, ...] = Field(min_length=1, max_length=16)
    security_group_ids: tuple[SecurityGroupId, ...] = Field(min_length=1, max_length=5)


class Settings(Policy):
    # Errors must not print the input, because someone may paste an API key into a setting.
    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)

    sweep_minutes: int = Field(15, ge=1, le=1440)
    # Days from the start of one scheduled `check` to the next. With 0, only a new `chats_table` starts one.
    check_days: int = Field(7, ge=0, le=365)
    log_days: int = 30
    kms_key_arn: KeyArn | None = None
    # The number is limited because each key adds to the app's policy, which holds 6 KB.
    other_kms_key_arns: tuple[KeyArn, ...] = Field((), max_length=10)
    # Raising this number adds a new key, which signs from then on.
    signing_key_number: int = Field(1, ge=1, le=20)
    chats_table: TableName | None = None
    app_roles: tuple[RoleArn, ...] = ()
    cors_origins: tuple[Origin, ...] = ()
    offboarding_sources: tuple[EventSource, ...] = Field(("account-system",), min_length=1)
    offboarding_senders: tuple[AwsAccount, ...] = ()
    alarm_emails: tuple[Email, ...] = ()
    network: ExistingNetwork | None = None
    # For each of the routes that a chat backend calls for every message. API Gateway answers 429 above it.
    backend_calls_per_second: int = Field(100, ge=1, le=3000)
    # Lambda concurrency that is set aside for those routes, and that they cannot exceed. It has no default,
    # because a new AWS account has too little concurrency to reserve any.
    backend_concurrency: int | None = Field(None, ge=1, le=10_000)
    disposable: bool = False
    web: bool = False
    # Where browsers reach the pages, if that is a custom domain.
    web_url: PagesUrl | None = None
    issuer: str | None = Field(None, min_length=1, max_length=200)
    connections: Connections = Field({}, max_length=20)
    catalogue: Overrides = Field(default_factory=Overrides)
    # This applies to the built-in store. Each attached source has its own `assume_models`.
    assume_models: AssumedModels = ()
    sources: Attachments = Field({}, max_length=8)

    # The entries that were given as `null`, such as `("connections", "search")`.
    _removed: tuple[tuple[str, str], ...] = PrivateAttr(())

    @property
    def given(self) -> dict[str, Any]:
        """The settings that the user gave, as JSON values, without defaults. A removed entry is `None`."""
        given = self.model_dump(mode="json", exclude_unset=True)
        for setting, name in self._removed:
            given[setting][name] = None
        return given

    @property
    def stack_name(self) -> str:
        return DEFAULT_NAME if self.name == DEFAULT_NAME else f"{DEFAULT_NAME}-{self.name}"

    def function_name(self, verb: str) -> str:
        return f"{self.stack_name}-{verb}"

    @property
    def kms_key_arns(self) -> list[str]:
        """Every customer key that stored data may be encrypted with."""
        return [arn for arn in (self.kms_key_arn, *self.other_kms_key_arns) if arn]

    @property
    def assumed_by_source(self) -> dict[str, AssumedModels]:
        return {BUILTIN: self.assume_models} | {name: one.assume_models for name, one in self.sources.items()}

    @property
    def published_names(self) -> dict[str, Any]:
        """The fields of `Config` that tell the chat app about connections and sources."""
        names: dict[str, Any] = {
            "providers": {name: connection.provider for name, connection in self.connections.items()},
            "sources": {name: source.account for name, source in self.sources.items()},
        }
        if need_user_ids(self.connections):
            names["keeps_user_ids"] = True
        if dated := [name for name, source in self.sources.items() if source.rules.chat.active]:
            names["sources_with_activity"] = dated
        # These fields only make tracking more precise. They are left out if they do not fit, so that they
        # never make valid settings too large to deploy.
        regions = {name: one.region for name, one in self.connections.items() if one.provider == "bedrock"}
        for more in ({"compatible": served_elsewhere(self.connections)}, {"regions": regions}):
            if len(to_json(names | more)) <= _MAX_NAMES_BYTES:
                names |= more
        return names

    def config(self, resources: Mapping[str, Any]) -> Config:
        """Build the `Config`. `resources` has the fields that no setting decides, such as table names."""
        policy = self.model_dump(include=set(Policy.model_fields))
        return Config.model_validate({**policy, **self.published_names, **resources})

    @model_validator(mode="wrap")
    @classmethod
    def _without_removed_entries(cls, given: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        if not isinstance(given, Mapping):
            return validate(given)
        kept, removed = dict(given), []
        for setting in _WITH_ENTRIES:
            if isinstance(entries := given.get(setting), Mapping):
                kept[setting] = {name: entry for name, entry in entries.items() if entry is not None}
                removed += [(setting, name) for name, entry in entries.items() if entry is None]
        settings = validate(kept)
        settings._removed = tuple(removed)
        return settings

    @field_validator("name")
    @classmethod
    def _can_name_a_bus(cls, name: str) -> str:
        if name == "default":
            raise ValueError("the event bus takes this name, and AWS reserves `default`")
        return name

    @field_validator("offboarding_sources")
    @classmethod
    def _are_not_ourselves(cls, sources: tuple[str, ...]) -> tuple[str, ...]:
        if "chatpurge" in sources:
            raise ValueError("`chatpurge` is the source of our own events")
        return sources

    @field_validator("log_days")
    @classmethod
    def _is_offered_by_cloudwatch(cls, days: int) -> int:
        if days not in _LOG_DAYS:
            raise ValueError(f"must be one of {', '.join(map(str, _LOG_DAYS))}")
        return days

    @field_validator("retention_choices", "offboarding_senders", "alarm_emails", "other_kms_key_arns")
    @classmethod
    def _has_no_repeats(cls, values: tuple[Any, ...]) -> tuple[Any, ...]:
        if len(set(values)) < len(values):
            raise ValueError("names a value twice")
        return values

    @model_validator(mode="after")
    def _default_is_offered(self) -> Self:
        if self.default_retention_days not in self.retention_choices:
            raise ValueError(
                f"default_retention_days: {self.default_retention_days} is not among "
                f"retention_choices {list(self.retention_choices)}"
            )
        return self

    @model_validator(mode="after")
    def _uploads_end_before_the_second_pass(self, info: ValidationInfo) -> Self:
        # The emulator and disposable deployments are exempt, so that a purge there can finish in seconds.
        exempt = self.disposable or info.context == _ANY_UPLOAD_WINDOW
        if not exempt and self.upload_seconds > self.cooldown_seconds + self.second_pass_seconds:
            raise ValueError(
                f"upload_seconds: {self.upload_seconds} is more than cooldown_seconds plus "
                "second_pass_seconds, so an upload could land after its chat was confirmed erased"
            )
        return self

    @model_validator(mode="after")
    def _other_keys_are_others(self) -> Self:
        # A key named in both could be left out of `kms_key_arn` without the deploy noticing.
        if self.kms_key_arn in self.other_kms_key_arns:
            raise ValueError("other_kms_key_arns: names kms_key_arn too")
        return self

    @model_validator(mode="after")
    def _assumed_models_are_known(self) -> Self:
        problems = [
            ("" if source == BUILTIN else f"sources.{source}.") + f"assume_models.{problem}"
            for source, models in self.assumed_by_source.items()
            if models
            for problem in assumed_models.problems(Catalogue(self.catalogue), models)
        ]
        if problems:
            raise ValueError("\n".join(problems))
        return self

    @model_validator(mode="after")
    def _names_fit(self) -> Self:
        if (size := len(to_json(self.published_names))) > _MAX_NAMES_BYTES:
            raise ValueError(
                f"connections, sources: their names and accounts take {size:,} bytes, "
                f"and the limit is {_MAX_NAMES_BYTES:,}; use shorter names"
            )
        return self

    @classmethod
    def from_context(cls, context: Mapping[str, Any], *, emulated: bool = False) -> Self:
        """Reads CDK context, where `-c key=value` makes every value a string. Raises `InvalidInput`."""
        ours = {key: value for key, value in context.items() if ":" not in key and key not in _CDK_KEYS}
        try:
            settings = cls.model_validate(
                {key: _decode(key, value) for key, value in ours.items()},
                context=_ANY_UPLOAD_WINDOW if emulated else None,
            )
        except ValidationError as error:
            raise _refusal(*map(cls._describe, error.errors())) from None
        if emulated and settings.offboarding_senders:
            raise _refusal("offboarding_senders: the local emulator has no event bus policies")
        return settings

    @classmethod
    def from_bundle(cls, text: str | bytes, blanks: str | None = None) -> Self:
        """Reads the settings file that the synth wrote into the functions' code.

        `blanks` is a JSON object with the values that were CDK tokens, such as `{"sources.app.table": "t"}`.
        The upload window is not checked again, because the file may have been written for the emulator.
        """
        try:
            return cls.model_validate_json(fill_blanks(text, blanks), context=_ANY_UPLOAD_WINDOW)
        except ValidationError as error:
            raise _refusal(*map(cls._describe, error.errors())) from None

    @classmethod
    def portable(cls, context: Mapping[str, Any]) -> dict[str, Any]:
        """Replaces each mapping file's path with its content, so that a synth can run in any directory."""
        if "sources" not in context:
            return dict(context)
        settings = cls.from_context({key: context[key] for key in ("sources", "catalogue") if key in context})
        return {**context, "sources": settings.given["sources"]}

    @classmethod
    def _describe(cls, error: ErrorDetails) -> str:
        place = ".".join(map(str, error["loc"]))
        problem = error["msg"].removeprefix("Value error, ")
        if error["type"] == "extra_forbidden":
            close = get_close_matches(place, cls.model_fields, n=1) if len(error["loc"]) == 1 else []
            problem = "there is no such setting" + (f"; did you mean {close[0]}?" if close else "")
        elif error["type"] == "tuple_type":
            problem = "must be a JSON list"
        return "\nwrong setting ".join(f"{place}: {line}" if place else line for line in problem.splitlines())


def blank(place: str) -> str:
    """The placeholder for a token's value in the bundled settings. It is not valid for any such setting."""
    return f"<{place} is not known yet>"


def fill_blanks(bundled: str | bytes, blanks: str | None) -> str:
    text = bundled.decode() if isinstance(bundled, bytes) else bundled
    for place, value in json.loads(blanks or "{}").items():
        text = text.replace(json.dumps(blank(place)), json.dumps(value))
    return text


def _decode(key: str, value: Any) -> Any:
    if value == "null":
        return None
    if not (isinstance(value, str) and value.lstrip().startswith(("[", "{"))):
        return value
    try:
        return json.loads(value)
    except json.JSONDecodeError as error:
        raise _refusal(f"{key}: not valid JSON ({error})") from None


def _refusal(*problems: str) -> InvalidInput:
    return InvalidInput("\n".join(f"wrong setting {problem}" for problem in problems))
