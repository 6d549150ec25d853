import shutil

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.gallery.conftest import png
from tests.service.conftest import TOKEN

ZOE = "<b>zoë</b>/left"


@pytest.fixture
def page(client, palms, tmp_path):
    """The page in Chromium, whose webcam shows the palm 50. It must ask no other host."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("put chromium on PATH")
    frame = np.kron(palms[50, 4], np.ones((2, 2), np.uint8))
    colour = bytes([128]) * (frame.size // 2)
    video = tmp_path / "webcam.y4m"
    video.write_bytes(
        b"YUV4MPEG2 W128 H128 F5:1 Ip A1:1 C420jpeg\nFRAME\n" + frame.tobytes() + colour
    )
    flags = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    flags += ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"]
    flags.append(f"--use-file-for-fake-video-capture={video}")
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=chromium, args=flags).new_page()
        errors, urls = [], []
        tab.on("pageerror", lambda error: errors.append(error))
        tab.on("request", lambda request: urls.append(request.url))
        tab.goto(str(client.base_url))
        yield tab
    assert errors == []
    assert all(url.startswith((str(client.base_url), "data:")) and TOKEN not in url for url in urls)


def test_enrol_from_files_and_identify_from_the_webcam(page, served, palms):
    def shows(selector, text):
        expect(page.locator(selector)).to_contain_text(text, timeout=60_000)

    def choose(*contents):
        files = [{"name": "a.png", "mimeType": "image/png", "buffer": one} for one in contents]
        page.get_by_label("Files").set_input_files(files)

    for token, selector, text in [
        ("wrong", "#result", "token is wrong"),
        (TOKEN, "#size", "40 palms"),
    ]:
        page.get_by_label("Token").fill(token)
        page.get_by_role("button", name="Connect").click()
        shows(selector, text)

    choose(b"no image")
    shows("#result", "a.png is unreadable")
    choose(png(palms[50, 0]), png(palms[50, 1]))
    shows("#rois", f"Quality {served.identify(palms[50, 1]).quality.item():.2f}")
    assert page.locator("#rois img").evaluate_all("all => all.map(one => one.naturalWidth)") == [
        64,
        64,
    ]
    page.get_by_role("button", name="Identify").click()
    shows("#result", "Unknown")
    page.get_by_label("Palm id").fill(ZOE)
    page.get_by_role("button", name="Enrol").click()
    shows("#result", f"Enrolled 2 samples of {ZOE}")
    assert ZOE in served

    page.get_by_role("button", name="Start the webcam").click()
    for frame in (1, 2):
        page.get_by_role("button", name="Take a frame").click()
        shows("#rois", f"Frame {frame}")
    page.get_by_role("button", name="Identify").click()
    shows("#result", f"Accepted: {ZOE}")
    shows("#candidates", ZOE)
