"""The command that describes a store."""

from typing import Annotated

import typer

import rsmdask
from rsmdask import storage
from rsmdask.cli.common import Json, print_json
from rsmdask.cli.data import print_dataset
from rsmdask.cli.gallery import print_gallery
from rsmdask.cli.studies import print_result


def info(
    store: Annotated[str, typer.Argument(help="A data set, a result or a gallery.")],
    verify: Annotated[bool, typer.Option(help="Read every image and check its checksum.")] = True,
    as_json: Json = False,
) -> None:
    """Describe a store, and check that it is whole."""
    kind = storage.store_kind(store)
    if kind == "gallery":
        description = rsmdask.Gallery.open(store).describe(check=verify)
        (print_json if as_json else print_gallery)(description)
    elif kind == "result":
        print_result(rsmdask.open_result(store), as_json)
    else:
        print_dataset(store, as_json, verify=verify)
