"""Run the command itself as a SLURM job, so that it outlives the login shell."""

import os
import shlex
import sys
from pathlib import Path

from rsmdask.errors import ClusterError, Detached
from rsmdask.runtime import sbatch
from rsmdask.runtime.settings import Settings, Slurm

_IN_JOB = "RSMDASK_DETACHED"


def should_detach(settings: Settings) -> bool:
    """Whether the cluster file asks for a job, and this process is not yet that job."""
    return isinstance(settings, Slurm) and settings.detach and _IN_JOB not in os.environ


def detach(settings: Slurm) -> Detached:
    """Submit this process's command line. The job then submits the workers' jobs."""
    name = sbatch.unique_name()
    output, log = (sbatch.log_directory(settings) / f"{name}.{end}" for end in ("out", "log"))
    for file in (output, log):
        file.touch(mode=0o600)  # they will hold the results and the dashboard's token
    command = shlex.join([settings.python, *sys.orig_argv[1:]])
    options: dict[str, object] = {
        "job-name": name,
        "output": sbatch.as_pattern(output),
        "error": sbatch.as_pattern(log),
    }
    line = f"cd {shlex.quote(str(Path.cwd()))} && {_IN_JOB}=1 exec {command}"
    try:
        job = sbatch.submit(settings, line, options, settings.detach_options)
    except ClusterError:
        output.unlink()
        log.unlink()
        raise
    return Detached(job.id, str(output), str(log))
