"""How an app writes its ids into a store, such as `{account}:{user}`.

The danger is that two owners get the same name. Account `a:b` with user `c` and account `a` with user `b:c`
both give `a:b:c`. So a name is assigned to an owner only if it can be read in exactly one way.
"""

import re
from dataclasses import dataclass
from typing import Annotated

from pydantic import AfterValidator

_FIELD = re.compile(r"\{([^{}]*)\}")


@dataclass(frozen=True)
class IdPattern:
    text: str
    # What it names beside the account: `chat` or `user`.
    field: str

    def check(self) -> str:
        fields, between = _FIELD.findall(self.text), self.fixed_parts
        if sorted(fields) not in ([self.field], ["account", self.field]) or set("{}") & set("".join(between)):
            raise ValueError(
                f"it has {{{self.field}}} once, may have {{account}} once, and has no other braces"
            )
        if not all(between[1:-1]):
            raise ValueError(
                f"something must stand between {{account}} and {{{self.field}}}, such as a colon"
            )
        return self.text

    @property
    def names_account(self) -> bool:
        return "{account}" in self.text

    @property
    def is_bare(self) -> bool:
        """Whether a name is the id and nothing else."""
        return self.text == f"{{{self.field}}}"

    @property
    def fixed_parts(self) -> list[str]:
        """The text before, between and after the variables."""
        return _FIELD.split(self.text)[::2]

    def around(self, account: str) -> tuple[str, str]:
        """What all the names of an account start and end with."""
        before, after = self.text.split(f"{{{self.field}}}")
        return before.replace("{account}", account), after.replace("{account}", account)

    def name(self, account: str, id: str) -> str:
        return id.join(self.around(account))

    def id_in(self, account: str, name: str) -> str | None:
        """The chat or user, if the name can be one of this account's."""
        before, after = self.around(account)
        fits = name.startswith(before) and name.endswith(after) and len(name) > len(before) + len(after)
        return name[len(before) : len(name) - len(after)] if fits else None

    def accounts_in(self, name: str) -> set[str]:
        """Every account that this name could belong to. Empty if the pattern names no account."""
        if not self.names_account:
            return set()
        before, first, separator, _, after = _FIELD.split(self.text)
        if not (name.startswith(before) and name.endswith(after)):
            return set()
        ids = name[len(before) : len(name) - len(after)]
        cuts = [at for at in range(1, len(ids) - len(separator)) if ids.startswith(separator, at)]
        return {ids[:at] if first == "account" else ids[at + len(separator) :] for at in cuts}

    def fits(self, name: str) -> bool:
        return bool(self.accounts_in(name) if self.names_account else self.id_in("", name))

    def is_ambiguous(self, name: str) -> bool:
        return len(self.accounts_in(name)) > 1


ChatPattern = Annotated[str, AfterValidator(lambda text: IdPattern(text, "chat").check())]
UserPattern = Annotated[str, AfterValidator(lambda text: IdPattern(text, "user").check())]
