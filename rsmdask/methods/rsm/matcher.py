"""A fitted RSM: its vote, its one-to-one score, and for galleries its shortlist."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from rsmdask.methods.candidates import Candidates
from rsmdask.methods.contract import Decision, Matcher
from rsmdask.methods.rsm import embedding
from rsmdask.methods.rsm.listed import listed_ballots
from rsmdask.methods.rsm.model import Ensemble
from rsmdask.methods.rsm.scatter import Basis
from rsmdask.methods.rsm.search import final_tally, search
from rsmdask.methods.rsm.vote import majority
from rsmdask.methods.shortlist_matcher import ShortlistMatcher

_LENGTH = 127  # of a whole embedding, so that no part of it overflows a byte
_WILDEST = 1e9  # times the mean image: squares of more would not fit float32


@dataclass(frozen=True)
class SubspaceMatcher(Matcher):
    """A template is the prepared image: its features in all subspaces are 160 times larger."""

    is_symmetric: ClassVar[bool] = True
    impostor_tail: ClassVar[tuple[float, float]] = (0.45, 0.047)

    ensemble: Ensemble
    column_maps: np.ndarray

    def vectors(self, templates: np.ndarray) -> np.ndarray:
        """float32 (sample, d * N1) of unit length, whose dot products are the scores."""
        return embedding.embed(self.ensemble.basis, self.column_maps, templates)

    def score(self, probes: np.ndarray, gallery: np.ndarray) -> np.ndarray:
        return self.vectors(probes) @ self.vectors(gallery).T

    def decide(self, probes: np.ndarray, gallery: np.ndarray, palms: np.ndarray) -> Decision:
        m = self.ensemble.directions.shape[2]
        tally = final_tally(search(self.ensemble, gallery, palms, probes, [m], winners_only=False))
        return Decision(tally.leaders[:, 0], tally.votes()[:, 0])

    def for_gallery(self, templates: np.ndarray) -> "SubspaceShortlistMatcher":
        principal = embedding.principal_directions(self.vectors(templates), len(self.column_maps))
        return SubspaceShortlistMatcher(self.ensemble, self.column_maps, principal)


@dataclass(frozen=True)
class SubspaceShortlistMatcher(SubspaceMatcher, ShortlistMatcher):
    """It shortlists by the principal directions of its vectors, and votes on the shortlist."""

    principal: np.ndarray  # (d * N1, EMBEDDING)

    def arrays(self) -> dict[str, np.ndarray]:
        ensemble = self.ensemble
        return {
            "mean": ensemble.basis.mean,
            "basis": ensemble.basis.vectors,
            "subspaces": ensemble.subspaces,
            "directions": ensemble.directions,
            "column_maps": self.column_maps,
            "principal": self.principal,
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        basis = Basis(arrays["mean"], arrays["basis"])
        ensemble = Ensemble(basis, arrays["subspaces"], arrays["directions"])
        return cls(ensemble, arrays["column_maps"], arrays["principal"])

    def embed(self, templates: np.ndarray) -> np.ndarray:
        return np.rint(self.vectors(templates) @ self.principal * _LENGTH).astype(np.int8)

    def score_listed(
        self, probes: np.ndarray, gallery: np.ndarray, samples: np.ndarray
    ) -> Candidates:
        vectors = self.vectors(gallery)
        pairs = zip(self.vectors(probes), samples, strict=True)
        cosines = [np.einsum("sf,f->s", vectors[own], probe, dtype=float) for probe, own in pairs]
        return Candidates.of(samples, np.array(cosines, np.float32))

    def decide_among(
        self, probes: np.ndarray, gallery: np.ndarray, palms: np.ndarray, compared: Candidates
    ) -> Decision:
        samples, basis = compared.samples, self.ensemble.basis
        listed = np.unique(samples[samples >= 0])
        # A palm's votes go to its first place.
        owners = np.arange(len(probes))[:, None] * len(gallery) + palms[samples]
        _, first, inverse = np.unique(
            np.where(samples >= 0, owners, -1), return_index=True, return_inverse=True
        )
        counted = (first[inverse] % samples.shape[1]).reshape(samples.shape)
        # The model alone sets the scale, so that one wild image cannot disturb the others.
        unit = math.ldexp(1, math.frexp(abs(basis.mean).max())[1])
        probes, gallery = (
            images.clip(-_WILDEST * unit, _WILDEST * unit) for images in (probes, gallery[listed])
        )
        scaled = Basis(basis.mean, basis.vectors / unit)
        local = np.where(samples >= 0, listed.searchsorted(samples), -1)
        nearest = listed_ballots(self.ensemble, scaled, probes, gallery, local)
        ballots = counted[np.arange(len(probes)), nearest]
        return majority(ballots[..., None], samples.shape[1])
