"""Time `ingest` against Pillow decoding the same files, and ROI extraction against decoding.

    python scripts/benchmark_ingest.py [SOURCE ...] [--generated 30000] [--hands SOURCE ...]

Each side runs in turn, and its best time counts. Pillow runs on one thread and keeps nothing.
"""

import argparse
import io
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image

import rsmdask
from rsmdask.data.decoding import IMAGE_SUFFIXES
from rsmdask.imaging.roi import NoRoiError, cut_roi, find_roi

PILLOW_ONLY = """
import io, pathlib, sys, zipfile
import numpy, PIL.Image
source = pathlib.Path(sys.argv[1])
if source.is_dir():
    read, names = pathlib.Path.read_bytes, source.rglob("*")
else:
    archive = zipfile.ZipFile(source)
    read, names = archive.read, archive.namelist()
for name in names:
    if str(name).lower().endswith(tuple(sys.argv[2:])):
        numpy.asarray(PIL.Image.open(io.BytesIO(read(name))))
"""


def contents(source: Path) -> Iterator[bytes]:
    if source.is_dir():
        yield from (p.read_bytes() for p in source.rglob("*") if p.suffix.lower() in IMAGE_SUFFIXES)
        return
    with zipfile.ZipFile(source) as archive:
        yield from (
            archive.read(n) for n in archive.namelist() if n.lower().endswith(IMAGE_SUFFIXES)
        )


def decoded(source: Path) -> Iterator[np.ndarray]:
    return (np.asarray(Image.open(io.BytesIO(content))) for content in contents(source))


def decode(source: Path) -> int:
    return sum(1 for _ in decoded(source))


def best_times(runs: list[Callable[[], object]], store: Path, repeats: int) -> list[float]:
    best = [float("inf")] * len(runs)
    for _ in range(repeats):
        for index, run in enumerate(runs):
            shutil.rmtree(store, ignore_errors=True)
            start = time.perf_counter()
            run()
            best[index] = min(best[index], time.perf_counter() - start)
    return best


def python(*args: object) -> None:
    subprocess.run([sys.executable, *map(str, args)], check=True, capture_output=True)


def time_plain(source: Path, store: Path, repeats: int) -> str:
    runs = [
        lambda: decode(source),
        lambda: rsmdask.ingest(source, store),
        lambda: python("-c", PILLOW_ONLY, source, *IMAGE_SUFFIXES),
        lambda: python("-m", "rsmdask", "ingest", source, store),
    ]
    pillow, ingest, script, command = best_times(runs, store, repeats)
    return (
        f"| {source.name} | {pillow:.2f} | {ingest:.2f} | {ingest / pillow:.2f} "
        f"| {script:.2f} | {command:.2f} | {command / script:.2f} |"
    )


def time_hands(source: Path, store: Path, repeats: int) -> str:
    images = [np.asarray(Image.fromarray(image).convert("L")) for image in decoded(source)]

    def extract() -> None:
        for image in images:
            try:
                cut_roi(image, find_roi(image))
            except NoRoiError:
                continue

    extract()  # load the compiled code
    runs = [lambda: decode(source), extract, lambda: rsmdask.ingest(source, store, roi=True)]
    pillow, roi, ingest = (1000 * t / len(images) for t in best_times(runs, store, repeats))
    return (
        f"| {source.name} | {pillow:.2f} | {roi:.2f} | {roi / pillow:.2f} "
        f"| {ingest:.2f} | {ingest / pillow:.2f} |"
    )


def generate(folder: Path, count: int) -> Path:
    """A zip of synthetic JPEG ROIs, a folder per palm."""
    dataset = rsmdask.synth(palms=max(2, count // 12))
    path = folder / f"synthetic-{dataset.sizes['sample']}.zip"
    palms = enumerate(dataset.palm.values)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for start in range(0, dataset.sizes["sample"], 4096):
            for image in dataset.image[start : start + 4096, 0].values:
                sample, palm = next(palms)
                with archive.open(f"{palm}/{sample}.jpg", "w") as file:
                    Image.fromarray(image).save(file, "JPEG", quality=95)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sources", nargs="*", type=Path, help="folders or zips of ROIs")
    parser.add_argument("--generated", type=int, default=0, help="also this many synthetic files")
    parser.add_argument("--hands", nargs="*", type=Path, default=[], help="whole hands")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    if not (args.sources or args.hands):
        args.generated = args.generated or 6000

    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder) / "data.zarr"
        sources = args.sources + (
            [generate(Path(folder), args.generated)] if args.generated else []
        )
        if sources:
            print(
                "| ROIs | Pillow, s | ingest(), s | ratio | Pillow script, s | command, s | ratio |"
            )
            print("|---" * 7 + "|")
        for source in sources:
            print(time_plain(source, store, args.repeats), flush=True)
        if args.hands:
            print("\n| hands | Pillow, ms | find and cut, ms | ratio | ingest(roi), ms | ratio |")
            print("|---" * 6 + "|")
        for source in args.hands:
            print(time_hands(source, store, args.repeats), flush=True)


if __name__ == "__main__":
    main()
