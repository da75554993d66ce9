"""Fitting a message into a Markdown document, so that it can neither fake another message nor hide one."""

import re
from collections.abc import Collection
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

_LINE_END = re.compile(r"\r\n|\r|\n")
# Text with none of these has no heading, fence or HTML, and need not be parsed.
_STRUCTURE = re.compile(r"[#<]|```|~~~|[=-][ \t]*(?:[\r\n]|$)")
_TAG_OUTSIDE_CODE = re.compile(r"`[^`]*`|\\.|(<)")
_NEXT_TURN = "\n\n## next"


def one_line(text: str) -> str:
    """Put text on one line and escape it, for use in a heading."""
    return re.sub(r"[\\<]", r"\\\g<0>", " ".join(text.split()))


def contained(text: str, roles: Collection[str]) -> str:
    """The text as it is if that is safe, else with headings lowered and HTML escaped, else as a quotation."""
    if not _STRUCTURE.search(text) or _stays_in_its_turn(text, roles):
        return text
    escaped = _escaped(text, roles)
    if _stays_in_its_turn(escaped, roles):
        return escaped
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return "\n".join(f"> {line}" for line in [fence, *_LINE_END.split(text), fence])


@cache
def _parser() -> "MarkdownIt":
    # Imported here: the Lambda functions import the library, and are bundled without it.
    from markdown_it import MarkdownIt

    return MarkdownIt()


def _is_high_heading(token: "Token") -> bool:
    return token.type == "heading_open" and token.tag in ("h1", "h2")


def _has_html(token: "Token") -> bool:
    return any(one.type.startswith("html_") for one in [token, *(token.children or ())])


def _names_a_role(line: str, roles: Collection[str]) -> bool:
    return line.lstrip().startswith("#") and line.strip("# \t").casefold() in roles


def _stays_in_its_turn(text: str, roles: Collection[str]) -> bool:
    tokens = _parser().parse(text + _NEXT_TURN)
    last_line = len(_LINE_END.findall(text + _NEXT_TURN))
    return (
        [token.map for token in tokens if _is_high_heading(token)] == [[last_line, last_line + 1]]
        and not any(map(_has_html, tokens))
        # A role's heading is unsafe even in a code block, since people also read the file as plain text.
        and not any(line.startswith("## ") and _names_a_role(line, roles) for line in text.splitlines())
    )


def _escaped(text: str, roles: Collection[str]) -> str:
    lines = _LINE_END.split(text)
    for token in _parser().parse(text):
        first, end = token.map or (0, 0)
        if _has_html(token):
            for number in range(first, end):
                lines[number] = _TAG_OUTSIDE_CODE.sub(
                    lambda found: r"\<" if found[1] else found[0], lines[number]
                )
        elif _is_high_heading(token):
            # The mark is the `#` before a heading, or the `=` or `-` under it.
            line, mark = lines[end - 1], token.markup
            lower = mark.startswith("#") and not _names_a_role(line, roles)
            lines[end - 1] = line.replace(mark, "###" if lower else f"\\{mark}", 1)
    return "\n".join(lines)
