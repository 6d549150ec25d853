"""A command's cluster, started only when there is work for it: bad input is refused sooner."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from rsmdask.errors import ReadyToDetach
from rsmdask.runtime.detach import detach, should_detach
from rsmdask.runtime.execution import Backend, chosen_backend
from rsmdask.runtime.graph import Arrival, Tasks
from rsmdask.runtime.progress import Progress, show_progress
from rsmdask.runtime.settings import Settings, Slurm
from rsmdask.storage.artifacts import check_artifact


@contextlib.contextmanager
def on_cluster(
    settings: Settings, *, show_dashboard: bool, profile: str | None = None
) -> Iterator[None]:
    """Send the work of whatever runs inside to this cluster, and show its progress.

    If the cluster file says ``detach``, the first work ends the block instead, with `Detached`.

    Parameters
    ----------
    settings : Local, Existing, Slurm or Ssh
        Which cluster.
    show_dashboard : bool
        Whether to log the address of Dask's dashboard.
    profile : str, optional
        An HTML file for Dask's performance report.
    """

    @cache
    def started() -> Backend:
        if should_detach(settings):
            raise ReadyToDetach
        from rsmdask.runtime.clusters import open_cluster  # slow, and a refusal needs none of it

        cluster = open_cluster(settings, show_dashboard=show_dashboard, profile=profile)
        return stack.enter_context(cluster)

    if profile:
        check_artifact(profile)
    try:
        with show_progress(), contextlib.ExitStack() as stack:
            stack.callback(chosen_backend.reset, chosen_backend.set(_OnDemand(started)))
            yield
    except ReadyToDetach:
        assert isinstance(settings, Slurm)
        raise detach(settings) from None


@dataclass
class _OnDemand:
    started: Callable[[], Backend]

    def slots(self) -> int:
        return self.started().slots()

    def run(self, tasks: Tasks, keys: list[Any], arrive: Arrival, progress: Progress) -> None:
        backend = self.started()
        progress.restart_clocks()
        backend.run(tasks, keys, arrive, progress)
