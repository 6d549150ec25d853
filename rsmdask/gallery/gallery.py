"""The gallery as its users see it."""

import dataclasses
import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from rsmdask.checks import whole_number
from rsmdask.data.files import closing_zips
from rsmdask.errors import InputError, RsmdaskError
from rsmdask.gallery import changes, decisions, ids, memory
from rsmdask.gallery.enrolment import Enrolment, report_enrolment
from rsmdask.gallery.fitting import adapted, fit
from rsmdask.gallery.intake import Intake
from rsmdask.gallery.snapshot import Snapshot
from rsmdask.gallery.sources import Source, bands_in, from_dataset, source_of
from rsmdask.gallery.strangers import check_newcomers
from rsmdask.gallery.thresholds import FMR, FPIR
from rsmdask.imaging.pixels import checked_images
from rsmdask.storage.galleries import KIND, GalleryStore, Manifest, Writer
from rsmdask.storage.location import PathLike

if TYPE_CHECKING:
    import xarray as xr

_Result = TypeVar("_Result")

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Gallery:
    """A fitted model and the enrolled templates, in a folder. Each call sees its latest state.

    ``images`` may be a (sample, row, col) array, one image, a data set, or paths of image files,
    folders, zips and data sets. Work runs on the current Dask client, or else on threads.
    """

    store: GalleryStore

    @classmethod
    def open(cls, path: PathLike) -> "Gallery":
        gallery = cls(GalleryStore.at(path))
        gallery.store.manifest()
        return gallery

    @classmethod
    def create(
        cls,
        path: PathLike,
        dataset: "xr.Dataset",
        method: str = "rsm-robust",
        *,
        band: str | None = None,
        seed: int = 0,
        **options: Any,
    ) -> "Gallery":
        """Learn the model from a data set, calibrate the thresholds, and enrol the data set.

        ``method`` is a built-in one's name, and ``options`` are its own, such as N, m, L and size.
        """
        return create(path, dataset, method, band, seed, options)[0]

    @property
    def path(self) -> Path:
        return self.store.folder

    @property
    def palms(self) -> list[Any]:
        """The ids, in the order of their first enrolment."""

        def distinct(gallery: Snapshot) -> list[Any]:
            palms = np.array(list(dict.fromkeys(gallery.palms().tolist())), "S")
            return ids.from_bytes(palms, numbered=gallery.numbered).tolist()

        return self.read(distinct)

    def __len__(self) -> int:
        return self.store.manifest()["palms"]

    def __contains__(self, palm: object) -> bool:
        wanted = {ids.encoded(palm)}
        return self.read(lambda gallery: len(gallery.samples_of(wanted)) > 0)

    def enroll(
        self,
        images: Any,
        palms: Any = None,
        *,
        pattern: str | None = None,
        check_duplicates: bool | None = None,
    ) -> Enrolment:
        """Add samples, all at once or not at all. One that is there already is not added again.

        ``palms`` has an id for each image, or one for all. Without it they come from the data set
        or the files' layout, which ``pattern`` may spell out as for `ingest`. The gallery is
        searched for these palms under other ids if that is quick, or as ``check_duplicates`` says.
        """
        source = self.source(images, labelled=palms is None, pattern=pattern)
        if palms is not None:
            given = ids.to_bytes(palms)
            if ids.is_one(palms):
                given = np.repeat(given, len(source))
            if len(given) != len(source):
                raise InputError(f"{len(source)} images need as many palms, not {len(given)}.")
            source = dataclasses.replace(source, palms=given)
        if source.palms is None:
            raise InputError("Nothing says which palms these images show. Give their ids.")
        with closing_zips(), self.store.writing() as writer:
            added = changes.add(writer, self._snapshot(writer.manifest), source)
            after = writer.manifest | added.manifest
            after |= check_newcomers(self._snapshot(after), after, added.samples)
            self._publish(writer, after if added.samples else None)
        return report_enrolment(self.read, source, added, check_duplicates)

    def remove(self, palms: Any) -> int:
        """Erase these palms' templates, or nothing if any id is unknown. Gives their number."""
        wanted = set(ids.to_bytes(palms).tolist())
        with self.store.writing() as writer:
            manifest, samples = changes.remove(writer, self._snapshot(writer.manifest), wanted)
            self._publish(writer, manifest if samples else None)
        return samples

    def refit(
        self,
        dataset: "xr.Dataset",
        *,
        N: int | None = None,
        m: int | None = None,
        L: int | None = None,
        seed: int = 0,
    ) -> None:
        """Learn the model and the thresholds again from a data set, which is not enrolled.

        The enrolled palms stay, and their images are not needed.
        """
        old = self.read(lambda gallery: gallery.intake)
        sizes = {name: size for name, size in {"N": N, "m": m, "L": L}.items() if size is not None}
        given = {name: whole_number(name, sizes[name]) for name in sizes if name in old.options}
        intake = dataclasses.replace(old, options=old.options | given)
        arrays, manifest = fit(intake, dataset, seed)
        with self.store.writing() as writer:
            manifest["model"] = writer.add("model", arrays).folder.name
            refitted = self._snapshot(writer.manifest | manifest)
            self._publish(writer, manifest | changes.embed_again(writer, refitted))

    def identify(
        self, images: Any, top: int = 5, *, fpir: float = FPIR, exhaustive: bool = False
    ) -> "xr.Dataset":
        """The ``top`` candidates for each probe, and whether the first is accepted.

        ``fpir`` is the share of strangers that may be accepted. Gives ``candidate``, ``score`` and
        ``votes`` over (probe, rank), and ``accepted``, ``threshold`` and ``failure`` over probe.
        """
        source = self.source(images)
        return decisions.identify(self.read, source, top, fpir, exhaustive).to_dataset(source)

    def verify(self, palm: Any, images: Any, *, fmr: float = FMR) -> "xr.Dataset":
        """Whether each probe shows this palm; a share ``fmr`` of other palms may pass.

        Gives ``score``, ``accepted``, ``threshold`` and ``failure`` over probe.
        """
        source = self.source(images)
        return decisions.verify(self.read, source, palm, fmr).to_dataset(source)

    def describe(self, *, check: bool = False) -> dict[str, Any]:
        """What the gallery holds, as JSON values. ``check`` reads and verifies every file."""

        def described(manifest: Manifest) -> dict[str, Any]:
            gallery = self._snapshot(manifest)
            intake = gallery.intake
            parts = [gallery.model_part, *(segment.part for segment in gallery.segments)]
            for part in parts if check else ():
                part.read_all()
            return {
                "kind": KIND,
                "palms": gallery.palm_count,
                "samples": gallery.size,
                "segments": len(gallery.segments),
                "bytes": sum(file.st_size for part in parts for file in part.files().values()),
                "method": intake.method,
                "options": intake.options,
                "band": intake.band,
                "rows": intake.shape[0],
                "cols": intake.shape[1],
                "roi": intake.roi_size is not None,
                "training": manifest["training"],
                "fpir": FPIR,
                "threshold": gallery.strangers.threshold(FPIR, gallery.size),
            }

        return self.store.read(described)

    def source(self, images: Any, *, labelled: bool = False, pattern: str | None = None) -> Source:
        """Find and count ``images`` without reading them. Other calls take it as ``images``."""
        band = self.store.manifest()["intake"]["band"]
        return source_of(images, band, labelled=labelled, pattern=pattern)

    def read(self, reader: Callable[[Snapshot], _Result]) -> _Result:
        """Call ``reader`` on the latest snapshot, and again if a writer changes it meanwhile."""
        return self.store.read(lambda manifest: reader(self._snapshot(manifest)))

    def _snapshot(self, manifest: Manifest) -> Snapshot:
        return Snapshot.of(self.path, manifest)

    def _publish(self, writer: Writer, change: Manifest | None) -> None:
        """Publish the change, if there is one, and then merge small segments."""
        if change:
            writer.publish(change)
        try:
            if merged := changes.merge(writer, self._snapshot(writer.manifest)):
                writer.publish(merged)
        except RsmdaskError as error:  # the change itself is safe, so it must not seem to fail
            logger.warning("Small segments were left unmerged. %s", error)
            writer.remove_leftovers()
        memory.tidy()


