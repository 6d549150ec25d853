"""Cutting ROIs from real whole hands, against decoding their photos."""

import os
import sys
import time
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import rsmdask
from benchmarks.data import DECODING
from benchmarks.decoding import decode
from benchmarks.inputs import Input, save_images
from benchmarks.timing import Feature, Row, Timed, emptying, on_one_core
from rsmdask.imaging.roi import cut_roi, find_roi

POLYU, IITD = "polyu-ms-nir-hands-20.zip", "iitd-hands-17.zip"
LARGE_PHOTOS = 8


def hands(_: Input, folder: Path) -> Iterator[Row]:
    """The hands in RSMDASK_DATA's folder, in processor time. RSMDASK_HAND_MODEL adds landmarks."""
    if not (data := os.environ.get("RSMDASK_DATA")):
        print("These rows need RSMDASK_DATA: see docs/accuracy.md.", file=sys.stderr)
        return
    for name, archive in (("PolyU", POLYU), ("IITD", IITD)):
        files = files_of(Path(data, archive))
        ours = partial(timed, lambda image: cut_roi(image, find_roi(image)), [*map(decode, files)])
        baseline = {DECODING: partial(timed, decode, files)}
        yield Row(f"Find and cut {len(files)} of {name}'s hands", ours, baseline, least_turns=2)

    store, photos = folder / "data.zarr", enlarged(files[:LARGE_PHOTOS], folder / "photos")

    def ingest() -> Timed:
        started = time.process_time()
        dataset = rsmdask.ingest(photos, store, roi=True)
        seconds = time.process_time() - started
        if "failure" in dataset.coords and (dataset.failure != "").any():
            raise RuntimeError(f"Some photos got no ROI: {dataset.failure.values}")
        return Timed(seconds)

    finder = "landmarks" if os.environ.get("RSMDASK_HAND_MODEL") else "the default finder"
    baseline = {DECODING: partial(timed, decode, [f.read_bytes() for f in photos.glob("*/*")])}
    name = f"`ingest` {LARGE_PHOTOS} photos of 12 megapixels, with {finder}"
    yield Row(name, ingest, baseline, emptying(store), least_turns=2)


def files_of(archive: Path) -> list[bytes]:
    with zipfile.ZipFile(archive) as files:
        return [files.read(name) for name in files.namelist() if name.endswith(".jpg")]


def timed(function: Callable[[Any], np.ndarray], items: list[Any]) -> Timed:
    return Timed(on_one_core(lambda: sum(function(item).size for item in items))[1])


def enlarged(files: list[bytes], folder: Path) -> Path:
    """As colour photos of 4000x3000, with a sensor's grain."""
    random, photos = np.random.default_rng(0), []
    for file in files:
        grey = np.asarray(Image.fromarray(decode(file)).convert("L").resize((4000, 3000)))
        skin = (grey[..., None] * np.float32([0.95, 0.75, 0.65])).astype(np.uint8)
        photos.append(skin + random.integers(6, size=(3000, 4000, 1), dtype=np.uint8))
    return save_images(photos, np.arange(len(files)) // 2, folder, "jpg")


FEATURES = [Feature("hands", hands, inputs=["small"])]  # it brings its own images
