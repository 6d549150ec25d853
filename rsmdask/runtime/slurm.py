"""Workers as SLURM jobs.

dask-jobqueue only logs a rejected job, and does not replace one that reaches its walltime.
"""

import contextlib
import json
import logging
import shlex
import tempfile
from pathlib import Path

from distributed import Security

from rsmdask.errors import ClusterError
from rsmdask.runtime import sbatch
from rsmdask.runtime.launcher import Launcher, last_line
from rsmdask.runtime.settings import Slurm

logger = logging.getLogger(__name__)


class SlurmLauncher(Launcher[Slurm]):
    """Each launch is a job, which reads its options and keys from a private file."""

    def __init__(self, settings: Slurm, scheduler: str, security: Security | None) -> None:
        super().__init__(settings, scheduler, security)
        self._jobs: dict[str, sbatch.SlurmJob] = {}
        self._job_name = sbatch.unique_name()
        self._submissions = 0
        self._logs = sbatch.log_directory(settings)
        # Only its owner can enter this folder, and it goes when the cluster does.
        self._keys = tempfile.TemporaryDirectory(prefix=".keys-", dir=self._logs)
        self._options_file = Path(self._keys.name, "workers.json")
        memory = ((settings.megabytes or 0) << 20) // settings.cores or "auto"
        options = self.worker_options | {"memory": memory, "interface": settings.interface}
        self._options_file.touch(mode=0o600)
        self._options_file.write_text(json.dumps(options), encoding="utf-8")

    @staticmethod
    def peers(settings: Slurm) -> list[str]:
        return sbatch.node_addresses()

    def launch(self, name: str) -> None:
        command = f"exec {self.worker_command(name)} < {shlex.quote(str(self._options_file))}"
        options = {
            "job-name": self._job_name,
            "cpus-per-task": self.settings.cores,
            "time": self.settings.walltime,
            "output": f"{sbatch.as_pattern(self._logs)}/worker-%j.log",
        }
        self._submissions += 1
        self._jobs[name] = sbatch.submit(self.settings, command, options)

    def ended(self, names: list[str]) -> list[str]:
        try:
            unfinished = sbatch.unfinished(self._jobs[name] for name in names)
        except ClusterError:  # a busy controller says nothing about the jobs
            return []
        return [name for name in names if self._jobs[name] not in unfinished]

    def stop(self, names: list[str]) -> None:
        with contextlib.suppress(ClusterError):  # `close` tries again
            sbatch.cancel(self._jobs[name] for name in names)

    def why_ended(self, name: str) -> str:
        log = self._logs / f"worker-{self._jobs[name].id}.log"
        if not log.exists():
            return f"There is no {log}: log_directory must be a folder that the nodes share."
        return f"{log} says: {last_line(log.read_bytes())}"

    def advice(self) -> str:
        states = set(sbatch.unfinished(self._jobs[name] for name in self.live).values())
        return (
            f"SLURM says: {', '.join(sorted(states)) or 'no jobs'}. Raise wait in the cluster "
            f"file, ask for less, or see {self._logs}."
        )

    def close(self) -> None:
        """Cancel every job that was ever submitted, even those that seem to have ended."""
        with self._keys:
            try:
                sbatch.cancel(self._jobs.values())
                if self._submissions > len(self._jobs):  # an sbatch that failed may have made one
                    sbatch.cancel_named(self._job_name)
            except ClusterError as error:
                logger.warning(f"Jobs may be left: run scancel --name {self._job_name}. {error}")
