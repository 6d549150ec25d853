"""Submit, look up and cancel SLURM jobs, whatever the user's SLURM variables say."""

import os
import re
import secrets
import subprocess
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from rsmdask.errors import ClusterError
from rsmdask.runtime.sbatch_options import sets_memory
from rsmdask.runtime.settings import Slurm

_ANSWER_SECONDS = 60
_IGNORED_VARIABLES = (
    # These would hide our jobs, or keep them from being cancelled.
    *("SQUEUE_", "SCANCEL_", "SINFO_"),
    # These are meant for the user's own jobs, or describe the job that this process runs in.
    *("SBATCH_ARRAY_INX", "SBATCH_ERROR", "SBATCH_WAIT", "SLURM_MEM_PER_"),
)
_FINAL_STATES = {
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "COMPLETING", "DEADLINE"),
    *("FAILED", "NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"),
}


class SlurmJob(NamedTuple):
    """A job, as `sbatch --parsable` names it."""

    id: str
    cluster: str  # empty, but at a site with several


def unique_name() -> str:
    """A job name that no other run has."""
    return f"rsmdask-{secrets.token_hex(3)}"


def log_directory(settings: Slurm) -> Path:
    """The folder for the jobs' logs, which is made if it is missing."""
    folder = Path(settings.log_directory).expanduser().absolute()
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def as_pattern(path: Path) -> str:
    """The path as sbatch's --output takes it, where % starts a placeholder."""
    return str(path).replace("%", "%%")


def submit(
    settings: Slurm, command: str, ours: dict[str, object], extra: Sequence[str] = ()
) -> SlurmJob:
    """Submit a job that runs the prologue, and then the shell line ``command``.

    ``ours`` are sbatch's options by name. The cluster file's come later, then ``extra``, and win.
    """
    theirs = [*settings.sbatch_options, *extra]
    options = {"ntasks": 1, "partition": settings.partition, "account": settings.account} | ours
    if settings.megabytes is not None and not sets_memory(theirs):  # two would collide
        options["mem"] = f"{settings.megabytes}M"
    # As arguments, and not lines of the script, the user's words cannot become commands.
    flags = [f"--{option}={value}" for option, value in options.items() if value]
    script = "\n".join(["#!/usr/bin/env bash", *settings.prologue, command, ""])
    answer = _run(["sbatch", "--parsable", "--no-requeue", *flags, *theirs], script)
    # Some sites print a banner before the job's id.
    if found := re.findall(r"^(\d+)(?:;(\S+))?$", answer, re.MULTILINE):
        return SlurmJob(*found[-1])
    raise ClusterError(f"sbatch gave no job id, but said: {' '.join(answer.split()) or 'nothing'}")


def unfinished(jobs: Iterable[SlurmJob]) -> dict[SlurmJob, str]:
    """Those of the jobs that are queued or running, each with its state and the reason for it."""
    states = {}
    for cluster, ids in _by_cluster(jobs).items():
        # Jobs that are named show in hidden partitions too. --me spares the controller all others.
        chosen = ["--me", f"--jobs={','.join(ids)}", "--states=all", "--sibling"]
        command = ["squeue", *_on(cluster), *chosen, "--noheader", "--format=%A %T (%r)"]
        listing = _run(command, harmless="Invalid job id")  # SLURM has forgotten the only job
        # In a federation a job has a line for each cluster, and those that gave it up say REVOKED.
        for number, state in re.findall(r"^(\d+) (.*)", listing, re.MULTILINE):
            job = SlurmJob(number, cluster)
            if job not in states or not state.startswith("REVOKED"):
                states[job] = state
    return {job: state for job, state in states.items() if state.split()[0] not in _FINAL_STATES}


def cancel(jobs: Iterable[SlurmJob]) -> None:
    """Cancel the jobs. Those that have ended are no error."""
    for cluster, ids in _by_cluster(jobs).items():
        _run(["scancel", "--quiet", *_on(cluster), *ids])


def cancel_named(name: str) -> None:
    """Cancel the user's jobs of this name."""
    _run(["scancel", "--quiet", "--me", f"--name={name}"])


def node_addresses() -> list[str]:
    """The address or name of each node, in hidden partitions too."""
    return _run(["sinfo", "--all", "--noheader", "--format=%o"]).split()


def _by_cluster(jobs: Iterable[SlurmJob]) -> dict[str, list[str]]:
    ids = defaultdict(list)
    for job in jobs:
        ids[job.cluster].append(job.id)
    return ids


def _on(cluster: str) -> list[str]:
    return [f"--clusters={cluster}"] if cluster else []


def _run(command: list[str], script: str = "", *, harmless: str | None = None) -> str:
    """The command's output. A failure is an error, unless its message contains ``harmless``."""
    env = {k: v for k, v in os.environ.items() if not k.startswith(_IGNORED_VARIABLES)}
    try:
        done = subprocess.run(
            command,
            input=script,
            capture_output=True,
            errors="surrogateescape",
            env=env,
            timeout=_ANSWER_SECONDS,
        )
    except FileNotFoundError as error:
        raise ClusterError(f"There is no {command[0]} here. Run on a SLURM login node.") from error
    except subprocess.TimeoutExpired as error:
        raise ClusterError(f"{command[0]} gave no answer in {_ANSWER_SECONDS} s.") from error
    if done.returncode and not (harmless and harmless in done.stderr):
        raise ClusterError(
            f"SLURM refused: {' '.join(done.stderr.split())}. Check the cluster file."
        )
    return done.stdout
