"""From the files that people have to a data set store."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xarray as xr

from rsmdask.data import hands
from rsmdask.data.catalog import Sample, arrange, natural_key, spread
from rsmdask.data.dataset import open_dataset
from rsmdask.data.decoding import FAINTEST_DEEP_PEAK
from rsmdask.data.files import Skipped, close_archive
from rsmdask.data.loading import Loader, Run, Seen
from rsmdask.data.sources import read_source
from rsmdask.errors import InputError
from rsmdask.runtime.execution import parallel_map
from rsmdask.storage.artifacts import check_artifact, write_artifact
from rsmdask.storage.datasets import check_dataset_path, draft_dataset
from rsmdask.storage.location import PathLike

ROI_SIZES = range(8, 1025)

_PROBED_IMAGES = 5
_PREVIEWED_SAMPLES = 120
_NAMED_FILES = 100
# Few enough that a small set of hands, or a large one in many bands, makes many short tasks.
_HANDS_PER_TASK = 32


class _Form(NamedTuple):
    """The size and the type that a data set's images share."""

    shape: tuple[int, ...]
    dtype: np.dtype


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
) -> xr.Dataset:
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
    _check_options(roi, roi_size, preview, keep_whole)
    check_dataset_path(path)
    try:
        catalog = read_source(source, pattern=pattern, roi=roi)
        samples, labels = arrange(catalog.entries)
        labels.attrs = {
            "source": Path(source).absolute().name,
            "layout": catalog.layout,
            "skipped": _summary(catalog.skipped),
            "roi": bool(roi),
        } | ({"roi_size": int(roi_size)} if roi else {})
        size = int(roi_size) if roi else None
        form: _Form | None = _probe(samples, size, keep_whole)
        while form:
            form = _store(samples, labels, form, path, size, preview, keep_whole, overwrite)
    finally:
        close_archive()
    return open_dataset(path)


def _check_options(roi: bool, roi_size: int, preview: PathLike | None, keep_whole: bool) -> None:
    if roi and keep_whole:
        raise InputError("--roi and --keep-whole contradict each other. Give one of them.")
    if not roi and (preview is not None or roi_size != 128):
        raise InputError("--preview and --roi-size are for whole hands. Add --roi.")
    if roi_size not in ROI_SIZES:
        raise InputError(
            f"--roi-size is {roi_size}. Give {ROI_SIZES[0]} to {ROI_SIZES[-1]} pixels."
        )
    if preview is not None:
        if Path(preview).suffix.lower() != ".png":
            raise InputError(f"The preview is a PNG file. End its name, {preview}, with .png.")
        check_artifact(preview)


def _probe(samples: list[Sample], roi_size: int | None, keep_whole: bool) -> _Form:
    """Guess the form from a few images, and notice a wrong --roi before the long work."""
    pictures = spread([picture for row in samples for picture in row if picture], _PROBED_IMAGES)
    forms, whole, cut = [], [], []
    for picture in pictures:
        image = picture.load()
        forms.append(_Form((roi_size, roi_size) if roi_size else image.shape, image.dtype))
        if not (roi_size or keep_whole) and hands.is_whole_hand(image):
            whole.append(picture.name)
        if roi_size and hands.is_cut_already(image):
            cut.append(picture.name)
    if len(cut) == len(pictures):
        raise InputError(f"{cut[0]} looks like an ROI, not a whole hand, so leave out --roi.")
    if 2 * len(whole) >= len(pictures):
        hands.refuse_whole_hand(whole[0])
    return _common_form(forms)


def _common_form(forms: Sequence[_Form | Seen]) -> _Form:
    """The most frequent size, and the deepest type."""
    shapes = Counter(form.shape for form in forms)
    dtypes = {form.dtype for form in forms}
    if len({dtype.kind for dtype in dtypes}) > 1:
        raise InputError(
            "Some images hold floating-point pixels and others whole numbers, so their scales "
            "cannot be compared. Save them all in one way."
        )
    return _Form(max(shapes, key=lambda shape: (shapes[shape], shape)), np.result_type(*dtypes))


