"""One entry of the `sources` setting: which mapping, on which table and buckets, in which mode."""

import json
from collections import Counter
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, ValidationError, field_validator, model_validator

from chatpurge.core import validate
from chatpurge.core.copies import AssumedModels
from chatpurge.core.model import BUILTIN
from chatpurge.sources.mapped.bucket_mapping import BucketMapping, Directories
from chatpurge.sources.mapped.expressions import template
from chatpurge.sources.mapped.mapping import MAIN_BUCKET, Mapping, Name, Part, Unreachable

_PRESETS = Path(__file__).parent / "presets"
_MAX_FILE_BYTES = 64_000

# These names end up in IAM policies, so the patterns allow no wildcard.
TableName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]{3,255}$")]
BucketName = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]$")]
KeyArn = Annotated[str, Field(pattern=r"^arn:aws[a-z-]*:kms:[a-z0-9-]+:\d{12}:key/[A-Za-z0-9-]+$")]


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    # The JSON parser would keep only the last. The earlier rule would be lost, and its rows never erased.
    for name, times in Counter(name for name, _ in pairs).items():
        if times > 1:
            raise ValueError(f"{name!r} is given twice in one object")
    return dict(pairs)


def _parse(given: Any) -> Mapping | BucketMapping:
    is_for_a_bucket = isinstance(given, BucketMapping) or (isinstance(given, dict) and "prefixes" in given)
    return BucketMapping.model_validate(given) if is_for_a_bucket else Mapping.model_validate(given)


def _plain_prefix(text: str) -> str:
    # It ends up in IAM policies too.
    if set(text) & set("*?$") or "{{" in text or "}}" in text:
        raise ValueError("may not hold *, ?, $ or a literal brace")
    return text


def load(path: Path) -> Mapping | BucketMapping:
    """Raises `ValueError`, with a line for each mistake that names the file and the place in it."""
    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise ValueError(f"is larger than {_MAX_FILE_BYTES:,} bytes")
        return _parse(json.loads(path.read_bytes(), object_pairs_hook=_without_repeats))
    except OSError as error:
        problems = [f"{error.strerror} (looked for {path.absolute()})"]
    except json.JSONDecodeError as error:
        problems = [f"line {error.lineno}, column {error.colno}: not valid JSON: {error.msg}"]
    except UnicodeDecodeError:
        problems = ["is not UTF-8"]
    except RecursionError:
        problems = ["is nested too deeply"]
    except ValidationError as error:
        problems = []
        for one in error.errors():
            text = "there is no such field" if one["type"] == "extra_forbidden" else one["msg"]
            place = ".".join(map(str, one["loc"]))
            problems += (f"{place}: " * bool(place) + text.removeprefix("Value error, ")).splitlines()
    except ValueError as error:
        problems = [str(error)]
    raise ValueError("\n".join(f"{path}: {problem}" for problem in problems))


@cache
def _preset(name: str) -> Mapping | BucketMapping:
    return load(_PRESETS / f"{name}.json")


class Attachment(Part):
    preset: str | None = None
    mapping: Mapping | BucketMapping | None = None
    table: TableName | None = None
    bucket: BucketName | None = None
    prefix: Annotated[Directories, AfterValidator(_plain_prefix)] | None = None
    buckets: dict[Name, BucketName] = Field({}, max_length=5)
    account: Annotated[str, AfterValidator(lambda text: validate.identifier("account", text))] | None = None
    mode: Literal["observe", "enforce"] = "observe"
    scan_hours: int = Field(24, ge=1, le=168)
    scan_segments: int = Field(4, ge=1, le=16)
    read_units: int = Field(1000, ge=100)
    kms_key_arn: KeyArn | None = None
    unreachable: tuple[Unreachable, ...] = ()
    assume_models: AssumedModels = ()

    @property
    def written(self) -> Mapping | BucketMapping:
        return self.mapping or _preset(str(self.preset))

    @property
    def rules(self) -> Mapping:
        written = self.written
        return written.under(self.prefix or "") if isinstance(written, BucketMapping) else written

    @property
    def location(self) -> str:
        """The table's name or the bucket's address, which tells this source's chats from those of others."""
        return self.table or f"s3://{self.bucket}/{self.prefix or ''}"

    @property
    def has_root_rows(self) -> bool:
        """Whether hiding can move a chat's root row. If not, the app can read the chat until it is erased."""
        return self.table is not None and not self.rules.chat.whole_partition

    @property
    def fixed_prefix(self) -> str:
        """What every key of the source in `bucket` begins with."""
        return template(self.prefix or "").start({})

    @property
    def named_buckets(self) -> dict[str, str]:
        return self.buckets | ({MAIN_BUCKET: self.bucket} if self.bucket else {})

    @property
    def enforced(self) -> bool:
        return self.mode == "enforce"

    @field_validator("preset")
    @classmethod
    def _is_shipped(cls, name: str | None) -> str | None:
        shipped = sorted(path.stem for path in _PRESETS.glob("*.json"))
        if name is not None and name not in shipped:
            raise ValueError(f"must be one of {', '.join(shipped)}")
        return name

    @field_validator("mapping", mode="before")
    @classmethod
    def _read_the_file(cls, given: Any) -> Any:
        if given is None:
            return None
        return load(Path(given)) if isinstance(given, str) else _parse(given)

    @field_validator("prefix", mode="before")
    @classmethod
    def _end_with_a_slash(cls, given: Any) -> Any:
        """End the prefix with one slash, as the agent frameworks do with the prefix that they are given."""
        if not isinstance(given, str):
            return given
        return f"{given.strip('/')}/" if given.strip("/") else None

    @model_validator(mode="after")
    def _suits_its_mapping(self) -> Self:
        if (self.preset is None) == (self.mapping is None):
            raise ValueError("give exactly one of `preset` and `mapping`")
        if isinstance(self.written, BucketMapping):
            if self.table is not None or self.kms_key_arn is not None:
                raise ValueError(
                    "leave `table` and `kms_key_arn` out, since the mapping is of a bucket alone"
                )
        elif self.table is None:
            raise ValueError("`table` is needed, since the mapping is of a table")
        elif self.prefix and (self.bucket is None or self.prefix != self.fixed_prefix):
            raise ValueError("beside a table, `prefix` needs `bucket` and may hold no variable")
        from_rows = "account" in self.rules.root_variables
        if not from_rows and self.account is None:
            raise ValueError("`account` is needed, since the mapping does not read one from the rows")
        if from_rows and self.account is not None:
            raise ValueError("leave `account` out, since the mapping reads it from the rows")
        if MAIN_BUCKET in self.buckets:
            raise ValueError(f"`{MAIN_BUCKET}` is the name of `bucket`, so `buckets` may not use it")
        used = {rule.bucket for rule in self.rules.objects}
        needed = {rule.bucket for rule in self.rules.objects if not rule.optional}
        for name in sorted((needed - set(self.named_buckets)) | (set(self.named_buckets) - used)):
            setting = "bucket" if name == MAIN_BUCKET else f"buckets.{name}"
            problem = "is needed by" if name in used else "is not used by any of"
            raise ValueError(f"`{setting}` {problem} the mapping's `objects`")
        return self


def _are_apart(sources: dict[str, Attachment]) -> dict[str, Attachment]:
    if BUILTIN in sources:
        raise ValueError(f"`{BUILTIN}` is the name of chatpurge's own store")
    return sources


Attachments = Annotated[
    dict[Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,31}$")], Attachment],
    AfterValidator(_are_apart),
]
