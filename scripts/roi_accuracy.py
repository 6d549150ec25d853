"""Measure ROI extraction on real hands: see docs/accuracy.md.

python scripts/roi_accuracy.py FOLDER [official repeatability accuracy invariance refusal]
"""

import argparse
import cmath
import contextlib
import io
import itertools
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage
from skimage.feature import match_template

from rsmdask import RSMClassifier
from rsmdask.imaging.resize import shrink
from rsmdask.imaging.roi import NoRoiError, Roi, cut_roi, find_roi, looks_like_whole_hand
from rsmdask.imaging.roi.resample import read_grid

PEGGED, CONTACTLESS = "polyu-ms-nir-hands-20.zip", "iitd-hands-17.zip"
OFFICIAL, READY, TONGJI = (
    "polyu-ms-official-roi-10.zip",
    "polyu-ms-nir-roi.zip",
    "tongji-roi-300.zip",
)
SIZE = 128

# Where a square lies in an image: its centre, and one of its pixels' steps, as col + 1j * row.
Place = tuple[complex, complex]


def read_files(archive: Path, part: str = "") -> list[bytes]:
    with zipfile.ZipFile(archive) as files:
        names = sorted(name for name in files.namelist() if name.endswith((".jpg", ".bmp")))
        return [files.read(name) for name in names if part in name]


def decode(file: bytes) -> np.ndarray:
    return np.asarray(Image.open(io.BytesIO(file)))


def read_images(archive: Path, part: str = "", count: int | None = None) -> list[np.ndarray]:
    return [decode(file) for file in read_files(archive, part)[:count]]


def place_of(roi: Roi) -> Place:
    return roi.middle, roi.top_edge / SIZE


def texture(image: np.ndarray, blur: float) -> np.ndarray:
    image = image.astype(np.float32)
    return ndimage.gaussian_filter(image, blur) - ndimage.gaussian_filter(image, 4 * blur)


def register(hand: np.ndarray, cut: np.ndarray, start: Place, blurs: tuple[float, ...]) -> Place:
    """Where `cut` lies in `hand`, by Gauss-Newton steps on the skin's texture alone."""
    centre, step = start
    y, x = np.indices((SIZE, SIZE)) - (SIZE - 1) / 2
    inner = np.s_[4:-4, 4:-4]
    for blur in blurs:
        target = texture(cut, blur)
        dy, dx = np.gradient(target)
        changes = np.stack([dx, dy, dx * x + dy * y, dy * x - dx * y, target], axis=-1)
        solver = np.linalg.pinv(changes[inner].reshape(-1, 5))
        for _ in range(20):
            seen = texture(read_grid(hand, centre, step, SIZE, SIZE), blur)
            right, down, grow, turn, _ = solver @ (target - seen)[inner].ravel()
            centre, step = centre + step * complex(right, down), step * complex(1 + grow, turn)
            if abs(complex(right, down)) + 50 * abs(complex(grow, turn)) < 0.02:
                break
    return centre, step


def locate_crop(hand: np.ndarray, crop: np.ndarray) -> Place:
    """Where an unscaled crop was taken, starting within 16 pixels of our ROI."""
    centre, step = place_of(find_roi(hand))
    step /= abs(step)
    around = texture(read_grid(hand, centre, step, SIZE + 32, SIZE + 32), 1.5)
    row, col = divmod(int(match_template(around, texture(crop, 1.5)).argmax()), 33)
    return register(hand, crop, (centre + step * complex(col - 16, row - 16), step), (1.0,))


