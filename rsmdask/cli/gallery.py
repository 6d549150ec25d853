"""The commands that keep a gallery and search it."""

import dataclasses
from typing import Annotated, Any

import typer

import rsmdask
import rsmdask.gallery
from rsmdask.cli import serve, upkeep
from rsmdask.cli.common import Cluster, Json, Scheduler, Workers, print_fields, print_json
from rsmdask.cli.gallery_options import (
    Fpir,
    GalleryPath,
    HandModel,
    OwnMethod,
    Pattern,
    running_for,
)
from rsmdask.cli.grid import parse_options
from rsmdask.cli.identifications import print_csv, print_table
from rsmdask.errors import InputError
from rsmdask.methods.notation import parse_assignments
from rsmdask.report.text import plural

NO_MATCH_STATUS = 1

_Data = Annotated[str, typer.Argument(metavar="DATA.zarr", help="A data set of real palms.")]
_N = Annotated[int | None, typer.Option("-N", "--N", help="Columns in each subspace.")]
_M = Annotated[int | None, typer.Option("-m", "--m", help="2DLDA directions in each subspace.")]
_L = Annotated[int | None, typer.Option("-L", "--L", help="Subspaces.")]
_Options = Annotated[
    list[str] | None,
    typer.Option("--option", metavar="NAME=VALUE", help="Any other option of the method."),
]
_Seed = Annotated[int, typer.Option(help="Of the draw of subspaces.")]
_Force = Annotated[
    bool, typer.Option("--force", help="Take the images that the checks would leave out.")
]

