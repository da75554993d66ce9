"""The two small languages of a mapping: templates such as `chat#{chat}`, and JMESPath."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import product
from string import Formatter
from typing import Any

import jmespath
from jmespath import functions
from jmespath.exceptions import JMESPathError

from chatpurge.core.errors import ChatpurgeError

# The values of each variable. A variable with no values is a pointer to nothing.
Scope = dict[str, tuple[str, ...]]

IDENTITY = ("chat", "user", "account")
ANYTHING = "*"


class Unreadable(ChatpurgeError):
    """A row that the mapping cannot make sense of. The text is a code, and never quotes the row."""

    def __init__(self, code: str) -> None:
        super().__init__(code)
        self.code: str = code


@dataclass(frozen=True)
class Template:
    # Each is literal text and the variable after it.
    parts: tuple[tuple[str, str | None], ...]

    @property
    def variables(self) -> set[str]:
        return {name for _, name in self.parts if name is not None}

    @property
    def ending(self) -> str:
        """The literal text after the last variable."""
        ending = ""
        for literal, name in self.parts:
            ending = "" if name else ending + literal
        return ending

    @property
    def last_variable(self) -> str | None:
        return next((name for _, name in reversed(self.parts) if name), None)

    def start(self, known: Scope) -> str:
        """The text before the first variable that has no single value."""
        text = ""
        for literal, name in self.parts:
            text += literal
            if name is not None:
                if len(known.get(name, ())) != 1:
                    break
                text += known[name][0]
        return text

    def render(self, scope: Scope) -> list[str]:
        """One string for each combination of values."""
        names = sorted(self.variables)
        for name in names:
            if "" in scope.get(name, ()) or (name in IDENTITY and not scope.get(name)):
                raise Unreadable("EmptyValue")
        choices = product(*(scope.get(name, ()) for name in names))
        return [
            "".join(literal + (values[name] if name else "") for literal, name in self.parts)
            for values in (dict(zip(names, choice, strict=True)) for choice in choices)
        ]

    def read(self, text: str, known: Scope, formats: Mapping[str, str]) -> tuple[Scope, bool] | None:
        """The new variables if `text` fits, and whether that is the only way in which it does."""
        longest = self._fit(text, known, formats, ".*")
        if longest is None:
            return None
        return longest, len(self.parts) < 2 or longest == self._fit(text, known, formats, ".*?")

    def _fit(self, text: str, known: Scope, formats: Mapping[str, str], anything: str) -> Scope | None:
        pattern, new = "", []
        for literal, name in self.parts:
            pattern += re.escape(literal)
            if name == ANYTHING:
                pattern += anything
            elif name in known:
                pattern += f"(?:{'|'.join(map(re.escape, known[name])) or '(?!)'})"
            elif name in new:
                pattern += f"(?P={name})"
            elif name is not None:
                pattern += f"(?P<{name}>{formats.get(name, anything)})"
                new.append(name)
        found = re.fullmatch(pattern, text, re.DOTALL)
        return None if found is None else {name: (found[name],) for name in new}


@cache
def template(text: str) -> Template:
    try:
        fields = list(Formatter().parse(text))
    except ValueError:
        raise ValueError("has an unmatched brace; write {{ or }} for a literal one") from None
    for _, name, spec, conversion in fields:
        if name is not None and (spec or conversion or not re.fullmatch(r"[A-Za-z_]\w*|\*", name, re.ASCII)):
            raise ValueError("braces hold only a variable's name, such as {chat}")
    return Template(tuple((literal, name) for literal, name, _, _ in fields))


class _Functions(functions.Functions):
    @functions.signature({"types": []})
    def _func_from_json(self, text: Any) -> Any:
        value = json.loads(text) if isinstance(text, str) and text else None
        return _encodable(value)


def _encodable(value: Any) -> Any:
    """JSON can spell a lone surrogate, which no key can hold."""
    json.dumps(value, ensure_ascii=False).encode()
    return value


_OPTIONS = jmespath.Options(custom_functions=_Functions())


@cache
def expression(text: str) -> Any:
    try:
        compiled = jmespath.compile(text)
    except JMESPathError as error:
        raise ValueError(f"not valid JMESPath: {str(error).splitlines()[0].rstrip(':')}") from None
    except RecursionError:
        raise ValueError("not valid JMESPath: it is nested too deeply") from None
    for node in _nodes(compiled):
        if node["type"] == "function_expression" and node["value"] not in _Functions.FUNCTION_TABLE:
            raise ValueError(f"JMESPath has no function {node['value']}()")
        if node["type"] == "literal":
            _encodable(node["value"])
    return compiled


def _nodes(compiled: Any) -> Iterator[dict[str, Any]]:
    nodes = [compiled.parsed]
    while nodes:
        yield (node := nodes.pop())
        nodes += [child for child in node["children"] if isinstance(child, dict)]


def field_names(text: str) -> list[str]:
    """The names that an expression looks up, at any depth."""
    return sorted({node["value"] for node in _nodes(expression(text)) if node["type"] == "field"})


def evaluate(text: str, row: Mapping[str, Any]) -> Any:
    try:
        return expression(text).search(row, _OPTIONS)
    except Exception:
        # JMESPath lets through whatever Python raises for an odd value, and its own message quotes that.
        raise Unreadable("ExpressionFailed") from None


def holds_for(text: str | None, row: Mapping[str, Any]) -> bool:
    found = True if text is None else evaluate(text, row)
    return not (found is None or found is False or found in ("", [], {}))


def as_text(value: Any) -> str | None:
    return str(value) if isinstance(value, str | int | float) and not isinstance(value, bool) else None


def pick(text: str, row: Mapping[str, Any]) -> tuple[tuple[str, ...], str | None]:
    """The strings and numbers that an expression finds, however deep in lists, and the code of any problem.

    If one value has the wrong type, the others are still returned, because they may name files that have to
    stay.
    """
    try:
        pending = [evaluate(text, row)]
    except Unreadable as error:
        return (), error.code
    found, problem = [], None
    while pending:
        value = pending.pop()
        if isinstance(value, list):
            pending += reversed(value)
        elif (one := as_text(value)) is not None:
            found.append(one)
        elif value is not None and value is not False:
            problem = "NotText"
    return tuple(dict.fromkeys(found)), problem
