"""Short embeddings, and the exact scan that compares a probe's poses with a whole gallery.

Embeddings are bytes and their products whole numbers, so no order of summing changes a result.
"""

from typing import NamedTuple

import numpy as np
from scipy.interpolate import make_interp_spline

from rsmdask.compiled import compiled
from rsmdask.methods import simd
from rsmdask.methods.robust import warps
from rsmdask.methods.robust.features import COARSE_SIDE, EMBEDDING, Frame
from rsmdask.methods.robust.kernels import BYTE_ZERO, POSES_AT_ONCE, TILE, byte_dots, dot, multiply
from rsmdask.methods.robust.poses import LONGEST_SHIFT, STEPS
from rsmdask.methods.robust.templates import empty_canvas, spread_out
from rsmdask.methods.rsm.features import LANES

LENGTH = 400  # of an embedding: a byte then holds 4.4 standard deviations of a feature

_POSE_BITS = 10  # a pose's number rides below its product, so one maximum finds both
_LAST_POSE = (1 << _POSE_BITS) - 1


class Shifted(NamedTuple):
    """The frame's coarse vectors at every shift, which spares shifting the image."""

    rows: np.ndarray  # (shift, COARSE_SIDE, size)
    cols: np.ndarray  # (shift, padded size, COARSE_SIDE)

    @classmethod
    def of(cls, frame: Frame) -> "Shifted":
        size = len(frame.mean)
        pixels = np.arange(size)
        places = pixels + np.arange(-LONGEST_SHIFT, LONGEST_SHIFT + 1)[:, None] * size / STEPS
        cover = (size / 2 + 0.5 - abs(places - (size - 1) / 2)).clip(0, 1)[..., None]

        def shifted(vectors: np.ndarray) -> np.ndarray:
            spline = make_interp_spline(pixels, vectors[:size, :COARSE_SIDE])
            return spline(places.clip(0, size - 1)) * cover

        cols = simd.aligned_zeros(len(places), len(frame.cols), COARSE_SIDE)
        cols[:, :size] = shifted(frame.cols)
        return cls(np.ascontiguousarray(shifted(frame.rows.T).mT, np.float32), cols)


class Scan(NamedTuple):
    """How alike each (probe, sample) is at the probe's best pose, and that pose's number."""

    cosines: np.ndarray
    poses: np.ndarray


def embed(
    frame: Frame, shifted: Shifted, templates: np.ndarray, turns: np.ndarray, shifts: np.ndarray
) -> np.ndarray:
    """The int8 (sample, pose, EMBEDDING) embeddings of templates at some poses."""
    size = len(frame.mean)
    out = np.empty((len(templates), len(turns), EMBEDDING), np.int8)
    undone = warps.rigid(1 / turns, 0, size)
    whole = warps.grids(size).whole
    _embed(frame, shifted, whole, templates, turns, undone, shifts + LONGEST_SHIFT, out)
    return out


