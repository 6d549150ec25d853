"""A command's cluster, started only when there is work for it: bad input is refused sooner."""

import contextlib
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from rsmdask.runtime.execution import Arrival, Backend, Job, chosen_backend
from rsmdask.runtime.progress import show_progress
from rsmdask.runtime.settings import Settings
from rsmdask.storage.artifacts import check_artifact


class _OnDemand:
    def __init__(
        self,
        stack: contextlib.ExitStack,
        settings: Settings,
        show_dashboard: bool,
        profile: str | None,
    ) -> None:
        self._stack, self._settings = stack, settings
        self._show_dashboard, self._profile = show_dashboard, profile

    @cached_property
    def _remote(self) -> Backend:
        from rsmdask.runtime.clusters import open_cluster

        cluster = open_cluster(
            self._settings, show_dashboard=self._show_dashboard, profile=self._profile
        )
        return self._stack.enter_context(cluster)

    def slots(self) -> int:
        return self._remote.slots()

    def run(self, tasks: dict[Any, Any], keys: list[Any], arrive: Arrival, job: Job) -> None:
        remote = self._remote
        job.restart_clocks()
        remote.run(tasks, keys, arrive, job)


@contextlib.contextmanager
def on_cluster(
    settings: Settings, *, show_dashboard: bool, profile: str | None = None
) -> Iterator[None]:
    """Send the work of whatever runs inside to this cluster, and show its progress."""
    if profile:
        check_artifact(profile)
    with show_progress(), contextlib.ExitStack() as stack:
        token = chosen_backend.set(_OnDemand(stack, settings, show_dashboard, profile))
        try:
            yield
        finally:
            chosen_backend.reset(token)
