"""What an enrolment did, and what it noticed."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np

from rsmdask.gallery import ids
from rsmdask.gallery.changes import DOUBTFUL, Added
from rsmdask.gallery.duplicates import Duplicate, find_duplicates
from rsmdask.gallery.snapshot import Read
from rsmdask.gallery.sources import Source

_EXAMPLES = 5

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Enrolment:
    samples: int  # that were added
    palms: int  # that are new
    repeated: int  # samples that were there already
    failures: list[dict[str, Any]]  # images that were left out: image, palm, reason
    doubtful: list[dict[str, Any]]  # the same, for images that were enrolled but are no palm's
    duplicates: list[dict[str, Any]]  # ids that seem to be one palm: palm, other, score
    searched: bool  # for duplicates; exact copies are found in any case


def report_enrolment(
    read: Read, source: Source, added: Added, check_duplicates: bool | None
) -> Enrolment:
    """Look for duplicates, and log whatever needs a person's attention."""
    assert source.palms is not None
    palms, found = source.palms, None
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
    faults = [
        {"image": source.name(sample), "palm": shown(palms[sample]), "reason": reason}
        for sample, reason in added.failures
    ]
    enrolment = Enrolment(
        added.samples,
        added.palms,
        added.repeated,
        [fault for fault in faults if fault["reason"] not in DOUBTFUL],
        [fault for fault in faults if fault["reason"] in DOUBTFUL],
        list(duplicates.values()),
        found is not None,
    )
    _warn("Not enrolled: {image} ({reason}).", enrolment.failures)
    _warn("Enrolled, but it will never be accepted: {image} ({reason}).", enrolment.doubtful)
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
