"""The gallery as its users see it."""

import dataclasses
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from rsmdask.checks import whole_number
from rsmdask.data.rois import RoiForm
from rsmdask.data.samples import Samples, find_samples
from rsmdask.errors import InputError
from rsmdask.gallery import (
    changes,
    decisions,
    editing,
    fitting,
    ids,
    listing,
    stored_method,
    training,
)
from rsmdask.gallery.assessment import Assessment, assess
from rsmdask.gallery.decisions import Decisions
from rsmdask.gallery.description import described, html_table
from rsmdask.gallery.encoder import Encoder
from rsmdask.gallery.enrolment import Enrolment, report_enrolment
from rsmdask.gallery.listing import EnrolledPalm
from rsmdask.gallery.metadata import Metadata, checked_metadata, metadata_by_palm
from rsmdask.gallery.migration import current
from rsmdask.gallery.snapshot import Contents, Snapshot
from rsmdask.gallery.thresholds import FMR, FPIR
from rsmdask.gallery.transaction import transaction
from rsmdask.methods.contract import Method
from rsmdask.methods.registry import load_method
from rsmdask.storage.galleries import GalleryStore, Manifest
from rsmdask.storage.location import PathLike

if TYPE_CHECKING:
    import xarray as xr

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Gallery:
    """A fitted model and the enrolled templates, in a folder. Each call sees its latest state.

    Make one with `Gallery.create` or `Gallery.open`. Work runs on the current Dask client, or else
    on threads. ``len`` counts the palms, and ``in`` looks for an id.

    Wherever a call takes ``images``, they may be a (sample, row, col) array, one grey or RGB image,
    an image file's bytes, a Pillow image, a data set, the path of an image, a folder, a zip or a
    data set, or a list of single images or paths.

    Examples
    --------
    >>> import tempfile, rsmdask
    >>> palms = rsmdask.synth(palms=12, samples=3, size=64)
    >>> images, folder = palms.image.values[:, 0], tempfile.mkdtemp()
    >>> gallery = rsmdask.Gallery.create(folder, palms.isel(sample=slice(30)))
    >>> gallery.enroll(images[30:32], "zoe").samples
    2
    >>> found = gallery.identify(images[[32, 33]], top=1)
    >>> found.candidate.values[0, 0].item(), found.accepted.values.tolist()
    ('zoe', [True, False])
    >>> gallery.verify("zoe", images[32]).accepted.item()
    True
    >>> gallery.remove("zoe"), len(gallery)
    (2, 10)
    """

    store: GalleryStore
    method: str | Method | None = None
    hand_model: PathLike | None = None
    _encoders: dict[str, Encoder] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def open(
        cls,
        path: PathLike,
        method: str | Method | None = None,
        *,
        hand_model: PathLike | None = None,
    ) -> "Gallery":
        """Open an existing gallery.

        Parameters
        ----------
        path
            Its folder.
        method
            For a gallery of your own method: its ``module:Class``, or an object of it. A gallery
            never imports code that only the store names. Its options are the stored ones.
        hand_model
            The landmark model for finding hands, in place of RSMDASK_HAND_MODEL's or the one that
            the gallery's data set was cut with.
        """
        gallery = cls(GalleryStore.at(path), method, hand_model)
        manifest = gallery.store.manifest()
        if method is not None:
            gallery._snapshot(manifest)
        return gallery

    @classmethod
    def create(
        cls,
        path: PathLike,
        dataset: "xr.Dataset",
        method: str | Method = "rsm-robust",
        *,
        band: str | None = None,
        seed: int = 0,
        force: bool = False,
        on_enrolment: Callable[[Enrolment], None] | None = None,
        **options: Any,
    ) -> "Gallery":
        """Learn the model from a data set, calibrate the thresholds, and enrol the data set.

        Parameters
        ----------
        path
            A new or empty folder.
        dataset
            Real palms from the sensor that will be used: 20 or more, with two samples or more each.
        method
            A method's name or ``module:Class``, which may carry options, or an object of one.
        band
            The band to hold, if the data set has several.
        seed
            Of the method's random choices.
        force
            Enrol the samples that the checks would leave out, as in `enroll`.
        on_enrolment
            A function that is given the `Enrolment` of the data set.
        **options
            The method's own, such as N, m, L, size and equalize. One that it lacks is refused.
        """
        store, seed = GalleryStore.at(path), whole_number("seed", seed, least=0)
        store.check_vacant()
        encoder = training.new_encoder(load_method(method, **options), dataset, band, seed)
        chosen = training.choose(encoder, dataset, is_new=True, force=force)
        fitted = fitting.fit(chosen.encoder, chosen.training, seed)
        gallery = cls(store, method if encoder.spec.code else None)
        gallery._encoders[json.dumps(fitted.manifest["intake"], sort_keys=True)] = chosen.encoder
        samples = find_samples(dataset, encoder.form)
        palms = ids.to_bytes(samples.palms)
        numbered = not isinstance(dataset["palm"].values.flat[0], str | bytes)
        with store.creating() as writer:
            manifest = fitted.written(writer) | {"segments": [], "palms": 0, "numbered": numbered}
            empty = gallery._snapshot(manifest)
            added = changes.add(writer, empty, samples, palms, force=force, chosen=chosen)
            writer.publish(manifest | added.manifest)
        enrolment = report_enrolment(gallery.read, samples, palms, added, None)
        if on_enrolment:
            on_enrolment(enrolment)
        return gallery

    @property
    def path(self) -> Path:
        """The gallery's folder."""
        return self.store.folder

    @property
    def palms(self) -> list[Any]:
        """The ids, in the order of their first enrolment."""
        return self._read_contents(listing.palm_ids)

    def __len__(self) -> int:
        return self.store.manifest()["palms"]

    def __contains__(self, palm: object) -> bool:
        wanted = {ids.encoded(palm)}
        return self._read_contents(lambda gallery: bool(gallery.present(wanted)))

    def list_palms(self, palms: Any = None) -> list[EnrolledPalm]:
        """Each palm's ``id`` and ``metadata``, and the id, quality and date of its ``samples``.

        Parameters
        ----------
        palms
            One id or several. By default all, in the order of their first enrolment.
        """
        wanted = None if palms is None else ids.to_bytes(palms).tolist()
        return self._read_contents(lambda gallery: listing.list_palms(gallery, wanted))

    def enroll(
        self,
        images: Any,
        palms: Any = None,
        *,
        pattern: str | None = None,
        metadata: Metadata | None = None,
        force: bool = False,
        check_duplicates: bool | None = None,
    ) -> Enrolment:
        """Add samples, in one change. One that is there already is not added again.

        An image is left out if it is no usable ROI of a palm, or does not match its palm's other
        samples. If that leaves none, `InputError` says why.

        Parameters
        ----------
        images
            See `Gallery`.
        palms
            An id for each image, or one for all. Without it they come from the data set or from
            the files' layout.
        pattern
            How the files are named, as for `ingest`.
        metadata
            To set for each palm that is enrolled, as `update_metadata` does, in the same change.
        force
            Take every image that has an ROI and is not blank, without the checks.
        check_duplicates
            Whether to search for these palms under other ids. By default, if that is quick.

        Returns
        -------
        Enrolment
            What was added, and what was left out and why.
        """
        samples = self.find(images, labelled=palms is None, pattern=pattern)
        given = ids.for_each(samples.palms if palms is None else palms, len(samples))
        facts = checked_metadata({} if metadata is None else metadata)
        with transaction(self.store, self._snapshot) as change:
            added = changes.add(change.writer, change.gallery, samples, given, force=force)
            change.pending |= added.manifest if added.samples else {}
            if facts:
                taken = np.delete(given, [sample for sample, _ in added.failures])
                editing.update_metadata(change, dict.fromkeys(taken.tolist(), facts))
        return report_enrolment(self.read, samples, given, added, check_duplicates)

    def remove(self, palms: Any) -> int:
        """Erase palms, so that nothing in the folder depends on them any more.

        If the model was fitted on one of them, it is fitted again, which takes as long as `refit`.

        Parameters
        ----------
        palms
            One id or several. If any is unknown, nothing is removed.

        Returns
        -------
        int
            How many samples were removed.
        """
        wanted = set(ids.to_bytes(palms).tolist())
        with transaction(self.store, self._snapshot) as change:
            return editing.remove_palms(change, wanted)

    def remove_sample(self, palm: Any, sample: str) -> None:
        """Erase one sample of a palm that has others, as thoroughly as `remove` erases a palm.

        Parameters
        ----------
        palm, sample
            The palm's id, and the sample's as `list_palms` gives it.
        """
        with transaction(self.store, self._snapshot) as change:
            editing.remove_sample(change, ids.encoded(palm), sample)

    def rename(self, palm: Any, new: Any) -> None:
        """Give a palm another id. The old one is erased from the folder.

        Parameters
        ----------
        palm, new
            Its id, and one that no enrolled palm has.
        """
        with transaction(self.store, self._snapshot) as change:
            editing.rename(change, ids.encoded(palm), ids.encoded(new))

    def update_metadata(self, palms: Any, metadata: Metadata | list[Metadata]) -> None:
        """Keep your own facts with palms, in one change. `list_palms` gives them back.

        Parameters
        ----------
        palms
            One id or several.
        metadata
            A dict of JSON values for all of them, or one for each. Its keys are set, those with
            the value None are deleted, and a palm's other keys stay. Palms with the same
            ``person`` are one person's hands.
        """
        updates = metadata_by_palm(ids.to_bytes(palms).tolist(), metadata)
        with transaction(self.store, self._snapshot) as change:
            change.gallery.check_present(set(updates), ", so nothing was changed")
            editing.update_metadata(change, updates)

    def refit(
        self, dataset: "xr.Dataset", *, seed: int = 0, force: bool = False, **options: Any
    ) -> None:
        """Learn the model and the thresholds again. The enrolled palms' images are not needed.

        Parameters
        ----------
        dataset
            Real palms from the gallery's sensor. They are kept for training, but not enrolled.
        seed
            Of the method's random choices.
        force
            Also learn from the samples that `enroll` would leave out.
        **options
            New values for those options of the method that its templates do not depend on, such
            as N, m and L.
        """
        seed, old = whole_number("seed", seed, least=0), self.read(lambda state: state.encoder)
        given = {name: value for name, value in options.items() if value is not None}
        if fixed := given.keys() - set(old.spec.method.late_options):
            free = ", ".join(old.spec.method.late_options) or "none"
            raise InputError(
                f"A refit cannot set {min(fixed)}. The options that it can are {free}."
            )
        encoder = dataclasses.replace(old, spec=old.spec.with_options(given))
        chosen = training.choose(encoder, dataset, is_new=False, force=force)
        fitted = fitting.fit(encoder, chosen.training, seed)
        self._encoders[json.dumps(fitted.manifest["intake"], sort_keys=True)] = encoder
        with transaction(self.store, self._snapshot) as change:
            change.set_model(fitted)

    def identify(
        self,
        images: Any,
        top: int = 5,
        *,
        fpir: float = FPIR,
        exhaustive: bool = False,
        together: Any = False,
    ) -> "xr.Dataset":
        """List each probe's candidates, and say whether the first is accepted.

        Parameters
        ----------
        images
            See `Gallery`.
        top
            How many palms to list for each probe. It never changes the first.
        fpir
            The share of strangers that may be accepted.
        exhaustive
            Score every template, where the method would take a shortlist.
        together
            True to make one decision from all the images, which are frames of one hand or show
            both hands of a person. Or a label for each image, to make one for each label.

        Returns
        -------
        xarray.Dataset
            ``candidate``, ``score`` and ``votes`` over (probe, rank), and ``accepted``,
            ``threshold``, ``quality`` and ``failure`` over probe. An unusable image has no
            candidates. With ``together`` a probe is a decision: ``image`` is the number of the
            image that settled it, and ``person`` is that of the accepted palm's metadata.
        """
        found = self.search(images, top, fpir=fpir, exhaustive=exhaustive, together=together)
        return found.to_dataset()

    def verify(
        self, palm: Any, images: Any, *, fmr: float = FMR, together: Any = False
    ) -> "xr.Dataset":
        """Say whether each probe shows one palm.

        Parameters
        ----------
        palm
            The id that is claimed, or several of which any may match, such as a person's two.
        images
            See `Gallery`.
        fmr
            The share of other palms that may be accepted.
        together
            As for `identify`.

        Returns
        -------
        xarray.Dataset
            ``score``, ``accepted``, ``threshold``, ``quality`` and ``failure`` over probe. The
            score is the one that `identify` gives this palm.
        """
        return self.compare(palm, images, fmr=fmr, together=together).to_dataset()

    def search(
        self,
        images: Any,
        top: int = 5,
        *,
        fpir: float = FPIR,
        exhaustive: bool = False,
        together: Any = False,
    ) -> Decisions:
        """As `identify`, with plain arrays. A short program then need not load xarray."""
        return decisions.identify(self.read, self.find(images), top, fpir, exhaustive, together)

    def compare(
        self, palm: Any, images: Any, *, fmr: float = FMR, together: Any = False
    ) -> Decisions:
        """As `verify`, with plain arrays."""
        return decisions.verify(self.read, self.find(images), palm, fmr, together)

    def test(
        self,
        probes: Any,
        palms: Any = None,
        *,
        strangers: Any = (),
        pattern: str | None = None,
        fpir: float = FPIR,
    ) -> Assessment:
        """Count the misses and false accepts on labelled images, and find the weakest enrolments.

        Parameters
        ----------
        probes, palms, pattern
            Images and their ids, as for `enroll`. A palm that is not enrolled is a stranger.
        strangers
            More images of palms that are not enrolled, which need no ids.
        fpir
            As for `identify`.
        """
        samples = self.find(probes, labelled=palms is None, pattern=pattern)
        given = ids.for_each(samples.palms if palms is None else palms, len(samples))
        return assess(self.read, samples, given, self.find(strangers), fpir)

    def describe(self, *, check: bool = False) -> dict[str, Any]:
        """What the gallery holds, as JSON values.

        Parameters
        ----------
        check
            Read and verify every file.
        """
        return self.store.read(lambda manifest: described(self.path, current(manifest), check))

    def find(self, images: Any, *, labelled: bool = False, pattern: str | None = None) -> Samples:
        """Find and count images without reading them. Other calls take the result as ``images``.

        Parameters
        ----------
        images
            See `Gallery`.
        labelled, pattern
            Take the files' palms from their layout, or from this pattern, as `ingest` does.
        """
        if isinstance(images, Samples):
            return images
        form: RoiForm = self.read(lambda gallery: gallery.encoder.form)
        return find_samples(
            images, form, labelled=labelled, pattern=pattern, hand_model=self.hand_model
        )

    def read(self, reader: Callable[[Snapshot], _Result]) -> _Result:
        """Call ``reader`` on the latest snapshot, and again if a writer changes it meanwhile."""
        return self.store.read(lambda manifest: reader(self._snapshot(manifest)))

    def _repr_html_(self) -> str:
        return html_table(self.path, self.describe())

    def _read_contents(self, reader: Callable[[Contents], _Result]) -> _Result:
        """As `read`, for what needs none of the method's code."""
        return self.store.read(lambda manifest: reader(Contents.of(self.path, manifest)))

    def _snapshot(self, manifest: Manifest) -> Snapshot:
        manifest = current(manifest)
        stored = manifest["intake"]
        if (key := json.dumps(stored, sort_keys=True)) not in self._encoders:
            spec = stored_method.loaded(stored["method"], stored["options"], self.method)
            self._encoders[key] = Encoder.from_json(stored, spec)
        return Snapshot.with_encoder(self.path, manifest, self._encoders[key])
