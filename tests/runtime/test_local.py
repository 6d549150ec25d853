import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from rsmdask import InputError
from rsmdask.runtime.settings import choose_settings, read_settings
from tests import rig


def test_the_page_follows_a_sweep_and_everything_listens_on_loopback(browser, case, out):
    page, faults, asked = browser.new_page(), [], []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: asked.append(request.url))
    with case.start(out, "--workers", 2, "--repeats", 100) as client:
        link = rig.wait_until(lambda: re.search(r"Dashboard: (\S+)", rig.log_of(out).read_text()))[
            1
        ]
        page.goto(link)
        page.wait_for_selector("rect.done", timeout=60_000)
        stage = page.locator(".stage", has_text="Search and vote")
        before = stage.inner_text()
        rig.wait_until(lambda: stage.inner_text().split("/")[0] != before.split("/")[0])
        assert "left" in stage.inner_text()
        assert page.locator("circle").count() > 0
        assert page.locator("#cluster .card").first.inner_text().split() == ["2", "workers"]
        assert "Bokeh" in page.request.get(link.replace("/rsmdask", "/status")).text()

        family = [psutil.Process(client.pid), *psutil.Process(client.pid).children(recursive=True)]
        sockets = [each for member in family for each in member.net_connections("inet")]
        assert sum(each.status == "LISTEN" for each in sockets) >= 6
        assert {end.ip for each in sockets for end in (each.laddr, each.raddr) if end} == {
            "127.0.0.1"
        }

        next(member for member in family[1:] if member.ppid() != client.pid).kill()  # a worker
        page.wait_for_selector("#cluster .trouble")
        page.close()
        client.terminate()
        assert client.wait(timeout=20) == 130
    assert not faults
    assert all(url.startswith(link) for url in asked)


def test_a_log_gets_plain_lines_and_the_profile_needs_no_network(case, out):
    profile = out.with_name("profile.html")
    case.run(out, "--profile", profile)
    said = rig.log_of(out).read_text()
    assert re.search(r"^Search and vote: 100%, \d+/\d+ tasks in 0:", said, re.MULTILINE)
    assert len(said.splitlines()) < 25 and not {"\r", "\x1b"} & set(said)
    assert "search-and-vote" in profile.read_text()
    assert not re.search(r'<script[^>]* src="http', profile.read_text())


def test_a_sweep_outlives_the_process_that_its_workers_are_forked_from(case, out):
    with case.start(out, "--workers", 2) as client:
        rig.wait_for_pieces(client, out)
        next(child for child in psutil.Process(client.pid).children() if child.children()).kill()
        case.finish(client, out)


def test_workers_start_whatever_the_current_and_the_temporary_folder_are_like(case, out):
    (out.parent / "numba.py").write_text("raise SystemExit('not the library')")
    sweep = [sys.executable, "-P", "-m", "rsmdask", "sweep", case.data, "-L", "2", "--workers", "1"]
    (long := out.parent / ("long" * 30)).mkdir()
    for temporary in ("/tmp", long):
        env = os.environ | {"TMPDIR": str(temporary)}
        subprocess.run([*sweep, f"out{len(str(temporary))}"], cwd=out.parent, env=env, check=True)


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


def test_ctrl_c_during_the_first_imports_is_quiet(cli, tmp_path):
    (tmp_path / "typer.py").write_text(f"import signal; signal.raise_signal({signal.SIGINT:d})")
    assert not cli("--help", cwd=tmp_path, status=130).stderr


@pytest.mark.parametrize("file", sorted((Path(__file__).parents[2] / "cluster").glob("*.toml")))
def test_the_shipped_files_are_valid_also_as_windows_saves_them(file, tmp_path):
    saved = tmp_path / "saved.toml"
    saved.write_text(file.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert read_settings(str(saved)) == read_settings(str(file))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("kind: slurm", "as TOML"),
        ("jobs = 3", "needs a line kind"),
        ('kind = "slurm"', "needs the key memory"),
        ('kind = "slurm"\nqueue = "a"', "unknown key queue"),
        ('kind = "slurm"\njobs = "4"', "must be a whole number"),
        ('kind = "slurm"\ncores = 0', "must be from 1"),
        ('kind = "slurm"\nmemory = "lots"', 'must look like "4GB"'),
        ('kind = "slurm"\nwalltime = "1\\ntouch x"', 'must look like "01:00:00"'),
        ('kind = "local"\nwait = "soon"', 'must look like "10m"'),
        ('kind = "ssh"\nhosts = []', "must name a host"),
    ],
)
def test_a_bad_cluster_file_names_its_fault(text, cause, tmp_path):
    (tmp_path / "c.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        choose_settings(None, None, str(tmp_path / "c.toml"))
