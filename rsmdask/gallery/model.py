"""A fitted method as a gallery uses it: on stored templates, with scores from -1 to 1."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from rsmdask.errors import InputError
from rsmdask.gallery.encoder import Encoder
from rsmdask.gallery.thresholds import Tail
from rsmdask.labels import renumbered
from rsmdask.methods.candidates import Candidates
from rsmdask.methods.cells import cells_of
from rsmdask.methods.contract import Draw, Matcher
from rsmdask.methods.shortlist import EMBEDDING, Quota
from rsmdask.methods.shortlist_matcher import ShortlistMatcher

FEWEST_PALMS = 8  # that set the scale of a method's scores

_MOST_PALMS = 300
_DEVIATION = 0.05  # of impostors' rescaled scores, which leaves room for a palm's own below 1
_RESCALED_TAIL = Tail(3.5 * _DEVIATION, 0.6 * _DEVIATION)
_NEAREST = 1e-6  # of the usual gap: a copy's
_OWN_ARRAYS = {"scale", "seed"}

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Model:
    """A matcher, and the scale of its scores if they are not cosines.

    The gap between a pair's score and the best score of a template with itself is then taken as a
    logarithm, and scaled so that the training palms' impostors have mean 0 and a fixed deviation.
    All methods can so share thresholds.
    """

    encoder: Encoder
    matcher: Matcher
    scale: np.ndarray | None  # a template's own score, the usual gap, and its deviation
    stores_cells: bool = True  # format 1 did not

    @classmethod
    def fit(cls, encoder: Encoder, templates: np.ndarray, palms: np.ndarray, seed: int) -> Self:
        prepared, palms = encoder.prepared(templates), renumbered(palms)
        matcher = encoder.spec.fit(prepared, palms, Draw(seed))
        if matcher.scores_whole_palms or not matcher.is_one_to_one:
            raise InputError(
                f"A gallery scores each sample by itself, which {encoder.spec.label} does not. "
                "Choose another method."
            )
        if type(matcher).for_gallery is not Matcher.for_gallery:
            matcher = matcher.for_gallery(matcher.encode(prepared))
        unscaled = cls(encoder, matcher, None)
        if matcher.impostor_tail:
            return unscaled
        if palms.max() + 1 < FEWEST_PALMS:
            raise InputError(
                f"A gallery of {encoder.spec.label} needs {FEWEST_PALMS} palms to start."
            )
        firsts = templates[np.unique(palms, return_index=True)[1][:_MOST_PALMS]]
        return cls(encoder, matcher, _scale_of(unscaled._raw_scores(firsts, firsts)))

    def arrays(self, seed: int) -> Arrays:
        """What to store. It has the matcher's arrays only if they give that same matcher back."""
        arrays = self.matcher.arrays() or {}
        if arrays and type(self.encoder.spec.method.restore(arrays)) is not type(self.matcher):
            arrays = {}
        own = {"seed": np.array([seed], np.uint64)}
        return arrays | own | ({} if self.scale is None else {"scale": self.scale})

    @classmethod
    def restore(
        cls,
        encoder: Encoder,
        arrays: Mapping[str, np.ndarray],
        training: Callable[[], tuple[np.ndarray, np.ndarray]],
    ) -> Self:
        """From `arrays`, or else by fitting again on the ``training`` templates and palms."""
        spec, scale = encoder.spec, arrays.get("scale")
        if not spec.learns and type(spec.method).for_gallery is Matcher.for_gallery:  # type: ignore[attr-defined]
            return cls(encoder, spec.fit(np.empty(0), np.empty(0, int), Draw()), scale)
        if arrays.keys() - _OWN_ARRAYS and (matcher := spec.method.restore(arrays)):
            return cls(encoder, matcher, scale, stores_cells="seed" in arrays)
        return cls.fit(encoder, *training(), int(arrays["seed"][0]))

    @property
    def quotas(self) -> Sequence[Quota]:
        """The shortlist of each tier. Without any, every search is exhaustive."""
        return self.matcher.quotas if isinstance(self.matcher, ShortlistMatcher) else ()

    @property
    def shortlister(self) -> ShortlistMatcher:
        assert isinstance(self.matcher, ShortlistMatcher)
        return self.matcher

    @property
    def least_tail(self) -> Tail:
        """That of impostors on real sensors."""
        return Tail(*self.matcher.impostor_tail or _RESCALED_TAIL)

    def encode(self, templates: np.ndarray) -> np.ndarray:
        """Stored templates as the matcher takes them."""
        return np.asarray(self.matcher.encode(self.encoder.prepared(templates)))

    def embed(self, templates: np.ndarray) -> np.ndarray:
        """Each one's embedding and cell, as stored. A template that the matcher refuses fails."""
        encoded = self.encode(templates)
        if not self.quotas:
            return np.zeros((len(templates), 1), np.int8)
        embeddings = self.shortlister.embed(encoded)
        if embeddings.shape != (len(templates), EMBEDDING) or embeddings.dtype != np.int8:
            raise InputError(
                f"{self.encoder.spec.label} must embed as int8 (sample, {EMBEDDING}), "
                f"not {embeddings.dtype} {embeddings.shape}."
            )
        if self.stores_cells and self.shortlister.cells_visited:
            return np.hstack([embeddings, cells_of(embeddings)[:, None].view(np.int8)])
        return embeddings

    def score(self, probes: np.ndarray, gallery: np.ndarray) -> np.ndarray:
        """float32 (probe, sample), from stored templates."""
        return self._scaled(self._raw_scores(probes, gallery))

    def score_listed(
        self, probes: np.ndarray, gallery: np.ndarray, samples: np.ndarray
    ) -> Candidates:
        """The matcher's, on encoded templates, with float32 scores on the gallery's scale."""
        lend, listed = self.encoder.spec.lend, samples >= 0
        found = self.matcher.score_listed(lend(probes), lend(gallery), samples)
        scores = np.full(samples.shape, -np.inf, np.float32)
        scores[listed] = self._scaled(self._checked(found.scores[listed], (listed.sum(),)))
        return found._replace(scores=scores)

    def _raw_scores(self, probes: np.ndarray, gallery: np.ndarray) -> np.ndarray:
        scores = self.matcher.score(self.encode(probes), self.encode(gallery))
        return self._checked(np.asarray(scores), (len(probes), len(gallery)))

    def _checked(self, scores: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        if scores.shape != shape or not np.isfinite(scores).all():
            raise InputError(f"{self.encoder.spec.label} must give finite (probe, sample) scores.")
        return scores

    def _scaled(self, scores: np.ndarray) -> np.ndarray:
        if self.scale is not None:
            own, usual, deviation = self.scale
            gaps = np.maximum((own - scores) / usual, _NEAREST)
            scores = np.tanh(np.log(gaps) * (-_DEVIATION / deviation))
        return scores.astype(np.float32, copy=False)


def _scale_of(scores: np.ndarray) -> np.ndarray:
    """From the scores of one sample of each palm against the same."""
    gaps = scores.max() - scores[~np.eye(len(scores), dtype=bool)].astype(float)
    logs = np.log(gaps[gaps > _NEAREST * gaps.max()])
    if not len(logs) or not logs.std():
        raise InputError("This method cannot tell the palms apart. Choose another.")
    return np.array([scores.max(), np.exp(logs.mean()), logs.std()])
