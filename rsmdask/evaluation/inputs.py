"""Old names, until galleries and reports have switched to `data.bands` and `study.images`."""

from types import SimpleNamespace
from typing import Any

from rsmdask.evaluation.study import images


def bands_of(dataset: Any, wanted: Any = None) -> list[Any]:
    return [SimpleNamespace(**vars(i.band), images=i) for i in images.images_of(dataset, wanted)]


def check_images(job: Any, bands: list[Any]) -> None:
    images.check_images(job, [band.images for band in bands])


def data_hash(bands: list[Any]) -> str:
    return images.data_hash([band.images for band in bands])
