"""The commands that look after a gallery: list, rename, metadata and test."""

import dataclasses
import json
from typing import Annotated, Any

import typer

import rsmdask
import rsmdask.gallery
import rsmdask.report
from rsmdask.cli.common import Cluster, Json, Scheduler, Workers, print_json
from rsmdask.cli.gallery_options import (
    Fpir,
    GalleryPath,
    HandModel,
    OwnMethod,
    Pattern,
    running_for,
)
from rsmdask.cli.identifications import print_rows
from rsmdask.errors import InputError
from rsmdask.methods.notation import parse_assignments
from rsmdask.report.text import NOTHING, printable

_ROWS_SHOWN = 5

_Palm = Annotated[str, typer.Argument(metavar="ID", help="An enrolled palm.")]


def list_palms(
    gallery: GalleryPath,
    palms: Annotated[
        list[str] | None, typer.Argument(metavar="[ID]...", help="List these palms' samples.")
    ] = None,
    samples: Annotated[bool, typer.Option("--samples", help="List every sample.")] = False,
    as_json: Json = False,
) -> None:
    """List the palms with their metadata, or their samples with quality and date."""
    listed = rsmdask.Gallery.open(gallery).list_palms(palms or None)
    if as_json:
        print_json({"palms": [palm.as_json() for palm in listed]})
    elif samples or palms:
        rows = [[p.id, one.id, one.quality, one.date] for p in listed for one in p.samples]
        print_rows(["palm", "sample", "quality", "date"], [list(map(_text, row)) for row in rows])
    else:
        header = ["palm", "samples", "best quality", "last enrolled", "metadata"]
        print_rows(header, [_summary(palm) for palm in listed])


def rename(
    gallery: GalleryPath,
    palm: _Palm,
    new: Annotated[str, typer.Argument(metavar="NEW", help="An id that no palm has.")],
    method: OwnMethod = None,
    as_json: Json = False,
) -> None:
    """Give a palm another id."""
    rsmdask.Gallery.open(gallery, method).rename(palm, new)
    if as_json:
        print_json({"palm": new, "was": palm})
    else:
        print(printable(f"Renamed {palm} to {new}."))


def metadata(
    gallery: GalleryPath,
    palm: _Palm,
    pairs: Annotated[
        list[str] | None, typer.Argument(metavar="[KEY=TEXT]...", help="The keys to set.")
    ] = None,
    unset: Annotated[list[str] | None, typer.Option(metavar="KEY", help="A key to delete.")] = None,
    method: OwnMethod = None,
    as_json: Json = False,
) -> None:
    """Set your own facts about a palm, and show them."""
    opened, given = (
        rsmdask.Gallery.open(gallery, method),
        parse_assignments(pairs or [], "metadata"),
    )
    if both := given.keys() & set(unset or ()):
        raise InputError(f"{min(both)} is both set and unset. Give it once.")
    if changes := given | dict.fromkeys(unset or ()):
        opened.update_metadata(palm, changes)
    (listed,) = opened.list_palms(palm)
    if as_json:
        print_json(listed.metadata)
    else:
        print(printable(json.dumps(listed.metadata, ensure_ascii=False)))


def test(
    gallery: GalleryPath,
    sources: Annotated[
        list[str] | None,
        typer.Argument(metavar="[SOURCE]...", help="Labelled probes: what `enroll` reads."),
    ] = None,
    strangers: Annotated[
        list[str] | None, typer.Option(metavar="SOURCE", help="Images of palms not enrolled.")
    ] = None,
    report: Annotated[str | None, typer.Option(metavar="FILE", help="Write an HTML page.")] = None,
    fpir: Fpir = 0.01,
    pattern: Pattern = None,
    method: OwnMethod = None,
    hand_model: HandModel = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    cluster: Cluster = None,
    as_json: Json = False,
) -> None:
    """Count misses and false accepts, and find the weakest enrolments."""
    opened = rsmdask.Gallery.open(gallery, method, hand_model=hand_model)
    if report:
        rsmdask.report.check_assessment(report)
    probes = opened.find(sources or [], labelled=True, pattern=pattern)
    others = opened.find(strangers or [])
    with running_for(len(probes) + len(others), workers, scheduler, cluster):
        assessment = opened.test(probes, strangers=others, fpir=fpir)
    if report:
        rsmdask.report.write_assessment(assessment, report)
    if as_json:
        print_json({"rates": assessment.rates()} | dataclasses.asdict(assessment))
        return
    rates, *lists = rsmdask.report.assessment_tables(assessment, _ROWS_SHOWN)
    print(f"{rates.caption}:")
    print(*rates.lines(), *rsmdask.report.assessment_notes(assessment), sep="\n")
    for table in lists:
        shown = f" ({table.caption.lower()})" if table.caption else ""
        print(f"\n{table.label}{shown}:", *table.lines(), sep="\n")


def _summary(palm: "rsmdask.gallery.EnrolledPalm") -> list[str]:
    facts = json.dumps(palm.metadata, ensure_ascii=False) if palm.metadata else ""
    cells = palm.id, len(palm.samples), palm.best_quality, palm.samples[-1].date, facts
    return list(map(_text, cells))


def _text(value: Any) -> str:
    return NOTHING if value is None else f"{value:.2f}" if isinstance(value, float) else str(value)
