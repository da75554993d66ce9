"""The mapping of an app that has a bucket alone, where a chat is everything under a prefix.

The checks keep one chat's prefix from lying inside another's, since all that is under it is erased.
"""

from itertools import permutations
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from chatpurge.sources.mapped.expressions import IDENTITY, template
from chatpurge.sources.mapped.mapping import Format, Mapping, Name, Part, Regex, Unreachable, Whole

# The attributes of the made-up row that `prefix_table` gives for each chat. That row is never stored.
PREFIX, CREATED = "prefix", "created"


def _directories(text: str) -> str:
    if not text.endswith("/"):
        raise ValueError("must end with /, since c1 is not c10")
    if unknown := sorted(template(text).variables - set(IDENTITY)):
        raise ValueError(f"there is no variable {{{unknown[0]}}} here, only account, chat, user")
    if any(len(template(part).variables) > 1 for part in text.split("/")):
        raise ValueError("needs a / between any two variables")
    return text


Directories = Annotated[Whole, AfterValidator(_directories)]


class PrefixRule(Part):
    prefix: Directories
    marker: Regex | None = None


class BucketMapping(Part):
    version: Literal[1] = 1
    prefixes: tuple[PrefixRule, ...] = Field(min_length=1, max_length=5)
    formats: dict[Name, Format] = Field(default_factory=dict)
    unreachable: tuple[Unreachable, ...] = ()

    @model_validator(mode="after")
    def _keeps_chats_apart(self) -> Self:
        templates = [template(rule.prefix) for rule in self.prefixes]
        if any("chat" not in one.variables or one.variables != templates[0].variables for one in templates):
            raise ValueError("prefixes: each must hold {chat}, and all the same variables")
        if any(one.start({}).startswith(other.start({})) for one, other in permutations(templates, 2)):
            raise ValueError("prefixes: one could lie inside another; begin each with text of its own")
        return self

    def under(self, prefix: str) -> Mapping:
        """The equivalent mapping of a table with one row for each chat. See `prefix_table`."""
        prefixes = [prefix + rule.prefix for rule in self.prefixes]
        return Mapping.model_validate(
            {
                "keys": {"partition": PREFIX},
                "formats": self.formats,
                "chat": {
                    "match": {PREFIX: prefixes[0]},
                    "created": {"value": CREATED, "format": "epoch_milliseconds", "not_before": "2006-01-01"},
                },
                "objects": [{"prefix": one} for one in prefixes],
                "unreachable": self.unreachable,
            }
        )
