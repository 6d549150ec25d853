"""The live page in a real browser, on stores and statuses that the test itself writes."""

import contextlib
import http.client
import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import numpy as np
import psutil
import pytest
import xarray as xr
from playwright.sync_api import expect

import rsmdask
from rsmdask.report.live import access, runs, site, store
from rsmdask.runtime import status
from rsmdask.runtime.progress import Progress, Stage
from rsmdask.storage.results import ResultStore
from tests import rig
from tests.rig import wait_until

expect.set_options(timeout=30_000)


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(status, "HEARTBEAT_SECONDS", 0.05)
    monkeypatch.setattr(site, "_PAUSE_SECONDS", 0.05)
    monkeypatch.setattr(store, "_LONGEST_PAUSE_SECONDS", 0)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.zarr"


def publish(result, out):
    missing = int(result.accuracy.isnull().sum())
    ResultStore.at(out, result.rsmdask_kind).publish(result.assign_attrs(missing=missing))


def job_at(out, title="Sweep of rsm", **about):
    stages = {"Search": Stage("Search", tasks=4, work=4)}
    return Progress(
        title, out=str(out), about=about, stages=stages, listeners=[status.StatusWriter()]
    )


def get(url, host=None):
    address = urlsplit(url)
    with contextlib.closing(http.client.HTTPConnection(address.netloc)) as connection:
        connection.request("GET", f"/?{address.query}", headers={"Host": host or address.netloc})
        reply = connection.getresponse()
        return reply.status, reply.read().decode()


def test_the_page_follows_a_run_from_before_its_start_to_after_its_end(page, cube, out):
    state, job = page.locator(".state"), job_at(out, "<b>掌\u3000", data="<i>.zarr")
    with rsmdask.watch(out) as watched:
        page.goto(watched.url)
        expect(state).to_have_text("Waiting")
        with job.reporting():
            job.reused, job.cluster.workers, job.cluster.retried_tasks = 0.25, 3, 2
            job.cluster.dashboard = "http://127.0.0.1:1/status?token=secret"
            job.stages["Search"].advance(1)
            expect(state).to_have_text("Running")
            for tile in ("25% work reused", "3 workers", "2 tasks retried", "left"):
                expect(page.locator(".tiles")).to_contain_text(tile)
            expect(page.get_by_text("Dask's panes")).to_have_attribute(
                "href", job.cluster.dashboard
            )
            holders = [f for f in out.glob("*/[0-9]*") if b"secret" in f.read_bytes()]
            assert [file.stat().st_mode & 0o777 for file in holders] == [0o600]
            publish(cube, out)
        expect(state).to_have_text("Finished")
        assert page.text_content("h1").endswith("<b>掌\u3000")
        assert page.locator("b, i").count() == 0
        paper = rsmdask.report.summarise(cube)["rows"][0]["paper"]
        expect(page.locator("table")).to_contain_text(f"{100 * paper['accuracy']:.2f}")
        assert "earlier run" not in page.inner_text("body")


@pytest.mark.parametrize(
    ("error", "state", "words"),
    [(KeyboardInterrupt(), "Stopped", "resume"), (ValueError("<b>NaN"), "Failed", "<b>NaN")],
)
def test_a_run_that_ends_early_says_why_and_whose_figures_it_shows(
    page, cube, out, error, state, words
):
    publish(cube, out)
    with pytest.raises(type(error)), job_at(out).reporting():
        raise error
    with rsmdask.watch(out) as watched:
        page.goto(watched.url)
        assert page.inner_text(".state") == state
        assert words in page.inner_text("#status") and "earlier run" in page.inner_text("#status")


def test_a_run_without_a_heartbeat_is_lost_and_one_without_results_is_stalled(
    page, out, monkeypatch
):
    job, state = job_at(out), page.locator(".state")
    with rsmdask.watch(out) as watched, job.reporting():
        page.goto(watched.url)
        expect(state).to_have_text("Running")
        monkeypatch.setattr(runs, "_LEAST_STALL_SECONDS", 0.1)
        expect(state).to_have_text("Stalled")
        monkeypatch.setattr(runs, "LOST_SECONDS", 0.2)
        monkeypatch.setattr(status, "HEARTBEAT_SECONDS", 600)
        expect(state).to_have_text("Lost")
        expect(page.locator("#status")).to_contain_text("run the same command again")


def test_a_clock_that_is_an_hour_behind_does_not_lose_a_run(out, monkeypatch):
    now = status.time.time
    with monkeypatch.context() as patch, job_at(out).reporting():
        patch.setattr(store.time, "time", lambda: now() + 3600 * is_main_thread())
        watched = store.WatchedStore(status.Location.of(out))
        wait_until(watched.runs)
        wait_until(lambda: watched.runs()[0].state == "Running", 20)


