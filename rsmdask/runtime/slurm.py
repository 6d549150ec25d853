"""Workers as SLURM jobs, with scripts by dask-jobqueue.

Its own cluster class only logs a rejected job, and does not replace one that reaches its walltime.
"""

import contextlib
import getpass
import shlex
import subprocess
import tempfile
from pathlib import Path

from dask_jobqueue.slurm import SLURMJob
from distributed import Security

from rsmdask.errors import ClusterError, InputError
from rsmdask.runtime.launcher import CONNECT_SECONDS, LOOPBACK, Launcher, last_line
from rsmdask.runtime.settings import Slurm

_ANSWER_SECONDS = 60


class SlurmLauncher(Launcher):
    def __init__(self, settings: Slurm, scheduler: str, security: Security | None) -> None:
        super().__init__(settings)
        if settings.memory == "auto":
            raise InputError('A SLURM job needs its memory stated, such as memory = "4GB".')
        self._settings, self._scheduler = settings, scheduler
        self._job_ids: dict[str, str] = {}
        self._logs = Path(settings.log_directory).expanduser().absolute()
        self._logs.mkdir(parents=True, exist_ok=True)
        # Only its owner can enter this folder, and it goes when the cluster does.
        self._keys = tempfile.TemporaryDirectory(prefix=".keys-", dir=self._logs)
        self._worker_options = ["--dashboard-address", LOOPBACK, "--no-dashboard"]
        if settings.interface:
            self._worker_options += ["--interface", settings.interface]
        keys = security.get_tls_config_for_role("worker") if security else {}
        for role in keys.keys() & {"ca_file", "cert", "key"}:
            file = Path(self._keys.name, role)
            file.touch(mode=0o600)
            file.write_text(keys[role])
            self._worker_options += [f"--tls-{role.replace('_', '-')}", str(file)]

    def launch(self, name: str) -> None:
        settings = self._settings
        job = SLURMJob(
            shlex.quote(self._scheduler),
            name,
            job_name="rsmdask",
            cores=settings.cores,
            processes=settings.cores,
            memory=settings.memory,
            walltime=settings.walltime,
            python=shlex.quote(settings.python),
            death_timeout=CONNECT_SECONDS,
            job_script_prologue=settings.prologue,
            worker_extra_args=list(map(shlex.quote, self._worker_options)),
        )
        # As arguments, and not lines of the script, the user's words cannot become commands.
        options = {
            "partition": settings.partition,
            "account": settings.account,
            "output": str(self._logs).replace("%", "%%") + "/worker-%j.log",
        }
        flags = [f"--{option}={value}" for option, value in options.items() if value]
        command = ["sbatch", "--parsable", "--no-requeue", *flags, *settings.sbatch_options]
        self._job_ids[name] = _ask(command, job.job_script()).partition(";")[0].strip()

    def ended(self, names: list[str]) -> list[str]:
        try:
            queue = self._queue()
        except ClusterError:  # a busy controller says nothing about the jobs
            return []
        return [name for name in names if self._job_ids[name] not in queue]

    def stop(self, names: list[str]) -> None:
        with contextlib.suppress(ClusterError):  # workers also end once their scheduler does
            _ask(["scancel", *(self._job_ids[name] for name in names)])

    def why_ended(self, name: str) -> str:
        log = self._logs / f"worker-{self._job_ids[name]}.log"
        if not log.exists():
            return f"There is no {log}: log_directory must be a folder that the nodes share."
        return f"{log} says: {last_line(log.read_text(errors='replace').splitlines())}"

    def advice(self) -> str:
        ours = {reason for job, reason in self._queue().items() if job in self._job_ids.values()}
        return (
            f"SLURM says: {', '.join(sorted(ours)) or 'no jobs'}. Raise wait in the cluster file, "
            f"ask for less, or see {self._logs}."
        )

    def close(self) -> None:
        super().close()
        self._keys.cleanup()

    def _queue(self) -> dict[str, str]:
        """Each of the user's unfinished jobs, with its state and the reason for it."""
        states = "--states=PENDING,RUNNING,CONFIGURING,SUSPENDED"
        listing = _ask(
            ["squeue", "--noheader", f"--user={getpass.getuser()}", states, "--format=%i %T (%r)"]
        )
        return dict(line.split(maxsplit=1) for line in listing.splitlines())


def _ask(command: list[str], script: str = "") -> str:
    try:
        done = subprocess.run(
            command, input=script, capture_output=True, text=True, timeout=_ANSWER_SECONDS
        )
    except FileNotFoundError as error:
        raise ClusterError(f"There is no {command[0]} here. Run on a SLURM login node.") from error
    except subprocess.TimeoutExpired as error:
        raise ClusterError(f"{command[0]} gave no answer in {_ANSWER_SECONDS} s.") from error
    if done.returncode:
        raise ClusterError(
            f"SLURM refused: {' '.join(done.stderr.split())}. Check the cluster file."
        )
    return done.stdout
