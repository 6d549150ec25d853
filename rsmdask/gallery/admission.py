"""Whether new samples show the palm that they are given for.

A stranger's sample under an id would open that id from then on.
"""

from collections.abc import Callable

import numpy as np

from rsmdask.labels import place_in_palm, renumbered

NOT_THIS_PALM = "it does not match the palm's enrolled samples"
NOT_ONE_PALM = "it does not match the other samples that were given for this palm"

MOST_REFERENCES = 8  # of a palm's samples, with which another is compared

Matches = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From the numbers of new samples, and of another sample for each, to whether each pair matches."""


def mismatches(palms: np.ndarray, enrolled: int, matches: Matches) -> np.ndarray:
    """For each new sample, why it is refused, or "".

    ``palms`` has the ids of some ``enrolled`` samples, and then of the new ones. A sample joins an
    enrolled palm if a chain of matches leads there. A new palm takes the group of samples that
    match each other, if that is more than half of them.
    """
    palms = renumbered(palms)
    places, sizes = place_in_palm(palms), np.bincount(palms)
    early = np.flatnonzero(places < MOST_REFERENCES)
    references = np.full((len(sizes), MOST_REFERENCES), -1)
    references[palms[early], places[early]] = early
    first = references[palms, 0]

    groups = np.where(np.arange(len(palms)) < enrolled, first, np.arange(len(palms)))
    for place in range(MOST_REFERENCES):
        others = references[palms, place]
        is_apart = (others >= 0) & (groups != groups[first]) & (groups != groups[others])
        if len(some := np.flatnonzero(is_apart)):
            some = some[matches(some, others[some])]
            groups = _joined(groups, some, others[some])

    is_known = first < enrolled
    is_majority = 2 * np.bincount(groups)[groups] > sizes[palms]
    reasons = np.full(len(palms), "", object)
    reasons[is_known & (groups != groups[first])] = NOT_THIS_PALM
    reasons[~is_known & ~is_majority] = NOT_ONE_PALM
    return reasons[enrolled:]


def _joined(groups: np.ndarray, samples: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Merge each sample's group into the other's. All of a palm's samples have the same other."""
    renamed = np.arange(len(groups))
    renamed[groups[samples]] = groups[others]
    return renamed[groups]
