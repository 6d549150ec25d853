"""A summary in sentences: what was run, and what a reader must know before quoting it."""

from rsmdask.report.summary import Summary
from rsmdask.report.text import SYNTHETIC, plural, spelled

_MOST_NAMED = 20


def headline(summary: Summary) -> str:
    what = "Evaluation"
    if summary["kind"] == "sweep":
        grid = " x ".join(f"{len(values)} {axis}" for axis, values in summary["grid"].items())
        what = f"Sweep of {summary['method']}" + (f" over {grid}" if grid else "")
    where = f" on {', '.join(summary['data'])}" if summary["data"] else ""
    where += f", learning from {summary['learned_from']}" if summary["learned_from"] else ""
    where += f", with {spelled(summary['settings'])}" if summary["settings"] else ""
    how = f"protocol {summary['protocol']}, {plural(summary['repeats'], 'repeat')}"
    return f"{what}{where}: {how}, seed {summary['seed']}"


def has_choice(summary: Summary) -> bool:
    """Whether a sweep has a best cell. Changes to the probes are no one's choice."""
    grid = summary["grid"].items()
    return any(len(values) > 1 for axis, values in grid if not axis.startswith("probe_"))


def notes(summary: Summary) -> list[str]:
    lines = []
    if summary["kind"] == "sweep" and has_choice(summary):
        lines.append(
            "* The best cell was chosen on the probes, which flatters it. "
            "For a figure to report, use evaluate --tune."
        )
        lines += _ties(summary)
    if tuned := summary.get("tuned"):
        lines.append(f"Tuned on the training samples alone: {', '.join(tuned)}.")
    if joint := {row["method"]: None for row in summary["rows"] if row.get("one_to_one") is False}:
        lines.append(
            f"The scores of {', '.join(joint)} depend on the whole gallery, "
            "so the EER is not that of a one-to-one comparison."
        )
    lines += _failures(summary)
    if copies := summary["copied_probes"]:
        lines.append(f"Probes that copy enrolled images, which flatters accuracy: {copies:,}.")
    if seen := summary["seen_palms"]:
        lines.append(f"Palms that are also in the data learned from, so not unseen: {seen:,}.")
    if summary["unfinished"]:
        lines.append(
            f"Unfinished: {summary['unfinished']:,} of {plural(summary['cells'], 'cell')}. "
            "If the run has stopped, the same command finishes them."
        )
    return lines + [f"{SYNTHETIC}."] * summary["synthetic"]


def _ties(summary: Summary) -> list[str]:
    ties = [
        f"{plural(row['best']['ties'], 'other')} on "
        + spelled({axis: row[axis] for axis in summary["splits"]})
        for row in summary["rows"]
        if row["best"] and row["best"]["ties"]
    ]
    if not ties:
        return []
    order = ", then ".join(axis for axis in summary["grid"] if not axis.startswith("probe_"))
    return [f"The best cell ties with {_listed(ties, '; ')}. A tie goes to the least {order}."]


def _failures(summary: Summary) -> list[str]:
    lines = []
    if failed := [f"{count:,} in {where}" for where, count in summary["failures"].items() if count]:
        rule = "They are left out of these figures."
        if "overall_accuracy" in summary["measures"]:
            rule = "Overall accuracy counts them as errors, and the other figures leave them out."
        lines.append(f"Failures to acquire: {_listed(failed, '; ')}. {rule}")
    if dropped := summary["dropped_palms"]:
        names = _listed(list(map(str, dropped)), ", ")
        lines.append(f"{plural(len(dropped), 'palm')} dropped out for want of samples: {names}.")
    return lines


def _listed(items: list[str], between: str) -> str:
    more = len(items) - _MOST_NAMED
    return between.join(items[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")
