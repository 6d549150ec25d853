"""Which samples are learned from, enrolled and used as probes."""

from dataclasses import dataclass, field, replace

import numpy as np

from rsmdask.errors import InputError
from rsmdask.evaluation.study.axes import ALL
from rsmdask.labels import place_in_palm, renumbered
from rsmdask.methods.contract import Draw

ALL_PAIRS = "all-pairs"
PROTOCOLS = ("first", "session", "random", "unseen", "given", ALL_PAIRS)
DRAWN_PER_REPEAT = ("random", "unseen")


@dataclass(frozen=True)
class SampleLabels:
    """Who each sample is. Palms are numbered in the order that they first appear."""

    names: np.ndarray  # (palm,)
    palms: np.ndarray  # (sample,) numbers
    sessions: np.ndarray  # (sample,)
    persons: np.ndarray  # (sample,) numbers
    splits: np.ndarray | None = None  # (sample,) "train" or "test", if the data set has them

    @classmethod
    def of(
        cls,
        palm: np.ndarray,
        session: np.ndarray,
        person: np.ndarray | None = None,
        split: np.ndarray | None = None,
    ) -> "SampleLabels":
        palms = renumbered(palm)
        persons = palms if person is None else _joined_by_palms(renumbered(person), palms)
        return cls(palm[np.unique(palms, return_index=True)[1]], palms, session, persons, split)


def _joined_by_palms(persons: np.ndarray, palms: np.ndarray) -> np.ndarray:
    """Persons who are listed with the same palm become one, so that no palm is on two sides."""
    while True:
        before = persons
        for groups in (palms, before):
            least = np.full(groups.max() + 1, len(persons))
            np.minimum.at(least, groups, persons)
            persons = least[groups]
        if np.array_equal(persons, before):
            return renumbered(persons)


def _none() -> np.ndarray:
    return np.zeros(0, int)


@dataclass(frozen=True, eq=False)
class Split:
    """Samples of a data set, each list in its order."""

    training: np.ndarray
    gallery: np.ndarray
    probes: np.ndarray
    attempts: int = 0  # the probes that there would be, had no sample failed
    dropped_palms: np.ndarray = field(default_factory=_none)


