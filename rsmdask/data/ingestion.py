"""From the files that people have to a data set store."""

import dataclasses
import json
import math
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rsmdask.checks import whole_number
from rsmdask.data import screening
from rsmdask.data.catalog import Picture, Sample, arrange, evenly_spaced, natural_key
from rsmdask.data.dataset import open_dataset
from rsmdask.data.files import Skipped
from rsmdask.data.loading import Seen, write_run
from rsmdask.data.rois import RoiForm
from rsmdask.data.sources import is_public, read_source
from rsmdask.data.zips import closing_zips
from rsmdask.errors import InputError
from rsmdask.labels import texts
from rsmdask.runtime.execution import parallel_map
from rsmdask.storage.artifacts import check_artifact
from rsmdask.storage.datasets import Labels, check_dataset_path, check_same_labels, draft_dataset
from rsmdask.storage.location import PathLike, in_parallel

if TYPE_CHECKING:
    import xarray as xr

ROI_SIZE = 128

_GUESSED_FROM = 5
_NAMED_FILES = 100
# A task's share of whole hands: short enough that a few large photos keep every core busy.
_TASK_PIXELS, _FEWEST_HANDS, _MOST_HANDS = 4_000_000, 4, 32


def ingest(
    source: PathLike,
    path: PathLike,
    *,
    pattern: str | None = None,
    probes: PathLike | None = None,
    root: PathLike | None = None,
    roi: bool = False,
    roi_size: int = ROI_SIZE,
    hand_model: PathLike | None = None,
    preview: PathLike | None = None,
    keep_whole: bool = False,
    overwrite: bool = False,
) -> "xr.Dataset":
    """Store the images of ``source`` as a data set at ``path``, and open it.

    Parameters
    ----------
    source
        A folder, a zip, a CSV manifest, a ``path label`` list, or a .npz or .mat file.
    path
        A folder or an ``s3://`` URL. Only its owner can read it, unless all can read the source.
    pattern
        How the files are named, such as ``"{band}/{palm}/{session}_{shot}.jpg"``.
        By default the layout is recognised.
    probes
        A second source, with the probes of a fixed split. ``source`` has the samples to enrol.
    root
        The folder where a manifest's relative paths start. By default, the manifest's own.
    roi, roi_size
        Cut square ROIs of this size from whole hands.
    hand_model
        The landmark model, for hands in everyday photos. By default, RSMDASK_HAND_MODEL's.
    preview
        Draw where the ROIs were cut, to this PNG file.
    keep_whole
        Store images that look like whole hands or scenes as they are.
    overwrite
        Replace a different data set at ``path``.

    Returns
    -------
    The data set: ``image`` over (sample, band, row, col), which loads lazily, and its labels.

    Examples
    --------
    >>> import tempfile
    >>> images = np.random.default_rng(0).random((4, 16, 16))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     np.savez(f"{folder}/a.npz", images=images, palms=[7, 7, 9, 9])
    ...     ingest(f"{folder}/a.npz", f"{folder}/a.zarr").palm.values.tolist()
    ['7', '7', '9', '9']
    """
    Ingestion(
        source,
        path,
        pattern=pattern,
        probes=probes,
        root=root,
        roi=roi,
        roi_size=roi_size,
        hand_model=hand_model,
        preview=preview,
        keep_whole=keep_whole,
        overwrite=overwrite,
    ).run()
    return open_dataset(path)


