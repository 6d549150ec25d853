import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import rsmdask

PALMS = [
    "<b>",
    "=1+1",
    "a_b%",
    "$x$",
    "NA",
    'a,"b"',
    "[red]",
    "\\input{x}",
    "掌\u3000纹",
    "a\x1b[2Jb",
]
BANDS = ["<i>$x$", "_a_b%"]


class Pixels(rsmdask.Method, rsmdask.Matcher):
    name = "=1+1 <script>$\\x$"

    def score(self, probes, gallery):
        return -np.abs(probes[:, None, :2] - gallery[:, :2]).sum(axis=(2, 3))


@pytest.fixture(scope="session")
def dataset():
    """Noise under awkward names. Every method misidentifies some probes."""
    random = np.random.default_rng(0)
    images = random.normal(size=(10, 1, 2, 10, 10)) + random.normal(0, 1.8, (10, 8, 2, 10, 10))
    dataset = rsmdask.from_arrays(images.reshape(80, 2, 10, 10), np.repeat(PALMS, 8), bands=BANDS)
    return dataset.assign_attrs(synthetic=1)


@pytest.fixture(scope="session")
def table(dataset):
    methods = ["rsm", "lrc", Pixels()]
    return rsmdask.evaluate(dataset, methods, N=4, m=6, L=21, repeats=3, keep_scores=True)


@pytest.fixture(scope="session")
def cube(dataset):
    grid = {"N": [2, 4, 6, 8], "m": [3, 9], "L": [5, 20]}
    return rsmdask.sweep(dataset, **grid, train=[2, 4], repeats=3)


@pytest.fixture(scope="session")
def exported(table, tmp_path_factory):
    """The folder of an evaluation's exports, with its report beside them."""
    folder = tmp_path_factory.mktemp("exported")
    rsmdask.write_report(table, folder / "report.html", export=folder)
    return folder


@pytest.fixture(scope="module")
def chromium():
    """One headless browser for a module's tests. It asks nothing of the network by itself."""
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        pytest.skip("put chromium on PATH")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=quiet)


@pytest.fixture
def page(chromium):
    """A tab, whose scripts must not fail."""
    with chromium.new_context() as context:
        tab, errors = context.new_page(), []
        tab.on("pageerror", errors.append)
        yield tab
        assert errors == []
