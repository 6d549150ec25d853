"""Loading all that a search needs, so that a service's first request is as quick as the others."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rsmdask.data.samples import Samples
from rsmdask.gallery import decisions
from rsmdask.gallery.encoder import texture_image
from rsmdask.gallery.ranking import Plan, Probes
from rsmdask.gallery.search import search
from rsmdask.gallery.snapshot import Read, Snapshot
from rsmdask.gallery.thresholds import FPIR


def warm_up(read: Read, find: Callable[[Any], Samples]) -> None:
    """Search for a stranger and for an enrolled palm, which take different ways."""
    form = read(lambda gallery: gallery.encoder.form)
    stranger = decisions.examine(read, find(texture_image(tuple(form.shape), form.dtype))).probes
    if form.roi_size:  # the finder of hands
        decisions.examine(read, find(texture_image((4 * form.roi_size,) * 2, "uint8")))

    def search_both(gallery: Snapshot) -> None:
        if gallery.size:
            plan, (templates, _) = Plan(gallery, 1, FPIR, gallery.size), gallery.fetch(np.arange(1))
            search(plan, stranger)
            search(plan, Probes(templates, gallery.encoder.pictures_in(templates), stranger.own))

    read(search_both)
