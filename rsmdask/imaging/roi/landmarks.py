"""Finding a hand in any scene, as 21 landmarks, with MediaPipe's two models."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from PIL import Image

from rsmdask.imaging.roi.models import Network, load_models
from rsmdask.imaging.roi.valleys import Pair

# The landmarks' numbers, each list from the index to the little finger.
_WRIST, _KNUCKLES, _MIDDLE_JOINTS, _FINGERTIPS = 0, [5, 9, 13, 17], [6, 10, 14, 18], [8, 12, 16, 20]

_LEAST_DETECTION, _MOST_DETECTIONS = 0.2, 3  # in one view; the second model has the last word
_LEAST_PRESENCE = 0.85

# The detector's views: a centre from the photo's, and a side, as shares of the photo. After the
# whole come a wider one, for a close-up, and four nearer ones, for a small hand in a room.
_VIEWS = ((0, 1), (0, 1.8), *((0.22 * (1 + 1j) * 1j**turns, 0.56) for turns in range(4)))

# The centres of its 2,016 anchors, from 0 to 1: two grids, with 2 and 6 anchors in each cell.
_ANCHORS = np.concatenate(
    [
        np.repeat((np.indices((cells, cells)).reshape(2, -1).T + 0.5) @ [1j, 1] / cells, each)
        for cells, each in ((24, 2), (12, 6))
    ]
)


@dataclass(frozen=True)
class Hand:
    points: np.ndarray
    """Complex (21,), in MediaPipe's order."""
    presence: float
    """From 0 to 1, how sure the model is that this is a hand."""
    rightness: float
    """And that it is a right one."""

    @property
    def valleys(self) -> Pair:
        """About 0.06 spans from the true ones. Each is a mean of two fingers' lower joints."""
        index = complex(self.points[[5, 9, 6, 10]] @ [0.36, 0.32, 0.17, 0.15])
        little = complex(self.points[[17, 13, 18, 14]] @ [0.28, 0.35, 0.26, 0.11])
        return (index, little) if self._is_thumb_first else (little, index)

    @property
    def span(self) -> float:
        return abs(self.valleys[1] - self.valleys[0])

    @property
    def palmness(self) -> float:
        """From 0 to 1, how sure it is that the palm faces the camera, rather than the back."""
        return 1 - self.rightness if self._is_thumb_first else self.rightness

    @property
    def is_edge_on(self) -> bool:
        """Facing the camera, the knuckles' row is about 0.65 of the way from it to the wrist."""
        index, middle, _, little = self.points[_KNUCKLES] - self.points[_WRIST]
        return abs(((little - index) / middle).imag) < 0.33

    @property
    def is_curled(self) -> bool:
        """Whether a fingertip is down at its knuckle, or on the palm."""
        tips, knuckles = (
            self.points[part] - self.points[_WRIST] for part in (_FINGERTIPS, _KNUCKLES)
        )
        return bool(((tips / knuckles).real < 1.05).any())

    def has_fingertips_in(self, shape: tuple[int, ...]) -> bool:
        """Without them, the model is often wrong about which side of the hand it sees."""
        tips = self.points[_FINGERTIPS]
        places = np.column_stack([tips.imag, tips.real])
        return bool(((places >= 0) & (places < shape[:2])).all(axis=1).sum() >= 3)

    @property
    def _is_thumb_first(self) -> bool:
        index, *_, little = self.points[_KNUCKLES] - self.points[_WRIST]
        return (little / index).imag > 0


def find_hands(photo: np.ndarray, hand_model: str) -> Iterator[Hand]:
    """The hands in a uint8 photo, view by view, and the largest first. One may come twice."""
    detector, landmarker = load_models(hand_model)
    image = Image.fromarray(photo).convert("RGB")
    middle = complex(image.width - 1, image.height - 1) / 2
    for offset, side in _VIEWS:
        centre = middle + complex(offset.real * image.width, offset.imag * image.height)
        boxes = _detections(detector, image, centre, side * max(image.size))
        hands = [_tracked(landmarker, image, *box) for box in boxes]
        sure = [hand for hand in hands if hand.presence >= _LEAST_PRESENCE and hand.span]
        yield from sorted(sure, key=lambda hand: -hand.span)


def _view(image: Image.Image, centre: complex, up: complex, side: int) -> np.ndarray:
    """A square of the image, as uint8 (side, side, 3). `up` runs from its bottom to its top."""
    step = 1j * up / side
    factor = max(1, int(min(abs(step), *image.size)))
    corner, step = (centre + (1 + 1j) * (1 - step * side) / 2) / factor, step / factor
    matrix = step.real, -step.imag, corner.real, step.imag, step.real, corner.imag
    how = Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR
    return np.asarray(image.reduce(factor).transform((side, side), *how))


def _detections(
    detector: Network, image: Image.Image, centre: complex, side: float
) -> Iterator[tuple[complex, complex]]:
    """The `centre` and `up` of squares that may each hold a hand, the likeliest first."""
    boxes, logits = detector(_view(image, centre, -1j * side, detector.side))
    # For each anchor: the palm's centre, its size, and seven of its points.
    offsets = (boxes[:, 0::2] + 1j * boxes[:, 1::2]) * side / detector.side
    points = offsets + (centre + side * (_ANCHORS - 0.5 - 0.5j))[:, np.newaxis]
    scores = 1 / (1 + np.exp(-logits[:, 0].clip(-20)))
    for _ in range(_MOST_DETECTIONS):
        if scores[best := scores.argmax()] < _LEAST_DETECTION:
            return
        size = max(offsets[best, 1].real, offsets[best, 1].imag, 1)
        same = abs(points[:, 0] - points[best, 0]) < size / 2
        weights = scores * same * (scores >= _LEAST_DETECTION)
        palm, wrist, knuckle = np.average(points[:, [0, 2, 4]], axis=0, weights=weights)
        scores[same] = 0
        up = size * np.exp(1j * np.angle(knuckle - wrist))
        yield complex(palm + up / 2), complex(2.6 * up)


def _tracked(landmarker: Network, image: Image.Image, centre: complex, up: complex) -> Hand:
    """The detector's square is rough, so look again in the one that the first landmarks give."""
    hand = _landmarks(landmarker, image, centre, up)
    return _landmarks(landmarker, image, *_box_around(hand.points)) if hand.presence > 0.1 else hand


def _landmarks(landmarker: Network, image: Image.Image, centre: complex, up: complex) -> Hand:
    places, presence, rightness, _ = landmarker(_view(image, centre, up, landmarker.side))
    points = (places[0::3] + 1j * places[1::3].astype(float)) / landmarker.side - 0.5 - 0.5j
    return Hand(centre + 1j * up * points, float(presence[0]), float(rightness[0]))


def _box_around(points: np.ndarray) -> tuple[complex, complex]:
    """The square in which the model was trained to see a hand with these landmarks."""
    up = np.exp(1j * np.angle(points[_KNUCKLES[:3]] @ [1, 2, 1] / 4 - points[_WRIST]))
    upright = points[[_WRIST, 1, 2, 3, *_KNUCKLES, *_MIDDLE_JOINTS]] / up
    length, width = np.ptp(upright.real), np.ptp(upright.imag)
    centre = complex(upright.real.min() + 0.6 * length, upright.imag.min() + width / 2)
    return complex(centre * up), complex(2 * max(length, width) * up)
