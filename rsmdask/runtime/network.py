"""The address at which other machines can reach this one."""

import contextlib
import ipaddress
import itertools
import socket
from collections.abc import Iterable

from rsmdask.errors import ClusterError

_MOST_TRIED = 8


def address_facing(peers: Iterable[str]) -> str:
    """This machine's address on its route to the first of ``peers`` that is another machine.

    The host name is only the last resort: Debian and Ubuntu resolve it to 127.0.1.1, and a login
    node's name often stands for its public side, which the nodes cannot reach.
    """
    tried = list(itertools.islice(peers, _MOST_TRIED))
    are_all_local = bool(tried)
    for peer in tried:
        address = _route_to(peer)
        if address and not _is_loopback(address):
            return address
        are_all_local &= address is not None
    if are_all_local:
        return "127.0.0.1"
    with contextlib.suppress(OSError):
        if not _is_loopback(socket.gethostbyname(name := socket.gethostname())):
            return name
    raise ClusterError(
        f"There is no route to {', '.join(tried) or 'any node'}. Check the names, or set host in "
        "the cluster file to this machine's address, as the workers reach it."
    )


def _route_to(peer: str) -> str | None:
    with contextlib.suppress(OSError, UnicodeError), socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.connect((peer, 1))  # chooses the route, and sends nothing
        return probe.getsockname()[0]
    return None


def _is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address).is_loopback
