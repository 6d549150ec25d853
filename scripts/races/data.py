"""Making and reading data sets."""

import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pillow_decode
import xarray as xr
from PIL import Image

import rsmdask
from races.harness import Feature, Race, Timed, command, emptying, python
from races.inputs import Input

FLOOR = "floor: Pillow only decodes, a process a core"
NOISE = """
import numpy as np
random = np.random.default_rng(0)
with open({path!r}, "wb") as file:
    for _ in range({count}):
        file.write((128 + 3 * random.standard_normal({pixels}, np.float32)).astype(np.uint8))
"""
FORMAT_SAMPLES = 2400
FORMATS = {
    "JPEG": ("jpg", Image.fromarray),
    "colour JPEG": ("jpg", lambda image: Image.fromarray(np.dstack([image, image, image // 2]))),
    "PNG": ("png", Image.fromarray),
    "16-bit TIFF": ("tif", lambda image: Image.fromarray(image * np.uint16(250))),
}


def ingest_in_python(name: str, source: Path, files: Path, store: Path, **options: bool) -> Race:
    """The floor decodes ``files``, which a manifest only names."""
    floor = {FLOOR: lambda: Timed(float(python(pillow_decode.__file__, files)))}
    ours = partial(rsmdask.ingest, source, store, **options)
    return Race(f"Python: {name}", ours, floor, before=emptying(store))


def ingest_by_command(name: str, source: Path, store: Path, *options: str) -> Race:
    floor = {FLOOR: partial(python, pillow_decode.__file__, source)}
    ours = partial(command, "ingest", source, store, *options)
    return Race(f"command: {name}", ours, floor, before=emptying(store))


def ingest(given: Input, scratch: Path) -> Iterator[Race]:
    """From a folder of BMP files to a checked, hashed and published store."""
    yield ingest_in_python("a folder", given.folder, given.folder, scratch / "data.zarr")
    yield ingest_by_command("a folder", given.folder, scratch / "data.zarr")


def formats(given: Input, scratch: Path) -> Iterator[Race]:
    """`ingest` of up to 2,400 images of each type, and from a zip and a manifest."""
    store, palms = scratch / "data.zarr", given.palms[:FORMAT_SAMPLES]
    for kind, (suffix, convert) in FORMATS.items():
        folder = scratch / kind
        names = [f"{palm}/{sample}.{suffix}" for sample, palm in enumerate(palms)]
        for name, image in zip(names, given.images, strict=False):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            convert(image).save(folder / name, quality=95)
        yield ingest_in_python(f"a folder of {kind}", folder, folder, store)
        if kind == "JPEG":
            archive, manifest = zipped(folder), folder / "palms.csv"
            rows = (f"{name},{palm}\n" for name, palm in zip(names, palms, strict=True))
            manifest.write_text("path,palm\n" + "".join(rows))
            yield ingest_in_python("a manifest of JPEG", manifest, folder, store)
            yield ingest_in_python("a zip of JPEG", archive, archive, store)
            yield ingest_by_command("a zip of JPEG", archive, store)


def zipped(folder: Path) -> Path:
    with zipfile.ZipFile(archive := folder.with_suffix(".zip"), "w", zipfile.ZIP_DEFLATED) as files:
        for file in sorted(folder.glob("*/*")):
            files.write(file, file.relative_to(folder))
    return archive


def synth(given: Input, scratch: Path) -> Iterator[Race]:
    """As many synthetic palms as the input has, drawn and stored."""
    count, _, _, size = given.dataset.image.shape
    store, palms = scratch / "data.zarr", int(given.palms.max()) + 1
    sizes = {"palms": palms, "samples": count // palms, "size": size}

    # A small image is an average of about 128x128 pixels, each of them drawn.
    noise = NOISE.format(path=str(scratch / "noise"), count=count, pixels=max(size, 128) ** 2)
    floor = "floor: NumPy writes noise for each pixel drawn, on one core"

    ours, warm_up = partial(rsmdask.synth, store, **sizes), rsmdask.synth(palms=1).load
    yield Race("Python", ours, {floor: partial(exec, noise, {})}, emptying(store), warm_up)
    if size == 128:  # the command adds the same start-up at any size
        ours = partial(command, "synth", store, *(f"--{name}={n}" for name, n in sizes.items()))
        yield Race("command", ours, {floor: partial(python, "-c", noise)}, emptying(store))


def read(given: Input, _: Path) -> Iterator[Race]:
    """Open a data set and load every image, each file checked."""
    files = [file for file in given.store.rglob("*") if file.is_file()]

    def load(opener: Callable[[Path], xr.Dataset]) -> None:
        opener(given.store).load()

    def floor() -> None:
        sizes = [file.stat().st_size for file in files]
        parts = np.split(np.empty(sum(sizes), np.uint8), np.cumsum(sizes)[:-1])
        for file, part in zip(files, parts, strict=True):
            with file.open("rb") as stream:
                stream.readinto(part)

    ours = partial(load, rsmdask.open_dataset)
    others = {"xarray.open_zarr": partial(load, xr.open_zarr), "floor: one core reads it": floor}
    yield Race("Python: open_dataset, load", ours, others, warm_up=ours)


FEATURES = [
    Feature("ingest", ingest),
    Feature("formats", formats, ["usual"]),
    Feature("synth", synth, ["small", "usual", "tiny-images", "big-images"]),
    Feature("read", read),
]
