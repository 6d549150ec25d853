"""Which samples are learned from, enrolled and used as probes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rsmdask.errors import InputError
from rsmdask.labels import place_in_palm, renumbered
from rsmdask.methods.contract import Draw


@dataclass(frozen=True)
class Labels:
    """Who each sample is. Palms are numbered in the order that they first appear."""

    names: np.ndarray  # (palm,)
    palms: np.ndarray  # (sample,) numbers
    sessions: np.ndarray  # (sample,)
    persons: np.ndarray  # (sample,) numbers

    @classmethod
    def of(cls, palms: np.ndarray, sessions: np.ndarray, persons: np.ndarray) -> "Labels":
        numbers = renumbered(palms)
        return cls(
            palms[np.unique(numbers, return_index=True)[1]], numbers, sessions, renumbered(persons)
        )


@dataclass(frozen=True, eq=False)
class Split:
    """Samples of a data set, each list in its order."""

    training: np.ndarray
    gallery: np.ndarray
    probes: np.ndarray


# Each protocol gives the samples that may be enrolled, best first, and those that may be probes.
Pools = tuple[np.ndarray, np.ndarray]


def _first(labels: Labels, samples: np.ndarray, random: np.random.Generator) -> Pools:
    return samples, samples


def _session(labels: Labels, samples: np.ndarray, random: np.random.Generator) -> Pools:
    sessions = labels.sessions[samples]
    if len(found := np.unique(sessions)) < 2:
        raise InputError("The protocol 'session' needs two capture sessions; the data set has one.")
    return samples[sessions == found[0]], samples[sessions == found[1]]


def _random(labels: Labels, samples: np.ndarray, random: np.random.Generator) -> Pools:
    return random.permutation(samples), samples


PROTOCOLS: dict[str, Callable[[Labels, np.ndarray, np.random.Generator], Pools]] = {
    "first": _first,
    "session": _session,
    "random": _random,
    "unseen": _first,
}
DRAWN_PER_REPEAT = {"random", "unseen"}


def split(
    labels: Labels, usable: np.ndarray, protocol: str, train: int, draw: Draw, *, drop_short: bool
) -> Split:
    """Split the ``usable`` samples. ``drop_short`` leaves out palms with too few to enrol."""
    random = np.random.default_rng([*draw, train])
    candidates, others = PROTOCOLS[protocol](labels, usable, random)
    counts = np.bincount(labels.palms[candidates], minlength=len(labels.names))
    short = np.intersect1d(np.flatnonzero(counts < train), labels.palms[usable])
    where = " in the first capture session" if protocol == "session" else ""
    if np.bincount(labels.palms[usable]).max() < 2:
        raise InputError(
            "Every palm has a single sample, so there is nothing to identify. "
            "Give at least two of a palm: one to enrol, and one as a probe."
        )
    if counts.max() < train:
        most = f"{counts.max()} sample{'' if counts.max() == 1 else 's'}{where}"
        raise InputError(f"train={train} is too large: no palm has more than {most}. Lower train.")
    if len(short) and not drop_short:
        more = f", as have {len(short) - 1} more palms" if len(short) > 1 else ""
        raise InputError(
            f"Palm {labels.names[short[0]]} has too few samples{where} for train={train}: "
            f"{counts[short[0]]}{more}. Lower train, or leave such palms out with --drop-short."
        )
    candidates, others = (
        pool[counts[labels.palms[pool]] >= train] for pool in (candidates, others)
    )
    gallery = np.sort(candidates[place_in_palm(labels.palms[candidates]) < train])
    chosen = Split(gallery, gallery, np.setdiff1d(others, gallery))
    if protocol == "unseen":
        chosen = _set_half_aside(labels, chosen, np.random.default_rng(draw))
    if not len(chosen.probes):
        raise InputError(f"train={train} enrols every sample and leaves no probes. Lower train.")
    return chosen


def _set_half_aside(labels: Labels, whole: Split, random: np.random.Generator) -> Split:
    """Learn from half of the persons, and identify the others."""
    persons = random.permutation(np.unique(labels.persons[whole.gallery]))
    if len(persons) < 2:
        raise InputError("The protocol 'unseen' needs the palms of at least two persons.")
    seen = np.isin(labels.persons, persons[: len(persons) // 2])
    gallery, probes = whole.gallery, whole.probes
    return Split(gallery[seen[gallery]], gallery[~seen[gallery]], probes[~seen[probes]])
