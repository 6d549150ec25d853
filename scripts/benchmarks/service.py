"""The HTTP service, against the library in a warm process on the same JPEG files."""

import contextlib
import http.client
import io
import json
import os
import secrets
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

import rsmdask
from benchmarks.gallery import Roles
from benchmarks.inputs import Input
from benchmarks.timing import Feature, Row, Timed
from rsmdask.batches import batches

CLIENTS, PROBES, STRANGERS = 8, 320, 80
BOUNDARY = secrets.token_hex(16)
HEAD = f'--{BOUNDARY}\r\nContent-Disposition: form-data; name="image"; filename="a.jpg"\r\n\r\n'

Identify = Callable[[bytes], object]


def rows(given: Input, folder: Path) -> Iterator[Row]:
    """8 clients that each send a probe as soon as the last is answered. A fifth are strangers.

    The clients run on the service's own cores.
    """
    roles = Roles(given)
    gallery = rsmdask.Gallery.create(folder / "gallery", roles.training)
    chosen = np.r_[roles.probes[:PROBES], roles.strangers[:STRANGERS]]
    files = [jpeg(image) for image in roles.images[np.random.default_rng(0).permutation(chosen)]]

    def in_batches(size: int) -> np.ndarray:
        found = (gallery.search(files[some]).records() for some in batches(len(files), size))
        return np.array([record["palm"] for records in found for record in records], object)

    def library() -> contextlib.AbstractContextManager[Identify]:
        return contextlib.nullcontext(lambda file: gallery.search(file).records()[0]["palm"])

    with serving(gallery.path) as connect:
        waits: list[float] = []
        yield Row(
            f"{len(files)} probes from {CLIENTS} clients",
            lambda: from_clients(connect, files, waits),
            {
                "the library, a probe at a time": partial(in_batches, 1),
                f"the library, from {CLIENTS} threads": lambda: from_clients(library, files, []),
                f"the library, in batches of {CLIENTS}": partial(in_batches, CLIENTS),
                "the library, all in one batch": partial(in_batches, len(files)),
            },
            warm_up=partial(in_batches, len(files)),
            least_turns=3,
        )
        own: list[float] = []
        for percentile in (50, 99):
            yield Row(
                f"A client's wait, p{percentile}",
                partial(wait_at, percentile, connect, files, waits),
                {
                    f"the library, from {CLIENTS} threads": partial(
                        wait_at, percentile, library, files, own
                    )
                },
            )


def from_clients(connect: Callable, files: list[bytes], waits: list[float]) -> np.ndarray:
    """The accepted palms. Each request's seconds are added to ``waits``."""
    palms = np.empty(len(files), object)

    def send(first: int) -> None:
        with connect() as identify:
            for probe in range(first, len(files), CLIENTS):
                started = time.perf_counter()
                palms[probe] = identify(files[probe])
                waits.append(time.perf_counter() - started)

    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(send, range(CLIENTS)))
    return palms


def wait_at(percentile: int, connect: Callable, files: list[bytes], waits: list[float]) -> Timed:
    """Over all turns so far, or one new turn if there was none."""
    if not waits:
        from_clients(connect, files, waits)
    return Timed(float(np.percentile(waits, percentile)))


@contextlib.contextmanager
def serving(gallery: Path) -> Iterator[Callable]:
    """Start the real command, and give a function that connects to it."""
    token, content = secrets.token_hex(16), f"multipart/form-data; boundary={BOUNDARY}"
    headers = {"Authorization": f"Bearer {token}", "Content-Type": content}

    @contextlib.contextmanager
    def connect() -> Iterator[Identify]:
        def identify(file: bytes) -> object:
            body = b"".join([HEAD.encode(), file, f"\r\n--{BOUNDARY}--\r\n".encode()])
            connection.request("POST", "/identify", body, headers)
            return json.load(connection.getresponse())["palm"]

        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            yield identify

    command = [sys.executable, "-m", "rsmdask", "gallery", "serve", gallery, "--port", "0"]
    environment = os.environ | {"RSMDASK_TOKEN": token}
    with (
        gallery.with_name("log.txt").open("w") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, env=environment) as process,
    ):
        try:
            port = int(process.stdout.readline().rpartition(b":")[2])
            yield connect
        finally:
            process.terminate()


def jpeg(image: np.ndarray) -> bytes:
    Image.fromarray(image).save(content := io.BytesIO(), "JPEG", quality=95)
    return content.getvalue()


FEATURES = [Feature("service", rows)]