def is_main_thread():
    return threading.current_thread() is threading.main_thread()


def test_a_folder_lists_every_run_with_its_data_methods_and_start(page, cube, tmp_path):
    publish(cube, tmp_path / "done & <b>.zarr")
    rsmdask.synth(tmp_path / "data.zarr", palms=2, samples=2, size=8)
    (tmp_path / "notes.txt").write_text("mine")
    jobs = [job_at(tmp_path / f"{n}.zarr", data=f"set-{n}", methods=f"method-{n}") for n in "ab"]
    with rsmdask.watch(tmp_path) as watched, jobs[0].reporting(), jobs[1].reporting():
        page.goto(watched.url)
        rows = page.locator("tbody tr")
        started = r"\d{4}-\d\d-\d\d \d\d:\d\d"
        listed = [rf"{n}.zarr\s*Running\s*set-{n}\s*method-{n}\s*{started}" for n in "ab"]
        expect(rows).to_have_text(list(map(re.compile, [*listed, r"<b>.zarr\s*Finished"])))
        page.get_by_text("done & <b>.zarr").click()
        expect(page.locator("#plot-accuracy-map")).to_be_visible()
        page.get_by_text("All runs").click()
        expect(rows).to_have_count(3)
    with rsmdask.watch(tmp_path / "empty") as watched:
        assert "Waiting" in get(f"{watched.url}?run=../a.zarr")[1]
    for path in ("data.zarr", "notes.txt"):
        with pytest.raises(rsmdask.InputError, match=r"holds a data set|is a file"):
            rsmdask.watch(tmp_path / path)


def test_an_evaluation_midway_tells_final_figures_from_the_others(page, table, out):
    midway = table.isel(band=[0]).copy(deep=True)
    for name in ("accuracy", "eer", "pair_eer", "cmc"):
        midway[name][1, 0, 0, 1:] = midway[name][2] = np.nan
    midway.accuracy_interval[1:] = np.nan
    publish(midway, out)
    with rsmdask.watch(out) as watched:
        page.goto(watched.url)
        final, partial, to_come = page.locator("table").first.locator("td:nth-child(2)").all()
        assert "repeats" not in final.inner_text() and not final.get_attribute("class")
        assert partial.inner_text().endswith("(1 of 3 repeats)")
        assert partial.get_attribute("class") == "provisional"
        assert to_come.inner_text() == "unfinished"
        marks = page.locator("#plot-accuracy polygon:has(title)").all()
        assert [mark.get_attribute("fill") == "#ffffff" for mark in marks] == [False, True]


def test_selectors_and_the_keyboard_keep_their_place_while_figures_change(page, cube, out):
    early = cube.copy(deep=True)
    early.accuracy[..., 1:] = np.nan
    publish(early, out)
    with rsmdask.watch(out) as watched:
        page.goto(watched.url)
        page.get_by_label("map up").select_option("L")
        (train := page.locator("[name='at.train']")).focus()
        page.keyboard.press("End")
        maps = page.locator("#plot-accuracy-map")
        expect(maps.locator("svg")).to_have_count(2)
        expect(maps).to_contain_text("over N and L")
        expect(train).to_be_focused()
        (cell := page.locator(".cell").nth(5)).focus()
        expect(cell).to_contain_text("1 of 3 repeats")
        scrolled = page.evaluate("scrollY")
        early.accuracy[..., 1] = cube.accuracy[..., 1]
        publish(early, out)
        expect(cell).to_contain_text("2 of 3 repeats")
        expect(cell).to_be_focused()
        assert page.evaluate("scrollY") == pytest.approx(scrolled, abs=60)
        page.reload()
        expect(train).to_have_value("1")


def test_half_a_million_cells_make_a_small_page(cube, out):
    grid = {"N": range(1, 101), "m": range(1, 101), "L": range(1, 51)}
    large = cube.isel(band=[0], train=[0], repeat=[0]).reindex(grid, method="nearest")
    large.accuracy.loc[{"N": 37, "m": 91, "L": 3}] = 1
    publish(large, out)
    with rsmdask.watch(out) as watched:
        _, html = get(watched.url)
    assert len(html) < 600_000 and "N=37, m=91: 100.00%" in html


