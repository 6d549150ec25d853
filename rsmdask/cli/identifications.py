"""What `gallery identify` found, as a table or CSV."""

import sys
from typing import Any

import rsmdask.report

Record = dict[str, Any]

_VERDICT = ("accepted", "threshold", "failure")
_CANDIDATE = ("palm", "score", "votes")


def print_table(records: list[Record]) -> None:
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
    print_rows(header, rows)


def print_rows(header: list[str], rows: list[list[str]]) -> None:
    table = rsmdask.report.TextTable(header, rows, names=len(header))
    print("\n".join(map(str.rstrip, table.lines())))


def print_csv(records: list[Record]) -> None:
    """A row for each candidate. Only the first of a probe's can be accepted."""
    rows: list[tuple[Any, ...]] = [("probe", "rank", "candidate", "score", "votes", *_VERDICT)]
    for record in records:
        for rank, found in enumerate(record["candidates"] or [dict.fromkeys(_CANDIDATE)], 1):
            verdict = (record["accepted"] and rank == 1, record["threshold"], record["failure"])
            rows.append((record["probe"], rank, *found.values(), *verdict))
    sys.stdout.buffer.write(rsmdask.report.as_csv(rows))
