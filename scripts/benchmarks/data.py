"""Making and reading data sets."""

import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr

import rsmdask
from benchmarks import decoding
from benchmarks.inputs import Input, save_images
from benchmarks.timing import Feature, Row, Timed, command, emptying, importing, python

DECODING = "baseline: decoding"
FORMAT_SAMPLES = 2400


def ingest_row(name: str, source: Path, store: Path) -> Row:
    baseline = {DECODING: lambda: Timed(float(python(decoding.__file__, source)))}
    return Row(name, partial(rsmdask.ingest, source, store), baseline, emptying(store))


def ingest(given: Input, folder: Path) -> Iterator[Row]:
    """From image files to a checked, hashed and published store."""
    store, files = folder / "data.zarr", given.folder
    yield ingest_row(f"`ingest`, {len(given.palms):,} BMP files", files, store)
    baseline = {DECODING: partial(python, decoding.__file__, files)}
    ours = partial(command, "ingest", files, store)
    yield Row("The same, as a command", ours, baseline, emptying(store))

    images, palms = given.images[:FORMAT_SAMPLES], given.palms[:FORMAT_SAMPLES]
    jpegs = save_images(images, palms, folder / "jpeg", "jpg")
    archive = Path(shutil.make_archive(str(jpegs), "zip", jpegs))
    yield ingest_row(f"`ingest`, a zip of {len(palms):,} JPEG files", archive, store)
    pngs = save_images(images * np.uint16(250), palms, folder / "png", "png")
    yield ingest_row(f"`ingest`, {len(palms):,} 16-bit PNG files", pngs, store)


def stores(given: Input, folder: Path) -> Iterator[Row]:
    """Loading a data set and describing it, with each file checked, and drawing a synthetic one."""
    plain = {"`xarray.open_zarr`": lambda: xr.open_zarr(given.store).load().sizes}
    yield Row("`open_dataset`, load", lambda: rsmdask.open_dataset(given.store).load().sizes, plain)
    yield Row("`info`, as a command", partial(command, "info", given.store), importing("zarr"))

    def write_noise() -> None:
        random = np.random.default_rng(0)
        with (folder / "noise").open("wb") as file:
            for _ in given.palms:
                file.write((128 + random.standard_normal(128 * 128, np.float32)).astype(np.uint8))

    store, palms = folder / "data.zarr", int(given.palms.max()) + 1
    ours = partial(rsmdask.synth, store, palms=palms, samples=len(given.palms) // palms)
    baseline = {"baseline: writing noise, on one core": write_noise}
    warm_up = rsmdask.synth(palms=1).load
    yield Row(f"`synth`, {len(given.palms):,} images", ours, baseline, emptying(store), warm_up)


FEATURES = [Feature("ingest", ingest), Feature("stores", stores)]
