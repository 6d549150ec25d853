"""The images that each cell of one data set learns from, enrols and probes with."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from dask.base import tokenize

from rsmdask.data.bands import band_names_of
from rsmdask.errors import InputError
from rsmdask.evaluation.study import protocols
from rsmdask.evaluation.study.axes import ALL, Axes, train_values
from rsmdask.evaluation.study.images import BandImages, Selection, images_of
from rsmdask.evaluation.study.protocols import ALL_PAIRS, Split
from rsmdask.hashing import digest
from rsmdask.imaging.perturbations import Perturbation
from rsmdask.labels import renumbered
from rsmdask.methods.contract import Draw
from rsmdask.methods.spec import MethodSpec

logger = logging.getLogger(__name__)

Position = dict[str, Any]  # an index along each of some axes


@dataclass(frozen=True, eq=False)
class BandSplit:
    """A split of one band. Under all-pairs, its gallery is empty."""

    training: Selection
    gallery: Selection
    probes: Selection
    seed: int

    @cached_property
    def training_palms(self) -> np.ndarray:
        return renumbered(self.training.palms)

    @cached_property
    def enrolled_palms(self) -> np.ndarray:
        """The data set's number for each palm of the gallery, whose own numbers count from 0."""
        return np.unique(self.gallery.palms)

    @cached_property
    def gallery_palms(self) -> np.ndarray:
        return np.searchsorted(self.enrolled_palms, self.gallery.palms)

    @cached_property
    def truth(self) -> np.ndarray:
        return np.searchsorted(self.enrolled_palms, self.probes.palms)

    @cached_property
    def content(self) -> str:
        """A hash of the selected samples and their labels."""
        return digest(
            (self.training.content, self.training_palms),
            (self.gallery.content, self.gallery_palms),
            (self.probes.content, self.truth),
        )

    def read_by(self, spec: MethodSpec) -> "BandSplit":
        """As `BandImages.read_by`. What a method does not learn from need not be in its file."""
        if spec.reads_images:
            return self
        training = self.training.read_by(spec) if spec.learns else self.training
        return BandSplit(training, self.gallery.read_by(spec), self.probes.read_by(spec), self.seed)

    @property
    def selections(self) -> tuple[Selection, Selection, Selection]:
        return self.training, self.gallery, self.probes

    @property
    def has_fit_on(self) -> bool:
        return self.training.images is not self.gallery.images


class PlacedSplit(NamedTuple):
    """A split at its place in the result, with a `BandSplit` for each band that is fused."""

    position: Position
    split: Split
    bands: tuple[BandSplit, ...]


@dataclass(frozen=True)
class SplitOptions:
    """The arguments of `sweep` and `evaluate` that choose samples, checked."""

    protocol: str | None
    train: Any
    repeats: int
    seed: int
    drop_short: bool
    band: list[str] | None
    probe_band: list[str] | None
    fuse: bool
    fit_on: xr.Dataset | dict[str, xr.Dataset] | None
    perturbation: dict[str, Any]  # the probe_* options that have one value
    perturbation_axes: Axes


