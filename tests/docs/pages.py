"""The README and the pages under docs/, as Markdown tokens."""

from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]


def name(page):
    return page.name


def tokens(text):
    return MarkdownIt("commonmark").enable("table").parse(text)


def spans(text):
    """The tokens within lines: links, images, code and plain text."""
    return [child for token in tokens(text) for child in token.children or ()]


def code(text):
    return [span.content for span in spans(text) if span.type == "code_inline"]


def rows(text):
    """The rows of all tables, each from its columns' names to its cells' Markdown."""
    found, names, cells = [], [], []
    for token in tokens(text):
        if token.type == "tr_open":
            cells = []
        elif token.type == "inline":
            cells.append(token.content)
        elif token.type == "thead_open":
            names = []
        elif token.type == "tr_close" and names:
            found.append(dict(zip(names, cells, strict=True)))
        elif token.type == "tr_close":
            names = cells
    return found
