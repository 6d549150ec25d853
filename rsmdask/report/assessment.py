"""What `Gallery.test` measured, as tables and as one HTML file."""

from collections import Counter
from typing import Any

import numpy as np

from rsmdask.evaluation.metrics.uncertainty import accuracy_interval
from rsmdask.gallery.assessment import (
    ENROLLED_IMAGE,
    OF_ENROLLED,
    OF_STRANGERS,
    RATES,
    UNUSABLE,
    Assessment,
    Record,
)
from rsmdask.report.graphics.axes import linear_axis
from rsmdask.report.graphics.charts import LineChart, Plot, Series
from rsmdask.report.markup import render
from rsmdask.report.sections import Section
from rsmdask.report.tables import TextTable
from rsmdask.report.text import NOTHING, interval, percent, plural
from rsmdask.storage.artifacts import MARKER, check_artifact, write_artifact
from rsmdask.storage.location import PathLike

_MOST_ROWS, _WEAKEST, _BINS = 200, 20, 40
_RATE_NAMES = {
    "misses": "Misses (FNIR)",
    "misidentified": "Accepted as another palm",
    "false_accepts": "False accepts (FPIR)",
}


def check_assessment(path: PathLike) -> None:
    """Refuse, before a long test, a path that `write_assessment` would."""
    check_artifact(path)


def write_assessment(assessment: Assessment, path: PathLike) -> None:
    """Write a gallery's test as one HTML file. It names palms and files, and shows no image.

    Parameters
    ----------
    assessment
        From `Gallery.test`.
    path
        The file, which only its owner can read. One that rsmdask did not write is not replaced.
    """
    rates, *lists = assessment_tables(assessment, _MOST_ROWS)
    sections = [Section("Error rates", [rates], [_scores(assessment)])]
    sections += [Section(table.label, [table], []) for table in lists]
    page = render(
        "assessment.html",
        marker=MARKER,
        headline=f"{plural(len(assessment.probes), 'image')} against "
        f"{plural(assessment.gallery_palms, 'enrolled palm')}",
        notes=assessment_notes(assessment),
        sections=sections,
    )
    write_artifact(path, page.encode(), private=True)


def assessment_tables(assessment: Assessment, most_rows: int) -> list[TextTable]:
    """The rates, and then those lists that have rows."""
    verdict = ("score", "threshold", "quality")
    weakest = assessment.enrolments[: min(most_rows, _WEAKEST)]
    lists = [
        _table(
            "Weakest enrolments",
            weakest,
            ["palm"],
            ["probes", "misses", "own_score", "samples", "quality"],
            most_rows,
        ),
        _table(
            "False accepts", assessment.false_accepts, ["image", "candidate"], [*verdict], most_rows
        ),
        _table(
            "Misses",
            assessment.misses,
            ["image", "palm", "candidate", "failure"],
            ["own_score", *verdict],
            most_rows,
        ),
    ]
    return [_rates(assessment), *(table for table in lists if table.rows)]


def assessment_notes(assessment: Assessment) -> list[str]:
    """What the rates leave out."""
    outcomes = Counter(probe["outcome"] for probe in assessment.probes)
    unusable = sum(one["own_score"] is None for one in assessment.misses)
    notes = {
        "Probes that are left out, since they are enrolled images": outcomes[ENROLLED_IMAGE],
        "Strangers that are left out, since their images are unusable": outcomes[UNUSABLE],
        "Misses whose images are unusable": unusable,
        "Enrolled palms with no usable probe": assessment.gallery_palms
        - len(assessment.enrolments),
    }
    return [f"{note}: {count:,}" for note, count in notes.items() if count]


def _rates(assessment: Assessment) -> TextTable:
    rows = []
    for name, found in assessment.rates().items():
        errors, among = RATES[name]
        bounds = _interval(assessment.with_outcome(*among), errors)
        counts = f"{found['count']:,}", f"{found['of']:,}"
        rows.append([_RATE_NAMES[name], *counts, percent(found["rate"]), interval(bounds)])
    caption = f"At thresholds for an FPIR of {100 * assessment.fpir:g}%"
    return TextTable(["error", "count", "of", "rate (%)", "95% interval"], rows, 1, caption)


def _interval(probes: list[Record], errors: tuple[str, ...]) -> list[float] | None:
    """By resampling palms, since one palm's probes fail together. An unlabelled image is a palm."""
    if not probes:
        return None
    labels = [
        f"{at}" if one["palm"] is None else f"={one['palm']}" for at, one in enumerate(probes)
    ]
    palms = np.unique(labels, return_inverse=True)[1]
    wrong = np.bincount(palms, [probe["outcome"] in errors for probe in probes])
    return (1 - accuracy_interval(wrong, np.bincount(palms), 1)[::-1]).tolist()


def _table(
    title: str, records: list[Record], names: list[str], figures: list[str], most_rows: int
) -> TextTable:
    shown = records[:most_rows]
    names = [name for name in names if any(one[name] not in ("", None) for one in shown)]
    rows = [[_text(name, record[name]) for name in names + figures] for record in shown]
    caption = f"The first {most_rows:,} of {len(records):,}" if len(records) > most_rows else ""
    header = [name.replace("_", " ") for name in names + figures]
    return TextTable(header, rows, len(names), caption, label=title)


def _text(name: str, value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.2f}" if name == "quality" else f"{value:.3f}"
    return NOTHING if value in ("", None) else str(value)


def _scores(assessment: Assessment) -> Plot:
    """Two histograms, and the median threshold."""
    kinds = {
        "Probes against their palm": [
            p["own_score"] for p in assessment.with_outcome(*OF_ENROLLED)
        ],
        "Strangers' best": [p["score"] for p in assessment.with_outcome(*OF_STRANGERS)],
    }
    scores = {name: [one for one in found if one is not None] for name, found in kinds.items()}
    threshold = np.median([probe["threshold"] for probe in assessment.probes])
    edges = np.linspace(np.concatenate([[0], *scores.values()]).min(), 1, _BINS + 1)
    series = []
    for style, (name, found) in enumerate(scores.items()):
        y = 100 * np.histogram(found, edges)[0].repeat(2) / max(1, len(found))
        series.append(Series(name, style, edges.repeat(2)[1:-1], y, np.array([0 * y, y])))
    y_axis = linear_axis("Share of images (%)", [[0], *(one.y for one in series)], is_percent=True)
    series.append(Series("Threshold", 2, np.full(2, threshold), np.array([0, y_axis.high])))
    chart = LineChart("", linear_axis("Score", [edges]), y_axis, series)
    caption = "A stranger must stay below the threshold, and a probe of an enrolled palm reach it."
    return Plot("scores", "Scores", caption, [chart], [one.name for one in series])
