"""A fitted `rsm-robust`. Its steps are separate, so that a gallery can run them as tasks."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from rsmdask.batches import batches
from rsmdask.errors import InputError
from rsmdask.methods import shortlist
from rsmdask.methods.candidates import Candidates
from rsmdask.methods.contract import Decision
from rsmdask.methods.robust import embedding, warps
from rsmdask.methods.robust.align import align
from rsmdask.methods.robust.ballots import FINALISTS, cast_ballots, in_lanes
from rsmdask.methods.robust.features import Frame
from rsmdask.methods.robust.poses import TIERS, UPRIGHT, Tier, posed
from rsmdask.methods.robust.templates import pack, template_bytes, unpack
from rsmdask.methods.rsm.vote import majority
from rsmdask.methods.shortlist import Quota, Shortlist, best_of_palms
from rsmdask.methods.shortlist_matcher import ShortlistMatcher
from rsmdask.records import taken

SHORTLIST = 24  # palms that each tier of poses puts forward
FIRST_LOOK = 4  # of them; the rest are aligned only if no palm leads clearly by then
CLEAR_LEAD = 0.2  # in score, over every other palm: it ends the search through the tiers
_CELLS_VISITED = (352, 52, 4)  # by a pose of each tier; likelier poses are fewer, and look further
_CONTENDING = 0.2  # a finalist's score is within this of the best
_SURE = 0.55  # in score: a match at the first tier that spares a pair the others
_RARE_MATCH = 0.34  # in score: less, at one of hundreds of rarer poses, is no more than chance
_LISTED_GATE = 0.8  # of a tier's own, since listed samples are few
_UNALIGNED = 0.25  # of the embeddings' cosine: the score of a pair that is not worth aligning
_PAIRS_AT_ONCE = 1 << 20
_PROBES_AT_ONCE, _LISTED_AT_ONCE = 128, 16


@dataclass(frozen=True, eq=False)
class RobustMatcher(ShortlistMatcher):
    """Templates are (sample, byte) arrays; see `templates`."""

    impostor_tail: ClassVar[tuple[float, float]] = (0.21, 0.016)

    frame: Frame
    subspaces: np.ndarray  # (L, N) columns of the features
    directions: np.ndarray  # (L, row, m)
    tiers: int
    steps: int

    def arrays(self) -> dict[str, np.ndarray]:
        """All that `from_arrays` needs."""
        own = ("subspaces", "directions", "tiers", "steps")
        return self.frame._asdict() | {name: np.asarray(getattr(self, name)) for name in own}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "RobustMatcher":
        frame = Frame(*(np.array(arrays[name], order="C") for name in Frame._fields))
        subspaces, directions = (np.array(arrays[name]) for name in ("subspaces", "directions"))
        return cls(frame, subspaces, directions, int(arrays["tiers"]), int(arrays["steps"]))

    @property
    def size(self) -> int:
        return len(self.frame.mean)

    @property
    def poses(self) -> tuple[Tier, ...]:
        return TIERS[: self.tiers] or (UPRIGHT,)

    @property
    def quotas(self) -> tuple[Quota, ...]:
        return (Quota(SHORTLIST, 1),) * len(self.poses)

    @property
    def cells_visited(self) -> tuple[int, ...]:
        return _CELLS_VISITED[: self.tiers]

    def encode(self, prepared: np.ndarray) -> np.ndarray:
        if prepared.shape[1:] != self.frame.mean.shape or prepared.dtype != np.int8:
            raise InputError("These images were not prepared by the method that was fitted.")
        return pack(prepared)

    def decode(self, templates: np.ndarray) -> np.ndarray:
        """The prepared images, exactly."""
        return unpack(self._checked(templates), self.size)

    def embed(self, templates: np.ndarray) -> np.ndarray:
        """int8 (sample, EMBEDDING); `shortlist.tile` lays them out for `shortlist.scan`."""
        return self.queries(templates, UPRIGHT)[:, 0]

    def queries(self, probes: np.ndarray, tier: Tier) -> np.ndarray:
        """int8 (probe, pose, EMBEDDING) embeddings at the poses of one tier."""
        return embedding.embed(self.frame, self._shifted, self._checked(probes), tier)

    def embed_probes(self, probes: np.ndarray, tier: int) -> np.ndarray:
        return self.queries(probes, self.poses[tier])

    def align(
        self,
        probes: np.ndarray,
        gallery: np.ndarray,
        samples: np.ndarray,
        tier: Tier,
        poses: np.ndarray,
    ) -> Candidates:
        """Align and score (probe, place) samples, or -1, each from its pose in the tier."""
        found = Candidates.none(*samples.shape)
        at = np.nonzero(samples >= 0)
        found.samples[at] = samples[at]
        found.scores[at], found.warps[at] = self._align(
            probes, gallery, at[0], samples[at], tier, poses[at]
        )
        return found

    def compare(self, probes: np.ndarray, gallery: np.ndarray, samples: np.ndarray) -> Candidates:
        """`score` for the listed (probe, place) samples alone, with warps for `vote`."""
        found = Candidates.none(*samples.shape)
        for probe, own in enumerate(samples):
            at = probe, np.flatnonzero(own >= 0)
            listed, warped = gallery[samples[at]], found.warps[at][None]
            tiles = shortlist.tile(self.embed(listed))
            found.scores[at] = self._score(probes[probe, None], listed, tiles, warped)[0]
            found.samples[at], found.warps[at] = samples[at], warped[0]
        return found

    def score_listed(
        self, probes: np.ndarray, gallery: np.ndarray, samples: np.ndarray
    ) -> Candidates:
        """The cosine after alignment from the first tier, unless a rarer pose gives a match.

        A pair's score does not depend on the other samples that are listed.
        """
        embeddings = self.embed(gallery).astype(np.float32)  # in which their products are exact
        found = Candidates.none(*samples.shape)._replace(samples=samples)
        unsure, open_samples = np.arange(len(probes)), samples
        for number, tier in enumerate(self.poses):
            for some in (unsure[batch] for batch in batches(len(unsure), _LISTED_AT_ONCE)):
                queries = self.queries(probes[some], tier).astype(np.float32)
                products = embeddings[samples[some]] @ queries.mT
                gate = _LISTED_GATE * tier.gate * shortlist.LENGTH**2 if number else -np.inf
                wanted = np.where(products.max(axis=2) >= gate, open_samples[some], -1)
                tried = self.align(probes[some], gallery, wanted, tier, products.argmax(axis=2))
                least = np.maximum(found.scores[some], _RARE_MATCH) if number else -np.inf
                rows, places = better = np.nonzero(tried.scores > least)
                found.scores[some[rows], places] = tried.scores[better]
                found.warps[some[rows], places] = tried.warps[better]
            if not number:
                open_samples = np.where(found.scores < _SURE, samples, -1)
                unsure = np.flatnonzero((open_samples >= 0).any(axis=1))
        return found

    def score(self, probes: np.ndarray, gallery: np.ndarray) -> np.ndarray:
        """The cosine of two templates' features after alignment, the best of one try a tier.

        A pair gets the same bits whatever else is scored beside it.
        """
        tiles = shortlist.tile(self.embed(gallery))
        scores = np.empty((len(probes), len(gallery)), np.float32)
        step = int(np.clip(_PAIRS_AT_ONCE // max(len(gallery), 1), 1, _PROBES_AT_ONCE))
        for batch in batches(len(probes), step):
            scores[batch] = self._score(probes[batch], gallery, tiles)
        return scores

    def narrow(
        self,
        probes: np.ndarray,
        gallery: np.ndarray,
        palms: np.ndarray,
        listed: Shortlist,
        tier: int,
        earlier: Candidates,
    ) -> Candidates:
        """Align the first few listed samples, and the rest only if no palm leads clearly then."""
        best, places = earlier, earlier.samples.shape[1]
        for look in (np.s_[:, :FIRST_LOOK], np.s_[:, FIRST_LOOK:]):
            wanted = np.where(self.is_settled(best)[:, None], -1, listed.samples[look])
            aligned = self.align(probes, gallery, wanted, self.poses[tier], listed.poses[look])
            best = best.best(palms, places, aligned)
        return best

    def is_settled(self, found: Candidates) -> np.ndarray:
        return found.scores[:, 0] - CLEAR_LEAD > found.scores[:, 1]

    def search(self, probes: np.ndarray, gallery: np.ndarray, palms: np.ndarray) -> Candidates:
        """Each probe's FINALISTS in a gallery that is in memory."""
        tiles = shortlist.tile(self.embed(gallery))
        quota = Quota(min(SHORTLIST, int(palms.max()) + 1), 1)
        found = Candidates.none(len(probes), FINALISTS)
        for tier in range(len(self.poses)):
            unsure = np.flatnonzero(~self.is_settled(found))
            for batch in batches(len(unsure), _PROBES_AT_ONCE):
                some = unsure[batch]
                listed = shortlist.select(
                    self.embed_probes(probes[some], tier), tiles, palms, quota
                )
                best = self.narrow(probes[some], gallery, palms, listed, tier, taken(found, some))
                found.samples[some], found.scores[some], found.warps[some] = best
        return found

    def ballots(
        self,
        probes: np.ndarray,
        gallery: np.ndarray,
        finalists: Candidates,
        m_values: Sequence[int],
    ) -> np.ndarray:
        """The (L, probe, m) places that the subspaces choose among the finalists."""
        if finalists.samples.shape != (len(probes), FINALISTS):
            raise ValueError(f"A vote needs {FINALISTS} places for each probe.")
        _check_within(finalists.samples, gallery)
        contending = finalists.scores >= finalists.scores[:, :1] - _CONTENDING
        return cast_ballots(
            self.frame, warps.grids(self.size).whole, self._still,
            self.subspaces, self._lanes, np.array(m_values, np.intp),
            self._checked(probes), self._checked(gallery),
            np.where(contending, finalists.samples, -1), finalists.warps,
        )  # fmt: skip

    def vote(self, probes: np.ndarray, gallery: np.ndarray, finalists: Candidates) -> Decision:
        """Winning places and (probe, place) votes; `Candidates.best` gives the FINALISTS."""
        m = self.directions.shape[2]
        return majority(self.ballots(probes, gallery, finalists, [m]), FINALISTS)

    def decide_among(
        self, probes: np.ndarray, gallery: np.ndarray, palms: np.ndarray, compared: Candidates
    ) -> Decision:
        rows = np.arange(len(probes))
        places = best_of_palms(compared.scores, palms[compared.samples], FINALISTS)
        winners, counts = self.vote(probes, gallery, compared.best(palms, FINALISTS))
        votes = np.zeros(compared.samples.shape, counts.dtype)
        np.add.at(votes, (rows[:, None], places), counts)
        return Decision(places[rows, winners], votes)

    def groundwork(
        self, probes: np.ndarray, gallery: np.ndarray, palms: np.ndarray
    ) -> tuple[Candidates]:
        return (self.search(probes, gallery, palms),)

    def decide(
        self,
        probes: np.ndarray,
        gallery: np.ndarray,
        palms: np.ndarray,
        finalists: Candidates | None = None,
    ) -> Decision:
        finalists = finalists or self.search(probes, gallery, palms)
        places, counts = self.vote(probes, gallery, finalists)
        owners = palms[finalists.samples]
        votes = np.zeros((len(probes), palms.max() + 1), counts.dtype)
        at = np.nonzero(counts)
        votes[at[0], owners[at]] = counts[at]
        return Decision(owners[np.arange(len(probes)), places], votes)

    def _score(
        self,
        probes: np.ndarray,
        gallery: np.ndarray,
        tiles: np.ndarray,
        warped: np.ndarray | None = None,
    ) -> np.ndarray:
        """`score` of a few probes. ``warped`` gets each pair's warp."""
        scores = np.full((len(probes), len(gallery)), -np.inf, np.float32)
        for tier in self.poses:
            scan = shortlist.scan(self.queries(probes, tier), tiles, len(gallery))
            reached = scan.cosines * np.float32(_UNALIGNED)
            at = np.nonzero(scan.cosines >= tier.gate)
            cosines, bent = self._align(probes, gallery, at[0], at[1], tier, scan.poses[at])
            reached[at] = np.maximum(reached[at], cosines)
            if warped is not None:
                tried = posed(tier, self.size)[scan.poses]
                tried[at] = bent
                warped[reached > scores] = tried[reached > scores]
            np.maximum(scores, reached, out=scores)
        return scores

    def _align(
        self,
        probes: np.ndarray,
        gallery: np.ndarray,
        which: np.ndarray,
        samples: np.ndarray,
        tier: Tier,
        poses: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The cosines and warps of the pairs ``probes[which]`` and ``gallery[samples]``."""
        _check_within(which, probes)
        _check_within(samples, gallery)
        warped = posed(tier, self.size)[poses]
        cosines = align(
            self.frame, warps.grids(self.size), self._still, self.steps,
            self._checked(probes), self._checked(gallery),
            np.stack([which, samples], axis=1, dtype=np.intp), warped,
        )  # fmt: skip
        return cosines, warped

    def _checked(self, templates: np.ndarray) -> np.ndarray:
        if templates.shape[1:] != (template_bytes(self.size),) or templates.dtype != np.uint8:
            raise InputError("These templates were not encoded by this model.")
        return np.require(templates, requirements=["C", "W"])

    @functools.cached_property
    def _shifted(self) -> embedding.Shifted:
        return embedding.Shifted.of(self.frame)

    @functools.cached_property
    def _lanes(self) -> np.ndarray:
        return in_lanes(self.directions)

    @functools.cached_property
    def _still(self) -> np.ndarray:
        return warps.rigid(1, 0, self.size)


def _check_within(indices: np.ndarray, templates: np.ndarray) -> None:
    """Refuse an index that compiled code would read past the end with."""
    if indices.max(initial=-1) >= len(templates):
        raise IndexError(f"Template {indices.max()} is wanted, of {len(templates)}.")
