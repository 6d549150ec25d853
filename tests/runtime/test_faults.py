"""CI runs one moment of each fault. RSMDASK_MOMENTS=10 runs ten."""

import contextlib
import os
import random
import signal
import subprocess
import time

import pytest
import xarray as xr

import rsmdask
from tests import rig

MOMENTS = range(int(os.environ.get("RSMDASK_MOMENTS", 1)))
IN_FLIGHT = 4  # on two workers: each may have finished one search more than the client has stored,
# and lose another with its scheduler


@contextlib.contextmanager
def two_workers(search_log):
    with rig.scheduler() as (scheduler, port), contextlib.ExitStack() as stack:
        address = f"tcp://127.0.0.1:{port}"
        workers = [
            stack.enter_context(rig.worker(address, search_log=search_log)) for _ in range(2)
        ]
        yield address, scheduler, workers[0]


def wait_for_moment(case, client, out, fault, moment):
    luck = random.Random(f"{fault} {moment}")
    rig.wait_for_pieces(client, out, luck.randint(1, case.repeats * case.PASSES // 2))
    time.sleep(luck.uniform(0, 0.1))


def assert_partial(case, out):
    partial = rsmdask.open_result(out).accuracy
    assert 0 < partial.count() < partial.size
    xr.testing.assert_equal(partial.fillna(case.expected.accuracy), case.expected.accuracy)


def assert_only_work_in_flight_was_repeated(case, out, search_log):
    stored = [piece.name.split("-")[1:3] for piece in rig.pieces(out)]
    searched = case.repeats * case.PASSES * case.PROBES
    assert sum(int(stop) - int(start) for start, stop in stored) == searched
    assert 0 <= len(search_log.read_text().split()) - len(stored) <= IN_FLIGHT


@pytest.mark.parametrize("moment", MOMENTS)
@pytest.mark.parametrize("victim", ["worker", "scheduler", "client"])
def test_kill_9(case, out, victim, moment):
    search_log = out.with_name("searches")
    with two_workers(search_log) as (address, scheduler, worker):
        with case.start(out, "--scheduler", address) as client:
            wait_for_moment(case, client, out, victim, moment)
            {"worker": worker, "scheduler": scheduler, "client": client}[victim].kill()
            if victim == "worker":
                case.finish(client, out)
            elif victim == "scheduler":
                assert "scheduler is gone" in rig.last_error(client, out, seconds=30)
        if victim == "client":
            assert_partial(case, out)
            case.run(out, "--scheduler", address)
    if victim == "scheduler":
        assert_partial(case, out)
        with two_workers(search_log) as (address, *_):
            case.run(out, "--scheduler", address)
    assert_only_work_in_flight_was_repeated(case, out, search_log)


@pytest.mark.parametrize("moment", MOMENTS)
def test_a_full_disk(sandbox, case, tmp_path, moment):
    disk, out, search_log = tmp_path / "disk", tmp_path / "out.zarr", tmp_path / "searches"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", disk], check=True)
    out.symlink_to(disk / "out.zarr")
    try:
        with two_workers(search_log) as (address, *_):
            with case.start(out, "--scheduler", address) as client:
                wait_for_moment(case, client, out, "disk", moment)
                with pytest.raises(OSError, match="No space"):
                    (disk / "filler").write_bytes(bytes(4 << 20))
                assert "No space left on device" in rig.last_error(client, out, seconds=30)
            assert_partial(case, out)
            (disk / "filler").unlink()
            case.run(out, "--scheduler", address)
        assert_only_work_in_flight_was_repeated(case, out, search_log)
    finally:
        subprocess.run(["umount", disk], check=True)


@rig.posix_only
def test_ctrl_c_stops_within_seconds_and_two_runs_then_share_the_output(case, out):
    with case.start(out) as client:
        rig.wait_for_pieces(client, out, 2)
        os.killpg(client.pid, signal.SIGINT)
        assert client.wait(timeout=10) == 130
    said = rig.log_of(out).read_text()
    assert "run the same command to resume" in said and "Traceback" not in said
    assert_partial(case, out)
    with case.start(out, "--workers", 1) as one, case.start(out, "--workers", 1) as other:
        case.finish(one, out)
        case.finish(other, out)
    xr.testing.assert_equal(
        xr.open_zarr(out).accuracy.drop_vars("band"), case.expected.accuracy.drop_vars("band")
    )