app = typer.Typer(
    help="Enrol, identify and verify palms, look after them, and serve them.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


@app.command()
def create(
    gallery: GalleryPath,
    data: _Data,
    method: Annotated[
        str, typer.Option(help="A method that scores pairs, or your own as module:Class.")
    ] = "rsm-robust",
    band: Annotated[str | None, typer.Option(help="Which band, if there are several.")] = None,
    N: _N = None,
    m: _M = None,
    L: _L = None,
    size: Annotated[int | None, typer.Option(help="The side of a prepared image.")] = None,
    option: _Options = None,
    seed: _Seed = 0,
    force: _Force = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
    cluster: Cluster = None,
    as_json: Json = False,
) -> None:
    """Learn the model from a data set, calibrate the threshold, and enrol the data set."""
    dataset, options = rsmdask.open_dataset(data), _options(option, N=N, m=m, L=L, size=size)
    enrolments: list[rsmdask.gallery.Enrolment] = []
    options |= {"band": band, "seed": seed, "force": force, "on_enrolment": enrolments.append}
    with running_for(dataset.sizes["sample"], workers, scheduler, cluster):
        created = rsmdask.Gallery.create(gallery, dataset, method, **options)
    if as_json:
        print_json(created.describe() | {"enrolment": dataclasses.asdict(enrolments[0])})
    else:
        print_gallery(created.describe())


@app.command()
def enroll(
    gallery: GalleryPath,
    sources: Annotated[
        list[str],
        typer.Argument(metavar="SOURCE...", help="What `ingest` reads, a data set, or images."),
    ],
    palm: Annotated[
        str | None, typer.Option(metavar="ID", help="The palm that all the images show.")
    ] = None,
    pattern: Pattern = None,
    meta: Annotated[
        list[str] | None, typer.Option(metavar="KEY=TEXT", help="Metadata to keep with the palms.")
    ] = None,
    check_duplicates: Annotated[
        bool | None, typer.Option(help="Look for these palms under other ids. Default: if quick.")
    ] = None,
    force: _Force = False,
    method: OwnMethod = None,
    hand_model: HandModel = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    cluster: Cluster = None,
    as_json: Json = False,
) -> None:
    """Add samples, all at once or not at all. Running it again adds nothing twice."""
    opened = rsmdask.Gallery.open(gallery, method, hand_model=hand_model)
    metadata = parse_assignments(meta or [], "--meta")
    source = opened.find(sources, labelled=palm is None, pattern=pattern)
    if palm is not None and (pattern or (source.palms is not None and len(set(source.palms)) > 1)):
        raise InputError("--palm is for images of one palm, and these have their own labels.")
    with running_for(len(source), workers, scheduler, cluster):
        enrolment = opened.enroll(
            source, palm, metadata=metadata, force=force, check_duplicates=check_duplicates
        )
    if as_json:
        print_json(dataclasses.asdict(enrolment))
    else:
        _print_enrolment(enrolment, source.skipped, check_duplicates)


@app.command()
def remove(
    gallery: GalleryPath,
    palms: Annotated[list[str], typer.Argument(metavar="ID...", help="The palms to remove.")],
    sample: Annotated[
        str | None, typer.Option(metavar="ID", help="Remove only this sample, as `list` names it.")
    ] = None,
    method: OwnMethod = None,
    as_json: Json = False,
) -> None:
    """Remove palms or one sample, and erase all that was learnt from them."""
    opened = rsmdask.Gallery.open(gallery, method)
    if sample is None:
        samples, count = opened.remove(palms), len(set(palms))
        removed = f"{plural(count, 'palm')} with {plural(samples, 'sample')}"
    elif len(palms) == 1:
        opened.remove_sample(palms[0], sample)
        samples, count, removed = 1, 0, "1 sample"
    else:
        raise InputError("--sample is for one palm. Give one id.")
    if as_json:
        print_json({"palms": count, "samples": samples})
    else:
        print(f"Removed {removed}.")


@app.command()
def refit(
    gallery: GalleryPath,
    data: _Data,
    N: _N = None,
    m: _M = None,
    L: _L = None,
    option: _Options = None,
    seed: _Seed = 0,
    force: _Force = False,
    method: OwnMethod = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    cluster: Cluster = None,
    as_json: Json = False,
) -> None:
    """Learn the model and the threshold again from a data set. The enrolled palms stay."""
    opened, dataset = rsmdask.Gallery.open(gallery, method), rsmdask.open_dataset(data)
    with running_for(dataset.sizes["sample"], workers, scheduler, cluster):
        opened.refit(dataset, seed=seed, force=force, **_options(option, N=N, m=m, L=L))
    (print_json if as_json else print_gallery)(opened.describe())


@app.command()
def identify(
    gallery: GalleryPath,
    sources: Annotated[
        list[str], typer.Argument(metavar="SOURCE...", help="Images, folders, zips or data sets.")
    ],
    top: Annotated[int, typer.Option(help="How many candidates to list.")] = 5,
    fpir: Fpir = 0.01,
    exhaustive: Annotated[
        bool, typer.Option("--exhaustive", help="Take no shortlist. Far slower.")
    ] = False,
    together: Annotated[
        bool, typer.Option("--together", help="Decide once, from frames or both hands of a person.")
    ] = False,
    method: OwnMethod = None,
    hand_model: HandModel = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    cluster: Cluster = None,
    as_json: Json = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print a row for each candidate.")] = False,
) -> None:
    """List each probe's candidates, and accept the first or say unknown."""
    if as_json and as_csv:
        raise InputError("--json and --csv contradict each other. Give one of them.")
    opened = rsmdask.Gallery.open(gallery, method, hand_model=hand_model)
    source = opened.find(sources)
    with running_for(len(source), workers, scheduler, cluster):
        found = opened.search(source, top, fpir=fpir, exhaustive=exhaustive, together=together)
    records = found.records()
    if as_json:
        print_json(found.attrs | {"probes": records})
    else:
        (print_csv if as_csv else print_table)(records)


@app.command()
def verify(
    gallery: GalleryPath,
    palm: Annotated[str, typer.Argument(metavar="ID", help="The palm that is claimed.")],
    images: Annotated[
        list[str], typer.Argument(metavar="IMAGE...", help="Image files, for one decision.")
    ],
    also: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="The person's other palm may match too.")
    ] = None,
    fmr: Annotated[float, typer.Option(help="The share of other palms that may pass.")] = 0.0001,
    method: OwnMethod = None,
    hand_model: HandModel = None,
    as_json: Json = False,
) -> None:
    """Say whether images show a palm. Exits 0 for a match, 1 for none, 2 for an error."""
    try:
        opened = rsmdask.Gallery.open(gallery, method, hand_model=hand_model)
        if folders := [image for image in images if len(opened.find(image)) != 1]:
            raise InputError(f"{folders[0]} does not hold one image. Give image files.")
        found = opened.compare([palm, *(also or ())], images, fmr=fmr, together=True)
    except rsmdask.RsmdaskError:
        raise
    except Exception as error:  # Python's own status for it would read as "no match"
        raise rsmdask.RsmdaskError(f"Cannot verify {images[0]}: {error!r}") from error
    assert found.images
    for each in found.images.records():
        if each["failure"].startswith("unreadable"):
            raise InputError(f"{each['probe']} is {each['failure']}")
    (result,) = found.records()
    if as_json:
        print_json({"palm": palm, "fmr": fmr} | result)
    else:
        reason = result["failure"] or "score {score:.3f}, threshold {threshold:.3f}".format(
            **result
        )
        claimed = " or ".join([palm, *(also or ())])
        print(f"{'Match' if result['accepted'] else 'No match'}: {claimed} ({reason})")
    if not result["accepted"]:
        raise typer.Exit(NO_MATCH_STATUS)


