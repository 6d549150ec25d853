"""Workers on SSH hosts.

The keys travel over the session's standard input, so no command line or shared disk shows them,
and the workers end when that input does.
"""

import contextlib
import json
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from typing import IO, NamedTuple

from distributed import Security

from rsmdask.errors import ClusterError
from rsmdask.runtime.launcher import Launcher, last_line
from rsmdask.runtime.settings import Ssh


class _SshSession(NamedTuple):
    host: str
    process: subprocess.Popen[bytes]
    log: IO[bytes]


class SshLauncher(Launcher[Ssh]):
    """Each launch is a session on one of the hosts."""

    def __init__(self, settings: Ssh, scheduler: str, security: Security | None) -> None:
        super().__init__(settings, scheduler, security)
        self._free_hosts = list(settings.hosts)
        self._sessions: dict[str, _SshSession] = {}

    @staticmethod
    def peers(settings: Ssh) -> Iterator[str]:
        for host in settings.hosts:
            # With -G, ssh only prints what its configuration makes of the name.
            said = subprocess.run([*_ssh(settings), "-G", "--", host], capture_output=True).stdout
            found = re.search(rb"^hostname (\S+)", said, re.MULTILINE)
            yield found[1].decode() if found else host

    def launch(self, name: str) -> None:
        host = self._free_hosts.pop(0)
        log = tempfile.TemporaryFile()  # noqa: SIM115
        process = subprocess.Popen(
            [*_ssh(self.settings), "--", host, self.worker_command(name)],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            bufsize=0,
            start_new_session=True,
        )
        self._sessions[name] = _SshSession(host, process, log)
        options = self.worker_options | {"memory": self.settings.memory, "ends_with_input": True}
        assert process.stdin
        with contextlib.suppress(OSError):  # `ended` will tell
            process.stdin.write(json.dumps(options).encode() + b"\n")

    def ended(self, names: list[str]) -> list[str]:
        ended = [name for name in names if self._sessions[name].process.poll() is not None]
        self._free_hosts += [self._sessions[name].host for name in ended]
        return ended

    def stop(self, names: list[str]) -> None:
        for name in names:
            self._sessions[name].process.terminate()
            self._sessions[name].process.wait()

    def why_ended(self, name: str) -> str:
        host, _, log = self._sessions[name]
        log.seek(0)
        return f"{host} says: {last_line(log.read())}"

    def advice(self) -> str:
        scheduler = self.worker_options["scheduler"]
        return f"The hosts must reach {scheduler}: set host in the cluster file."

    def close(self) -> None:
        self.stop(list(self._sessions))


def _ssh(settings: Ssh) -> list[str]:
    if not shutil.which("ssh"):
        raise ClusterError("There is no ssh command here. Install OpenSSH.")
    return ["ssh", "-T", *settings.ssh_options, "-oBatchMode=yes", "-oConnectTimeout=15"]
