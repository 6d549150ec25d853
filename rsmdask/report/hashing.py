"""The hash by which a result names its data."""

from collections.abc import Sequence

import xarray as xr

from rsmdask.evaluation.inputs import bands_of, check_images, data_hash
from rsmdask.runtime.execution import Job


def hash_dataset(dataset: xr.Dataset, bands: Sequence[str] | None = None) -> str:
    found = bands_of(dataset, bands)
    check_images(Job("Check images"), found)
    return data_hash(found)
