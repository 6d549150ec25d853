"""Every link, path, command and flag that the docs name exists."""

import itertools
import re
import shlex

import pytest
from typer.testing import CliRunner

from rsmdask.cli import app
from tests.docs.examples import blocks
from tests.docs.pages import PAGES, ROOT, code, name, spans, tokens

each_page = pytest.mark.parametrize("page", PAGES, ids=name)


def anchors(page):
    """As GitHub makes them from headings."""
    for token, title in itertools.pairwise(tokens(page.read_text("utf-8"))):
        if token.type == "heading_open":
            yield re.sub(r"[^\w\- ]", "", title.content.lower()).replace(" ", "-")


def broken_links(text, page):
    for span in spans(text):
        link = span.attrs.get("href") or span.attrs.get("src")
        if link and "://" not in link:
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                yield link


def missing_paths(text):
    paths = re.findall(r"(?<![\w./-])(?:rsmdask|scripts|tests|docs|cluster|\.ci)/[\w./*-]*", text)
    return [path for path in paths if not any(ROOT.glob(path.rstrip(".")))]


def flags(text):
    return set(re.findall(r"--\w[\w-]*", text))


def wrong_commands(text):
    shell = "".join(block.source for block in blocks(text) if block.language == "sh")
    for line in [*shell.replace("\\\n", " ").splitlines(), *code(text)]:
        if line.startswith("rsmdask "):
            # The line is parsed before --help ends it.
            arguments = [*shlex.split(line, comments=True)[1:], "--help"]
            if CliRunner().invoke(app, arguments).exit_code:
                yield line
        elif line.startswith("python scripts/"):
            script = ROOT / line.split()[1]
            if not script.exists() or flags(line) - flags(script.read_text("utf-8")):
                yield line


@each_page
def test_links_lead_somewhere(page):
    assert list(broken_links(page.read_text("utf-8"), page)) == []


@each_page
def test_paths_exist(page):
    assert missing_paths(page.read_text("utf-8")) == []


@each_page
def test_commands_parse_even_where_they_are_not_run(page):
    assert list(wrong_commands(page.read_text("utf-8"))) == []


def test_the_readme_leads_to_every_page():
    links = {span.attrs.get("href") for span in spans(PAGES[0].read_text("utf-8"))}
    assert {str(page.relative_to(ROOT)) for page in ROOT.glob("docs/*.md")} <= links


def test_the_checks_can_fail():
    links = ["docs/none.md", "docs/data.md#none", "#none"]
    text = " ".join(f"[a]({link})" for link in [*links, "docs/data.md#layouts"])
    assert list(broken_links(text, PAGES[0])) == links
    assert missing_paths("See `scripts/none.py` and tests/conftest.py.") == ["scripts/none.py"]
    wrong = ["rsmdask sweep a b --tune", "rsmdask gallery add", "python scripts/benchmark.py --no"]
    text = " ".join(f"`{line}`" for line in [*wrong, "rsmdask evaluate a b --tune"])
    assert list(wrong_commands(text)) == wrong
