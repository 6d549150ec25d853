"""What every method offers, and what it may declare so that its work is shared or cut short.

A method must prepare, fit, encode and score. Everything else here has a default that is right for
any method, and no declaration changes an answer.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from rsmdask.labels import place_in_palm
from rsmdask.methods import packing
from rsmdask.methods.candidates import Candidates


class Draw(NamedTuple):
    """What a method's random choices may depend on."""

    seed: int = 0
    repeat: int = 0


class Decision(NamedTuple):
    """An ensemble's answer: (probe,) winning palms and (probe, palm) votes."""

    winners: np.ndarray
    votes: np.ndarray


class SearchCost(NamedTuple):
    """Rough needs of a `NestedSearch`, by which its probes are cut into tasks."""

    seconds_per_probe: float
    bytes_per_probe: int
    fixed_bytes: int = 0


class SampleList(NamedTuple):
    """One band of a data set, without its images. The arrays are (sample,)."""

    dataset: str  # its name
    band: str
    files: np.ndarray  # "" where there is none
    palms: np.ndarray  # numbers
    splits: np.ndarray | None  # "train" or "test", for a fixed split
    usable: np.ndarray  # the numbers of the samples that have an image


class Matcher(ABC):
    """A fitted method: it turns prepared images into templates, and scores pairs of them.

    Only `score` is required. Palms are numbered from 0, and every number is used.

    Examples
    --------
    >>> class Cosine(Matcher):
    ...     def score(self, probes, gallery):
    ...         return probes @ gallery.T
    >>> Cosine().score_palms(np.eye(3)[:1], np.eye(3), palms=np.array([0, 0, 1]))
    array([[1., 0.]])
    """

    is_one_to_one: ClassVar[bool] = True
    """Whether `score_palms` scores each palm with no regard to the other palms."""

    is_symmetric: ClassVar[bool] = False
    """Whether `score` is the same whichever of two templates is the probe."""

    def encode(self, prepared: np.ndarray) -> np.ndarray:
        """One template for each prepared image, (sample, ...)."""
        return prepared

    @abstractmethod
    def score(self, probes: np.ndarray, gallery: np.ndarray) -> np.ndarray:
        """(probe, sample) similarities of templates, each with no regard to the other samples."""

    def score_palms(self, probes: np.ndarray, gallery: np.ndarray, palms: np.ndarray) -> np.ndarray:
        """(probe, palm) similarities: by default, that of each palm's best sample."""
        return best_per_palm(self.score(probes, gallery), palms)

    def template_bytes(self, templates: np.ndarray) -> float:
        """The size of one of these, for results to report."""
        return np.asarray(templates[:1]).nbytes

    @property
    def scores_whole_palms(self) -> bool:
        """Whether it has its own `score_palms`, so that a palm's score is not a sample's."""
        return type(self).score_palms is not Matcher.score_palms

    def decide(self, probes: np.ndarray, gallery: np.ndarray, palms: np.ndarray) -> Decision | None:
        """An ensemble's vote. Without one, the best score wins."""
        return None

    def groundwork(
        self, probes: np.ndarray, gallery: np.ndarray, palms: np.ndarray
    ) -> tuple[Any, ...]:
        """More arguments for `decide`, such as a shortlist. Repeats that share scores share it."""
        return ()

    # What a gallery can store and shortcut.

    impostor_tail: ClassVar[tuple[float, float] | None] = None
    """For scores that are cosines: the least level and slope of impostors' on real sensors.

    `rsmdask.gallery.thresholds.Tail` defines both. Without them, a gallery rescales the scores.
    """

    def for_gallery(self, templates: np.ndarray) -> "Matcher":
        """This matcher, or a `ShortlistMatcher` that it learns from the training templates."""
        return self

    def arrays(self) -> dict[str, np.ndarray] | None:
        """All that `Method.restore` needs. Without it, opening a gallery fits the method again."""
        return None

    def score_listed(
        self, probes: np.ndarray, gallery: np.ndarray, samples: np.ndarray
    ) -> Candidates:
        """A gallery's score of each probe against its (probe, place) samples, where -1 is none."""
        return Candidates.of(samples, np.take_along_axis(self.score(probes, gallery), samples, 1))

    def decide_among(
        self, probes: np.ndarray, gallery: np.ndarray, palms: np.ndarray, compared: Candidates
    ) -> Decision:
        """`decide` among each probe's compared samples: a winning place, and each place's votes."""
        winners, votes = compared.scores.argmax(axis=1), np.zeros(compared.samples.shape, int)
        for probe, samples in enumerate(compared.samples):
            places = np.flatnonzero(samples >= 0)
            places = places[np.argsort(samples[places])]  # enrolment's order may settle ties
            own = samples[places]
            _, firsts, numbers = np.unique(palms[own], return_index=True, return_inverse=True)
            if (decision := self.decide(probes[probe, None], gallery[own], numbers)) is None:
                break
            winners[probe] = places[firsts[decision.winners[0]]]
            votes[probe, places[firsts]] = decision.votes[0]
        return Decision(winners, votes)


