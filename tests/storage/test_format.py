"""format-1.zip holds a data set of `images` and two results, as rsmdask 0.1.0 wrote them.

Never write it again: if this fails, users' stores would be misread too.
"""

import shutil
from pathlib import Path

import numpy as np
import xarray as xr

import rsmdask

PALMS = np.repeat(list("abcdef"), 4)
SIZES = {"N": 3, "m": 4, "L": 5, "repeats": 2}


def images():
    """Synthetic, by a formula that no library's version can change."""
    sample, row, col = np.mgrid[:24, :10, :9]
    pattern = (sample // 4 + 2) * (row + 1) * (col + 3) ** 2 % 97
    return (pattern + (sample + 1) ** 2 * (row + 5) * (col * col + 7) % 151).astype(np.uint8)


def test_the_first_format_is_still_read(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format-1.zip"), tmp_path)
    dataset = rsmdask.open_dataset(tmp_path / "data.zarr")
    np.testing.assert_array_equal(dataset.image[:, 0], images())
    np.testing.assert_array_equal(dataset.palm, PALMS)

    cube, table = (rsmdask.open_result(tmp_path / name) for name in ("sweep.zarr", "table.zarr"))
    xr.testing.assert_equal(cube.accuracy, rsmdask.sweep(dataset, **SIZES).accuracy)
    xr.testing.assert_equal(table.predicted, rsmdask.evaluate(dataset, **SIZES).predicted)
    for name, result in {"sweep.html": cube, "table.html": table}.items():
        rsmdask.write_report(result, tmp_path / name)
        assert f"{100 * result.accuracy.mean().item():.2f}" in (tmp_path / name).read_text()
