"""The scores that ``keep_scores`` kept, as bob and pyeer read them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import xarray as xr

from rsmdask.report import reading
from rsmdask.report.folder import Files
from rsmdask.report.formats import as_csv
from rsmdask.report.text import file_names, value_text

_BOB_HEADER = b"probe_template_id,probe_subject_id,bio_ref_template_id,bio_ref_subject_id,score\n"
_CANDIDATES = 100  # for pyeer's CMC


def score_files(table: xr.Dataset) -> Files:
    """The score files, in a folder for each finished method and split."""
    if "scores" not in table:
        return {}
    files: dict[str, Callable[[], bytes]] = {}
    folders = {axis: _folder_names(table, axis) for axis in reading.cell_axes(table)}
    for place in reading.places(table, folders):
        cell = place.of(table)
        if 0 not in cell.repeat or np.isnan((cell := cell.sel(repeat=0)).accuracy):
            continue
        writers: dict[str, Callable[[_Scores], Iterator[bytes]]] = {
            "bob.csv": partial(_Scores.for_bob, by_vote=False),
            "pyeer-genuine.txt": _Scores.genuine,
            "pyeer-impostor.txt": _Scores.impostor,
            "pyeer-ranking.txt": _Scores.ranking,
            "pyeer-true-pairs.txt": _Scores.true_pairs,
        }
        if cell.votes.any():
            writers["bob-ranking.csv"] = partial(_Scores.for_bob, by_vote=True)
        folder = "/".join(["scores", *(folders[axis][at] for axis, at in place.at.items())])
        files |= {
            f"{folder}/{name}": partial(_made, cell, lines) for name, lines in writers.items()
        }
    return files


@dataclass(frozen=True)
class _Scores:
    samples: np.ndarray  # (probe,) numbers in the data set
    palms: np.ndarray  # (palm,) names
    values: np.ndarray  # (probe, palm)
    is_own: np.ndarray  # (probe, palm)
    is_winner: np.ndarray  # (probe, palm)

    @classmethod
    def of(cls, cell: xr.Dataset) -> "_Scores":
        samples = np.flatnonzero(cell.is_probe.values)
        values = cell.scores.transpose("sample", "candidate").values[samples]
        enrolled = ~np.isnan(values[0])
        palms = cell.candidate.values[enrolled]
        marks = (cell[name].values[samples, None] == palms for name in ("palm", "predicted"))
        return cls(samples, palms, values[:, enrolled], *marks)

    @property
    def number(self) -> bytes:
        """A format with enough digits to keep every score apart."""
        return b"%.9g" if self.values.dtype == np.float32 else b"%.17g"

    @property
    def by_vote(self) -> np.ndarray:
        """The scores with each vote's winner raised above all, so that a tool ranks it first."""
        return np.where(self.is_winner, 2 * np.abs(self.values).max() + 1, self.values)

    def for_bob(self, *, by_vote: bool) -> Iterator[bytes]:
        names = [as_csv([[str(palm)]]).rstrip(b"\n").replace(b"%", b"%%") for palm in self.palms]
        ends = [b"", *(b"%s,%s,%s\n" % (name, name, self.number) for name in names)]
        yield _BOB_HEADER
        rows = (self.samples, self.is_own.argmax(axis=1), self.by_vote if by_vote else self.values)
        for sample, own, row in zip(*rows, strict=True):
            yield (b"%d,%s," % (sample, names[own])).join(ends) % tuple(row.tolist())

    def genuine(self) -> Iterator[bytes]:
        yield self._lines(self.values[self.is_own])

    def impostor(self) -> Iterator[bytes]:
        return (self._lines(row[~own]) for row, own in zip(self.values, self.is_own, strict=True))

    def ranking(self) -> Iterator[bytes]:
        """Palms are numbered, since pyeer splits at spaces. It gives a tie to the earlier line."""
        for sample, row, own in zip(self.samples, self.by_vote, self.is_own, strict=True):
            best = np.lexsort((own, -row))[:_CANDIDATES]
            line = b"%d %%d %s\n" % (sample, self.number)
            yield (line * len(best)) % tuple(np.c_[best, row[best]].ravel().tolist())

    def true_pairs(self) -> Iterator[bytes]:
        pairs = zip(self.samples, self.is_own.argmax(axis=1), strict=True)
        return (b"%d %d\n" % pair for pair in pairs)

    def _lines(self, values: np.ndarray) -> bytes:
        return ((self.number + b"\n") * len(values)) % tuple(values.tolist())


def _made(cell: xr.Dataset, lines: Callable[[_Scores], Iterator[bytes]]) -> bytes:
    return b"".join(lines(_Scores.of(cell)))


def _folder_names(table: xr.Dataset, axis: str) -> list[str]:
    prefix = "" if axis in ("dataset", "method", "band") else f"{axis}-"
    names = [prefix + value_text(value) for value in table[axis].values.tolist()]
    return list(file_names(names).values())
