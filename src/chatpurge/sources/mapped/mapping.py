"""The mapping language, as `docs/mapping.md` describes it, and every check that needs no table.

These checks are the first guard against erasing too much. A rule that could reach beyond one chat is refused
when the stack is synthesised.
"""

import re
from collections.abc import Iterator
from datetime import date
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StrictBool, model_validator

from chatpurge.core.copies import Bound
from chatpurge.sources.mapped.expressions import ANYTHING, IDENTITY, expression, field_names, template

# What `via` and `rows` call the chat's root row.
ROOT = "chat"
MAIN_BUCKET = "main"
MAX_HOPS = 4


def _template(text: str) -> str:
    template(text)
    return text


def _whole(text: str) -> str:
    if ANYTHING in template(text).variables:
        raise ValueError("{*} belongs in `match`; here every part must be known")
    return text


def _prefix(text: str) -> str:
    ending = template(text).ending
    if not ending or ending.isalnum():
        raise ValueError("a prefix needs a separator such as / or # after its last variable: c1 is not c10")
    return text


def _expression(text: str) -> str:
    expression(text)
    return text


def _regex(text: str) -> str:
    try:
        # The text is also compiled alone. Otherwise `a)|(b` would pass, and break out of the group around it.
        re.compile(text)
        if re.compile(f"(?:{text})").groupindex:
            raise ValueError("may not hold a named group")
    except re.error as error:
        raise ValueError(f"not a regular expression: {error.msg}") from None
    except (OverflowError, RecursionError):
        raise ValueError("not a regular expression: it repeats too often, or is nested too deeply") from None
    return text


def _format(text: str) -> str:
    # It becomes a part of a longer expression, where groups have other numbers.
    if re.search(r"\\[1-9]|\(\?\(", re.sub(r"\\[\\(]", "_", text)):
        raise ValueError("may not refer back to a group")
    return text


def _zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError("not a time zone; write it like UTC or Asia/Tokyo") from None
    return name


Text = Annotated[str, Field(min_length=1, max_length=1000)]
Name = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,63}$")]
IndexName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]{3,255}$")]
Pattern = Annotated[Text, AfterValidator(_template)]
Whole = Annotated[Pattern, AfterValidator(_whole)]
Prefix = Annotated[Whole, AfterValidator(_prefix)]
Expression = Annotated[Text, AfterValidator(_expression)]
Regex = Annotated[Text, AfterValidator(_regex)]
Format = Annotated[Regex, AfterValidator(_format)]


class Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, hide_input_in_errors=True)

    # A place for a comment, since JSON has none. The length constraint makes pydantic refuse a lone surrogate
    # here, which would otherwise fail later, when the functions are bundled.
    note: Annotated[str, Field(min_length=0)] | None = None


