"""Measure how well palms are found in real photos of hands: see docs/accuracy.md.

python scripts/papers/roi_accuracy.py FOLDER [--hand-model PATH] [--previews FOLDER]
"""

import argparse
import os
import tempfile
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image

import rsmdask
from rsmdask.imaging.roi import NoRoiError, find_roi

# Each set's zip, its files' pattern, the method, and how many samples of a palm are enrolled.
SETS = {
    "COEP": ("coep-hands-20.zip", "{palm}_IMG__ ({shot})", "rsm-robust", 1),
    "PolyU II": ("polyu-ii-hands-15.zip", "PolyU_{palm}_{shot}", "rsm-robust", 2),
    "PolyU NIR": ("polyu-ms-nir-hands-20.zip", "NIR/{palm}/{session}_{shot}", "rsm", 2),
    "dim infrared": ("hard-cases.zip", "dim-nir/{palm}/{shot}", "rsm-robust", 1),
    "clutter": ("hard-cases.zip", "clutter/{palm}/{shot}", "rsm-robust", 1),
    "white ground": ("hard-cases.zip", "white/{palm}/{shot}", "rsm-robust", 2),
    "video frames": ("hard-cases.zip", "spread/{palm}/{shot}", "rsm-robust", 1),
    "IITD": ("iitd-hands-17.zip", None, None, 1),
}
MISPLACED = 0.15  # of the side: a corner that moves farther over the skin


def read_hands(folder: Path, name: str, every: int = 1) -> list[np.ndarray]:
    archive, pattern, *_ = SETS[name]
    start = (pattern or "").partition("{")[0]
    with zipfile.ZipFile(folder / archive) as files:
        names = sorted(n for n in files.namelist() if n.startswith(start) and "." in n)
        return [np.asarray(Image.open(files.open(n))) for n in names[::every]]


def end_to_end(
    folder: Path, name: str, hand_model: Path | None = None, preview: Path | None = None
) -> tuple[int, int, float]:
    """The hands cut, the hands, and the share of probes identified. A refused probe is an error."""
    archive, pattern, method, train = SETS[name]
    options = {"pattern": pattern, "roi": True, "hand_model": hand_model, "preview": preview}
    with tempfile.TemporaryDirectory() as scratch:
        hands = rsmdask.ingest(folder / archive, Path(scratch, "hands.zarr"), **options).load()
    identified = np.nan
    if method:
        identified = rsmdask.evaluate(hands, method, train=train, repeats=1).overall_accuracy.item()
    failures = hands.failure.values.ravel().tolist()  # COEP has copies, which are failures too
    return sum(not failure.startswith("no ROI") for failure in failures), len(failures), identified


def moves(hands: list[np.ndarray], copies: int, hand_model: Path | None = None) -> np.ndarray:
    """How far a corner moves over the skin, in sides, for altered copies. NaN is a refusal.

    Each is mirrored or not, scaled, dimmed, tinted, and turned onto black or white.
    """
    random, found = np.random.default_rng(0), []
    for hand in hands:
        if (corners := corners_of(hand, hand_model)) is None:
            continue
        for _ in range(copies):
            copy, moved = altered(hand, corners, random)
            seen, side = corners_of(copy, hand_model), abs(moved[1] - moved[0])
            found.append(np.nan if seen is None else abs(seen - moved).max() / side)
    return np.array(found)


def corners_of(hand: np.ndarray, hand_model: Path | None) -> np.ndarray | None:
    """As complex points from the photo's centre."""
    try:
        return (find_roi(hand, hand_model).corners + 0.5 - np.divide(hand.shape[:2], 2)) @ [1j, 1]
    except NoRoiError:
        return None


def altered(
    hand: np.ndarray, corners: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    if random.random() < 0.5:
        hand, corners = hand[:, ::-1], -corners[::-1].conj()
    angle, scale, light = random.uniform([0, 0.7, 0.25], [360, 1.4, 1])
    copy = Image.fromarray((hand * light * random.uniform(0.7, 1, hand.shape[2:])).astype(np.uint8))
    copy = copy.resize((round(scale * copy.width), round(scale * copy.height)))
    fill = str(random.choice(["black", "white"]))
    copy = copy.rotate(angle, Image.Resampling.BICUBIC, expand=True, fillcolor=fill)
    return np.asarray(copy), corners * scale * np.exp(-1j * np.radians(angle))


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure how well palms are found in real photos.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--hand-model", type=Path)
    parser.add_argument("--previews", type=Path, help="a folder for each set's contact sheet")
    given = parser.parse_args()
    os.environ.pop("RSMDASK_HAND_MODEL", None)
    print("| Set | Cut | Identified | Copies cut | Misplaced | Median move, pixels of 128 |")
    for name in SETS:
        preview = given.previews and given.previews / f"{name}.png"
        cut, hands, identified = end_to_end(given.folder, name, given.hand_model, preview)
        some = read_hands(given.folder, name, every=max(1, hands // 16))
        moved = moves(some, 3, given.hand_model)
        share = "one sample a palm" if np.isnan(identified) else f"{identified:.1%}"
        print(
            f"| {name} | {cut} of {hands} | {share} | {np.isfinite(moved).sum()} of"
            f" {len(moved)} | {(moved > MISPLACED).sum()} | {128 * np.nanmedian(moved):.1f} |"
        )


if __name__ == "__main__":
    main()
