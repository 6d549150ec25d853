"""Trying guesses at the outer valleys, in one channel after another, until one leaves no doubt."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from rsmdask.imaging.roi.channels import Channel, Photo
from rsmdask.imaging.roi.checks import MOST_MISFIT, Misfit, misfit
from rsmdask.imaging.roi.outline import valley_guesses
from rsmdask.imaging.roi.valleys import Pair, Valley, distance, outer_valleys

_SURE = 2.5  # a misfit at which the search ends
_NO_HAND = 200  # one that no shut gap explains
_SHORTEST_SPAN = 12  # pixels
_MOST_GUESSES = 150  # in one channel; a hand gives a few dozen at most


class Candidate(NamedTuple):
    """Two measured valleys, and the channel that shows them."""

    channel: Channel
    a: Valley
    b: Valley
    misfit: Misfit

    @property
    def pair(self) -> Pair:
        return self.a.point, self.b.point

    @property
    def is_credible(self) -> bool:
        return self.misfit.total < MOST_MISFIT

    @property
    def has_shut_gap(self) -> bool:
        """Whether it is a plain hand in every other way."""
        is_plain = self.misfit.shape + self.misfit.faintness < _SURE
        return is_plain and MOST_MISFIT <= self.misfit.total < _NO_HAND


def search_outline(photo: Photo, thorough: bool = True) -> Candidate | None:
    """The likeliest valleys on the outline, however unlikely. A glance at each channel is first."""
    return _best(_on_outline(photo, thorough))


def search_near(photo: Photo, guess: Pair) -> Candidate | None:
    """The valleys near the landmarks' guess, if they show plainly.

    The landmarks vouch for the hand's shape, which a busy ground hides. The channels come in the
    same order as for the outline, and so both finders give one square.
    """
    found = (
        candidate._replace(misfit=candidate.misfit._replace(shape=candidate.misfit.shape / 8))
        for channel in photo.channels()
        for candidate in _measured(photo, channel, _starts(channel, guess))
        if distance(guess, candidate.pair) < 0.17
    )
    best = _best(found)
    return best if best and best.is_credible else None


def _starts(channel: Channel, guess: Pair) -> Iterator[Pair]:
    yield from (pair for pair in valley_guesses(channel, False) if distance(guess, pair) < 0.25)
    for outwards in (0, -0.08j * (guess[1] - guess[0])):
        yield guess[0] + outwards, guess[1] + outwards


def _on_outline(photo: Photo, thorough: bool) -> Iterator[Candidate]:
    for channel in photo.channels():
        yield from _measured(photo, channel, valley_guesses(channel, False))
    for channel in photo.channels() if thorough else ():
        yield from _measured(photo, channel, valley_guesses(channel, True))


def _measured(photo: Photo, channel: Channel, guesses: Iterable[Pair]) -> Iterator[Candidate]:
    tried: list[Pair] = []
    for guess in guesses:
        if abs(guess[1] - guess[0]) < _SHORTEST_SPAN:
            continue
        if any(distance(guess, old) < 0.03 for old in tried):
            continue
        tried.append(guess)
        if valleys := outer_valleys(channel, *guess):
            yield Candidate(channel, *valleys, misfit(photo, channel, *valleys))
        if len(tried) == _MOST_GUESSES:
            return


def _best(found: Iterable[Candidate]) -> Candidate | None:
    best = shut = None
    for candidate in found:
        total = candidate.misfit.total
        # Among many more tries at a hand with a shut gap, some would scrape through.
        if shut and (total > MOST_MISFIT / 2 or distance(shut.pair, candidate.pair) < 0.03):
            continue
        if best is None or total < best.misfit.total:
            best = candidate
        if total < _SURE:
            break
        if candidate.has_shut_gap and not best.is_credible:
            best = shut = candidate
    return best
