"""From the files that people have to a data set store."""

import json
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rsmdask.checks import whole_number
from rsmdask.data import hands
from rsmdask.data.catalog import Sample, arrange, evenly_spaced, natural_key
from rsmdask.data.dataset import open_dataset
from rsmdask.data.files import Skipped, closing_zips
from rsmdask.data.loading import Loader, Seen
from rsmdask.data.screening import check_one_scale, check_some_usable, find_duplicates
from rsmdask.data.sources import read_source
from rsmdask.errors import InputError
from rsmdask.labels import texts
from rsmdask.runtime.execution import parallel_map
from rsmdask.storage.artifacts import check_artifact
from rsmdask.storage.datasets import Labels, check_dataset_path, draft_dataset
from rsmdask.storage.location import PathLike

if TYPE_CHECKING:
    import xarray as xr

_GUESSED_FROM = 5
_NAMED_FILES = 100
# A task's share of whole hands: short enough that a few large photos keep every core busy.
_TASK_PIXELS, _FEWEST_HANDS, _MOST_HANDS = 4_000_000, 4, 32


def ingest(
    source: PathLike,
    path: PathLike,
    *,
    pattern: str | None = None,
    roi: bool = False,
    roi_size: int = 128,
    preview: PathLike | None = None,
    keep_whole: bool = False,
    overwrite: bool = False,
) -> "xr.Dataset":
    """Store the images of ``source`` as a data set at ``path``, and open it.

    Parameters
    ----------
    source
        A folder, a zip, a CSV manifest, a ``path label`` list, or a .npz or .mat file.
    pattern
        How the files are named, such as ``"{band}/{palm}/{session}_{shot}.jpg"``.
        By default the layout is recognised.
    roi, roi_size, preview
        Cut square ROIs of this size from whole hands, and draw a contact sheet to this PNG file.
    keep_whole
        Store images that look like whole hands as they are.
    overwrite
        Replace a different data set at ``path``.
    """
    Ingestion(source, path, pattern, roi, roi_size, preview, keep_whole, overwrite).run()
    return open_dataset(path)


class _Form(NamedTuple):
    """The size and the type that a data set's images share."""

    shape: tuple[int, ...]
    dtype: np.dtype


@dataclass
class Ingestion:
    """One run of `ingest`. The command uses it directly, which spares it importing xarray."""

    source: PathLike
    path: PathLike
    pattern: str | None
    roi: bool
    roi_size: int
    preview: PathLike | None
    keep_whole: bool
    overwrite: bool

    def __post_init__(self) -> None:
        if self.roi and self.keep_whole:
            raise InputError("--roi and --keep-whole contradict each other. Give one of them.")
        if not self.roi and (self.preview is not None or self.roi_size != 128):
            raise InputError("--preview and --roi-size are for whole hands. Add --roi.")
        self.roi_size = whole_number("--roi-size", self.roi_size, 8, 1024)
        if self.preview is not None:
            if Path(self.preview).suffix.lower() != ".png":
                raise InputError(f"The preview is a PNG file. End {self.preview} with .png.")
            check_artifact(self.preview)
        check_dataset_path(self.path)

    def run(self) -> None:
        with closing_zips():
            catalog = read_source(self.source, pattern=self.pattern, roi=self.roi)
            samples, labels = arrange(catalog.entries)
            attrs = {
                "source": Path(self.source).absolute().name,
                "layout": catalog.layout,
                "skipped": _summary(catalog.skipped),
                "roi": bool(self.roi),
            } | ({"roi_size": self.roi_size} if self.roi else {})
            form, longest_run = self._guess_form(samples)
            while (actual := self._store(samples, labels, attrs, form, longest_run)) != form:
                form = actual

    def _guess_form(self, samples: list[Sample]) -> tuple[_Form, int]:
        """From a few images, guess the data set's form and how many samples a task should take.

        The guess spares a pass over every file's header, and `run` starts again if it was wrong. A
        missing or needless --roi is noticed here, before the long work.
        """
        pictures = evenly_spaced(
            [picture for row in samples for picture in row if picture], _GUESSED_FROM
        )
        images = [picture.load() for picture in pictures]
        if not self.roi:
            whole = [not self.keep_whole and hands.is_whole_hand(image) for image in images]
            if 2 * sum(whole) >= len(whole):
                hands.refuse_whole_hand(pictures[whole.index(True)].name)
            return _common_form(images), len(samples)
        if all(map(hands.is_cut_already, images)):
            raise InputError(
                f"{pictures[0].name} looks like an ROI, not a whole hand, so leave out --roi."
            )
        form = _common_form(images)
        fitting = _TASK_PIXELS // (math.prod(form.shape) * len(samples[0]))
        longest_run = min(max(fitting, _FEWEST_HANDS), _MOST_HANDS)
        return _Form((self.roi_size, self.roi_size), form.dtype), longest_run

    def _store(
        self,
        samples: list[Sample],
        labels: Labels,
        attrs: dict[str, Any],
        form: _Form,
        longest_run: int,
    ) -> _Form:
        """Write the images in ``form``, and give the form that suits them best.

        The data set is published only if the two are the same.
        """
        shape = (len(samples), len(labels["band"]), form.shape[0], form.shape[1])
        with draft_dataset(
            self.path, shape, form.dtype, overwrite=self.overwrite, longest_run=longest_run
        ) as draft:
            loader = Loader(draft.images, self.roi, self.keep_whole)
            shares = [samples[run.start : run.stop] for run in draft.images.runs]
            stage = "cut-ROIs" if self.roi else "decode-images"
            results = parallel_map(stage, loader, draft.images.runs, shares)
            draft.record(written for written, _ in results)
            seen = [row for _, rows in results for row in rows]

            usable = [image for row in seen for image in row if not image.failure]
            if usable and (actual := _common_form(usable)) != form:
                return actual
            if form.dtype == np.uint16:
                check_one_scale(seen, labels)
            failures = np.array([[image.failure for image in row] for row in seen])
            if self.preview is not None:
                from rsmdask.data.preview import draw_preview

                draw_preview(samples, (failures != "").all(axis=1), self.preview)
            duplicates = find_duplicates(seen, labels)
            labels = labels | {"failure": texts(failures.astype(object) + duplicates)}
            check_some_usable(labels)
            draft.erase(duplicates != "")
            resized = sum(image.shape != form.shape for image in usable)
            draft.publish(labels, attrs | {"resized": resized})
        return form


def _common_form(images: Sequence[np.ndarray | Seen]) -> _Form:
    """The most frequent size, and the deepest type."""
    shapes = Counter(image.shape for image in images)
    dtypes = {image.dtype for image in images}
    if len({dtype.kind for dtype in dtypes}) > 1:
        raise InputError(
            "Some images hold floating-point pixels and others whole numbers, so their scales "
            "cannot be compared. Save them all in one way."
        )
    return _Form(max(shapes, key=lambda shape: (shapes[shape], shape)), np.result_type(*dtypes))


def _summary(skipped: Skipped) -> str:
    """The skipped files as JSON: for each reason, a count and the first names."""
    groups = [
        {"reason": why, "count": len(names), "files": sorted(names, key=natural_key)[:_NAMED_FILES]}
        for why, names in sorted(skipped.items())
    ]
    return json.dumps(groups)
