"""What an enrolment did, and what it noticed."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np

from rsmdask.data.samples import Samples
from rsmdask.gallery import ids
from rsmdask.gallery.changes import Added
from rsmdask.gallery.duplicates import Duplicate, find_duplicates
from rsmdask.gallery.snapshot import Read

_EXAMPLES = 5

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Enrolment:
    """What `Gallery.enroll` did.

    Attributes
    ----------
    samples, palms
        How many samples were added, and how many palms are new.
    repeated
        How many samples were there already.
    failures
        The images that were left out, each as a dict of ``image``, ``palm`` and ``reason``.
    doubtful
        The same for images that look like no usable palm, and that ``force`` enrolled.
    duplicates
        Ids that seem to be one palm, each as a dict of ``palm``, ``other`` and ``score``.
    searched
        Whether the gallery was searched for duplicates. Exact copies are found in any case.
    """

    samples: int
    palms: int
    repeated: int
    failures: list[dict[str, Any]]
    doubtful: list[dict[str, Any]]
    duplicates: list[dict[str, Any]]
    searched: bool


def report_enrolment(
    read: Read, samples: Samples, palms: np.ndarray, added: Added, check_duplicates: bool | None
) -> Enrolment:
    """Look for duplicates, and log whatever needs a person's attention."""
    found = None
    if check_duplicates is None or check_duplicates:
        wanted = set(palms.tolist())
        found = read(lambda gallery: find_duplicates(gallery, wanted, bool(check_duplicates)))
    numbered = read(lambda gallery: gallery.numbered)

    def shown(palm: bytes) -> Any:
        return ids.from_bytes(np.array([palm]), numbered=numbered).tolist()[0]

    duplicates: dict[frozenset[bytes], dict[str, Any]] = {}
    copies = [Duplicate(*pair, 1.0) for pair in sorted(added.copies)]
    for palm, other, score in sorted(copies + (found or []), key=lambda pair: -pair.score):
        entry = {"palm": shown(palm), "other": shown(other), "score": score}
        duplicates.setdefault(frozenset((palm, other)), entry)

    def listed(faults: list[tuple[int, str]]) -> list[dict[str, Any]]:
        return [
            {"image": samples.name(sample), "palm": shown(palms[sample]), "reason": reason}
            for sample, reason in faults
        ]

    enrolment = Enrolment(
        added.samples,
        added.palms,
        added.repeated,
        listed(added.failures),
        listed(added.doubts),
        list(duplicates.values()),
        found is not None,
    )
    _warn("Not enrolled: {image} ({reason}).", enrolment.failures)
    _warn("Enrolled by force: {image} ({reason}).", enrolment.doubtful)
    _warn(
        "Possible duplicate: {palm} is already enrolled as {other} (score {score:.2f}).",
        enrolment.duplicates,
    )
    return enrolment


def _warn(template: str, entries: list[dict[str, Any]]) -> None:
    for entry in entries[:_EXAMPLES]:
        logger.warning("%s", template.format(**entry))
    if len(entries) > _EXAMPLES:
        logger.warning("And %s more like it.", f"{len(entries) - _EXAMPLES:,}")