@dataclass
class Ingestion:
    """One run of `ingest`, whose parameters it takes and checks.

    `run` stores the data set without opening it, which spares a command the import of xarray.
    """

    source: PathLike
    path: PathLike
    _: KW_ONLY
    pattern: str | None
    probes: PathLike | None
    root: PathLike | None
    roi: bool
    roi_size: int
    hand_model: PathLike | None
    preview: PathLike | None
    keep_whole: bool
    overwrite: bool

    def __post_init__(self) -> None:
        if self.roi and self.keep_whole:
            raise InputError("--roi and --keep-whole contradict each other. Give one of them.")
        if not self.roi and (self.preview or self.hand_model or self.roi_size != ROI_SIZE):
            raise InputError(
                "--preview, --roi-size and --hand-model are for whole hands. Add --roi."
            )
        self.roi_size = whole_number("--roi-size", self.roi_size, 8, 1024)
        if self.preview is not None:
            if Path(self.preview).suffix.lower() != ".png":
                raise InputError(f"The preview is a PNG file. End {self.preview} with .png.")
            check_artifact(self.preview)
        check_dataset_path(self.path)

    def run(self) -> None:
        """Write the data set, and the preview if one is wanted."""
        roi_size = self.roi_size if self.roi else None
        form = RoiForm((), "", roi_size=roi_size, keep_whole=bool(self.keep_whole))
        form = form.with_hand_model(self.hand_model)
        with closing_zips():
            catalog = read_source(
                self.source, pattern=self.pattern, roi=self.roi, probes=self.probes, root=self.root
            )
            samples, labels = arrange(catalog.entries)
            pictures = [picture for sample in samples for picture in sample if picture]
            attrs = {
                "source": Path(self.source).absolute().name,
                "layout": catalog.layout,
                "skipped": _summary(catalog.skipped),
                **form.attrs,
                **({"hands_hash": _hands_hash(pictures, form)} if self.roi else {}),
            }
            if not self.overwrite:
                check_same_labels(self.path, labels, hands_hash=attrs.get("hands_hash"))
            private = not is_public([self.source, self.probes], pictures)
            form, longest_run = _guessed(form, pictures, len(labels["band"]))
            while actual := self._store(samples, labels, attrs, form, longest_run, private):
                form = actual

    def _store(
        self,
        samples: list[Sample],
        labels: Labels,
        attrs: dict[str, Any],
        form: RoiForm,
        longest_run: int,
        private: bool,
    ) -> RoiForm | None:
        """Publish the images in ``form``, unless another suits them better: then give that one."""
        shape = (len(samples), len(labels["band"]), form.shape[0], form.shape[1])
        with draft_dataset(
            self.path,
            shape,
            form.dtype,
            overwrite=self.overwrite,
            private=private,
            longest_run=longest_run,
        ) as draft:
            runs = draft.images.runs
            calls = [(draft.images, form, run, samples[run.start : run.stop]) for run in runs]
            stage = "cut-ROIs" if self.roi else "decode-images"
            results = parallel_map(stage, write_run, *zip(*calls, strict=True))
            draft.record(result.checksums for result in results)
            seen = [row for result in results for row in result.seen]

            usable = [image for row in seen for image in row if not image.failure]
            if usable and (actual := _fitted(form, usable)) != form:
                return actual
            if form.dtype == "uint16":
                screening.check_one_scale(seen, labels)
            failures = np.array([[image.failure for image in row] for row in seen], object)
            if self.preview is not None:
                from rsmdask.data.preview import draw_preview

                draw_preview(samples, failures, form, self.preview, private)
            duplicates = screening.find_duplicates(seen, labels)
            labels = labels | {"failure": texts(failures + duplicates)}
            screening.check_some_usable(labels)
            screening.check_mostly_rois(np.concatenate([r.not_rois for r in results]), labels)
            quality = np.concatenate([result.quality for result in results])
            labels["quality"] = np.where(labels["failure"] == "", quality, np.nan)
            draft.erase(duplicates != "")
            resized = sum(image.shape != form.shape for image in usable)
            draft.publish(labels, attrs | {"resized": resized})
        return None


def _guessed(form: RoiForm, pictures: list[Picture], bands: int) -> tuple[RoiForm, int]:
    """From a few images, guess the data set's form and how many samples a task should take.

    The guess spares a pass over every file's header, and `Ingestion.run` starts again if it was
    wrong. A missing or needless --roi is noticed here, before the long work.
    """
    some = evenly_spaced(pictures, _GUESSED_FROM)
    images = [picture.load(form.photo_side) for picture in some]
    screening.check_kind_of_images(images, [picture.name for picture in some], form)
    form = _fitted(form, images)
    if not form.roi_size:
        return form, len(pictures)
    fitting = _TASK_PIXELS // (math.prod(form.shape) * bands)
    longest_run = min(max(fitting, _FEWEST_HANDS), _MOST_HANDS)
    return dataclasses.replace(form, shape=(form.roi_size, form.roi_size)), longest_run


def _fitted(form: RoiForm, images: Sequence[np.ndarray | Seen]) -> RoiForm:
    """The form with these images' most frequent size, and their deepest type."""
    shapes = Counter(image.shape[:2] for image in images)
    dtypes = {image.dtype for image in images}
    if len({dtype.kind for dtype in dtypes}) > 1:
        raise InputError(
            "Some images hold floating-point pixels and others whole numbers, so their scales "
            "cannot be compared. Save them all in one way."
        )
    commonest = max(shapes, key=lambda shape: (shapes[shape], shape))
    return dataclasses.replace(form, shape=commonest, dtype=np.result_type(*dtypes).name)


def _hands_hash(pictures: list[Picture], form: RoiForm) -> int:
    """A checksum of what decides the ROIs, which tells two runs apart before either cuts."""
    checksums = in_parallel(lambda picture: picture.checksum(), pictures)
    return zlib.crc32(json.dumps([checksums, form.roi_size, bool(form.hand_model)]).encode())


def _summary(skipped: Skipped) -> str:
    """The skipped files as JSON: for each reason, a count and the first names."""
    groups = [
        {"reason": why, "count": len(names), "files": sorted(names, key=natural_key)[:_NAMED_FILES]}
        for why, names in sorted(skipped.items())
    ]
    return json.dumps(groups)
