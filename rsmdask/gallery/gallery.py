"""The gallery as its users see it."""

import dataclasses
import html
import json
import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from rsmdask.checks import whole_number
from rsmdask.data.rois import RoiForm
from rsmdask.data.samples import Samples, find_samples
from rsmdask.errors import InputError, RsmdaskError
from rsmdask.gallery import changes, decisions, fitting, ids, memory, stored_method, training
from rsmdask.gallery.decisions import Decisions
from rsmdask.gallery.description import described
from rsmdask.gallery.encoder import Encoder
from rsmdask.gallery.enrolment import Enrolment, report_enrolment
from rsmdask.gallery.migration import current
from rsmdask.gallery.snapshot import Contents, Snapshot
from rsmdask.gallery.thresholds import FMR, FPIR
from rsmdask.methods.contract import Method
from rsmdask.methods.registry import load_method
from rsmdask.storage.galleries import GalleryStore, Manifest, Writer
from rsmdask.storage.location import PathLike

if TYPE_CHECKING:
    import xarray as xr

_Result = TypeVar("_Result")

logger = logging.getLogger(__name__)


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

        def distinct(manifest: Manifest) -> list[Any]:
            contents = Contents.of(self.path, manifest)
            palms = np.array(list(dict.fromkeys(contents.palms().tolist())), "S")
            return ids.from_bytes(palms, numbered=contents.numbered).tolist()

        return self.store.read(distinct)

    def __len__(self) -> int:
        return self.store.manifest()["palms"]

    def __contains__(self, palm: object) -> bool:
        wanted = {ids.encoded(palm)}
        return self.store.read(lambda state: bool(Contents.of(self.path, state).present(wanted)))

    def enroll(
        self,
        images: Any,
        palms: Any = None,
        *,
        pattern: str | None = None,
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
        if palms is None and samples.palms is None:
            raise InputError("Nothing says which palms these images show. Give their ids.")
        given = ids.to_bytes(samples.palms if palms is None else palms)
        if palms is not None and ids.is_one(palms):
            given = np.repeat(given, len(samples))
        if len(given) != len(samples):
            raise InputError(f"{len(samples)} images need as many palms, not {len(given)}.")
        with self.store.writing() as writer:
            gallery = self._snapshot(writer.manifest)
            added = changes.add(writer, gallery, samples, given, force=force)
            self._publish(writer, added.manifest if added.samples else None)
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
        with self.store.writing() as writer:
            before = self._snapshot(writer.manifest)
            change, samples = changes.remove(writer, before, wanted)
            after = self._snapshot(current(writer.manifest) | change)
            if samples and (fitted := fitting.fit_without(before, wanted, after)):
                change = self._with_model(writer, change, fitted)
            self._publish(writer, change if samples else None)
        return samples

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
        with self.store.writing() as writer:
            self._publish(writer, self._with_model(writer, {}, fitted))

    def identify(
        self, images: Any, top: int = 5, *, fpir: float = FPIR, exhaustive: bool = False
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

        Returns
        -------
        xarray.Dataset
            ``candidate``, ``score`` and ``votes`` over (probe, rank), and ``accepted``,
            ``threshold`` and ``failure`` over probe. An unusable image has no candidates.
        """
        return self.search(images, top, fpir=fpir, exhaustive=exhaustive).to_dataset()

    def verify(self, palm: Any, images: Any, *, fmr: float = FMR) -> "xr.Dataset":
        """Say whether each probe shows one palm.

        Parameters
        ----------
        palm
            The id that is claimed.
        images
            See `Gallery`.
        fmr
            The share of other palms that may be accepted.

        Returns
        -------
        xarray.Dataset
            ``score``, ``accepted``, ``threshold`` and ``failure`` over probe. The score is the one
            that `identify` gives this palm.
        """
        return self.compare(palm, images, fmr=fmr).to_dataset()

    def search(
        self, images: Any, top: int = 5, *, fpir: float = FPIR, exhaustive: bool = False
    ) -> Decisions:
        """As `identify`, with plain arrays. A short program then need not load xarray."""
        return decisions.identify(self.read, self.find(images), top, fpir, exhaustive)

    def compare(self, palm: Any, images: Any, *, fmr: float = FMR) -> Decisions:
        """As `verify`, with plain arrays."""
        return decisions.verify(self.read, self.find(images), palm, fmr)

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
        form: RoiForm = self.read(lambda gallery: gallery.encoder.form)
        return find_samples(
            images, form, labelled=labelled, pattern=pattern, hand_model=self.hand_model
        )

    def read(self, reader: Callable[[Snapshot], _Result]) -> _Result:
        """Call ``reader`` on the latest snapshot, and again if a writer changes it meanwhile."""
        return self.store.read(lambda manifest: reader(self._snapshot(manifest)))

    def _repr_html_(self) -> str:
        """A table of `describe`, for a notebook."""
        rows = []
        for name, value in self.describe().items():
            if isinstance(value, dict):
                value = ", ".join(f"{key}={each}" for key, each in value.items())
            text = html.escape(f"{value:.3g}" if isinstance(value, float) else str(value))
            rows.append(f"<tr><th>{name}</th><td style='text-align: left'>{text}</td></tr>")
        return f"<table><caption>{html.escape(str(self.path))}</caption>{''.join(rows)}</table>"

    def _snapshot(self, manifest: Manifest) -> Snapshot:
        manifest = current(manifest)
        stored = manifest["intake"]
        if (key := json.dumps(stored, sort_keys=True)) not in self._encoders:
            spec = stored_method.loaded(stored["method"], stored["options"], self.method)
            self._encoders[key] = Encoder.from_json(stored, spec)
        return Snapshot.with_encoder(self.path, manifest, self._encoders[key])

    def _with_model(self, writer: Writer, change: Manifest, fitted: fitting.Fitted) -> Manifest:
        """The change, and the new model with every template's new embedding."""
        change = change | fitted.written(writer)
        refitted = self._snapshot(current(writer.manifest) | change)
        return change | changes.embed_again(writer, refitted)

    def _publish(self, writer: Writer, change: Manifest | None) -> None:
        """Publish the change, if there is one, and then merge small segments."""
        if change:
            writer.publish(current(writer.manifest) | change)
        try:
            if merged := changes.merge(writer, self._snapshot(writer.manifest)):
                writer.publish(current(writer.manifest) | merged)
        except RsmdaskError as error:  # the change itself is safe, so it must not seem to fail
            logger.warning("Small segments were left unmerged. %s", error)
            writer.remove_leftovers()
        memory.tidy()
