import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium")
FLAGS = "gpu quic background-networking component-update sync"
CASES = "customers continuum awkward_text everything documents one_segment hundred_segments wide raw"


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None and "CI" not in os.environ:
        pytest.skip("chromium is not on PATH; install it to test the report in a browser")
    assert CHROMIUM, "CI must install chromium"
    flags = ["--no-first-run", *(f"--disable-{flag}" for flag in FLAGS.split())]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=flags)


@pytest.mark.parametrize("name", CASES.split())
def test_the_page_is_quiet_whole_and_fits_the_screen(browser, fitted, tmp_path, name):
    path = tmp_path / "report.html"
    path.write_text(fitted(name)[2], encoding="utf-8")
    events = []
    with browser.new_page(offline=True) as page:
        for kind in "console", "pageerror", "dialog":
            page.on(kind, lambda event: events.append(str(event)))
        page.on("request", lambda request: request.url.startswith("data:") or events.append(request.url))
        page.goto(path.as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        for width in 1280, 760, 360:
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate("document.images.length && [...document.images].every(each => each.naturalWidth)")
        assert page.evaluate("[...document.links].every(each => document.querySelector(each.hash))")
        assert page.locator("script").count() == 0
        if name == "awkward_text":
            text = page.inner_text("body")
            assert all(part in text for part in ("<script>alert(1)", "<img src=", "{{ 7 * 7 }} 年間の支出", "&amp;"))
    assert events == [path.as_uri()]
