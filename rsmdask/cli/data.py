"""The commands that make data sets."""

import sys
from collections import defaultdict
from typing import Annotated, Any

import typer

from rsmdask import data
from rsmdask.cli.common import Cluster, Json, Scheduler, Workers, print_fields, print_json, running

_Store = Annotated[str, typer.Argument(metavar="DATA.zarr", help="A path or an s3:// URL.")]
_Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace a different data set at DATA.zarr.")
]
_EXAMPLES = 5


def synth(
    store: _Store,
    palms: Annotated[int, typer.Option(help="How many palms.")] = 500,
    samples: Annotated[int, typer.Option(help="Samples of each palm, over two sessions.")] = 12,
    size: Annotated[int, typer.Option(help="The side of an ROI, in pixels.")] = 128,
    bands: Annotated[str, typer.Option(help="A list of gray, Red, Green, Blue, NIR.")] = "gray",
    seed: Annotated[int, typer.Option(help="The same seed gives the same images.")] = 0,
    overwrite: _Overwrite = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
    cluster: Cluster = None,
    as_json: Json = False,
) -> None:
    """Make a data set of synthetic palms."""
    with running(workers, scheduler, cluster, prefer_threads=True):
        data.PalmGenerator.of(palms, samples, size, bands.split(","), seed).store(store, overwrite)
    print_dataset(store, as_json)


def ingest(
    source: Annotated[
        str, typer.Argument(help="A folder, a zip, a CSV manifest, a list file, a .npz or a .mat.")
    ],
    store: _Store,
    pattern: Annotated[
        str | None,
        typer.Option(help="How files are named, such as '{band}/{palm}/{session}_{shot}.jpg'."),
    ] = None,
    probes: Annotated[
        str | None,
        typer.Option(metavar="SOURCE", help="The probes of a fixed split, such as test.txt."),
    ] = None,
    root: Annotated[
        str | None, typer.Option(metavar="DIR", help="Where a manifest's relative paths start.")
    ] = None,
    roi: Annotated[bool, typer.Option("--roi", help="Cut ROIs from whole hands.")] = False,
    roi_size: Annotated[int, typer.Option(help="The side of a cut ROI, in pixels.")] = 128,
    hand_model: Annotated[
        str | None,
        typer.Option(
            metavar="PATH",
            help="The landmark model, for everyday photos. Default: RSMDASK_HAND_MODEL.",
        ),
    ] = None,
    preview: Annotated[
        str | None, typer.Option(metavar="FILE.png", help="Draw where the ROIs were cut.")
    ] = None,
    keep_whole: Annotated[
        bool, typer.Option("--keep-whole", help="Store whole hands as they are.")
    ] = False,
    overwrite: _Overwrite = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
    cluster: Cluster = None,
    as_json: Json = False,
) -> None:
    """Make a data set from your images. The layout is recognised."""
    with running(workers, scheduler, cluster, prefer_threads=True):
        data.Ingestion(
            source,
            store,
            pattern=pattern,
            probes=probes,
            root=root,
            roi=roi,
            roi_size=roi_size,
            hand_model=hand_model,
            preview=preview,
            keep_whole=keep_whole,
            overwrite=overwrite,
        ).run()
    print_dataset(store, as_json)
    if preview:
        print(f"The preview is {preview}.", file=sys.stderr)


def print_dataset(store: str, as_json: bool, *, verify: bool = False) -> None:
    (print_json if as_json else _print_table)(data.describe_dataset(store, verify=verify))


def _print_table(description: dict[str, Any]) -> None:
    fewest, most = description["samples_per_palm"].values()
    each = str(most) if fewest == most else f"{fewest} to {most}"
    persons, resized, split = description["persons"], description["resized"], description["split"]
    images = f"{description['rows']}x{description['cols']} {description['dtype']}"
    if description["roi"]:
        images += ", cut from whole hands"
    if description["hand_model"]:
        images += " with the landmark model"
    rows = [
        ("Source", description["source"]),
        ("Layout", description["layout"]),
        ("Palms", f"{description['palms']:,}" + (f" of {persons:,} persons" if persons else "")),
        ("Samples", f"{description['samples']:,} ({each} a palm)"),
        ("Sessions", ", ".join(map(str, description["sessions"]))),
        ("Split", split and f"{split['train']:,} to enrol, {split['test']:,} probes"),
        ("Bands", ", ".join(description["bands"])),
        ("Images", images),
        ("Resized", resized and f"{resized:,} of another size"),
    ]
    for skipped in description["skipped"]:
        rows += _listing("Skipped", skipped["reason"], skipped["files"], skipped["count"])
    failures = defaultdict(list)
    for failure in description["failures"]:
        name = failure["file"] or f"palm {failure['palm']}, band {failure['band']}"
        reason = failure["reason"]
        if reason.startswith("duplicate"):
            name, reason = f"{name}, {reason}", "the same image twice"
        failures[reason].append(name)
    for reason, names in failures.items():
        rows += _listing("Failed", reason, names, len(names))
    if doubtful := description["doubtful"]:
        reason = "stored with quality 0, as they look like no palm's ROI"
        rows += _listing("Doubtful", reason, doubtful, len(doubtful))
    print_fields(rows)


def _listing(label: str, reason: str, names: list[str], count: int) -> list[tuple[str, str]]:
    rest = [f"and {count - _EXAMPLES:,} more (see --json)"] if count > _EXAMPLES else []
    examples = [("", f"  {name}") for name in names[:_EXAMPLES] + rest]
    return [(label, f"{count:,}: {reason}"), *examples]
