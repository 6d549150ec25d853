"""Seeded data sets of synthetic palms."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from rsmdask.checks import whole_number
from rsmdask.data.dataset import dataset_of, open_dataset
from rsmdask.data.synthetic.anatomy import grow_palm
from rsmdask.data.synthetic.camera import BANDS, photograph, plan_shots
from rsmdask.errors import InputError
from rsmdask.labels import GRAY
from rsmdask.runtime.execution import parallel_map
from rsmdask.runtime.graph import digest
from rsmdask.storage.datasets import Checksums, ImageChunks, Labels, chunk_length, draft_dataset
from rsmdask.storage.location import PathLike

if TYPE_CHECKING:
    import xarray as xr

MOST_SAMPLES = 10_000_000


def synth(
    path: PathLike | None = None,
    *,
    palms: int = 500,
    samples: int = 12,
    size: int = 128,
    bands: str | Sequence[str] = (GRAY,),
    seed: int = 0,
    overwrite: bool = False,
) -> "xr.Dataset":
    """Synthetic palm ROIs, stored at ``path``, or made on demand if there is none.

    A palm's images do not depend on how many other palms or bands there are.

    Parameters
    ----------
    path
        A folder or an ``s3://`` URL.
    palms, samples
        How many palms, and how many samples of each: half from capture session 1, the rest from 2.
    size
        The side of an ROI, in pixels.
    bands
        Any of gray, Red, Green, Blue and NIR.
    seed
        The same seed gives the same images.
    overwrite
        Replace a different data set at ``path``.

    Returns
    -------
    The data set: ``image`` over (sample, band, row, col), which loads lazily, and its labels.

    Examples
    --------
    >>> synth(palms=3, samples=4, size=32, bands=["Green", "NIR"]).image.shape
    (12, 2, 32, 32)
    """
    generator = PalmGenerator.of(palms, samples, size, bands, seed)
    if path is None:
        return dataset_of(generator.lazy_images(), generator.labels, generator.attrs)
    generator.store(path, overwrite)
    return open_dataset(path)


@dataclass(frozen=True)
class PalmGenerator:
    """The parameters of `synth`, which `of` checks, and the images that follow from them.

    Examples
    --------
    >>> PalmGenerator.of(palms=3, samples=4, size=32, bands="NIR", seed=0).shape
    (12, 1, 32, 32)
    """

    palms: int
    samples: int
    size: int
    bands: tuple[str, ...]
    seed: int

    @classmethod
    def of(
        cls, palms: int, samples: int, size: int, bands: str | Sequence[str], seed: int
    ) -> "PalmGenerator":
        samples = whole_number("samples", samples, most=1000)
        limit = f"the limit is {MOST_SAMPLES:,} samples in all"
        palms = whole_number("palms", palms, most=MOST_SAMPLES // samples, reason=limit)
        size, seed = whole_number("size", size, 8, 1024), whole_number("seed", seed, 0)
        return cls(palms, samples, size, _band_names(bands), seed)

    @property
    def shape(self) -> tuple[int, int, int, int]:
        return self.palms * self.samples, len(self.bands), self.size, self.size

    @property
    def sessions(self) -> np.ndarray:
        """Each shot's capture session, from 0."""
        return 2 * np.arange(self.samples) // self.samples

    @property
    def labels(self) -> Labels:
        names = np.array([f"{palm + 1:04d}" for palm in range(self.palms)])
        return {
            "band": np.array(self.bands),
            "palm": names.repeat(self.samples),
            "session": np.tile(self.sessions + 1, self.palms),
        }

    @property
    def attrs(self) -> dict[str, Any]:
        return {"source": f"synthetic palms, seed {self.seed}", "synthetic": 1}

    def store(self, path: PathLike, overwrite: bool) -> None:
        """Write the data set as `synth` does, without opening it."""
        with draft_dataset(path, self.shape, np.uint8, overwrite=overwrite) as draft:
            write = partial(self._write, draft.images)
            draft.record(parallel_map("draw-palms", write, draft.images.runs))
            draft.publish(self.labels, self.attrs)

    def lazy_images(self) -> Any:
        import dask.array as da

        return da.map_blocks(
            self._block,
            chunks=da.core.normalize_chunks((chunk_length(self.size**2), 1, -1, -1), self.shape),
            dtype=np.uint8,
            meta=np.empty((0,) * 4, np.uint8),
            name=f"draw-palms-{digest(astuple(self))}",
        )

    def _write(self, chunks: ImageChunks, run: range) -> Checksums:
        return chunks.write_bands(run, self._images(run, self.bands))

    def _block(self, block_info: dict) -> np.ndarray:
        samples, bands = block_info[None]["array-location"][:2]
        return self._images(range(*samples), self.bands[slice(*bands)]).swapaxes(0, 1)

    def _images(self, run: range, bands: Sequence[str]) -> np.ndarray:
        """(band, sample, row, col) for consecutive samples."""
        out = np.empty((len(bands), len(run), self.size, self.size), np.uint8)
        for palm in range(run[0] // self.samples, run[-1] // self.samples + 1):
            rng = np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(palm,)))
            anatomy = grow_palm(rng, mirrored=palm % 2 == 1)
            shots = plan_shots(rng, self.sessions)
            offset = palm * self.samples - run.start
            chosen = range(max(0, -offset), min(self.samples, len(run) - offset))
            for band, images in zip(bands, out, strict=True):
                place = images[offset + chosen.start : offset + chosen.stop]
                photograph(anatomy, shots, band, chosen, place)
        return out


def _band_names(bands: str | Sequence[str]) -> tuple[str, ...]:
    known = {band.lower(): band for band in BANDS}
    asked = [band.strip().lower() for band in ([bands] if isinstance(bands, str) else bands)]
    if not asked or len(known.keys() & asked) != len(asked):
        raise InputError(f"The bands are {bands!r}. Choose among {', '.join(BANDS)}, each once.")
    return tuple(known[band] for band in asked)