def _store(
    samples: list[Sample],
    labels: xr.Dataset,
    form: _Form,
    path: PathLike,
    roi_size: int | None,
    preview: PathLike | None,
    keep_whole: bool,
    overwrite: bool,
) -> _Form | None:
    """Publish the data set in ``form``; or, if the images call for another form, give that one.

    Guessing the form spares every source a pass over its files' headers.
    """
    shape = (len(samples), labels.sizes["band"], form.shape[0], form.shape[1])
    most = _HANDS_PER_TASK if roi_size else None
    with draft_dataset(path, shape, form.dtype, overwrite=overwrite, chunk_samples=most) as draft:
        loader = Loader(draft.images, roi_size, keep_whole)
        runs = [
            Run(indices, samples[indices.start : indices.stop]) for indices in draft.images.ranges
        ]
        results = parallel_map("cut-rois" if roi_size else "decode-images", loader, runs)
        checksums = {name: value for written, _ in results for name, value in written.items()}
        seen = [row for _, rows in results for row in rows]

        usable = [image for row in seen for image in row if not image.failure]
        if usable and (actual := _common_form(usable)) != form:
            return actual
        _check_one_scale(seen, labels)
        if preview is not None:
            _draw_preview(samples, seen, preview)
        duplicates = _duplicates(seen, labels)
        failures = [
            [duplicates.get((sample, band), image.failure) for band, image in enumerate(row)]
            for sample, row in enumerate(seen)
        ]
        _check_some_usable(failures, labels)
        checksums |= draft.images.erase(duplicates, checksums)
        labels = labels.assign_coords(failure=(("sample", "band"), np.array(failures)))
        resized = sum(image.shape != form.shape for image in usable)
        draft.publish(labels.assign_attrs(resized=resized), checksums)
    return None


def _check_one_scale(seen: list[list[Seen]], labels: xr.Dataset) -> None:
    """8 bits are stretched to 16, which suits only 16-bit images that use their whole range."""
    peaks = np.array([[image.peak for image in row] for row in seen])
    is_deep = np.array([[image.dtype == np.uint16 for image in row] for row in seen])
    for band, files in enumerate(labels["file"].values.T):
        deep, shallow = (np.where(some, peaks, 0)[:, band] for some in (is_deep, ~is_deep))
        if shallow.any() and 0 < deep.max() < FAINTEST_DEEP_PEAK:
            raise InputError(
                f"{files[shallow.argmax()]} has 8 bits, and {files[deep.argmax()]} has 16 but no "
                f"pixel above {deep.max()}, so their scales differ. Save them all in one way."
            )


def _duplicates(seen: list[list[Seen]], labels: xr.Dataset) -> dict[tuple[int, int], str]:
    """Failures, by (sample, band), for equal images, which would leak from gallery to probes.

    The first copy stays, unless the copies disagree about the palm.
    """
    copies = defaultdict(list)
    for sample, row in enumerate(seen):
        for band, image in enumerate(row):
            if not image.failure:
                copies[band, image.digest].append(sample)
    palms, files = labels["palm"].values, labels["file"].values
    failures = {}
    for (band, _), (first, *others) in copies.items():
        for sample in others:
            failures[sample, band] = f"duplicate of {files[first, band]}"
            if palms[sample] != palms[first]:
                failures[first, band] = f"duplicate of {files[sample, band]}, of another palm"
    return failures


def _check_some_usable(failures: list[list[str]], labels: xr.Dataset) -> None:
    if all(map(all, failures)):
        band = int(np.argmax(labels["file"].values[0] != ""))
        name, failure = labels["file"].values[0, band], failures[0][band]
        no_roi = failure.startswith(hands.NO_ROI)
        cure = "If these are ROIs already, leave out --roi." if no_roi else "Check the source."
        raise InputError(f"No image is usable ({name}: {failure}). {cure}")


def _draw_preview(samples: list[Sample], seen: list[list[Seen]], preview: PathLike) -> None:
    from rsmdask.imaging.preview import contact_sheet

    failed: list[Sample] = []
    cut: list[Sample] = []
    for sample, row in zip(samples, seen, strict=True):
        (failed if all(image.failure for image in row) else cut).append(sample)
    shown = spread(failed, max(_PREVIEWED_SAMPLES // 2, _PREVIEWED_SAMPLES - len(cut)))
    shown += spread(cut, _PREVIEWED_SAMPLES - len(shown))
    batches = [shown[start : start + 12] for start in range(0, len(shown), 12)]
    tiles = parallel_map("draw-preview", hands.preview_tiles, batches)
    write_artifact(preview, contact_sheet([tile for batch in tiles for tile in batch]))


def _summary(skipped: Skipped) -> str:
    return json.dumps(
        [
            {
                "reason": reason,
                "count": len(names),
                "files": sorted(names, key=natural_key)[:_NAMED_FILES],
            }
            for reason, names in sorted(skipped.items())
        ]
    )
