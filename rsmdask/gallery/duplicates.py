"""Palms that are in a gallery under two ids."""

from typing import NamedTuple

import numpy as np

from rsmdask.gallery.ranking import Plan, Probes
from rsmdask.gallery.search import search
from rsmdask.gallery.snapshot import Snapshot
from rsmdask.labels import place_in_palm

_FALSE_ALARMS = 0.01  # of enrolments, however many palms each has
_SAMPLES_OF_A_PALM = 2
_MOST_OTHERS = 3  # ids that are listed for a sample
_MOST_PROBES, _MOST_PAIRS = 4096, 1 << 28  # a few seconds
_PAIRS_FOR_EVERY_TIER = 1 << 21
_PROBE_PAIRS = 4096  # what a probe costs beside its scan


class Duplicate(NamedTuple):
    palm: bytes
    other: bytes
    score: float


def find_duplicates(gallery: Snapshot, palms: set[bytes], always: bool) -> list[Duplicate] | None:
    """Search the gallery for these palms' latest samples, and list other ids that match.

    Unless ``always``, it gives None where the search would take long.
    """
    if not always and (len(palms) > _MOST_PROBES or len(palms) * gallery.size > _MOST_PAIRS):
        return None
    samples = gallery.samples_of(palms)[::-1]
    owners = gallery.palms(samples[::-1])[::-1]
    samples = np.sort(samples[place_in_palm(owners) < _SAMPLES_OF_A_PALM])
    if not len(samples) or gallery.palm_count < 2:
        return []
    templates, owners = gallery.fetch(samples)
    thorough = always or len(samples) * (gallery.size + _PROBE_PAIRS) <= _PAIRS_FOR_EVERY_TIER
    top, tiers = min(_MOST_OTHERS, gallery.palm_count), None if thorough else 1
    plan = Plan(gallery, top, _FALSE_ALARMS / len(samples), gallery.size, tiers, voting=False)
    ranking = search(plan, Probes(templates, gallery.encoder.pictures_in(templates), owners))
    threshold = gallery.impostors.threshold(plan.rate, gallery.size)
    alike = np.nonzero((ranking.scores >= threshold) & (ranking.objections == "")[:, None])
    columns = (owners[alike[0]], ranking.palms[alike], ranking.scores[alike])
    return list(map(Duplicate, *(column.tolist() for column in columns)))
