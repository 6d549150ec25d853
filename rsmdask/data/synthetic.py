"""Seeded data sets of synthetic palms."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from functools import partial

import dask.array as da
import numpy as np
import xarray as xr

from rsmdask.data.anatomy import grow_palm
from rsmdask.data.camera import BANDS, photograph, plan_shots
from rsmdask.data.dataset import open_dataset
from rsmdask.errors import InputError
from rsmdask.labels import GRAY
from rsmdask.runtime.execution import parallel_map
from rsmdask.runtime.graph import digest
from rsmdask.storage.datasets import IMAGE_DIMS, ImageChunks, chunk_length, draft_dataset
from rsmdask.storage.location import PathLike

MOST_SAMPLES = 10_000_000

_LIMITS = {
    "palms": (1, MOST_SAMPLES),
    "samples": (1, 1000),
    "size": (8, 1024),
    "seed": (0, 2**63 - 1),
}


def synth(
    path: PathLike | None = None,
    *,
    palms: int = 500,
    samples: int = 12,
    size: int = 128,
    bands: str | Sequence[str] = (GRAY,),
    seed: int = 0,
    overwrite: bool = False,
) -> xr.Dataset:
    """Synthetic palm ROIs, stored at ``path``, or made on demand if there is none.

    Each palm has ``samples`` samples: the first half from capture session 1, the rest from 2.
    ``bands`` are among gray, Red, Green, Blue and NIR. A palm's images do not depend on how many
    other palms or bands there are.

    Examples
    --------
    >>> synth(palms=3, samples=4, size=32, bands=["Green", "NIR"]).image.shape
    (12, 2, 32, 32)
    """
    _check_counts(palms=palms, samples=samples, size=size, seed=seed)
    studio = _Studio(int(samples), int(size), _band_names(bands), int(seed))
    labels = studio.labels(int(palms))
    count = labels.sizes["sample"]
    if path is None:
        return labels.assign(image=(IMAGE_DIMS, studio.lazy_images(count)))
    shape = (count, len(studio.bands), studio.size, studio.size)
    with draft_dataset(path, shape, np.uint8, overwrite=overwrite) as draft:
        task = partial(studio.write, draft.images)
        written = parallel_map("draw-palms", task, draft.images.ranges)
        draft.publish(labels, {name: value for chunk in written for name, value in chunk.items()})
    return open_dataset(path)


@dataclass(frozen=True)
class _Studio:
    samples: int
    size: int
    bands: tuple[str, ...]
    seed: int

    @property
    def sessions(self) -> np.ndarray:
        """Each shot's capture session, from 0."""
        return 2 * np.arange(self.samples) // self.samples

    def labels(self, palms: int) -> xr.Dataset:
        names = np.array([f"{palm + 1:04d}" for palm in range(palms)])
        coords = {
            "band": np.array(self.bands),
            "palm": ("sample", names.repeat(self.samples)),
            "session": ("sample", np.tile(self.sessions + 1, palms)),
        }
        attrs = {"source": f"synthetic palms, seed {self.seed}", "synthetic": 1}
        return xr.Dataset(coords=coords, attrs=attrs)

    def images(self, indices: range, bands: Sequence[str]) -> np.ndarray:
        """(band, sample, row, col) for consecutive samples."""
        out = np.empty((len(bands), len(indices), self.size, self.size), np.uint8)
        for palm in range(indices[0] // self.samples, indices[-1] // self.samples + 1):
            rng = np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(palm,)))
            anatomy = grow_palm(rng, mirrored=palm % 2 == 1)
            shots = plan_shots(rng, self.sessions)
            offset = palm * self.samples - indices.start
            chosen = range(max(0, -offset), min(self.samples, len(indices) - offset))
            for band, images in zip(bands, out, strict=True):
                place = images[offset + chosen.start : offset + chosen.stop]
                photograph(anatomy, shots, band, chosen, place)
        return out

    def write(self, chunks: ImageChunks, indices: range) -> dict[str, int]:
        checksums: dict[str, int] = {}
        for band, images in enumerate(self.images(indices, self.bands)):
            checksums |= chunks.write(indices, band, images)
        return checksums

    def lazy_images(self, count: int) -> da.Array:
        step = chunk_length(self.size**2)
        shape = (count, len(self.bands), self.size, self.size)
        return da.map_blocks(
            self._block,
            chunks=da.core.normalize_chunks((step, 1, -1, -1), shape),
            dtype=np.uint8,
            meta=np.empty((0,) * 4, np.uint8),
            name=f"draw-palms-{digest(astuple(self), count)}",
        )

    def _block(self, block_info: dict) -> np.ndarray:
        samples, bands = block_info[None]["array-location"][:2]
        return self.images(range(*samples), self.bands[slice(*bands)]).swapaxes(0, 1)


def _check_counts(**counts: int) -> None:
    for name, count in counts.items():
        least, most = _LIMITS[name]
        if not (isinstance(count, int | np.integer) and least <= count <= most):
            raise InputError(f"{name} is {count}. Give a whole number from {least} to {most:,}.")
    if int(counts["palms"]) * int(counts["samples"]) > MOST_SAMPLES:
        raise InputError(f"palms x samples is over {MOST_SAMPLES:,}, the limit. Ask for fewer.")


def _band_names(bands: str | Sequence[str]) -> tuple[str, ...]:
    known = {band.lower(): band for band in BANDS}
    asked = [band.strip().lower() for band in ([bands] if isinstance(bands, str) else bands)]
    if not asked or len(known.keys() & asked) != len(asked):
        raise InputError(f"The bands are {bands!r}. Choose among {', '.join(BANDS)}, each once.")
    return tuple(known[band] for band in asked)
