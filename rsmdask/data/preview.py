"""Contact sheets that show where each ROI was cut."""

import io
import math
from collections.abc import Sequence
from itertools import compress

import numpy as np
from PIL import Image, ImageDraw, ImageOps, PngImagePlugin

from rsmdask.batches import batches
from rsmdask.data.catalog import Sample, evenly_spaced
from rsmdask.data.hands import locate
from rsmdask.imaging.roi import Roi, cut_roi
from rsmdask.runtime.execution import parallel_map
from rsmdask.storage.artifacts import MARKER, write_artifact
from rsmdask.storage.location import PathLike

_MOST_TILES, _TASK_TILES = 120, 12
_HAND, _CUT, _CAPTION, _MARGIN = (216, 162), 128, 16, 4
_FOUND, _VALLEY, _FAILED = "#00e070", "#ffb000", "#ff5050"


def draw_preview(samples: list[Sample], is_failed: np.ndarray, path: PathLike) -> None:
    """Write a sheet of some of the samples, failures first."""
    failed, cut = list(compress(samples, is_failed)), list(compress(samples, ~is_failed))
    shown = evenly_spaced(failed, max(_MOST_TILES // 2, _MOST_TILES - len(cut)))
    shown += evenly_spaced(cut, _MOST_TILES - len(shown))
    shares = [shown[batch] for batch in batches(len(shown), _TASK_TILES)]
    tiles = parallel_map("draw-preview", _tiles, shares)
    write_artifact(path, contact_sheet([tile for share in tiles for tile in share]))


def _tiles(samples: list[Sample]) -> list[np.ndarray]:
    """One tile for each sample, in the band in which its ROI was found."""
    tiles = []
    for sample in samples:
        pictures = [picture for picture in sample if picture]
        images = {band: picture.load() for band, picture in enumerate(pictures)}
        band, roi, _ = locate(images)
        tiles.append(preview_tile(images[band], roi, pictures[band].name))
    return tiles


def preview_tile(image: np.ndarray, roi: Roi | None, caption: str) -> np.ndarray:
    """The hand, its valleys and box, and the cut; or a mark of failure: uint8 (row, col, 3)."""
    white = max(int(image.max()), 1)  # dim bands and 12-bit sensors stay visible
    hand = ImageOps.contain(Image.fromarray(image.astype(np.float32)), _HAND, Image.Resampling.BOX)
    tile = Image.new("RGB", (_HAND[0] + _CUT + 2 * _MARGIN, _HAND[1] + _CAPTION + _MARGIN))
    tile.paste(_displayed(np.asarray(hand), white))
    draw = ImageDraw.Draw(tile)
    beside = (_HAND[0] + _MARGIN, 0)
    if roi is None:
        draw.rectangle((0, 0, hand.width - 1, hand.height - 1), outline=_FAILED, width=2)
        draw.text(beside, "no ROI", fill=_FAILED)
    else:
        points = (
            (np.vstack([roi.corners, roi.valleys])[:, ::-1] + 0.5) * hand.width / image.shape[1]
        )
        draw.polygon(points[:4].ravel().tolist(), outline=_FOUND)
        for valley in points[4:].tolist():
            draw.circle(valley, 2.5, fill=_VALLEY)
        tile.paste(_displayed(cut_roi(image, roi, _CUT), white), beside)
    while draw.textlength(caption := caption.replace("\n", " ")) > tile.width - _MARGIN:
        caption = "..." + caption[max(4, len(caption) - 200) :]  # a path's end says the most
    draw.text((0, _HAND[1] + 2), caption, fill=_FAILED if roi is None else "white")
    return np.asarray(tile)


def contact_sheet(tiles: Sequence[np.ndarray]) -> bytes:
    """Lay tiles of `preview_tile` out in rows, as a PNG file."""
    height, width = tiles[0].shape[:2]
    across = min(6, math.ceil(math.sqrt(len(tiles) / 2)))
    sheet = Image.new("RGB", (across * width, math.ceil(len(tiles) / across) * height))
    for number, tile in enumerate(tiles):
        sheet.paste(Image.fromarray(tile), (number % across * width, number // across * height))
    notes = PngImagePlugin.PngInfo()
    notes.add_text("Software", MARKER)
    file = io.BytesIO()
    sheet.save(file, "PNG", pnginfo=notes)
    return file.getvalue()


def _displayed(image: np.ndarray, white: int) -> Image.Image:
    return Image.fromarray((image * (255 / white)).clip(0, 255).astype(np.uint8))