class Keys(Part):
    partition: Text
    sort: Text | None = None
    numbers: tuple[Text, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return (self.partition,) if self.sort is None else (self.partition, self.sort)

    @model_validator(mode="after")
    def _numbers_are_keys(self) -> Self:
        if not set(self.numbers) <= set(self.names):
            raise ValueError("`numbers` may name only the partition key and the sort key")
        return self


class Index(Keys):
    name: IndexName


class ExpiryIndex(Part):
    name: IndexName
    partition: Text | None = None
    values: tuple[Text | int, ...] = Field((), max_length=100)

    @model_validator(mode="after")
    def _is_queried_or_scanned(self) -> Self:
        if (self.partition is None) != (not self.values):
            raise ValueError("give both `partition` and `values` to query the index, or neither to scan it")
        return self


class Created(Part):
    value: Expression
    format: Literal["epoch_seconds", "epoch_milliseconds", "epoch_microseconds", "iso8601", "uuid", "ulid"]
    pattern: Pattern | None = None
    zone: Annotated[Text, AfterValidator(_zone)] | None = None
    not_before: date = Field(date(2015, 1, 1), ge=date(1990, 1, 1))
    from_partition: StrictBool = False

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.pattern is not None and template(self.pattern).variables - {ANYTHING} != {"time"}:
            raise ValueError("`pattern` must hold {time}, and no other variable but {*}")
        if self.zone is not None and self.format != "iso8601":
            raise ValueError("`zone` goes only with the format iso8601")
        return self


class RowTest(Part):
    match: dict[Text, Pattern] = {}
    where: Expression | None = None
    values: dict[Name, Expression] = {}

    @property
    def matched(self) -> set[str]:
        return _variables(*self.match.values())


class ChatRule(RowTest):
    # There is no default, so that forgetting this field is an error and does not give chats that never
    # expire.
    created: Created | None
    # The time of the chat's last write. Without it, no account of this app may count from last activity.
    active: Created | None = None
    whole_partition: StrictBool = False
    unique_ids: StrictBool = False


class RowRule(RowTest):
    via: Name = ROOT
    index: Index | None = None
    partition: Whole
    sort: Whole | None = None
    sort_prefix: Prefix | None = None
    hide: StrictBool = False
    shared: StrictBool | None = None

    @property
    def templates(self) -> dict[str, str]:
        given = {"partition": self.partition, "sort": self.sort, "sort_prefix": self.sort_prefix}
        return {field: text for field, text in given.items() if text is not None}


class ObjectRule(Part):
    rows: Name = ROOT
    bucket: Name = MAIN_BUCKET
    prefix: Prefix | None = None
    key: Whole | None = None
    keys: Expression | None = None
    urls: Expression | None = None
    base_urls: tuple[Annotated[str, Field(pattern=r"^https?://.+/$")], ...] = ()
    only: Regex | None = None
    shared: StrictBool | None = None
    optional: StrictBool = False

    @property
    def template(self) -> str | None:
        return self.prefix or self.key

    @property
    def may_be_shared(self) -> bool:
        return self.shared if self.shared is not None else bool(self.keys or self.urls)

    @model_validator(mode="after")
    def _names_one_way(self) -> Self:
        if sum(way is not None for way in (self.prefix, self.key, self.keys, self.urls)) != 1:
            raise ValueError("give exactly one of prefix, key, keys, urls")
        if self.base_urls and self.urls is None:
            raise ValueError("`base_urls` goes only with `urls`")
        return self


class Unreachable(Part):
    what: Text
    holder: Text = "The attached app"
    bound: Bound = "unknown"
    days: float | None = Field(None, gt=0, le=36500)
    place: Text = "Unknown"

    @model_validator(mode="after")
    def _days_fit_the_bound(self) -> Self:
        if (self.days is not None) != (self.bound in ("exactly", "up_to", "at_least")):
            raise ValueError("`days` goes with the bounds exactly, up_to and at_least, and with no other")
        return self


class Mapping(Part):
    version: Literal[1] = 1
    keys: Keys
    formats: dict[Name, Format] = {}
    chat: ChatRule
    rows: dict[Name, RowRule] = {}
    objects: tuple[ObjectRule, ...] = ()
    also_named_by: tuple[Expression, ...] = ()
    expiry_index: ExpiryIndex | None = None
    # Sorted by `chat.active`. With it, a sweep does not read old chats that are still in use.
    activity_index: ExpiryIndex | None = None
    unreachable: tuple[Unreachable, ...] = ()

    @property
    def root_variables(self) -> set[str]:
        return self.chat.matched | set(self.chat.values)

    def lineage(self, name: str) -> list[str]:
        """A rule and those that lead to it, without the root. It stops short at a loop or an unknown name."""
        line: list[str] = []
        while name in self.rows and name not in line:
            line.append(name)
            name = self.rows[name].via
        return line

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        checks = (self._chat_problems, self._partition_problems, self._row_problems, self._object_problems)
        if problems := [problem for check in checks for problem in check()]:
            raise ValueError("\n".join(problems))
        return self

    def known(self, name: str) -> set[str]:
        """The variables that have a value once a row of this rule has been read."""
        above = [self.rows[one] for one in self.lineage(name)]
        return self.root_variables.union({"account"}, *(rule.matched | set(rule.values) for rule in above))

    def _common(self) -> set[str]:
        """The variables whose value can be the same for many chats, such as `user`."""
        partition = _variables(self.chat.match.get(self.keys.partition))
        return {"user", "account"} | (partition - {"chat"} if self.keys.sort else set())

    def _chat_problems(self) -> Iterator[str]:
        if "chat" not in self.root_variables:
            yield "chat: the chat's id is missing; put {chat} in `match`, or `chat` in `values`"
        if not self.chat.match:
            yield "chat.match: must name at least one attribute"
        if self.expiry_index is not None and self.chat.created is None:
            yield "expiry_index: nothing expires, since `chat.created` is null"
        if self.chat.active is not None and self.chat.created is None:
            yield "chat.active: nothing expires, since `chat.created` is null"
        is_queried = all(one and one.partition for one in (self.expiry_index, self.activity_index))
        if self.activity_index is not None and not (self.chat.active and is_queried):
            yield "activity_index: needs `chat.active`, and `partition` both here and in `expiry_index`"
        # A chat that is dated by a second attribute or by another row would be missing from the index.
        active = self.activity_index and self.chat.active
        if active and (active.from_partition or len(field_names(active.value)) != 1):
            yield "activity_index: needs `chat.active` to be one attribute of the root"
        for name in sorted(self.chat.matched & set(self.chat.values)):
            yield f"chat.values.{name}: `match` sets this variable already"
        matched = self.chat.matched.union(*(rule.matched for rule in self.rows.values()))
        for name in sorted(set(self.formats) - matched):
            yield f"formats.{name}: no `match` has this variable"

    def _partition_problems(self) -> Iterator[str]:
        chat, pattern = self.chat, self.chat.match.get(self.keys.partition)
        is_its_own = self.keys.sort is not None and "chat" in _variables(pattern)
        needed = "a sort key, and {chat} in the partition key's pattern"
        for name, given in (("created", chat.created), ("active", chat.active)):
            if given is not None and given.from_partition and not is_its_own:
                yield f"chat.{name}.from_partition: needs {needed}"
        if not chat.whole_partition:
            return
        if chat.active is not None and not chat.active.from_partition:
            yield "chat.active: needs `from_partition`, since `whole_partition` has no root row"
        if not is_its_own or set(chat.match) != {self.keys.partition} or chat.where:
            yield "chat.whole_partition: needs a sort key, and no test but {chat} in the partition key"
        elif not any(r.templates == {"partition": pattern} and not r.index for r in self.rows.values()):
            yield f"chat.whole_partition: needs a rule in `rows` that takes the partition {pattern}"
        if self.expiry_index is not None or any(rule.hide for rule in self.rows.values()):
            yield "chat.whole_partition: goes with neither `expiry_index` nor `hide`"

    def _row_problems(self) -> Iterator[str]:
        for name, rule in self.rows.items():
            place, line, keys = f"rows.{name}", self.lineage(name), rule.index or self.keys
            if name == ROOT:
                yield f"{place}: this name means the root row; choose another"
            elif rule.via != ROOT and rule.via not in self.rows:
                yield f"{place}.via: there is no rule {rule.via!r} in `rows`"
            elif self.rows[line[-1]].via in line or len(line) > MAX_HOPS:
                yield f"{place}.via: must lead back to the chat within {MAX_HOPS} hops"
            else:
                known = self.known(rule.via)
                yield from _unknown(place, rule.templates, known)
                if not (_variables(*rule.templates.values()) | rule.matched & known) - self._common():
                    yield f"{place}: would take other chats' rows too; use {{chat}} in its key or `match`"
                for variable in sorted(set(rule.values) & (known | rule.matched | set(IDENTITY))):
                    yield f"{place}.values.{variable}: this variable is taken"
                for variable in sorted(rule.matched & set(IDENTITY) - known):
                    yield f"{place}.match: only the chat's root row can set {{{variable}}}"
            if rule.sort is not None and rule.sort_prefix is not None:
                yield f"{place}: give `sort` or `sort_prefix`, not both"
            elif len(rule.templates) > 1 and keys.sort is None:
                yield f"{place}: there is no sort key"
            elif rule.sort_prefix is not None and keys.sort in keys.numbers:
                yield f"{place}.sort_prefix: the sort key is a number, which has no prefix"

    def _object_problems(self) -> Iterator[str]:
        for number, rule in enumerate(self.objects):
            place = f"objects.{number}"
            if rule.rows != ROOT and rule.rows not in self.rows:
                yield f"{place}.rows: there is no rule {rule.rows!r} in `rows`"
            elif text := rule.template:
                field = "prefix" if rule.prefix else "key"
                yield from _unknown(place, {field: text}, self.known(rule.rows))
                if not _variables(text) - self._common():
                    yield f"{place}.{field}: would take other chats' objects too; use {{chat}} in it"


def _variables(*texts: str | None) -> set[str]:
    return {name for text in texts if text for name in template(text).variables} - {ANYTHING}


def _unknown(place: str, templates: dict[str, str], known: set[str]) -> Iterator[str]:
    for field, text in templates.items():
        for name in sorted(_variables(text) - known):
            yield f"{place}.{field}: there is no variable {{{name}}} here, only {', '.join(sorted(known))}"
