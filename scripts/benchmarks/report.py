"""Reports, against Matplotlib drawing as many empty panels, and the cost of watching a run."""

import io
import json
import threading
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count
from pathlib import Path

from matplotlib.figure import Figure

import rsmdask
from benchmarks.inputs import Input
from benchmarks.rsm import PAPER_GRID
from benchmarks.timing import Feature, Row, command, importing


def report(given: Input, folder: Path) -> Iterator[Row]:
    """The page of an evaluation of three methods, and that of a sweep of the paper's N and m."""
    page, study = folder / "report.html", {"train": [2, 4], "repeats": 2}
    table, cube = folder / "table.zarr", folder / "cube.zarr"
    rsmdask.evaluate(given.dataset, ["rsm", "pca", "lda"], L=5, size=16, **study, out=table)
    rsmdask.sweep(given.dataset, **PAPER_GRID | {"L": [1, 2]}, **study, out=cube)

    def draw_empty_panels() -> None:
        for _ in range(page.read_text(encoding="utf-8").count("<svg")):
            figure = Figure((4, 3))
            figure.add_subplot()
            figure.savefig(io.BytesIO(), format="svg")

    for name, store in (("an evaluation", table), ("a sweep", cube)):
        write = partial(rsmdask.write_report, rsmdask.open_result(store), page)
        yield Row(f"`write_report`, {name}", write, {"baseline: empty panels": draw_empty_panels})
    ours = partial(command, "report", table, page)
    yield Row("`report`, an evaluation, as a command", ours, importing("xarray, zarr"))


def watch(given: Input, folder: Path) -> Iterator[Row]:
    """A stored sweep, while its live page is served and asked for updates as a browser asks."""
    outs = (folder / f"{number}.zarr" for number in count())
    sweep = partial(rsmdask.sweep, given.dataset, **PAPER_GRID | {"N": [4, 8]}, repeats=2)

    def watched() -> None:
        out, ended = next(outs), threading.Event()
        with rsmdask.watch(out) as page, ThreadPoolExecutor(1) as pool:
            asking = pool.submit(ask_for_updates, page.url, ended)
            try:
                sweep(out=out)
            finally:
                ended.set()
            asking.result()

    unwatched = {"the same, unwatched": lambda: sweep(out=next(outs))}
    yield Row("A watched `sweep`", watched, unwatched, least_turns=3)


def ask_for_updates(url: str, ended: threading.Event) -> None:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    address, update = f"{url}{'&' if '?' in url else '?'}viewer=1", {"pause": 0, "version": ""}
    while not ended.wait(update["pause"]):
        with direct.open(f"{address}&has={update['version']}") as reply:
            update = json.load(reply)


FEATURES = [Feature("report", report, inputs=["small"]), Feature("watch", watch)]
