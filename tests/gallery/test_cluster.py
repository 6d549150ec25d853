import os
import signal
import threading
import time
from pathlib import Path

import pytest
import xarray as xr
from distributed import Client, LocalCluster

from rsmdask.gallery import changes, memory


def segments_held(client):
    held = client.run(memory.held).values()
    return [{Path(f).name: size for f, size in own.items() if "segment-" in f} for own in held]


def test_workers_keep_segments_and_may_be_lost(gallery, palms, monkeypatch):
    monkeypatch.setattr(changes, "SEGMENT_SAMPLES", 24)
    gallery.enroll(palms[40:56, :3].reshape(-1, 64, 64), [n // 3 for n in range(48)])
    probes = palms[:, 3:].reshape(-1, 64, 64)
    expected = gallery.identify(probes)
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, scheduler_kwargs={"dashboard": False}, **local
    )
    with cluster, Client(cluster) as client:
        xr.testing.assert_identical(gallery.identify(probes), expected)
        on_disk = {path.name for path in gallery.path.glob("segment-*")}
        assert set().union(*segments_held(client)) == on_disk
        assert all(segments_held(client))

        victim = next(iter(client.run(os.getpid).values()))
        killer = threading.Timer(0.03, os.kill, (victim, signal.SIGKILL))
        killer.start()
        xr.testing.assert_identical(gallery.identify(probes), expected)
        assert not killer.is_alive()
        client.wait_for_workers(2, timeout=60)

        gallery.remove([0])
        (gone,) = on_disk - {path.name for path in gallery.path.glob("segment-*")}
        deadline = time.monotonic() + 30
        while any(gone in own for own in segments_held(client)):
            assert time.monotonic() < deadline
            time.sleep(0.1)


@pytest.mark.parametrize("room", [0, 30_000])
def test_a_gallery_larger_than_the_memory_is_searched_all_the_same(
    gallery, palms, room, monkeypatch
):
    expected = gallery.identify(palms[::4, 4])
    monkeypatch.setattr(memory, "_entries", {})
    monkeypatch.setattr(memory, "may_keep", lambda total: total <= room)
    xr.testing.assert_identical(gallery.identify(palms[::4, 4]), expected)
    assert room / 2 <= sum(memory.held().values()) <= room