class NestedSearch(ABC):
    """A fitted method that names the winners at many settings in one pass, and gives no scores.

    Examples
    --------
    Here the nested option is the number of leading features that are compared:

    >>> class Leading(NestedSearch):
    ...     def winners(self, probes, gallery, palms, values):
    ...         distances = np.square(probes[:, None] - gallery).cumsum(axis=2)
    ...         yield palms[distances[..., np.subtract(values, 1)].argmin(axis=1)]
    >>> gallery = np.array([[0, 9], [1, 0]])
    >>> next(Leading().winners(np.zeros((1, 2)), gallery, np.arange(2), [1, 2]))
    array([[0, 1]])
    """

    @abstractmethod
    def winners(
        self,
        probes: np.ndarray,
        gallery: np.ndarray,
        palms: np.ndarray,
        values: Sequence[int],
        *groundwork: Any,
    ) -> Iterator[np.ndarray]:
        """The (probe, value) winning palms of prepared images, after each member of the ensemble.

        ``values`` are those of `Method.nested_option`, rising. A method without an
        `Method.ensemble_option` yields once. A probe's winners must not depend on the other probes.
        """


class Method:
    """A way to identify palms. A method that learns nothing may be its own `Matcher`.

    The arguments of its constructor, such as a dataclass's fields, are its options. Any of them can
    be an axis of `sweep`, or be tuned by `evaluate`.

    Examples
    --------
    >>> import rsmdask
    >>> class Pixels(Method, Matcher):
    ...     def prepare(self, images):
    ...         return images.reshape(len(images), -1) / 255
    ...
    ...     def score(self, probes, gallery):
    ...         return -np.abs(probes[:, None] - gallery).mean(axis=2)
    >>> table = rsmdask.evaluate(rsmdask.synth(palms=5, samples=3, size=16), Pixels())
    >>> table.method.values.tolist()
    ['Pixels']
    """

    version: ClassVar[int] = 1
    """Raise it when answers change, so that stored work is not reused."""

    is_random: ClassVar[bool] = False
    """Whether `fit` uses its draw. If not, one run serves every repeat."""

    adapts_to: ClassVar[int] = 0
    """How many training images `adapt` wants, if any."""

    def inputs(self, samples: SampleList) -> np.ndarray:
        """For a method that reads a file: a row for each sample, to take in place of its image."""
        raise NotImplementedError

    def adapt(self, images: np.ndarray, seed: int) -> Self:
        """This method, with whatever `prepare` must learn from unprepared training images."""
        return self

    def prepare(self, images: np.ndarray) -> np.ndarray:
        """Turn (sample, row, col) ROIs, each by itself, into what `fit` and `encode` take."""
        return images

    def prepared_shape(self, images: np.ndarray) -> tuple[int, ...]:
        """The shape of one prepared image. It may be asked before `adapt`."""
        return self.prepare(images[:1]).shape[1:]

    def check(self, images: np.ndarray) -> None:
        """Raise `InputError`, before any work, if the options do not suit images like these."""

    def fit(self, prepared: np.ndarray, palms: np.ndarray, draw: Draw) -> Matcher:
        """Learn from the training samples, leaving this object as it is."""
        if type(self).analyse is not Method.analyse:
            return self.fit_analysed(self.analyse(prepared, palms), draw)
        if not isinstance(self, Matcher):
            raise NotImplementedError(f"{type(self).__name__} needs `fit`, or to be a Matcher too")
        return self

    # What cells can share.

    late_options: ClassVar[tuple[str, ...]] = ()
    """Options that `adapt`, `prepare` and `analyse` do not read, so that they run once for all."""

    scores_are_random: ClassVar[bool] = True
    """If not, and only `decide` follows the draw, the repeats share scores and groundwork."""

    vote_options: ClassVar[tuple[str, ...]] = ()
    """Late options that only `decide` follows. Their values share scores and groundwork."""

    decides_in_bulk: ClassVar[bool] = False
    """Whether `decide` is faster on many probes at once, with the same answer for each."""

    def analyse(self, prepared: np.ndarray, palms: np.ndarray) -> Any:
        """The first step of a `fit` in two steps: all that needs no draw and no late option."""
        raise NotImplementedError

    def check_analysis(self, analysis: Any) -> None:
        """Raise `InputError`, before any search, if the options do not suit the training set."""

    def fit_analysed(self, analysis: Any, draw: Draw) -> Matcher:
        """The second step. Write both steps in place of `fit`, and cells share the first."""
        raise NotImplementedError

    @property
    def fits_in_two_steps(self) -> bool:
        """Not if a subclass has its own `fit`, which the two steps know nothing of."""
        kind = type(self)
        return kind.analyse is not Method.analyse and kind.fit is Method.fit

    # What one search can answer. It needs a fit in two steps.

    nested_option: ClassVar[str | None] = None
    """A late option whose smaller values a `NestedSearch` answers on its way, such as RSM's m."""

    ensemble_option: ClassVar[str | None] = None
    """A late option that counts members, each of which only adds a vote, such as RSM's L."""

    def fit_search(self, analysis: Any, draw: Draw) -> NestedSearch:
        """As `fit_analysed`, for sweeps and tuning, where only the winners are wanted."""
        raise NotImplementedError

    def search_cost(self, images: np.ndarray, samples: int, palms: int, values: int) -> SearchCost:
        """For ROIs like ``images``, a gallery of this size, and so many nested ``values``."""
        return SearchCost(1e-6 * samples, 8 * images.size + 4 * values * palms)

    # How a gallery stores it.

    def pack(self, prepared: np.ndarray) -> np.ndarray:
        """Prepared images as uint8 (sample, byte), each by itself. Floats get 32 bits."""
        return packing.pack_values(prepared)

    def unpack(self, packed: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """The prepared images again, each of this shape."""
        return packing.unpack_values(packed, shape)

    def restore(self, arrays: Mapping[str, np.ndarray]) -> Matcher | None:
        """The matcher that gave these `Matcher.arrays`."""
        return None

    # Tuning.

    def tuning_grid(self, images: np.ndarray) -> dict[str, list[Any]]:
        """The values of each option that tuning tries on ROIs like these, unless it is told."""
        return {}


def best_per_palm(scores: np.ndarray, palms: np.ndarray) -> np.ndarray:
    """From (probe, sample) scores to (probe, palm)."""
    order = np.argsort(palms, kind="stable")
    rank = place_in_palm(palms)[order]
    best = scores.take(order[rank == 0], axis=1)
    for nth in range(1, rank.max() + 1):
        samples = order[rank == nth]
        if len(samples) == best.shape[1]:
            np.maximum(best, scores.take(samples, axis=1), out=best)
        else:
            best[:, palms[samples]] = np.maximum(best[:, palms[samples]], scores[:, samples])
    return best
