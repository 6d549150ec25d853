"""The baseline of `ingest`: decode a folder's or a zip's images on every core, and keep nothing.

Prints the seconds that this took, without Python's start and imports.
"""

import functools
import io
import multiprocessing
import os
import sys
import time
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image


def decode(content: bytes) -> np.ndarray:
    return np.asarray(Image.open(io.BytesIO(content)))


def decode_share(source: Path, names: list[str]) -> None:
    read = (
        (lambda name: Path(name).read_bytes()) if source.is_dir() else zipfile.ZipFile(source).read
    )
    for name in names:
        decode(read(name))


def main(source: Path) -> None:
    started, cores = time.perf_counter(), len(os.sched_getaffinity(0))
    names = map(str, source.rglob("*")) if source.is_dir() else zipfile.ZipFile(source).namelist()
    images = [name for name in names if name.endswith((".bmp", ".jpg", ".png", ".tif"))]
    with multiprocessing.get_context("fork").Pool(cores) as pool:
        pool.map(functools.partial(decode_share, source), [images[k::cores] for k in range(cores)])
    print(time.perf_counter() - started)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
