"""`embeddings(file=...)` and `scores(file=...)`."""

import os
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from rsmdask.errors import InputError
from rsmdask.methods.contract import Matcher, Method, SampleList
from rsmdask.methods.precomputed.files import (
    NamedMatrix,
    places_by_name,
    places_by_order,
    read_matrix,
)
from rsmdask.methods.spec import true_or_false

_SAMPLED_ROWS = 2000  # by which distances are told from similarities
_STANDARD_ERRORS = 6


@dataclass(frozen=True)
class Precomputed(Method, Matcher):
    """In ``file``, ``{dataset}`` and ``{band}`` stand for their names."""

    file: str | os.PathLike[str]

    def __post_init__(self) -> None:
        if not isinstance(self.file, str | os.PathLike):
            raise InputError(f"file must be the path of a file, not {type(self.file).__name__}.")

    def check(self, images: np.ndarray) -> None:
        if images.ndim != 2:
            raise InputError(
                f"{self.file} has numbers for known samples alone, so it cannot take new images. "
                "Write the network as a method of your own."
            )

    def _path(self, samples: SampleList) -> Path:
        path = os.fspath(self.file).replace("{dataset}", samples.dataset)
        return Path(path.replace("{band}", samples.band)).expanduser()


@dataclass(frozen=True)
class Embeddings(Precomputed):
    """A vector for each sample. The score is the cosine."""

    is_symmetric: ClassVar[bool] = True

    def inputs(self, samples: SampleList) -> np.ndarray:
        path = self._path(samples)
        values, names, _ = read_matrix(path)
        if names is None:
            places = places_by_order(len(values), samples, path, "rows")
        else:
            places = places_by_name(names, samples, path)
        _refuse(path, "no row", samples, places < 0)
        rows = values if np.array_equal(places, np.arange(len(values))) else values[places]
        _refuse(path, "NaN or infinity in the row", samples, ~np.isfinite(rows).all(axis=1))
        _refuse(path, "only zeros in the row", samples, np.count_nonzero(rows, axis=1) == 0)
        return rows

    def prepare(self, images: np.ndarray) -> np.ndarray:
        scaled = images / np.abs(images).max(axis=1, keepdims=True)  # or squares might overflow
        return scaled / np.linalg.norm(scaled, axis=1, keepdims=True)

    def score(self, probes: np.ndarray, gallery: np.ndarray) -> np.ndarray:
        return probes @ gallery.T


@dataclass(frozen=True)
class Scores(Precomputed):
    """A matrix with a row for each probe and a column for each enrolled sample.

    A sample's template is its row, then a mark of the file, then the number of its column.
    """

    distances: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        true_or_false("distances", self.distances)

    def inputs(self, samples: SampleList) -> np.ndarray:
        path = self._path(samples)
        matrix = read_matrix(path)
        rows, columns = _rows_and_columns(matrix, samples, path)
        _refuse(path, "no row or column", samples, (rows < 0) & (columns < 0))
        scores = matrix.values[rows] * (-1 if self.distances else 1)
        in_both = np.flatnonzero((rows >= 0) & (columns >= 0))
        scores[in_both, columns[in_both]] = 0  # no sample is compared with itself
        is_finite = np.isfinite(scores[:, columns[columns >= 0]]).all(axis=1)
        _refuse(path, "NaN or infinity in the row", samples, ~is_finite & (rows >= 0))
        self._check_direction(scores, rows, columns, samples.palms, path)
        scores[rows < 0] = np.nan
        mark = np.full(len(rows), zlib.crc32(os.fsencode(path)) >> 8)
        return np.concatenate([scores, np.c_[mark, columns].astype(scores.dtype)], axis=1)

    def score(self, probes: np.ndarray, gallery: np.ndarray) -> np.ndarray:
        if probes[0, -2] != gallery[0, -2]:
            raise InputError(f"{self.file} has no scores across bands. Leave out probe_band.")
        columns = gallery[:, -1].astype(int)
        if columns.min() < 0 or np.isnan(scores := probes[:, columns]).any():
            raise InputError(
                f"{self.file} lacks the scores of some pairs that this protocol compares. "
                "Give a row for each probe, and a column for each enrolled sample."
            )
        return scores

    def template_bytes(self, templates: np.ndarray) -> float:
        return np.nan

    def _check_direction(
        self,
        scores: np.ndarray,
        rows: np.ndarray,
        columns: np.ndarray,
        palms: np.ndarray,
        path: Path,
    ) -> None:
        probes, gallery = np.flatnonzero(rows >= 0), np.flatnonzero(columns >= 0)
        probes = probes[:: -(-len(probes) // _SAMPLED_ROWS) or 1]
        sampled, is_own = (
            scores[np.ix_(probes, columns[gallery])],
            palms[probes, None] == palms[gallery],
        )
        genuine, impostor = sampled[is_own & (probes[:, None] != gallery)], sampled[~is_own]
        if not (len(genuine) and len(impostor)):
            return
        if (
            impostor.mean() - genuine.mean()
            > _STANDARD_ERRORS * impostor.std() / len(genuine) ** 0.5
        ):
            raise InputError(
                f"{path} seems to hold similarities: a palm's own samples have the higher values. "
                "Leave out distances=True."
                if self.distances
                else f"{path} seems to hold distances: a palm's own samples have the lower values. "
                f"Give similarities, or scores(file={self.file},distances=True)."
            )


def _rows_and_columns(
    matrix: NamedMatrix, samples: SampleList, path: Path
) -> tuple[np.ndarray, np.ndarray]:
    """Each sample's row and column, or -1."""
    values, row_names, column_names = matrix
    if row_names is not None:
        if len(column_names or ()) != values.shape[1]:
            raise InputError(f"{path} must name the file of each column too, as `gallery`.")
        return (
            places_by_name(row_names, samples, path),
            places_by_name(column_names or [], samples, path),
        )
    if samples.splits is not None:
        sides = [samples.splits == side for side in ("test", "train")]
        if values.shape == tuple(side.sum() for side in sides):
            is_usable = np.isin(np.arange(len(samples.files)), samples.usable)
            rows, columns = (np.where(s & is_usable, s.cumsum() - 1, -1) for s in sides)
            return rows, columns
    return (
        places_by_order(values.shape[0], samples, path, "rows"),
        places_by_order(values.shape[1], samples, path, "columns"),
    )


def _refuse(path: Path, fault: str, samples: SampleList, has_fault: np.ndarray) -> None:
    if len(faulty := samples.usable[has_fault[samples.usable]]):
        name = f"sample {faulty[0]}" + f" ({samples.files[faulty[0]]})" * bool(
            samples.files[faulty[0]]
        )
        more = f", and for {len(faulty) - 1:,} more" if len(faulty) > 1 else ""
        raise InputError(f"{path} has {fault} for {name}{more}.")
