"""Data that is not what it passes for: copied probes, and palms that a method has seen."""

import logging
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from rsmdask.batches import batches
from rsmdask.errors import InputError
from rsmdask.evaluation.study.images import BandImages, Selection
from rsmdask.evaluation.study.splits import BandSplit

_SAME_IMAGE = 0.9995  # the correlation of two thumbnails' detail; rounding to 8 bits stays above
_CHANCE = 1e-6  # of refusing two data sets that share no palm
_TRAITS = 6  # namesakes may be so much likelier to look alike: odd numbers are often left hands
_MOST_PALMS = 4000  # of each data set, among which look-alikes are counted

logger = logging.getLogger(__name__)


def copied_probes(splits: Sequence[BandSplit]) -> int:
    """How many probes are, pixel for pixel, an enrolled image; or another probe, in all pairs."""
    copies = 0
    for split in splits:
        probes, gallery = (_numbers(s.images, s.samples) for s in (split.probes, split.gallery))
        found = np.isin(probes, gallery).sum() if len(gallery) else len(probes) - len(set(probes))
        copies = max(copies, int(found))
    if copies:
        logger.warning(f"{copies} probes are copies of enrolled images, which flatters accuracy.")
    return copies


def check_inputs_differ(bands: Sequence[BandImages]) -> None:
    """Refuse a file whose rows would stand for the images of two bands or data sets at once."""
    for one, other in combinations(bands, 2):
        for key in one.inputs.keys() & other.inputs.keys():
            rows = [_numbers(images.inputs[key], images.usable) for images in (one, other)]
            _, ours, theirs = np.intersect1d(rows[0], rows[1], return_indices=True)
            differ = _numbers(one, one.usable[ours]) != _numbers(other, other.usable[theirs])
            if differ.sum() > min(len(one.usable), len(other.usable)) / 2:
                both = " and ".join(f"{i.dataset_name} {i.band.name}".strip() for i in (one, other))
                raise InputError(
                    f"One file gives the same rows to {both}. Choose one band, give each its own "
                    "file, as in file={dataset}-{band}.npy, or name the rows by their files."
                )


def _numbers(images: BandImages, samples: np.ndarray) -> np.ndarray:
    """One for each sample, equal where their pixels are."""
    return images.digests[samples].view(np.uint64)[:, 0]


def check_fit_on(splits: Sequence[BandSplit]) -> int:
    """Refuse a fit_on that holds probes, or other samples of the evaluated palms.

    It may hold enrolled images, from which every protocol learns. Gives the palms that it so sees.
    """
    distinct = {
        tuple((some.images, some.samples.tobytes()) for some in split.selections): split
        for split in splits
    }
    return max(map(_seen_palms, distinct.values()), default=0)


def _seen_palms(split: BandSplit) -> int:
    theirs, gallery, probes = map(_detail, split.selections)
    if copies := np.count_nonzero(_are_among(probes, theirs)):
        raise InputError(f"fit_on holds {copies} of the probes. Fit on other images.")
    is_other = ~_are_among(theirs, gallery)
    names = split.probes.images.labels.names.astype(str)
    their_names = split.training.images.labels.names.astype(str)[split.training.palms]
    our_names = names[np.r_[split.gallery.palms, split.probes.palms]]
    ours = np.concatenate([gallery, probes])
    shared = _shared_palm(ours, our_names, theirs[is_other], their_names[is_other])
    stores = {some.images.dataset.encoding.get("source") for some in split.selections}
    if len(stores) == 1 and None not in stores:  # two parts of one store, whose names are certain
        shared = next(
            ((name, name) for name in np.intersect1d(our_names, their_names[is_other])), None
        )
    if shared:
        raise InputError(
            f"fit_on holds other samples of the palms that are evaluated, which would pass for "
            f"unseen: its {shared[1]} is {shared[0]} here. Fit on other palms."
        )
    return len(np.unique(split.gallery.palms[_are_among(gallery, theirs)]))