app.command("list")(upkeep.list_palms)
for command in (upkeep.rename, upkeep.metadata, upkeep.test, serve.serve):
    app.command()(command)


def print_gallery(description: dict[str, Any]) -> None:
    """Print what `Gallery.describe` gives."""
    options, training = description["options"], description["training"]
    sizes = ", ".join(
        f"{name}={options[name]}" for name in ("N", "m", "L", "size") if options.get(name)
    )
    images = "{rows}x{cols}, band {band}".format(**description)
    stored = f"{description['bytes'] / 1e6:,.1f} MB in {plural(description['segments'], 'segment')}"
    fitted_on = f"{plural(training['samples'], 'sample')} of {plural(training['palms'], 'palm')}"
    rows = {
        "Palms": f"{description['palms']:,}",
        "Samples": f"{description['samples']:,}",
        "Method": f"{description['method']} ({sizes})".removesuffix(" ()"),
        "Fitted on": fitted_on,
        "Images": images + (", cut from whole hands" if description["roi"] else ""),
        "Threshold": "{threshold:.3f}, for an FPIR of {fpir:.0%}".format(**description),
        "Stored": stored,
    }
    print_fields(rows.items())


def _options(pairs: list[str] | None, **flags: int | None) -> dict[str, Any]:
    options = parse_options(pairs)
    given = {name: value for name, value in flags.items() if value is not None}
    if twice := options.keys() & {*given, "band", "seed", "force", "on_enrolment"}:
        raise InputError(f"Give {min(twice)} once, by its own flag.")
    return options | given


def _print_enrolment(
    enrolment: "rsmdask.gallery.Enrolment", skipped: int, check_duplicates: bool | None
) -> None:
    samples, palms = plural(enrolment.samples, "sample"), plural(enrolment.palms, "new palm")
    print(f"Enrolled {samples}, with {palms}.")
    notes = {
        "Samples that were there already": enrolment.repeated,
        "Images that could not be used": len(enrolment.failures),
        "Files that were skipped": skipped,
        "Possible duplicates": len(enrolment.duplicates),
    }
    for note, count in notes.items():
        if count:
            print(f"{note}: {count:,}")
    if check_duplicates is None and not enrolment.searched:
        print("Only exact copies were looked for under other ids. --check-duplicates searches.")
