"""Refuse a running cluster whose software differs from ours."""

import pkgutil
import sys
from typing import Any
from weakref import WeakSet

import distributed
from distributed import Client

import rsmdask
from rsmdask.errors import ClusterError

_SCHEDULER = "The scheduler"
_checked: WeakSet[Client] = WeakSet()


def check_versions(client: Client) -> None:
    """Raise a `ClusterError` that names the machine. Each task checks workers that join later."""
    if client in _checked:
        return
    found: Any = client.get_versions()
    for machine, info in ({_SCHEDULER: found["scheduler"]} | found["workers"]).items():
        python = ".".join(info["packages"]["python"].split(".")[:2])
        _compare(machine, "python", python, "{}.{}".format(*sys.version_info))
        _compare(machine, "distributed", info["packages"]["distributed"], distributed.__version__)

    # Dask would read an install's metadata, which an editable or a copied package outdates.
    question = (pkgutil.resolve_name, "rsmdask:__version__")
    answers: Any = client.run(*question, on_error="return")
    try:
        answers[_SCHEDULER] = client.run_on_scheduler(*question)
    except ImportError as error:
        answers[_SCHEDULER] = error
    for machine, answer in answers.items():
        if not isinstance(answer, OSError):  # a worker that has just left
            theirs = answer if isinstance(answer, str) else None
            _compare(machine, "rsmdask", theirs, rsmdask.__version__)
    _checked.add(client)


def _compare(machine: str, package: str, theirs: str | None, ours: str) -> None:
    if theirs != ours:
        who = machine if machine == _SCHEDULER else f"The worker at {machine}"
        has = f"{package} {theirs}" if theirs else f"no {package}"
        raise ClusterError(
            f"{who} has {has}, and this machine has {ours}. Install the same version everywhere."
        )
