"""Who may see the page. Every user of a machine can connect to loopback, and so can a web site."""

import contextlib
import secrets
import socket
import sys
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import urlsplit

Address = tuple[str, int]

_LOOPBACK_NAMES = {"127.0.0.1", "localhost", "::1"}
_SOCKET_TABLES = ("/proc/net/tcp", "/proc/net/tcp6")
_ESTABLISHED, _LISTENING = "01", "0A"
_ROOT = 0  # who may read the store anyway, and forwards the ports of virtual machines


class Access:
    """Lets in only the user who listens at ``address``, and only by a known host name.

    Linux says whose each connection is, which needs no secret that a job's log could give away.
    Elsewhere the page's address has a token.
    """

    def __init__(self, address: Address, hosts: Iterable[str] = ()) -> None:
        self._address = address
        self._hosts = _LOOPBACK_NAMES | set(map(_host_name, hosts))
        self._user = _owner(address, ("0.0.0.0", 0), _LISTENING)
        self.token = secrets.token_urlsafe(16) if self._user is None else None

    def knows_host(self, header: str) -> bool:
        """A site that points its own name at loopback is refused. A tunnel may change the port."""
        return _host_name(header) in self._hosts

    def admits(self, client: Address, token: str) -> bool:
        if self.token:
            return secrets.compare_digest(token.encode(), self.token.encode())
        return _owner(client, self._address, _ESTABLISHED) in (self._user, _ROOT)


def _host_name(text: str) -> str:
    with contextlib.suppress(ValueError):
        return urlsplit(f"//{text}").hostname or text
    return text


def _owner(local: Address, remote: Address, state: str) -> int | None:
    """The user whose socket this is, if the system tells."""
    ends = [
        f"{int.from_bytes(socket.inet_aton(host), sys.byteorder):08X}:{port:04X}"
        for host, port in (local, remote)
    ]
    for table in _SOCKET_TABLES * 2:  # a reading can skip a row while other sockets come and go
        with contextlib.suppress(OSError):
            for line in Path(table).read_text(encoding="ascii").splitlines()[1:]:
                _, own, other, found, _, _, _, user, *_ = line.split()
                if found == state and list(map(_as_ipv4, (own, other))) == ends:
                    return int(user)
    return None


def _as_ipv4(end: str) -> str:
    """An IPv6 socket shows an IPv4 address after a fixed prefix."""
    return end.removeprefix("0" * 16 + ("FFFF0000" if sys.byteorder == "little" else "0000FFFF"))