@compiled
def _embed(
    frame: Frame,
    shifted: Shifted,
    grid: np.ndarray,
    templates: np.ndarray,
    turns: np.ndarray,
    undone: np.ndarray,
    shifts: np.ndarray,
    out: np.ndarray,
) -> None:
    size, width = len(frame.mean), len(frame.cols)
    canvas = empty_canvas(size)
    image, halfway = simd.scratch((size, width)), simd.scratch((COARSE_SIDE, width))
    corner, chunks = (
        simd.scratch((COARSE_SIDE, COARSE_SIDE)),
        simd.scratch((EMBEDDING // LANES, LANES)),
    )
    flat, vector = corner.reshape(-1), chunks.reshape(-1)
    places, weights = frame.places, frame.place_weights
    for sample in range(len(templates)):
        spread_out(templates[sample], frame.mean, canvas)
        for pose in range(len(turns)):
            turned = pose == 0 or turns[pose] != turns[pose - 1]
            if turned:
                warps.read(canvas[1], size, undone[pose], grid, image)
            if turned or shifts[pose, 1] != shifts[pose - 1, 1]:
                multiply(shifted.rows[shifts[pose, 1]], image, halfway)
            multiply(halfway, shifted.cols[shifts[pose, 0]], corner)
            for k in range(EMBEDDING):
                vector[k] = flat[np.uintp(places[k])] * weights[k]
            energy = dot(chunks, chunks)
            gain = np.float32(LENGTH / np.sqrt(energy) if energy > 0 else 0)
            for k in range(EMBEDDING):
                level = np.int32(np.rint(vector[k] * gain))
                out[sample, pose, k] = min(max(level, np.int32(-127)), np.int32(127))


def tile(embeddings: np.ndarray) -> np.ndarray:
    """Lay (sample, EMBEDDING) embeddings out for `scan`, in no more room than they take."""
    whole = np.zeros((-(-len(embeddings) // TILE) * TILE, EMBEDDING), np.int8)
    whole[: len(embeddings)] = embeddings
    words = (whole.view(np.uint8) ^ BYTE_ZERO).view(np.int32)
    tiles = simd.aligned_zeros(len(whole) // TILE, EMBEDDING // 4, TILE).view(np.int32)
    tiles[:] = words.reshape(-1, TILE, EMBEDDING // 4).mT
    return tiles


def scan(queries: np.ndarray, tiles: np.ndarray, samples: int) -> Scan:
    """Compare (probe, pose, EMBEDDING) queries with the first ``samples`` of some tiles.

    Of equal poses the earlier wins. The work is that of a multiple of four poses.
    """
    if queries.dtype != np.int8 or queries.shape[2] != EMBEDDING or queries.shape[1] > _LAST_POSE:
        raise ValueError(f"{queries.dtype} {queries.shape} is not a stack of queries.")
    if spare := -queries.shape[1] % POSES_AT_ONCE:
        queries = np.pad(queries, ((0, 0), (0, spare), (0, 0)), "edge")
    shape = (len(queries), len(tiles), TILE)
    cosines, poses = np.empty(shape, np.float32), np.empty(shape, np.int16)
    _scan(np.ascontiguousarray(queries), np.ascontiguousarray(tiles), cosines, poses)
    flat = (len(queries), len(tiles) * TILE)
    return Scan(cosines.reshape(flat)[:, :samples], poses.reshape(flat)[:, :samples])


def scan_own(queries: np.ndarray, embeddings: np.ndarray) -> Scan:
    """`scan` where each probe has its own (probe, place, EMBEDDING) embeddings."""
    pairs = zip(queries, embeddings, strict=True)
    scans = [scan(poses[None], tile(own), len(own)) for poses, own in pairs]
    return Scan(*map(np.concatenate, zip(*scans, strict=True)))


@compiled
def _scan(queries: np.ndarray, tiles: np.ndarray, cosines: np.ndarray, poses: np.ndarray) -> None:
    probes, count, _ = queries.shape
    offsets = np.empty((probes, count), np.int32)
    for probe in range(probes):
        for pose in range(count):
            total = np.int32(0)
            for k in range(EMBEDDING):
                total = np.int32(total + queries[probe, pose, k])
            offsets[probe, pose] = _LAST_POSE - pose - (total * BYTE_ZERO << _POSE_BITS)
    blocks = queries.view(np.int32).reshape(
        probes, count // POSES_AT_ONCE, POSES_AT_ONCE, EMBEDDING // 4
    )
    products = simd.scratch((POSES_AT_ONCE, TILE)).view(np.int32)
    best = simd.scratch((1, TILE)).view(np.int32)[0]
    for index in range(len(tiles)):
        for probe in range(probes):
            best[:] = np.iinfo(np.int32).min
            for block in range(blocks.shape[1]):
                byte_dots(tiles[index], blocks[probe, block], products)
                for pose in range(POSES_AT_ONCE):
                    offset = offsets[probe, block * POSES_AT_ONCE + pose]
                    for lane in range(TILE):
                        key = np.int32((products[pose, lane] << _POSE_BITS) + offset)
                        best[lane] = max(best[lane], key)
            for lane in range(TILE):
                product = np.float32(np.int32(best[lane] >> _POSE_BITS))
                cosines[probe, index, lane] = product * np.float32(1 / LENGTH**2)
                poses[probe, index, lane] = _LAST_POSE - (best[lane] & _LAST_POSE)


@compiled
def best_of_palms(values: np.ndarray, palms: np.ndarray, count: int) -> np.ndarray:
    """The places of the best value of each of the best palms, best first: (probe, count).

    ``values`` and ``palms`` are (probe, place). Of equal values the earlier wins; a value of
    minus infinity is passed over, and -1 stands where palms run out.
    """
    chosen = np.full((len(values), count), -1, np.intp)
    for probe in range(len(values)):
        row, owners, top = values[probe], palms[probe], chosen[probe]
        worst = -np.inf
        for place in range(len(row)):
            if row[place] <= worst:
                continue
            slot = 0
            while slot < count - 1 and top[slot] >= 0 and owners[top[slot]] != owners[place]:
                slot += 1
            if top[slot] >= 0 and row[top[slot]] >= row[place]:
                continue
            while slot and row[top[slot - 1]] < row[place]:
                top[slot] = top[slot - 1]
                slot -= 1
            top[slot] = place
            if top[-1] >= 0:
                worst = row[top[-1]]
    return chosen
