"""Reading the manifest of a gallery of format 1 as one of today's. Its parts need no change."""

import functools
import json

from rsmdask.data.rois import RoiForm
from rsmdask.gallery.confirmation import Confirmation
from rsmdask.gallery.encoder import Encoder
from rsmdask.gallery.thresholds import Tail
from rsmdask.imaging.quality import BLURRED, NOISE, NOT_AN_ROI, TOO_POOR
from rsmdask.methods.built_in import BUILT_IN
from rsmdask.methods.registry import load_method
from rsmdask.storage.galleries import Manifest

_LEAST_SHARP_SIDE = 64  # smaller ROIs were shrunk by their users, in ways unknown


def current(manifest: Manifest) -> Manifest:
    """The manifest with today's keys. Those that held statistics of palms are emptied."""
    if "confirmation" in manifest:
        return manifest
    tail = Tail(**manifest["strangers"])
    if higher := manifest["newcomers"]["strangers"]:
        tail = tail.at_least(Tail(**higher))
    intake = dict(manifest["intake"])
    # The images that the gallery was created from are gone, so the manifest must tell their kind.
    waived = [] if intake.pop("limits")["smooth"] else [NOISE]
    if waived or min(intake["shape"]) < _LEAST_SHARP_SIDE:
        waived += [BLURRED, TOO_POOR]
    if intake["shape"][0] != intake["shape"][1]:  # then it may be of hands that were kept whole
        waived.append(NOT_AN_ROI)
    intake |= {"hand_model": None, "keep_whole": False, "fingerprint": [], "waived": waived}
    intake["pictures"] = "prepared" if _prepares_pictures(json.dumps(intake)) else "none"
    return manifest | {
        "intake": intake,
        "strangers": tail._asdict(),
        "newcomers": None,
        "confirmation": Confirmation()._asdict(),
        "training_part": None,
    }


@functools.lru_cache(maxsize=16)
def _prepares_pictures(text: str) -> bool:
    intake = json.loads(text)
    if intake["method"] not in BUILT_IN:
        return False
    spec = load_method(intake["method"], **intake["options"])
    return Encoder.of(spec, RoiForm(intake["shape"], intake["dtype"])).pictures == "prepared"
