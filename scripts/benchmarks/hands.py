"""Cutting ROIs from real whole hands, against decoding their photos."""

import os
import sys
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.data import DECODING, ingest_row
from benchmarks.decoding import decode
from benchmarks.inputs import Input, save_images
from benchmarks.timing import Feature, Row, Timed, on_one_core
from rsmdask.imaging.roi import cut_roi, find_roi

POLYU, IITD = "polyu-ms-nir-hands-20.zip", "iitd-hands-17.zip"
LARGE_PHOTOS = 8


def hands(_: Input, folder: Path) -> Iterator[Row]:
    """The hands in RSMDASK_DATA's folder, and with RSMDASK_HAND_MODEL also large photos."""
    if not (data := os.environ.get("RSMDASK_DATA")):
        print("These rows need RSMDASK_DATA: see docs/accuracy.md.", file=sys.stderr)
        return
    yield finder_row("PolyU's hands", files_of(Path(data, POLYU)))
    yield finder_row("IITD's hands", files_of(Path(data, IITD)))

    store, model = folder / "data.zarr", os.environ.get("RSMDASK_HAND_MODEL")
    photos = enlarged(files_of(Path(data, IITD))[:LARGE_PHOTOS], folder / "photos")
    if not model:
        print("The row with landmarks needs RSMDASK_HAND_MODEL.", file=sys.stderr)
    finder = "landmarks" if model else "the default finder"
    name = f"`ingest` with `roi`, {LARGE_PHOTOS} photos of 12 megapixels, by {finder}"
    yield ingest_row(name, photos, store, roi=True)


def files_of(archive: Path) -> list[bytes]:
    with zipfile.ZipFile(archive) as files:
        return [files.read(name) for name in files.namelist() if name.endswith(".jpg")]


def finder_row(name: str, files: list[bytes]) -> Row:
    def timed(function: Callable, items: list) -> Timed:
        return Timed(on_one_core(lambda: sum(function(item).size for item in items))[1])

    ours = partial(timed, lambda image: cut_roi(image, find_roi(image)), list(map(decode, files)))
    baseline = {DECODING: partial(timed, decode, files)}
    return Row(f"Find and cut {len(files)} of {name}, on one core", ours, baseline, least_turns=2)


def enlarged(files: list[bytes], folder: Path) -> Path:
    """As colour photos of 4000x3000, with a sensor's grain."""
    random, photos = np.random.default_rng(0), []
    for file in files:
        grey = np.asarray(Image.fromarray(decode(file)).resize((4000, 3000)))
        skin = (grey[..., None] * np.float32([0.95, 0.75, 0.65])).astype(np.uint8)
        photos.append(skin + random.integers(6, size=(3000, 4000, 1), dtype=np.uint8))
    return save_images(photos, np.arange(len(files)) // 2, folder, "jpg")


FEATURES = [Feature("hands", hands, inputs=["small"])]  # it brings its own images