def create(
    path: PathLike,
    dataset: "xr.Dataset",
    method: str,
    band: str | None,
    seed: int,
    options: dict[str, Any],
) -> tuple[Gallery, Enrolment]:
    """`Gallery.create`, with the report of its enrolment."""
    gallery, bands = Gallery(GalleryStore.at(path)), bands_in(dataset)
    gallery.store.check_vacant()
    if band not in bands and (band is not None or len(bands) > 1):
        raise InputError(f"A gallery holds one band. Choose from {', '.join(bands)} with --band.")
    band = band or bands[0]
    source = from_dataset(dataset, band)
    shape = (1, dataset.sizes["row"], dataset.sizes["col"])
    blank = checked_images(np.zeros(shape, dataset["image"].dtype))
    roi_size = int(dataset.attrs["roi_size"]) if "roi_size" in dataset.attrs else None
    chosen = adapted(method, options, dataset, source, band, seed)
    intake = Intake.of(method, chosen, band, blank, roi_size)
    arrays, manifest = fit(intake, dataset, seed)
    numbered = not isinstance(dataset["palm"].values[0], str | bytes)
    with gallery.store.creating() as writer:
        manifest |= {"segments": [], "palms": 0, "numbered": numbered}
        manifest["model"] = writer.add("model", arrays).folder.name
        added = changes.add(writer, gallery._snapshot(manifest), source)
        writer.publish(manifest | added.manifest)
    return gallery, report_enrolment(gallery.read, source, added, None)