def test_it_works_behind_a_path_prefix(page, cube, out):
    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            with contextlib.closing(http.client.HTTPConnection(target.netloc)) as connection:
                connection.request(
                    "GET", self.path.removeprefix(prefix), None, {"Host": "hub.test"}
                )
                reply = connection.getresponse()
                self.send_response(reply.status)
                for header in reply.getheaders():
                    self.send_header(*header)
                self.end_headers()
                with contextlib.suppress(OSError):
                    self.wfile.write(reply.read())

        def log_message(self, *_):
            pass

    asked, prefix = [], "/user/a.b/proxy/8000"
    with (
        rsmdask.watch(out, allow_host="hub.test") as watched,
        ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub,
    ):
        target = urlsplit(watched.url)
        threading.Thread(target=hub.serve_forever, args=[0.02], daemon=True).start()
        page.goto(f"http://127.0.0.1:{hub.server_port}{prefix}/?{target.query}")
        publish(cube, out)
        expect(page.locator("#plot-accuracy-map")).to_be_visible()
        page.close()
        hub.shutdown()
    assert all(path.startswith(f"{prefix}/") for path in asked)


def test_it_answers_only_on_loopback_and_to_its_own_host_name(cube, out):
    publish(cube, out)
    with rsmdask.watch(out) as watched:
        port = urlsplit(watched.url).port
        assert get(watched.url, "localhost:9999")[0] == 200  # through a tunnel
        for host in ("example.test", f"127.0.0.1.example.test:{port}", "["):
            code, text = get(watched.url, host)
            assert code == 403 and "out.zarr" not in text
        listening = [c.laddr.ip for c in psutil.Process().net_connections() if c.laddr.port == port]
        assert set(listening) == {"127.0.0.1"}
        with pytest.raises(rsmdask.InputError, match=f"Cannot listen on port {port}"):
            rsmdask.watch(out, port=port)


@pytest.mark.skipif(sys.platform != "linux" or os.getuid(), reason="needs root, to be another user")
def test_another_user_of_the_machine_is_refused_even_with_the_address(cube, out):
    publish(cube, out)
    ask = (
        "import http.client as h, encodings.idna, os, sys; os.setuid(int(sys.argv[2]));"
        "c = h.HTTPConnection(sys.argv[1]); c.request('GET', '/' + sys.argv[3]);"
        "print(c.getresponse().status)"
    )
    with rsmdask.watch(out) as watched:
        address = urlsplit(watched.url)
        command = [sys.executable, "-c", ask, address.netloc]
        assert subprocess.check_output([*command, "65534", ""]) == b"403\n"
        assert subprocess.check_output([*command, "0", f"?{address.query}"]) == b"200\n"


def test_where_the_system_does_not_say_who_connects_the_address_has_a_token(
    page, cube, tmp_path, monkeypatch
):
    monkeypatch.setattr(access, "_SOCKET_TABLES", ())
    publish(cube, tmp_path / "a.zarr")
    with rsmdask.watch(tmp_path) as watched:
        bare, _, token = watched.url.partition("?token=")
        assert len(token) > 20 and get(bare)[0] == get(f"{bare}?token=%C3%A9")[0] == 403
        page.goto(watched.url)
        page.get_by_text("a.zarr").click()
        page.get_by_label("map up").select_option("L")
        expect(page.locator("#plot-accuracy-map")).to_contain_text("over N and L")


def test_a_run_in_a_bucket_is_watched():
    port, url = rig.free_port(), "s3://bucket/runs"
    env = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")} | {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "NO_PROXY": "127.0.0.1",
    }
    run = (
        "import rsmdask, s3fs; s3fs.S3FileSystem().mkdir('bucket');"
        f"rsmdask.evaluate(rsmdask.synth(palms=4, samples=3, size=8), 'pca', out='{url}/a.zarr')"
    )
    with rig.process(sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port, env=env):
        wait_until(lambda: rig.is_listening(port))
        subprocess.run([sys.executable, "-c", run], env=env, check=True)
        command = [sys.executable, "-m", "rsmdask", "watch", url, "--json"]
        with rig.process(*command, env=env, stdout=subprocess.PIPE) as watch:
            address = json.loads(b"".join(watch.stdout.readline() for _ in range(3)))["url"]
            _, html = get(address + ("&" if "?" in address else "?") + "run=a.zarr")
    assert "<title>Finished: a.zarr" in html and "Methods: pca" in html and "plot-cmc" in html


def test_a_damaged_store_is_named_and_the_status_leaves_a_store_readable(cube, out):
    with job_at(out).reporting():
        publish(cube, out)
    xr.testing.assert_equal(xr.open_zarr(out, consolidated=False).accuracy, cube.accuracy)
    next(file for file in (out / "accuracy" / "c").rglob("*") if file.is_file()).write_bytes(b"x")
    with rsmdask.watch(out) as watched:
        assert "checksum differs" in get(watched.url)[1]
