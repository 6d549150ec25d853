"""Cluster files: TOML with a ``kind``, and the keys of that kind's settings."""

import dataclasses
import math
import re
import sys
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_origin

from rsmdask.errors import InputError
from rsmdask.runtime import sbatch_options

MOST_WORKERS = 10_000
MOST_LOCAL_WORKERS = 1024

_LEAST_WORKER_BYTES = 10**7  # any less is a number that lacks its unit
_SLURM_MEMORY = re.compile(r"(\d+(?:\.\d+)?) ?(?:([KMGT])(?:i?B)?)?", re.IGNORECASE)
_SLURM_TIME = re.compile(r"(\d+-)?\d+(:\d+){0,2}|UNLIMITED|INFINITE", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class Local:
    """Worker processes on this machine."""

    workers: int = 0  # one for each core
    memory: str = "auto"  # of each worker
    wait: str = "60s"


@dataclass(frozen=True, kw_only=True)
class Existing:
    """A scheduler that is already running."""

    address: str
    tls_ca_file: str = ""  # without these, Dask's own configuration holds
    tls_cert: str = ""
    tls_key: str = ""
    wait: str = ""


@dataclass(frozen=True, kw_only=True)
class Launched:
    """A scheduler in this process, and workers that rsmdask starts on other machines."""

    host: str = ""  # by default, this machine's address on its route to the others
    port: int = 0
    tls: bool = True
    python: str = sys.executable
    cores: int = 1  # of each job or host, with a worker on each


@dataclass(frozen=True, kw_only=True)
class Slurm(Launched):
    """Workers in SLURM jobs."""

    memory: str = ""  # of each job; "auto" leaves it to the site
    jobs: int = 1
    max_jobs: int = 0  # above ``jobs``, the size follows the work left
    walltime: str = "01:00:00"
    partition: str = ""
    account: str = ""
    interface: str = ""
    sbatch_options: list[str] = field(default_factory=list)
    prologue: list[str] = field(default_factory=list)
    log_directory: str = "rsmdask-logs"
    detach: bool = False  # run the command itself as a job
    detach_options: list[str] = field(default_factory=list)  # sbatch's, for that job alone
    wait: str = "1h"

    @property
    def megabytes(self) -> int | None:
        """``memory`` as SLURM reads it: megabytes unless it has a unit, and units of 1024."""
        if found := _SLURM_MEMORY.fullmatch(self.memory):
            return math.ceil(
                float(found[1]) * 1024 ** ("KMGT".index((found[2] or "M").upper()) - 1)
            )
        return None

    @property
    def launches(self) -> tuple[int, int]:
        """The fewest and the most jobs at a time."""
        return self.jobs, max(1, self.jobs, self.max_jobs)


@dataclass(frozen=True, kw_only=True)
class Ssh(Launched):
    """Workers on hosts that ssh reaches."""

    hosts: list[str]
    memory: str = "auto"  # of each worker
    ssh_options: list[str] = field(default_factory=list)
    wait: str = "60s"

    @property
    def launches(self) -> tuple[int, int]:
        """The fewest and the most sessions at a time."""
        return len(self.hosts), len(self.hosts)


Settings = Local | Existing | Slurm | Ssh

_KINDS: dict[str, type[Settings]] = {
    "local": Local,
    "scheduler": Existing,
    "slurm": Slurm,
    "ssh": Ssh,
}
_EXAMPLES = {"wait": "10m", "memory": "4GB", "walltime": "01:00:00"}


def choose_settings(workers: int | None, scheduler: str | None, file: str | None) -> Settings:
    """Choose the cluster from a command's options, of which at most one may be given.

    Parameters
    ----------
    workers : int or None
        The number of local worker processes.
    scheduler : str or None
        The address of a running scheduler.
    file : str or None
        The path of a cluster file.

    Returns
    -------
    Local, Existing, Slurm or Ssh
        Without any option, a local worker for each core.

    Examples
    --------
    >>> choose_settings(2, None, None)
    Local(workers=2, memory='auto', wait='60s')
    """
    if sum(option is not None for option in (workers, scheduler, file)) > 1:
        raise InputError("Give only one of --workers, --scheduler and --cluster.")
    if workers is not None and not 1 <= workers <= MOST_LOCAL_WORKERS:
        raise InputError(f"--workers must be from 1 to {MOST_LOCAL_WORKERS}, not {workers}.")
    if file is not None:
        return read_settings(file)
    return Local(workers=workers or 0) if scheduler is None else Existing(address=scheduler)


def read_settings(file: str) -> Settings:
    """Read a cluster file, and refuse any key or value that could not be used."""
    try:
        values = tomllib.loads(Path(file).expanduser().read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise InputError(f"Cannot read the cluster file {file} as TOML: {cause}.") from error
    if (kind := _KINDS.get(str(values.pop("kind", None)))) is None:
        raise InputError(f'{file} needs a line kind = "...", with one of {", ".join(_KINDS)}.')

    fields = {each.name: each for each in dataclasses.fields(kind)}
    for key, value in values.items():
        if key not in fields:
            raise InputError(f"{file} has an unknown key {key}. Choose from {', '.join(fields)}.")
        if kind is Slurm and key in ("memory", "walltime") and type(value) is int:
            values[key] = value = str(value)
        if fault := _fault(kind, key, value, fields[key].type):
            raise InputError(f"In {file}, {key} = {value!r} {fault}.")
    for key, each in fields.items():
        if key not in values and each.default is each.default_factory is dataclasses.MISSING:
            raise InputError(f"{file} needs the key {key}.")
    settings = kind(**values)
    if isinstance(settings, Slurm) and (fault := _slurm_fault(settings)):
        raise InputError(f"{file} {fault}.")
    return settings


def _slurm_fault(settings: Slurm) -> str | None:
    if any(line.lstrip().startswith("#SBATCH") for line in settings.prologue):
        return "has an #SBATCH line in prologue, which may be ignored. Move it to sbatch_options"
    options = settings.sbatch_options
    if refused := sbatch_options.first_refused([*options, *settings.detach_options]):
        return f"gives sbatch {refused}, and rsmdask could not follow such jobs. Leave it out"
    if not settings.memory and not sbatch_options.sets_memory(options):
        return 'needs the key memory, such as memory = "4GB"'
    if settings.detach and settings.host:
        return "sets host, but with detach SLURM chooses the scheduler's node. Leave host out"
    if settings.detach_options and not settings.detach:
        return "has detach_options, which need detach = true"
    return None


def _fault(kind: type[Settings], key: str, value: Any, annotation: Any) -> str | None:
    expected = get_origin(annotation) or annotation
    if type(value) is not expected or (expected is list and not all(type(v) is str for v in value)):
        words = {int: "a whole number", bool: "true or false", str: "text", list: "a list of text"}
        return f"must be {words[expected]}"
    if expected is int:
        least, most = int(key == "cores"), 65535 if key == "port" else MOST_WORKERS
        return None if least <= value <= most else f"must be from {least} to {most}"
    if key == "hosts" and not value:
        return "must name a host"
    if key in _EXAMPLES and not _is_readable(kind, key, value):
        return f'must look like "{_EXAMPLES[key]}"'
    return None


def _is_readable(kind: type[Settings], key: str, value: str) -> bool:
    from dask.utils import parse_bytes, parse_timedelta  # not before the fork server has started

    if key == "walltime":
        return bool(_SLURM_TIME.fullmatch(value))
    if (key, value) == ("memory", "auto"):
        return True
    if key == "memory" and kind is Slurm:
        return bool(_SLURM_MEMORY.fullmatch(value))
    try:
        if key == "memory":
            return parse_bytes(value) >= _LEAST_WORKER_BYTES
        return parse_timedelta(value) > 0
    except (ValueError, KeyError, IndexError):
        return False
