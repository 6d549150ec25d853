"""Cutting ROIs from whole hands, against decoding their photos."""

import contextlib
import os
import runpy
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from pillow_decode import decode

from races.data import ingest_by_command, ingest_in_python, zipped
from races.harness import Feature, Race
from races.inputs import Input
from rsmdask.imaging.roi import NoRoiError, cut_roi, find_roi

PHOTOS = {(352, 288): 240, (800, 600): 96, (4000, 3000): 8}  # how many of each size
REAL = {"PolyU's 240 hands": "polyu-ms-nir-hands-20.zip", "IITD's 17 hands": "iitd-hands-17.zip"}
POSES = 8


def roi(given: Input, scratch: Path) -> Iterator[Race]:
    """Drawn hands in photos of three sizes, and real ones if RSMDASK_DATA names their folder."""
    if not given.is_generated:
        return
    sources = {
        f"{count} drawn hands of {size[0]}x{size[1]}": photograph(size, count, scratch)
        for size, count in PHOTOS.items()
    }
    if real := os.environ.get("RSMDASK_DATA"):
        sources |= {name: Path(real, archive) for name, archive in REAL.items()}
    store = scratch / "data.zarr"
    for name, source in sources.items():
        with zipfile.ZipFile(source) as archive:
            files = [archive.read(each) for each in archive.namelist() if each.endswith(".jpg")]
        yield find_and_cut(name, files)
        yield ingest_in_python(f"ingest, {name}", source, source, store, roi=True)
        yield ingest_by_command(f"ingest, {name}", source, store, "--roi")

    noise = np.random.default_rng(0).integers(256, size=(600, 800), dtype=np.uint8)
    Image.fromarray(noise).save(scratch / "noise.jpg")
    yield find_and_cut("4 photos of noise, all refused", [(scratch / "noise.jpg").read_bytes()] * 4)


def find_and_cut(name: str, files: list[bytes]) -> Race:
    images = list(map(decode, files))

    def ours(images: list[np.ndarray]) -> None:
        for image in images:
            with contextlib.suppress(NoRoiError):
                cut_roi(image, find_roi(image))

    floor = {"floor: Pillow decodes": lambda: sum(decode(file).size for file in files)}
    name = f"Python, one core: find and cut, {name}"
    return Race(name, partial(ours, images), floor, warm_up=partial(ours, images[:1]))


def photograph(size: tuple[int, int], count: int, scratch: Path) -> Path:
    """A zip of JPEG files, each with its own grain."""
    drawing = runpy.run_path(Path(__file__).parents[2] / "tests/imaging/drawn_hands.py")
    poses = [drawing["draw_hand"](seed, angle=45 * seed, left=seed % 2)[0] for seed in range(POSES)]
    random, folder = np.random.default_rng(0), scratch / f"{size[0]}x{size[1]}"
    scenes = [np.asarray(Image.fromarray(pose).resize(size)) for pose in poses]
    for number in range(count):
        file = folder / f"{number % POSES}/{number}.jpg"
        file.parent.mkdir(parents=True, exist_ok=True)
        grain = random.integers(6, size=size[::-1], dtype=np.uint8)
        Image.fromarray(scenes[number % POSES] + grain).save(file, quality=90)
    return zipped(folder)


FEATURES = [Feature("roi", roi, ["small"])]  # it brings its own images
