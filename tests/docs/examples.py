"""Run a page's `sh` and `python` blocks, in order, in the current folder.

A `text` block that directly follows one is what it must print, up to any final "...". A comment
on the line above a block changes what is done with it:

    <!-- save as FILE -->     it is written to that file
    <!-- not run: REASON -->  it is skipped, though test_names.py still checks its flags
"""

import contextlib
import io
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.docs.pages import tokens

# -P keeps the current folder off the path, as it is for the installed command.
_PRELUDE = 'rsmdask() { "$PYTHON" -P -m rsmdask "$@"; }\n'
_DECIMAL = r"(\d+\.\d+)"


class Block(NamedTuple):
    language: str
    source: str
    comment: str
    shown: str | None


def blocks(text):
    found = tokens(text)
    for before, token, after in zip([None, *found], found, [*found[1:], None], strict=False):
        if token.type == "fence":
            comment = before.content if before and before.type == "html_block" else ""
            shown = after.content if after and after.info == "text" else None
            yield Block(token.info, token.content, comment.strip("<!-> \n"), shown)


def run_examples(text):
    """Raises at the first block that fails, or prints something else than is shown."""
    namespace = {"__name__": "__main__"}
    for block in blocks(text):
        if block.comment.startswith("save as "):
            Path(block.comment.removeprefix("save as ")).write_text(block.source)
        elif block.language in ("sh", "python") and not block.comment.startswith("not run: "):
            is_shell = block.language == "sh"
            printed = _shell(block.source) if is_shell else _python(block.source, namespace)
            if block.shown is not None:
                _check_output(printed, block.shown)


def _shell(source):
    command = ["bash", "-e", "-o", "pipefail", "-c", _PRELUDE + source]
    environment = os.environ | {"PYTHON": sys.executable, "COLUMNS": "120"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, source + done.stderr
    return done.stdout


def _python(source, namespace):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(source, namespace)
    return printed.getvalue()


def _check_output(printed, shown):
    words, wanted = _words(printed), _words(shown)
    if wanted[-1] == "...":
        words, wanted = words[: len(wanted) - 1], wanted[:-1]
    # A score's last digits may follow the processor and the JPEG library.
    assert words == pytest.approx(wanted, abs=0.02), printed


def _words(text):
    words = " ".join(re.split(_DECIMAL, text)).split()
    return [float(word) if re.fullmatch(_DECIMAL, word) else word for word in words]
