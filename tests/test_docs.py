"""The docs point only at things that exist."""

import re
from pathlib import Path

import pytest
import typer
from markdown_it import MarkdownIt

from chatpurge.cli.main import app

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
FOLDERS = ("benchmarks", "docs", "examples", "functions", "src", "stacks", "tests")
BUILD_OUTPUT = "benchmarks/out/"

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def spans(page):
    return [span for block in blocks(page) for span in block.children or ()]


def anchors(page):
    """As GitHub makes them from the headings."""
    found = blocks(page)
    headings = [found[at + 1].content for at, block in enumerate(found) if block.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    targets = [span.attrs.get("href") or span.attrs.get("src") for span in spans(page)]
    targets += re.findall(r'<img src="([^"]+)"', page.read_text(encoding="utf-8"))
    return [target for target in targets if target and ":" not in target]


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.fixture(scope="module")
def sources():
    """Each file, and each folder that has one, as its path from the top with a slash before it."""
    files = [*ROOT.glob("*.py"), *(file for folder in FOLDERS for file in (ROOT / folder).rglob("*.*"))]
    names = [file.relative_to(ROOT) for file in files if "__pycache__" not in file.parts]
    return {f"/{path}" for name in names for path in (name, *name.parents)}


def is_source_path(text):
    is_path = re.fullmatch(r"\w[\w./-]*", text) and not text.startswith(BUILD_OUTPUT)
    return is_path and (text.endswith((".py", "/")) or text.startswith(tuple(f"{top}/" for top in FOLDERS)))


@each_page
def test_every_relative_link_and_anchor_exists(page):
    assert [link for link in links(page) if not leads_somewhere(page, link)] == []


@each_page
def test_every_source_path_exists(page, sources):
    # A page may leave out the start of a path that its text has made clear.
    paths = filter(is_source_path, (span.content for span in spans(page) if span.type == "code_inline"))
    assert [path for path in paths if not any(one.endswith(f"/{path.rstrip('/')}") for one in sources)] == []


def test_the_readme_links_to_every_page():
    linked = {ROOT / link.partition("#")[0] for link in links(ROOT / "README.md")}
    assert set(PAGES) - linked == {ROOT / "README.md"}


def commands(page):
    """The words after `chatpurge` in each command that the page shows, in a code block or inline."""
    code = [block.content for block in blocks(page) if block.type == "fence" and block.info == "sh"]
    code += [span.content for span in spans(page) if span.type == "code_inline"]
    lines = re.findall(r"(?:^|\()chatpurge ([a-z][^\n#)]*)", "\n".join(code), re.MULTILINE)
    return [line.split() for line in lines]


def is_offered(words):
    command, rest = typer.main.get_command(app), list(words)
    while rest and hasattr(command, "get_command"):
        command = command.get_command(None, rest.pop(0))
    if command is None:
        return False
    flags = {flag for option in command.params for flag in (*option.opts, *option.secondary_opts)}
    return all(word in flags for word in rest if word.startswith("--"))


@each_page
def test_every_command_and_flag_exists(page):
    assert [" ".join(words) for words in commands(page) if not is_offered(words)] == []


@pytest.mark.parametrize("line", ["shred acme", "hold drop acme", "purge acme --for-good"])
def test_a_made_up_command_is_noticed(line):
    assert not is_offered(line.split())
