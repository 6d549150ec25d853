"""Contact sheets that show where each ROI was cut."""

import io
import logging
import math
import textwrap
from collections.abc import Sequence
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageOps, PngImagePlugin

from rsmdask.batches import batches
from rsmdask.data.captions import draw_caption, missing_letters
from rsmdask.data.catalog import Sample, evenly_spaced
from rsmdask.data.hands import NO_ROI, locate
from rsmdask.data.rois import RoiForm
from rsmdask.imaging.roi import Roi, cut_roi
from rsmdask.runtime.execution import parallel_map
from rsmdask.storage.artifacts import MARKER, write_artifact
from rsmdask.storage.location import PathLike

_MOST_TILES, _TASK_TILES = 120, 12
_HAND, _CUT, _CAPTION, _MARGIN = (216, 162), 128, 18, 4
_BESIDE = _HAND[0] + _MARGIN
_REASON_LETTERS, _REASON_LINES = 25, 11
_FOUND, _VALLEY, _FAILED = "#00e070", "#ffb000", "#ff5050"

logger = logging.getLogger(__name__)


class Tile(NamedTuple):
    """One sample on the sheet. Its name is drawn last, since a worker may have no fonts."""

    pixels: np.ndarray  # uint8 (row, col, 3)
    name: str
    is_failed: bool


def draw_preview(
    samples: list[Sample], failures: np.ndarray, form: RoiForm, path: PathLike, private: bool
) -> None:
    """Write a sheet of some of the samples, those with a failure in every band first."""
    is_failed = (failures != "").all(axis=1)
    failed, cut = list(compress(samples, is_failed)), list(compress(samples, ~is_failed))
    shown = evenly_spaced(failed, max(_MOST_TILES // 2, _MOST_TILES - len(cut)))
    shown += evenly_spaced(cut, _MOST_TILES - len(shown))
    shares = [shown[batch] for batch in batches(len(shown), _TASK_TILES)]
    tiles = parallel_map("draw-preview", partial(_tiles, form), shares)
    sheet = contact_sheet([tile for share in tiles for tile in share])
    write_artifact(path, sheet, private=private)


def _tiles(form: RoiForm, samples: list[Sample]) -> list[Tile]:
    """One tile for each sample, in the band in which its ROI was found."""
    tiles = []
    for sample in samples:
        pictures = [picture for picture in sample if picture]
        images = {band: picture.load(form.photo_side) for band, picture in enumerate(pictures)}
        band, roi, failure = locate(images, form.hand_model)
        tiles.append(preview_tile(images[band], roi, pictures[band].name, failure))
    return tiles


def preview_tile(image: np.ndarray, roi: Roi | None, name: str, failure: str = NO_ROI) -> Tile:
    """The grey or colour hand with its valleys and box, and beside it the cut or the failure."""
    white = float(image.max()) or 1.0  # dim bands and 12-bit sensors stay visible
    hand = ImageOps.contain(_displayed(image, white), _HAND, Image.Resampling.BOX)
    tile = Image.new("RGB", (_BESIDE + _CUT + _MARGIN, _HAND[1] + _CAPTION + _MARGIN))
    tile.paste(hand)
    draw = ImageDraw.Draw(tile)
    if roi is None:
        draw.rectangle((0, 0, hand.width - 1, hand.height - 1), outline=_FAILED, width=2)
        reason = textwrap.fill(failure, _REASON_LETTERS, max_lines=_REASON_LINES)
        draw.text((_BESIDE, 0), reason, fill=_FAILED)
    else:
        scale = hand.width / image.shape[1]
        points = (np.vstack([roi.corners, roi.valleys])[:, ::-1] + 0.5) * scale
        draw.polygon(points[:4].ravel().tolist(), outline=_FOUND)
        for valley in points[4:].tolist():
            draw.circle(valley, 2.5, fill=_VALLEY)
        tile.paste(_displayed(cut_roi(image, roi, _CUT), white), (_BESIDE, 0))
    return Tile(np.asarray(tile), name, roi is None)


def contact_sheet(tiles: Sequence[Tile]) -> bytes:
    """Lay tiles of `preview_tile` out in rows, as a PNG file."""
    height, width = tiles[0].pixels.shape[:2]
    across = min(6, math.ceil(math.sqrt(len(tiles) / 2)))
    sheet = Image.new("RGB", (across * width, math.ceil(len(tiles) / across) * height))
    draw = ImageDraw.Draw(sheet)
    for number, tile in enumerate(tiles):
        left, top = number % across * width, number // across * height
        sheet.paste(Image.fromarray(tile.pixels), (left, top))
        baseline = top + _HAND[1] + _CAPTION - _MARGIN
        colour = _FAILED if tile.is_failed else "white"
        draw_caption(draw, left, baseline, width - _MARGIN, tile.name, colour)
    if missing := missing_letters("".join(tile.name for tile in tiles)):
        logger.info(
            f"No font here has {missing[:10]}, so the preview spells such letters by their "
            "numbers. Install a font that has them, such as one of the Noto fonts."
        )
    notes = PngImagePlugin.PngInfo()
    notes.add_text("Software", MARKER)
    file = io.BytesIO()
    sheet.save(file, "PNG", pnginfo=notes)
    return file.getvalue()


def _displayed(image: np.ndarray, white: float) -> Image.Image:
    return Image.fromarray((image * np.float32(255 / white)).clip(0, 255).astype(np.uint8))