def official_errors(folder: Path, every: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Our centre less the official one (pixels, complex), and our angle less its (degrees)."""
    crops = read_images(folder / OFFICIAL, "_I/")[::every]
    hands = read_images(folder / PEGGED, count=120)[::every]
    theirs = np.array([locate_crop(*both) for both in zip(hands, crops, strict=True)])
    ours = np.array([place_of(find_roi(hand)) for hand in hands])
    return (ours[:, 0] - theirs[:, 0]) / theirs[:, 1], np.angle(ours[:, 1] / theirs[:, 1], deg=True)


def official(folder: Path) -> None:
    centre, angle = official_errors(folder)
    print(
        f"centre within 3 px: {np.mean(abs(centre) <= 3):.0%}; median {np.median(abs(centre)):.1f},"
        f" 95% within {np.percentile(abs(centre), 95):.1f}, worst {abs(centre).max():.1f} px;"
        f" sd along the fingers {centre.real.std():.1f}, across {centre.imag.std():.1f} px\n"
        f"angle within 2 degrees: {np.mean(abs(angle) <= 2):.0%}; worst {abs(angle).max():.1f}"
    )
    palms = centre.reshape(-1, 12)
    others = [np.delete(palms, palm, axis=0).real.mean() for palm in range(len(palms))]
    for name, errors in (
        ("with the depth set on the other palms", palms - np.array(others)[:, None]),
        ("if the depth were exact", palms.imag),
        ("if each palm's own mean error were removed", palms - palms.mean(axis=1, keepdims=True)),
    ):
        print(f"{name}: {np.mean(abs(errors) <= 3):.0%}")
    crops = read_images(folder / OFFICIAL, "_I/"), read_images(folder / READY, count=120)
    apart = [
        abs(locate_crop(hand, theirs)[0] - locate_crop(hand, ready)[0])
        for hand, theirs, ready in zip(read_images(folder / PEGGED, count=120), *crops, strict=True)
    ]
    print(f"the ready, unscaled ROIs: centre within 3 px: {np.mean(np.less_equal(apart, 3)):.0%}")


def repeatability(folder: Path) -> None:
    """How far the ROIs of one palm scatter over its skin, for three ways of cutting them."""
    hands = read_images(folder / PEGGED)
    ready = read_images(folder / READY, count=len(hands))
    places = {"rsmdask": [place_of(find_roi(hand)) for hand in hands]}
    for name, crops in ("ready", ready), ("official", read_images(folder / OFFICIAL, "_I/")):
        places[name] = [locate_crop(*both) for both in zip(hands, crops, strict=False)]
    skin = np.array(
        [
            register(hand, ready[sample // 12 * 12], places["ready"][sample], (3.0, 1.5))
            for sample, hand in enumerate(hands)
        ]
    ).reshape(-1, 12, 2)
    for name, found in places.items():
        cuts = np.reshape(found, (-1, 12, 2))
        for first in range(0, len(cuts), 10):
            cut, truth = cuts[first : first + 10], skin[first : first + 10]
            shift = (cut[..., 0] - truth[..., 0]) / truth[..., 1]
            twist = np.log(cut[..., 1] / truth[..., 1])
            along, across, scale, angle = (
                np.sqrt(part.var(axis=1, ddof=1).mean())
                for part in (shift.real, shift.imag, 100 * twist.real, np.degrees(twist.imag))
            )
            print(
                f"{name:8} palms {first + 1:2}-{first + 10}: sd along {along:.2f} px,"
                f" across {across:.2f} px, angle {angle:.2f} degrees, scale {scale:.2f}%"
            )


def wrong_votes(rois: np.ndarray) -> np.ndarray:
    """(palm,): the share of RSM's votes that miss, with two samples enrolled from one capture
    session and the other one's as probes. Rank-1 among so few palms would tell nothing."""
    images, palms = shrink(rois, 32), np.arange(len(rois)) // 12
    shots = np.arange(len(rois)) % 12
    right = []
    for first in range(0, 12, 2):
        gallery, probes = shots // 2 == first // 2, shots // 6 != first // 6
        votes = RSMClassifier().fit(images[gallery], palms[gallery]).votes(images[probes])
        right.append(votes[np.arange(len(votes)), palms[probes]] / votes.sum(axis=1))
    return 1 - np.reshape(right, (6, -1, 6)).mean(axis=(0, 2))


def accuracy(folder: Path) -> None:
    """Wrong votes on 20 palms, beside rank-1 on all 500 where that can be measured."""
    ready = np.array(read_images(folder / READY))
    palms, gallery = np.arange(len(ready)) // 12, np.arange(len(ready)) % 12 < 2
    for trim in 16, 8, 0:
        rois = ready[:, trim : SIZE - trim, trim : SIZE - trim]
        images = shrink(rois, 32)
        fitted = RSMClassifier().fit(images[gallery], palms[gallery])
        theirs = wrong_votes(rois[:240])
        print(
            f"ready, central {SIZE - 2 * trim} px: {theirs.mean():.2%} wrong votes on 20 palms;"
            f" rank-1 {fitted.score(images[~gallery], palms[~gallery]):.2%} on 500"
        )
    ours = wrong_votes(np.array([cut_roi(x, find_roi(x)) for x in read_images(folder / PEGGED)]))
    error = (ours - theirs).std(ddof=1) / np.sqrt(len(ours))
    print(
        f"rsmdask: {ours.mean():.2%} wrong votes on 20 palms; fewer than the ready ROIs on"
        f" {(ours < theirs).sum()}; the difference's standard error is {error:.2%}"
    )


def invariance_errors(hands: list[np.ndarray], copies: int) -> np.ndarray:
    """(hand * copies,): the farthest that a corner moves over the skin, in pixels of the cut."""
    random = np.random.default_rng(0)
    errors = []
    for hand in hands:
        corners = find_roi(hand).corners @ [1j, 1]
        for fill in np.resize([0, 255], copies).tolist():
            angle, scale, light = random.uniform([0, 0.7, 0.25], [360, 1.4, 1])
            height, width = np.round(np.multiply(hand.shape, scale)).astype(int)
            copy = Image.fromarray((hand * light).astype(np.uint8)).resize((width, height))
            copy = copy.rotate(angle, Image.Resampling.BICUBIC, expand=True, fillcolor=fill)
            found = find_roi(np.asarray(copy)).corners @ [1j, 1]
            found = (found - complex(*copy.size) / 2 + 0.5 + 0.5j) * cmath.rect(
                1, np.radians(angle)
            )
            found = found.real * hand.shape[1] / width + 1j * found.imag * hand.shape[0] / height
            found += complex(*hand.shape[::-1]) / 2 - 0.5 - 0.5j
            errors.append(abs(found - corners).max() * SIZE / abs(corners[1] - corners[0]))
    return np.array(errors)


def invariance(folder: Path) -> None:
    for archive, copies in (CONTACTLESS, 24), (PEGGED, 4):
        errors = invariance_errors(read_images(folder / archive), copies)
        print(
            f"{archive}: {len(errors)} turned, scaled and dimmed copies; corners move by"
            f" {np.median(errors):.2f} px (median), {errors.max():.2f} px (worst)"
        )


def shut_gap_errors(hands: list[np.ndarray], widths: tuple[float, ...]) -> np.ndarray:
    """Paint each outer gap shut where it is narrower than each of `widths`, a share of the ROI's
    side. For each copy, how far a valley moves in that unit; NaN if the copy is refused."""
    errors = []
    for hand in hands:
        roi = find_roi(hand)
        first, second = np.array(roi.valleys) @ [1j, 1]
        rows, cols = np.indices(hand.shape)
        place = (cols + 1j * rows - (first + second) / 2) / (first - second)
        for width, side in itertools.product(widths, (-1, 1)):
            outer = (side * place.real > 0.3 - 0.15 * place.imag) & (place.imag < 0.2)
            copy = np.where(outer, ndimage.grey_closing(hand, round(width * roi.side)), hand)
            errors.append(np.nan)
            with contextlib.suppress(NoRoiError):
                moves = np.subtract(find_roi(copy).valleys, roi.valleys)
                errors[-1] = np.linalg.norm(moves, axis=1).max() / roi.side
    return np.array(errors)


def refusal(folder: Path) -> None:
    errors = shut_gap_errors(read_images(folder / CONTACTLESS), (0.2, 0.3, 0.4, 0.5))
    print(
        f"an outer gap painted shut: {np.isnan(errors).sum()} of {len(errors)} refused; a valley"
        f" is off by over 0.1 sides in {(errors > 0.1).sum()}, over 0.3 in {(errors > 0.3).sum()}"
    )
    for archive in PEGGED, CONTACTLESS, READY, TONGJI, OFFICIAL:
        taken = [looks_like_whole_hand(decode(file)) for file in read_files(folder / archive)]
        print(f"{archive}: {sum(taken)} of {len(taken)} look like whole hands")


if __name__ == "__main__":
    measures = official, repeatability, accuracy, invariance, refusal
    parts = {measure.__name__: measure for measure in measures}
    parser = argparse.ArgumentParser(description="Measure ROI extraction on real hands.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    arguments = parser.parse_args()
    for name in arguments.parts:
        parts[name](arguments.folder)