def _detail(selection: Selection) -> np.ndarray:
    """Unit vectors of each thumbnail's lines, whatever its pixels' type, scale and lighting."""
    from scipy.ndimage import gaussian_filter  # slow to load, and only fit_on needs it

    thumbnails = selection.images.thumbnails[selection.samples]
    lines = thumbnails - gaussian_filter(thumbnails, 1.5, axes=(1, 2))
    return _unit(lines.reshape(len(lines), np.prod(lines.shape[1:])))


def _unit(vectors: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.divide(vectors, lengths, out=np.zeros_like(vectors), where=lengths > 0)


def _are_among(images: np.ndarray, others: np.ndarray) -> np.ndarray:
    """(image,) whether each is the same picture as one of the others."""
    from scipy.spatial import KDTree

    is_same = np.zeros(len(images), bool)
    if len(images) and len(others):
        sketch = np.random.default_rng(0).normal(size=(images.shape[1], 10)).astype(images.dtype)
        nearest = KDTree(others @ sketch).query(images @ sketch, distance_upper_bound=0.3)[1]
        near = np.flatnonzero(nearest < len(others))
        for some in (near[batch] for batch in batches(len(near), 4096)):
            is_same[some] = np.vecdot(images[some], others[nearest[some]]) > _SAME_IMAGE
    return is_same


def _shared_palm(
    ours: np.ndarray, our_names: np.ndarray, theirs: np.ndarray, their_names: np.ndarray
) -> tuple[str, str] | None:
    """Our name and theirs for a palm that both sets of images show, if that is beyond doubt.

    Names alone prove nothing, since most data sets number their palms from 1.
    """
    if not len(theirs):
        return None
    common = np.intersect1d(our_names, their_names)
    (ours, our_names), (theirs, their_names) = (
        _palm_means(*side, common) for side in ((ours, our_names), (theirs, their_names))
    )
    centre = (ours.mean(axis=0) + theirs.mean(axis=0)) / 2
    ours, theirs = _unit(ours - centre), _unit(theirs - centre)
    across, is_namesake = ours @ theirs.T, our_names[:, None] == their_names
    if _namesakes_are_alike(across[is_namesake], across[~is_namesake]):
        across = np.where(is_namesake, across, -np.inf)
    elif not _some_are_too_alike(across, ours, theirs):
        return None
    one, other = np.unravel_index(across.argmax(), across.shape)
    return our_names[one], their_names[other]


def _palm_means(
    images: np.ndarray, names: np.ndarray, common: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    distinct, palms = np.unique(names, return_inverse=True)
    order = np.argsort(palms, kind="stable")
    sums = np.add.reduceat(images[order], np.searchsorted(palms[order], range(len(distinct))))
    kept = np.argsort(~np.isin(distinct, common), kind="stable")[:_MOST_PALMS]
    return _unit(sums[kept]), distinct[kept]


def _namesakes_are_alike(namesakes: np.ndarray, others: np.ndarray) -> bool:
    """Whether more of them reach some rank among the other pairs than chance explains."""
    from scipy.special import bdtrc

    count = len(namesakes)
    above = len(others) - np.searchsorted(np.sort(others), np.sort(namesakes)[::-1])
    shares = np.minimum(1, _TRAITS * (above + 1) / (len(others) + 1))
    chances = bdtrc(np.arange(count), count, shares)
    return bool(chances.min(initial=1) * max(count, 1) < _CHANCE)


def _some_are_too_alike(across: np.ndarray, ours: np.ndarray, theirs: np.ndarray) -> bool:
    """Whether many palms have a match that no two palms of one data set come near.

    In two halves of one population, the most alike pair is as likely within a half as across.
    """
    within = max(np.triu(side @ side.T, 1).max() for side in (ours, theirs))
    matched = min(np.count_nonzero(across.max(axis=axis) > within) for axis in (0, 1))
    return bool(0.5**matched < _CHANCE)