class DatasetSplits:
    """One data set under a study's options. Making it reads no image."""

    def __init__(self, name: str, dataset: xr.Dataset, options: SplitOptions) -> None:
        self.name, self.dataset, self._options = name, dataset, options
        enrolled = options.band or band_names_of(dataset)
        found = images_of(dataset, [*enrolled, *(options.probe_band or ())], name)
        self.images = {images.band.name: images for images in found}
        self.labels = found[0].labels
        self.protocol = options.protocol or ("first" if self.labels.splits is None else "given")
        default_train = ALL if self.protocol in ("given", ALL_PAIRS) else 2
        train = train_values(default_train if options.train is None else options.train)
        self._check(enrolled, train)

        self._groups = [enrolled] if options.fuse else [[band] for band in enrolled]
        self.axes: Axes = {"band": ["+".join(group) for group in self._groups]}
        if options.probe_band:
            self.axes["probe_band"] = options.probe_band
        if isinstance(options.fit_on, dict):
            self.axes["fit_on"] = list(options.fit_on)
        self.axes["train"] = train

    @cached_property
    def splits(self) -> list[PlacedSplit]:
        """Every split, for each repeat and change to the probes. Equal ones are one object."""
        options, placed = self._options, []
        for position, _ in positions(self.axes):
            distinct = options.repeats if self.protocol in protocols.DRAWN_PER_REPEAT else 1
            plain = [self._split(position, Draw(options.seed, draw)) for draw in range(distinct)]
            for place, changes in positions(options.perturbation_axes):
                change = Perturbation.from_options(**options.perturbation, **changes)
                changed = [(split, self._changed(bands, change)) for split, bands in plain]
                placed += [
                    PlacedSplit(position | place | {"repeat": repeat}, *changed[repeat % distinct])
                    for repeat in range(options.repeats)
                ]
        return placed

    @cached_property
    def band_splits(self) -> list[BandSplit]:
        return list(dict.fromkeys(split for placed in self.splits for split in placed.bands))

    @cached_property
    def fit_on_images(self) -> list[BandImages]:
        return list(dict.fromkeys(s.training.images for s in self.band_splits if s.has_fit_on))

    def failures(self) -> xr.Variable:
        """The samples that lack an image in some band of the cell."""
        axes: Axes = {dim: self.axes[dim] for dim in ("band", "probe_band") if dim in self.axes}
        counts = [len(self.labels.palms) - len(self._usable(at)) for at, _ in positions(axes)]
        return xr.Variable(list(axes), np.reshape(counts, list(map(len, axes.values()))))

    @cached_property
    def dropped_palms(self) -> list[Any]:
        """The palms that some split lacks, since too few of their samples are usable."""
        dropped = np.unique(np.concatenate([one.split.dropped_palms for one in self.splits]))
        if names := self.labels.names[dropped].tolist():
            more = f" and {len(names) - 10} more" if len(names) > 10 else ""
            listed = ", ".join(map(repr, names[:10]))
            logger.warning(f"Palms left out, with too few usable samples: {listed}{more}.")
        return names

    def _check(self, enrolled: list[str], train: list[int | str]) -> None:
        options = self._options
        if options.fuse and len(enrolled) < 2:
            raise InputError(f"Fusing needs several bands, and there is only {enrolled[0]}.")
        if options.fuse and options.probe_band:
            raise InputError("Fusing probes with every band. Leave out probe_band or fuse.")
        if options.fit_on is not None and self.protocol == "unseen":
            raise InputError("With fit_on every palm is unseen already. Use another protocol.")
        if self.protocol == ALL_PAIRS:
            of_probes = [*options.perturbation, *options.perturbation_axes]
            of_probes += ["probe_band"] * bool(options.probe_band) + ["train"] * (train != [ALL])
            if of_probes:
                raise InputError(
                    f"The protocol 'all-pairs' has no gallery and no probes, so {of_probes[0]} "
                    "does not apply. Use another protocol."
                )

    def _bands(self, position: Position) -> list[tuple[BandImages, BandImages]]:
        """The images to enrol and those to probe with, of each band that is fused."""
        probe_bands = self._options.probe_band
        probed = probe_bands[position["probe_band"]] if probe_bands else None
        group = self._groups[position["band"]]
        return [(self.images[band], self.images[probed or band]) for band in group]

    def _usable(self, position: Position) -> np.ndarray:
        return reduce(np.intersect1d, (i.usable for pair in self._bands(position) for i in pair))

    def _split(self, position: Position, draw: Draw) -> tuple[Split, tuple[BandSplit, ...]]:
        if not len(usable := self._usable(position)):
            raise InputError("No sample has an image in every band. Choose fewer with --band.")
        bands, others = self._bands(position), self._fit_on[position.get("fit_on", 0)]
        if self.protocol == ALL_PAIRS:
            split = protocols.split_pairs(self.labels, usable, has_fit_on=bool(others))
        else:
            split = protocols.split(
                self.labels,
                usable,
                self.protocol,
                self.axes["train"][position["train"]],
                draw,
                drop_short=self._options.drop_short,
                attempted=_attempted([images for pair in bands for images in pair]),
            )
        return split, tuple(
            BandSplit(
                _matching_band(others, enrolled) if others else Selection(enrolled, split.training),
                Selection(enrolled, split.gallery),
                Selection(probed, split.probes),
                draw.seed,
            )
            for enrolled, probed in bands
        )

    @cached_property
    def _fit_on(self) -> list[list[BandImages]]:
        """The bands of each data set to learn from. None where it is this one, in a full matrix."""
        fit_on = self._options.fit_on
        if not isinstance(fit_on, dict):
            return [[] if fit_on is None else images_of(fit_on)]
        return [
            [] if self._is_this(name, other) else images_of(other, name=name)
            for name, other in fit_on.items()
        ]

    def _is_this(self, name: str, other: xr.Dataset) -> bool:
        """A namesake is this data set only if it has the same content, as when opened twice."""
        is_same = other is self.dataset
        return is_same or (name == self.name and tokenize(other) == tokenize(self.dataset))

    def _changed(self, bands: tuple[BandSplit, ...], change: Perturbation) -> tuple[BandSplit, ...]:
        if not change:
            return bands
        return tuple(
            replace(split, probes=replace(split.probes, perturbation=change, seed=split.seed))
            for split in bands
        )


def positions(axes: Axes) -> Iterator[tuple[Position, dict[str, Any]]]:
    """Each point of a grid, as its indices and as its values.

    >>> list(positions({"shift": [0, 2]}))
    [({'shift': 0}, {'shift': 0}), ({'shift': 1}, {'shift': 2})]
    """
    for point in product(*map(enumerate, axes.values())):
        yield (
            {name: index for name, (index, _) in zip(axes, point, strict=True)},
            {name: value for name, (_, value) in zip(axes, point, strict=True)},
        )


def _attempted(bands: Sequence[BandImages]) -> np.ndarray | None:
    """All samples but for repeated files, or None if no sample failed."""
    if all(len(images.usable) == len(images.band.failures) for images in bands):
        return None
    reasons = zip(*(images.band.failures for images in bands), strict=True)
    return np.flatnonzero([not any(r.startswith("duplicate of") for r in each) for each in reasons])


def _matching_band(others: list[BandImages], images: BandImages) -> Selection:
    """All samples of another data set's band of the same name, or of its only one."""
    name = images.band.name
    for other in others:
        if len(others) == 1 or other.band.name == name:
            return Selection(other, other.usable)
    offered = ", ".join(other.band.name for other in others)
    raise InputError(f"fit_on has no band {name}, only {offered}.")
