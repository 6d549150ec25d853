import contextlib
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
from distributed import Client

from rsmdask.runtime import monitor
from rsmdask.runtime.progress import ClusterState
from tests import rig


@rig.posix_only
def test_dasks_panes_open_in_a_browser_and_everything_stays_on_loopback(browser, case, out):
    page = browser.new_page()
    with case.start(out, "--workers", 2, "--repeats", 1000) as client:
        announced = rig.wait_until(lambda: re.search(r"panes: (\S+)", rig.log_of(out).read_text()))
        with page.expect_websocket() as opened:
            page.goto(announced[1])
        opened.value.wait_for_event("framereceived")
        assert "token" not in page.url
        assert browser.new_page().goto(page.url).status == 403  # without the cookie

        family = [psutil.Process(client.pid), *psutil.Process(client.pid).children(recursive=True)]
        sockets = [each for member in family for each in member.net_connections("inet")]
        assert sum(each.status == "LISTEN" for each in sockets) >= 6
        ends = [end for each in sockets for end in (each.laddr, each.raddr) if end]
        assert {end.ip for end in ends} == {"127.0.0.1"}
        client.terminate()
        assert client.wait(timeout=20) == 130


@rig.posix_only
def test_lost_and_silent_workers_are_counted_but_not_those_given_back(monkeypatch):
    monkeypatch.setattr(monitor, "_SILENT_SECONDS", 1.5)
    state = ClusterState()
    with rig.scheduler() as (_, port), contextlib.ExitStack() as stack:
        address = f"tcp://127.0.0.1:{port}"
        killed, _ = (stack.enter_context(rig.worker(address, "--name", name)) for name in "ab")
        client = stack.enter_context(Client(address))
        workers = monitor.WorkerMonitor(client)
        rig.wait_until(lambda: len(workers.update(state)) == 2)
        running = client.submit(time.sleep, 600, workers=["a"])
        rig.wait_until(lambda: any(client.processing().values()))

        killed.send_signal(signal.SIGSTOP)
        rig.wait_until(lambda: workers.update(state) and state.silent_workers == 1)
        client.retire_workers(names=["b"])
        killed.kill()
        rig.wait_until(lambda: not workers.update(state))
        running.cancel()
    assert (state.workers, state.lost_workers, state.retried_tasks) == (0, 1, 1)


def test_a_log_gets_plain_lines_and_the_profile_needs_no_network(short_case, out):
    profile = out.with_name("profile.html")
    short_case.run(out, "--profile", profile)
    said = rig.log_of(out).read_text()
    assert re.search(r"^Search and vote: 100%, \d+/\d+ tasks in 0:", said, re.MULTILINE)
    assert len(said.splitlines()) < 25 and not {"\r", "\x1b"} & set(said)
    assert "search-and-vote" in profile.read_text()
    assert not re.search(r'<script[^>]* src="http', profile.read_text())


@rig.linux_only
def test_a_sweep_outlives_the_process_that_its_workers_are_forked_from(case, out):
    with case.start(out, "--workers", 2) as client:
        rig.wait_for_pieces(client, out)
        next(child for child in psutil.Process(client.pid).children() if child.children()).kill()
        case.finish(client, out)


@rig.linux_only
def test_workers_start_whatever_the_current_and_the_temporary_folder_are_like(case, out):
    (out.parent / "numba.py").write_text("raise SystemExit('not the library')")
    sweep = [sys.executable, "-P", "-m", "rsmdask", "sweep", case.data, "-L", "2", "--workers", "1"]
    (long := out.parent / ("long" * 30)).mkdir()
    for temporary in ("/tmp", long):
        env = os.environ | {"TMPDIR": str(temporary)}
        subprocess.run([*sweep, f"out{len(str(temporary))}"], cwd=out.parent, env=env, check=True)


def test_a_local_worker_that_dask_has_given_up_is_replaced():
    code = """
from rsmdask.runtime import execution, on_demand, settings
import distributed
with on_demand.on_cluster(settings.Local(workers=1, wait="30s"), show_dashboard=False):
    execution.parallel_map("abs", abs, [-1])
    client = distributed.default_client()
    client.retire_workers(list(client.nthreads()), close_workers=True)
    print(execution.parallel_map("abs", abs, [-7]))
"""
    env = os.environ | {"DASK_DISTRIBUTED__DEPLOY__LOST_WORKER_TIMEOUT": "1s"}
    assert subprocess.check_output([sys.executable, "-c", code], text=True, env=env) == "[7]\n"


def test_workers_have_the_users_own_python_settings(monkeypatch):
    code = """
import os
from rsmdask.runtime.clusters import open_cluster
from rsmdask.runtime.settings import Local
with open_cluster(Local(workers=1), show_dashboard=False) as remote:
    theirs = remote.client.submit(lambda: dict(os.environ)).result()
print(theirs.get("PYTHONPATH"), theirs.get("PYTHONSAFEPATH"))
"""
    monkeypatch.setenv("PYTHONPATH", path := str(Path(__file__).parents[2]))
    monkeypatch.delenv("PYTHONSAFEPATH", raising=False)
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == f"{path} None\n"
