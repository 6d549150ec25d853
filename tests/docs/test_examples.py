import shutil
import sys

import pytest

from tests.docs.examples import blocks, run_examples
from tests.docs.pages import PAGES, name

WITH_BLOCKS = [page for page in PAGES if any(blocks(page.read_text("utf-8")))]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    for file in tmp_path.glob("*.py"):
        sys.modules.pop(file.stem, None)


@pytest.mark.parametrize("page", WITH_BLOCKS, ids=name)
def test_the_examples_run_and_print_what_is_shown(page, inputs, tmp_path):
    shutil.copytree(inputs, tmp_path, dirs_exist_ok=True)
    run_examples(page.read_text("utf-8"))


@pytest.mark.parametrize("page", WITH_BLOCKS, ids=name)
def test_no_command_hides_under_another_language(page):
    for block in blocks(page.read_text("utf-8")):
        assert block.language in ("sh", "python", "text", "toml", "csv", "")
        assert block.language == "sh" or not block.source.startswith(("rsmdask ", "python "))


def fence(language, source):
    return f"```{language}\n{source}\n```\n"


@pytest.mark.parametrize(
    "text",
    [
        fence("sh", "rsmdask info --no-such-flag\ntrue"),
        fence("sh", "false | cat"),
        fence("sh", "echo accepted 0007") + fence("text", "accepted 7"),
        fence("sh", "echo score 0.81") + fence("text", "score 0.85"),
        fence("sh", "echo one; echo two") + fence("text", "one"),
        fence("sh", "echo one two three") + fence("text", "one three ..."),
        fence("python", "assert False"),
        fence("python", "print(1)") + fence("text", "2"),
        "<!-- not run: a reason -->\n\nThe mark is not on this block.\n" + fence("sh", "false"),
    ],
)
def test_a_wrong_example_fails(text):
    with pytest.raises(AssertionError):
        run_examples(text)


def test_blocks_share_their_folder_and_names_and_obey_their_comments(tmp_path):
    run_examples(
        ("<!-- save as two.txt -->\n" + fence("sh", "2"))
        + fence("sh", "cp two.txt copy.txt")
        + ("<!-- not run: a reason -->\n" + fence("sh", "rm copy.txt"))
        + fence("python", "import pathlib\ncopy = pathlib.Path('copy.txt')")
        + fence("python", "copy.write_text(3 * copy.read_text('utf-8').strip())")
    )
    assert (tmp_path / "copy.txt").read_text("utf-8") == "222"
