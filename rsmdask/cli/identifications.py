"""What `gallery identify` found, as a table, JSON values or CSV."""

import math
import sys
from typing import Any

import rsmdask.gallery

Record = dict[str, Any]

_VERDICT = ("accepted", "threshold", "failure")
_CANDIDATE = ("palm", "score", "votes")


def as_records(found: "rsmdask.gallery.Decisions") -> list[Record]:
    """One for each probe. Its "palm" is the accepted one, or None."""
    columns = {name: values.tolist() for name, values in found.variables.items()}
    records = []
    for probe, values in enumerate(zip(*columns.values(), strict=True)):
        row = dict(zip(columns, values, strict=True))
        ranks = zip(row.pop("candidate"), row.pop("score"), row.pop("votes"), strict=True)
        candidates = [dict(zip(_CANDIDATE, rank, strict=True)) for rank in ranks]
        candidates = [one for one in candidates if not math.isnan(one["score"])]
        palm = candidates[0]["palm"] if row["accepted"] else None
        name = found.files[probe] or f"image {probe}"
        records.append({"probe": name, "palm": palm, **row, "candidates": candidates})
    return records


def print_table(records: list[Record]) -> None:
    from rsmdask.report.tables import TextTable

    header, rows = ["probe", "result", "threshold", "rank", "candidate", "score", "votes"], []
    for record in records:
        reason = f" ({record['failure']})" if record["failure"] else ""
        result = f"accepted {record['palm']}" if record["accepted"] else f"unknown{reason}"
        verdict = (record["probe"], result, f"{record['threshold']:.3f}")
        ranks = [
            (str(rank), str(found["palm"]), f"{found['score']:.3f}", str(found["votes"]))
            for rank, found in enumerate(record["candidates"], 1)
        ]
        first, *others = ranks or [("", "", "", "")]
        rows += [[*verdict, *first], *(["", "", "", *other] for other in others)]
    print("\n".join(map(str.rstrip, TextTable(header, rows, names=len(header)).lines())))


def print_csv(records: list[Record]) -> None:
    """A row for each candidate. Only the first of a probe's can be accepted."""
    from rsmdask.report.formats import as_csv

    rows: list[tuple[Any, ...]] = [("probe", "rank", "candidate", "score", "votes", *_VERDICT)]
    for record in records:
        for rank, found in enumerate(record["candidates"] or [dict.fromkeys(_CANDIDATE)], 1):
            verdict = (record["accepted"] and rank == 1, record["threshold"], record["failure"])
            rows.append((record["probe"], rank, *found.values(), *verdict))
    sys.stdout.buffer.write(as_csv(rows))
