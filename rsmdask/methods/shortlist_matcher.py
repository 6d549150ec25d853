"""The part of the method contract that lets a gallery search a million palms: a short embedding."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from rsmdask.methods.candidates import Candidates
from rsmdask.methods.contract import Matcher
from rsmdask.methods.shortlist import Quota, Shortlist


class ShortlistMatcher(Matcher):
    """A matcher whose templates have short embeddings. A gallery scans those, and scores few.

    Only `embed` and `score` are required. Each step must give a probe the same answer whatever
    other probes and samples are beside it.

    Examples
    --------
    >>> class Cosine(ShortlistMatcher):  # for templates of 192 values, at unit length
    ...     def embed(self, templates):
    ...         return np.rint(127 * templates).astype(np.int8)
    ...
    ...     def score(self, probes, gallery):
    ...         return probes @ gallery.T
    >>> Cosine().embed_probes(np.eye(192)[:3], tier=0).shape
    (3, 1, 192)
    """

    @property
    def quotas(self) -> Sequence[Quota]:
        """The size of each tier's shortlist. A tier is one scan of the gallery."""
        return (Quota(samples=48, of_a_palm=4),)

    @property
    def cells_visited(self) -> Sequence[int]:
        """For each tier, how many of 1,024 cells a pose must visit in a gallery of a million.

        Without it, every embedding is scanned. With it, embeddings must be 400 long, with their
        stronger half first; `rsmdask.methods.cells` says how they are indexed.
        """
        return ()

    @abstractmethod
    def embed(self, templates: np.ndarray) -> np.ndarray:
        """int8 (sample, 192) vectors, whose dot products are highest for the likeliest matches."""

    def embed_probes(self, probes: np.ndarray, tier: int) -> np.ndarray:
        """int8 (probe, pose, 192). The scan takes the best of a probe's poses for each sample."""
        return self.embed(probes)[:, None]

    # A matcher with several tiers decides here which probes go on to the next.

    def narrow(
        self,
        probes: np.ndarray,
        gallery: np.ndarray,
        palms: np.ndarray,
        listed: Shortlist,
        tier: int,
        earlier: Candidates,
    ) -> Candidates:
        """The best palms among one tier's shortlist and the ``earlier`` ones, in as many places."""
        compared = self.score_listed(probes, gallery, listed.samples)
        return earlier.best(palms, earlier.samples.shape[1], compared)

    def is_settled(self, found: Candidates) -> np.ndarray:
        """(probe,) whether what `narrow` has found makes further tiers needless."""
        return np.zeros(len(found.samples), bool)
