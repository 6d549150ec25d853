"""What a SLURM job or an SSH session runs: ``python -m rsmdask.runtime.worker NAME``.

Its options, keys included, come as a line of JSON on standard input, which other users cannot see.
"""

import asyncio
import contextlib
import json
import os
import signal
import sys
import threading
from typing import Any

from distributed import Nanny

from rsmdask.runtime.dask_config import LOOPBACK, configured
from rsmdask.runtime.forking import start_fork_server
from rsmdask.runtime.keys import security_of

_CONNECT_SECONDS = 30


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # to remove the scratch folder
    options = json.loads(sys.stdin.readline())
    with contextlib.suppress(KeyboardInterrupt), configured(forked=start_fork_server()):
        asyncio.run(_serve(sys.argv[1], **options))


async def _serve(
    name: str,
    *,
    scheduler: str,
    cores: int,
    memory: int | str,
    keys: list[str] | None,
    interface: str = "",
    ends_with_input: bool = False,
) -> None:
    """Run a worker on each core, until one of them is closed or loses the scheduler."""
    options: dict[str, Any] = {
        "nthreads": 1,
        "memory_limit": _within_slurm_job(memory, cores),
        "death_timeout": _CONNECT_SECONDS,
        "dashboard_address": LOOPBACK,
        "interface": interface or None,
        "security": security_of(*keys) if keys else None,
    }
    nannies = [Nanny(scheduler, name=f"{name}-{core}", **options) for core in range(cores)]
    try:
        await asyncio.gather(*nannies)
    except (TimeoutError, OSError):
        sys.exit(f"Error: the workers cannot reach {scheduler}. Set host in the cluster file.")
    endings = [asyncio.create_task(nanny.finished()) for nanny in nannies]
    if ends_with_input:
        endings.append(asyncio.create_task(_end_of_input()))
    await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
    await asyncio.gather(*(nanny.close() for nanny in nannies))


def _within_slurm_job(memory: int | str, cores: int) -> int | str:
    """A worker's memory limit, lowered to its share of what SLURM gave the job."""
    per_node, per_cpu, cpus = (
        int(os.environ.get(f"SLURM_{name}", 0))
        for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")
    )
    if share := ((per_node or per_cpu * cpus) << 20) // cores:
        return min(memory, share) if isinstance(memory, int) else share
    return memory


async def _end_of_input() -> None:
    ended, loop = asyncio.Event(), asyncio.get_running_loop()

    def wait() -> None:
        os.read(sys.stdin.fileno(), 1)
        loop.call_soon_threadsafe(ended.set)

    threading.Thread(target=wait, daemon=True).start()
    await ended.wait()


if __name__ == "__main__":
    main()
