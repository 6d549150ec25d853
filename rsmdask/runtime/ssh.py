"""Workers on SSH hosts. Run as a module, this is what each host runs.

The keys travel over the session's standard input, so no command line or shared disk shows them,
and the workers end when that input does.
"""

import asyncio
import contextlib
import json
import shlex
import subprocess
import sys
import tempfile
from typing import IO, Any

from distributed import Nanny, Security

from rsmdask.errors import ClusterError
from rsmdask.runtime.launcher import CONNECT_SECONDS, LOOPBACK, Launcher, last_line
from rsmdask.runtime.settings import Ssh


class SshLauncher(Launcher):
    def __init__(self, settings: Ssh, scheduler: str, security: Security | None) -> None:
        super().__init__(settings)
        self._settings = settings
        self._free = list(settings.hosts)
        self._sessions: dict[str, tuple[str, subprocess.Popen[bytes], IO[bytes]]] = {}
        self._orders = {
            "scheduler": scheduler,
            "cores": settings.cores,
            "memory": settings.memory,
            "keys": security and security.get_tls_config_for_role("worker"),
        }

    def launch(self, name: str) -> None:
        settings, host = self._settings, self._free.pop(0)
        ssh = ["ssh", "-T", *settings.ssh_options, "-oBatchMode=yes", "-oConnectTimeout=15"]
        remote = shlex.join([settings.python, "-m", __name__])
        log = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            session = subprocess.Popen(
                [*ssh, "--", host, remote],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                bufsize=0,
                start_new_session=True,
            )
        except FileNotFoundError as error:
            raise ClusterError("There is no ssh command here. Install OpenSSH.") from error
        self._sessions[name] = host, session, log
        assert session.stdin
        with contextlib.suppress(BrokenPipeError):  # `ended` will tell
            session.stdin.write(json.dumps(self._orders | {"name": name}).encode() + b"\n")

    def ended(self, names: list[str]) -> list[str]:
        ended = [name for name in names if self._sessions[name][1].poll() is not None]
        self._free += [self._sessions[name][0] for name in ended]
        return ended

    def stop(self, names: list[str]) -> None:
        for name in names:
            self._sessions[name][1].terminate()
            self._sessions[name][1].wait()

    def why_ended(self, name: str) -> str:
        host, _, log = self._sessions[name]
        log.seek(0)
        return f"{host} says: {last_line(log.read().decode(errors='replace').splitlines())}"

    def advice(self) -> str:
        return f"The hosts must reach {self._orders['scheduler']}: set host in the cluster file."


async def _serve(scheduler: str, name: str, cores: int, memory: str, keys: Any) -> None:
    security = keys and Security(
        require_encryption=True,
        tls_ca_file=keys["ca_file"],
        tls_worker_cert=keys["cert"],
        tls_worker_key=keys["key"],
    )
    options: dict[str, Any] = {
        "memory_limit": memory,
        "death_timeout": CONNECT_SECONDS,
        "security": security,
    }
    nannies = [
        Nanny(scheduler, name=f"{name}-{core}", nthreads=1, dashboard_address=LOOPBACK, **options)
        for core in range(cores)
    ]
    await asyncio.gather(*nannies)
    ended = asyncio.Event()
    asyncio.get_running_loop().add_reader(sys.stdin, ended.set)
    endings = [ended.wait(), *(nanny.finished() for nanny in nannies)]
    await asyncio.wait(map(asyncio.ensure_future, endings), return_when=asyncio.FIRST_COMPLETED)
    await asyncio.gather(*(nanny.close() for nanny in nannies))


if __name__ == "__main__":
    asyncio.run(_serve(**json.loads(sys.stdin.readline())))
