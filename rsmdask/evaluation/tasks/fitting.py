"""Fit a method and enrol a gallery.

Each result holds its spec first, which tells a worker where to import a user's classes from.
"""

import contextlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from rsmdask.errors import InputError
from rsmdask.methods.contract import Draw, Matcher, best_per_palm
from rsmdask.methods.spec import MethodSpec


@dataclass(frozen=True)
class AnalysedTraining:
    spec: MethodSpec
    analysis: Any


@dataclass(frozen=True)
class FittedMethod:
    spec: MethodSpec
    matcher: Matcher

    def encode(self, prepared: np.ndarray) -> np.ndarray:
        return self.matcher.encode(self.spec.lend(prepared))

    def score(self, probes: np.ndarray, gallery: np.ndarray) -> np.ndarray:
        """(probe, sample) scores of templates."""
        scores = self.matcher.score(*self.spec.lend((probes, gallery)))
        return self._checked(scores, "sample", (len(probes), len(gallery)))

    def _checked(self, scores: np.ndarray, columns: str, shape: tuple[int, int]) -> np.ndarray:
        scores, name = np.asarray(scores), type(self.matcher).__name__
        if scores.shape != shape:
            wanted = f"(probe, {columns}) = {shape}"
            raise InputError(f"{name} gave scores of shape {scores.shape}, not {wanted}.")
        if scores.dtype.kind not in "biuf" or not _are_finite(scores):
            raise InputError(f"{name} gave NaN, infinite or complex scores. Give real numbers.")
        wide = np.result_type(scores.dtype, np.float32) != np.float32
        return scores.astype(np.float64 if wide else np.float32, copy=False)


@dataclass(frozen=True)
class EnrolledGallery(FittedMethod):
    """A fitted method with one band's gallery."""

    templates: np.ndarray
    palms: np.ndarray

    def beside(self, probes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The matcher's arguments: the probes' templates, the gallery's, and its palms."""
        return self.spec.lend((probes, self.templates, self.palms))

    def score_palms(self, probes: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """(probe, palm) scores, and (probe, sample) unless the method scores whole palms."""
        if not self.matcher.scores_whole_palms:
            pairs = self.score(probes, self.templates)
            return best_per_palm(pairs, self.palms), pairs
        scores = self.matcher.score_palms(*self.beside(probes))
        return self._checked(scores, "palm", (len(probes), int(self.palms.max()) + 1)), None


@np.errstate(all="ignore")
def _are_finite(scores: np.ndarray) -> bool:
    """Their sum shows it in a quarter of the time, unless that overflows."""
    return bool(np.isfinite(np.einsum("ps->", scores)) or np.isfinite(scores).all())


def analyse(spec: MethodSpec, prepared: np.ndarray, palms: np.ndarray) -> AnalysedTraining:
    return AnalysedTraining(spec, spec.analyse(prepared, palms))


def fit(
    spec: MethodSpec, prepared: np.ndarray, palms: np.ndarray, late: dict[str, Any], draw: Draw
) -> FittedMethod:
    spec = spec.with_options(late)
    return FittedMethod(spec, spec.fit(prepared, palms, draw))


def fit_analysed(training: AnalysedTraining, late: dict[str, Any], draw: Draw) -> FittedMethod:
    spec = training.spec.with_options(late)
    return FittedMethod(spec, spec.fit_analysed(training.analysis, draw))


def check_options(training: AnalysedTraining, settings: list[dict[str, Any]]) -> None:
    """Refuse late options that do not suit the training set."""
    for late in settings:
        training.spec.with_options(late).method.check_analysis(training.analysis)


def suitable(training: AnalysedTraining, settings: list[dict[str, Any]]) -> np.ndarray:
    """(setting,) whether each passes `check_options`."""
    passes = np.zeros(len(settings), bool)
    for index, late in enumerate(settings):
        with contextlib.suppress(InputError):
            check_options(training, [late])
            passes[index] = True
    return passes


def enrol(fitted: FittedMethod, prepared: np.ndarray, palms: np.ndarray) -> EnrolledGallery:
    return EnrolledGallery(fitted.spec, fitted.matcher, fitted.encode(prepared), palms)
