"""Cluster files: TOML with a ``kind``, and the keys of that kind's settings."""

import dataclasses
import re
import socket
import sys
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_origin

from rsmdask.errors import InputError

MOST_WORKERS = 10_000
MOST_LOCAL_WORKERS = 1024


@dataclass(frozen=True, kw_only=True)
class Local:
    workers: int = 0  # one for each core
    memory: str = "auto"  # of each worker
    wait: str = "60s"


@dataclass(frozen=True, kw_only=True)
class Existing:
    address: str
    tls_ca_file: str = ""  # without these, Dask's own configuration holds
    tls_cert: str = ""
    tls_key: str = ""
    wait: str = ""


@dataclass(frozen=True, kw_only=True)
class Launched:
    """A scheduler in this process, and workers that rsmdask starts on other machines."""

    host: str = field(default_factory=socket.gethostname)
    port: int = 0
    tls: bool = True
    python: str = sys.executable
    cores: int = 1  # of each job or host, with a worker on each


@dataclass(frozen=True, kw_only=True)
class Slurm(Launched):
    memory: str  # of each job
    jobs: int = 1
    max_jobs: int = 0  # above ``jobs``, the size follows the work left
    walltime: str = "01:00:00"
    partition: str = ""
    account: str = ""
    interface: str = ""
    sbatch_options: list[str] = field(default_factory=list)
    prologue: list[str] = field(default_factory=list)
    log_directory: str = "rsmdask-logs"
    wait: str = "1h"

    @property
    def launches(self) -> tuple[int, int]:
        """The fewest and the most jobs at a time."""
        return self.jobs, max(1, self.jobs, self.max_jobs)


@dataclass(frozen=True, kw_only=True)
class Ssh(Launched):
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
    """From the options --workers, --scheduler and --cluster."""
    if sum(option is not None for option in (workers, scheduler, file)) > 1:
        raise InputError("Give only one of --workers, --scheduler and --cluster.")
    if workers is not None and not 1 <= workers <= MOST_LOCAL_WORKERS:
        raise InputError(f"--workers must be from 1 to {MOST_LOCAL_WORKERS}, not {workers}.")
    if file is not None:
        return read_settings(file)
    return Local(workers=workers or 0) if scheduler is None else Existing(address=scheduler)


def read_settings(file: str) -> Settings:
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
        if fault := _fault(key, value, fields[key].type):
            raise InputError(f"In {file}, {key} = {value!r} {fault}.")
    for key, each in fields.items():
        if key not in values and each.default is each.default_factory is dataclasses.MISSING:
            raise InputError(f"{file} needs the key {key}.")
    return kind(**values)


def _fault(key: str, value: Any, annotation: Any) -> str | None:
    expected = get_origin(annotation) or annotation
    if type(value) is not expected or (expected is list and not all(type(v) is str for v in value)):
        words = {int: "a whole number", bool: "true or false", str: "text", list: "a list of text"}
        return f"must be {words[expected]}"
    if expected is int:
        least, most = int(key == "cores"), 65535 if key == "port" else MOST_WORKERS
        return None if least <= value <= most else f"must be from {least} to {most}"
    if key == "hosts" and not value:
        return "must name a host"
    if key in _EXAMPLES and not _is_readable(key, value):
        return f'must look like "{_EXAMPLES[key]}"'
    return None


def _is_readable(key: str, value: str) -> bool:
    from dask.utils import parse_bytes, parse_timedelta  # not before the fork server has started

    if key == "walltime":
        return bool(re.fullmatch(r"(\d+-)?\d+(:\d+){0,2}", value))
    if (key, value) == ("memory", "auto"):
        return True
    try:
        return (parse_bytes if key == "memory" else parse_timedelta)(value) > 0
    except (ValueError, KeyError, IndexError):
        return False
