"""What the two papers' scripts share: their options, their cluster and their data."""

import argparse
import io
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import xarray as xr
from matplotlib.figure import Figure

import rsmdask
from rsmdask import runtime


def new_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--workers", type=int, metavar="K")
    parser.add_argument("--scheduler", metavar="ADDRESS")
    parser.add_argument("--cluster", metavar="FILE")
    return parser


def on_cluster(args: argparse.Namespace) -> AbstractContextManager[None]:
    settings = runtime.choose_settings(args.workers, args.scheduler, args.cluster)
    return runtime.on_cluster(settings, show_dashboard=False)


def load(source: str, store: Path, **options: Any) -> xr.Dataset:
    """Open a data set, or ingest any other source into ``store``."""
    if "://" in source or Path(source, "zarr.json").exists():
        return rsmdask.open_dataset(source)
    return rsmdask.ingest(source, store, **options)


def figure_file(figure: Figure, kind: str) -> bytes:
    figure.savefig(file := io.BytesIO(), format=kind, dpi=150)
    return file.getvalue()


def run(experiment: Callable[[argparse.Namespace], None], args: argparse.Namespace) -> None:
    try:
        experiment(args)
    except rsmdask.RsmdaskError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