def split_pairs(labels: SampleLabels, usable: np.ndarray, *, has_fit_on: bool) -> Split:
    """Compare all samples; or learn from the first half of the persons, and compare the others."""
    persons = labels.persons[usable]
    is_learned = persons < (0 if has_fit_on else (labels.persons.max() + 1) // 2)
    compared = usable[~is_learned]
    counts = np.bincount(labels.palms[compared], minlength=1)
    if not (has_fit_on or is_learned.any()):
        raise InputError("The protocol 'all-pairs' needs at least two persons, or fit_on.")
    if counts.max() < 2 or np.count_nonzero(counts) < 2:
        raise InputError(
            "The protocol 'all-pairs' needs two palms to compare, one of them with two samples."
        )
    dropped = np.setdiff1d(labels.palms, labels.palms[usable])
    return Split(usable[is_learned], _none(), compared, len(compared), dropped)


def split(
    labels: SampleLabels,
    usable: np.ndarray,
    protocol: str,
    train: int | str,
    draw: Draw,
    *,
    drop_short: bool = False,
    attempted: np.ndarray | None = None,
) -> Split:
    """Split the ``usable`` samples. ``attempted`` has those that failed too.

    ``drop_short`` leaves out palms with too few samples to enrol.
    """
    _check_enough(labels, usable, protocol, train, drop_short)
    gallery, probes = _enrol(labels, usable, protocol, train, draw)
    would_be = probes if attempted is None else _enrol(labels, attempted, protocol, train, draw)[1]
    dropped = np.setdiff1d(labels.palms, labels.palms[gallery])
    chosen = Split(gallery, gallery, probes, dropped_palms=dropped)
    if protocol == "unseen":
        seen = _half_of_the_persons(labels, gallery, draw)
        training, would_be = gallery[seen[gallery]], would_be[~seen[would_be]]
        chosen = Split(training, gallery[~seen[gallery]], probes[~seen[probes]], 0, dropped)
    if not len(chosen.probes):
        cure = "Mark some samples as test" if protocol == "given" else "Lower train"
        raise InputError(f"train={train} enrols every sample and leaves no probes. {cure}.")
    return replace(chosen, attempts=max(len(would_be), len(chosen.probes)))


def _pools(
    labels: SampleLabels, samples: np.ndarray, protocol: str, train: int | str
) -> tuple[np.ndarray, np.ndarray]:
    """The samples that may be enrolled, and those that may be probes."""
    if protocol == "given":
        if labels.splits is None:
            raise InputError(
                "The protocol 'given' needs a data set with a fixed split. "
                "Make one with `rsmdask ingest train.txt DATA.zarr --probes test.txt`."
            )
        return samples[labels.splits[samples] == "train"], samples[labels.splits[samples] == "test"]
    if protocol != "session" and train != ALL:
        return samples, samples
    if protocol == "random":
        raise InputError("The protocol 'random' draws a number of samples. Give train a number.")
    sessions = labels.sessions[samples]
    if len(found := np.unique(sessions)) < 2:
        what = "The protocol 'session'" if protocol == "session" else "train=all"
        raise InputError(f"{what} needs two capture sessions; the data set has one.")
    is_later = sessions == found[1] if protocol == "session" else sessions > found[0]
    return samples[sessions == found[0]], samples[is_later]


def _enrol(
    labels: SampleLabels, samples: np.ndarray, protocol: str, train: int | str, draw: Draw
) -> tuple[np.ndarray, np.ndarray]:
    """The gallery and the probes, of the palms that have enough samples."""
    candidates, others = _pools(labels, samples, protocol, train)
    if protocol == "random":
        candidates = np.random.default_rng([*draw, int(train)]).permutation(candidates)
    counts = np.bincount(labels.palms[candidates], minlength=len(labels.names))
    has_enough = (counts >= _fewest(train))[labels.palms]
    gallery = candidates[has_enough[candidates]]
    if train != ALL:
        gallery = np.sort(gallery[place_in_palm(labels.palms[gallery]) < int(train)])
    return gallery, np.setdiff1d(others[has_enough[others]], gallery)


def _fewest(train: int | str) -> int:
    return 1 if train == ALL else int(train)


def _check_enough(
    labels: SampleLabels, usable: np.ndarray, protocol: str, train: int | str, drop_short: bool
) -> None:
    candidates, _ = _pools(labels, usable, protocol, train)
    counts = np.bincount(labels.palms[candidates], minlength=len(labels.names))
    where = " in the first capture session" if protocol == "session" or train == ALL else ""
    where = " in the train list" if protocol == "given" else where
    if np.bincount(labels.palms[usable]).max() < 2:
        raise InputError(
            "Every palm has a single sample, so there is nothing to identify. "
            "Give at least two of a palm: one to enrol, and one as a probe."
        )
    if counts.max() < _fewest(train):
        most = f"{counts.max()} sample{'' if counts.max() == 1 else 's'}{where}"
        raise InputError(f"train={train} is too large: no palm has more than {most}. Lower train.")
    short = np.intersect1d(np.flatnonzero(counts < _fewest(train)), labels.palms[usable])
    if len(short) and not drop_short:
        more = f", as have {len(short) - 1} more palms" if len(short) > 1 else ""
        cure = "Use the protocol 'all-pairs'" if train == ALL else "Lower train"
        raise InputError(
            f"Palm {labels.names[short[0]]} has too few samples{where} for train={train}: "
            f"{counts[short[0]]}{more}. {cure}, or leave such palms out with --drop-short."
        )


def _half_of_the_persons(labels: SampleLabels, gallery: np.ndarray, draw: Draw) -> np.ndarray:
    """(sample,) whether its person is drawn to be learned from."""
    persons = np.random.default_rng(draw).permutation(np.unique(labels.persons[gallery]))
    if len(persons) < 2:
        raise InputError("The protocol 'unseen' needs the palms of at least two persons.")
    return np.isin(labels.persons, persons[: len(persons) // 2])
