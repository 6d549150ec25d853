"""Draw file names in any script, with whichever of the machine's fonts have their letters."""

import contextlib
import functools
import itertools
from pathlib import Path

from PIL import ImageDraw, ImageFont

_SIZE = 12
_MOST_LETTERS = 200

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont


def draw_caption(
    draw: ImageDraw.ImageDraw, left: float, baseline: float, width: float, text: str, colour: str
) -> None:
    """Draw as much of the end of ``text`` as fits: a path's end says the most."""
    for start in range(max(0, len(text) - _MOST_LETTERS), len(text)):
        runs = _runs("..." * bool(start) + text[start:])
        if sum(font.getlength(run) for font, run in runs) <= width:
            for font, run in runs:
                draw.text((left, baseline), run, colour, font, anchor="ls")
                left += font.getlength(run)
            return


def missing_letters(text: str) -> str:
    """The letters of ``text`` that no font here has."""
    letters = filter(str.isprintable, dict.fromkeys(text))
    return "".join(letter for letter in letters if _font_with(letter) is None)


def _runs(text: str) -> list[tuple[Font, str]]:
    """The text in parts, each with a font. A letter that no font has is spelled as an escape."""
    letters = (
        (path, letter)
        if (path := _font_with(letter)) is not None
        else ("", letter.encode("unicode_escape").decode())
        for letter in text
    )
    return [
        (_font(path), "".join(letter for _, letter in run))
        for path, run in itertools.groupby(letters, key=lambda letter: letter[0])
    ]


@functools.cache
def _font(path: str) -> Font:
    return ImageFont.truetype(path, _SIZE) if path else ImageFont.load_default(_SIZE)


@functools.cache
def _font_with(letter: str) -> str | None:
    """The path of a font that has this letter, which is "" for Pillow's own; or None."""
    if not letter.isprintable():
        return None
    if letter.isascii():
        return ""
    from matplotlib.ft2font import FT2Font

    for path in _font_paths():
        with contextlib.suppress(OSError, RuntimeError):  # unreadable, or not of our size
            if FT2Font(path).get_char_index(ord(letter)) and _font(path):
                return path
    return None


@functools.cache
def _font_paths() -> list[str]:
    """Matplotlib's own font, then the machine's, the plainest first."""
    from matplotlib import font_manager, get_data_path

    # A font of last resort draws every letter as a box.
    paths = [path for path in font_manager.findSystemFonts() if "lastresort" not in path.lower()]
    own = Path(get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")
    return [str(own), *sorted(paths, key=lambda path: (len(Path(path).name), path))]
