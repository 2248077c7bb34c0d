"""The site in Chromium, under a path prefix. Any console error or outside request fails a test."""

import functools
import http.server
import threading

import pytest

from tests.tools import program
from tests.tracking.dashboard.showcase import MARKUP, showcase

VIEWS = ["index", "history", "studies", "peers", "compare", "data"]


class QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def browser():
    path = program("chromium", "chromium-browser", "google-chrome")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    project = showcase(tmp_path_factory.mktemp("site"))
    handler = functools.partial(QuietHandler, directory=project.folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        project.origin = f"http://127.0.0.1:{server.server_port}/"
        project.url = project.origin + ".asv/html/"
        project.conf.show_commit_url = project.origin + "commit/"
        project.publish()
        yield project
        server.shutdown()


@pytest.fixture
def page(browser, site):
    complaints = []

    def route(route):
        if route.request.url.startswith(site.url):
            route.continue_()
        elif route.request.url.startswith(site.conf.show_commit_url):
            route.fulfill(content_type="text/html", body='<link rel="icon" href="data:,">commit')
        else:
            complaints.append(route.request.url)
            route.abort()

    page = browser.new_page(viewport={"width": 1280, "height": 900})
    page.route("**/*", route)
    page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
    page.on("pageerror", complaints.append)
    yield page
    page.close()
    assert complaints == []


def test_from_the_front_page_to_a_regressions_graph_and_commit(page, site):
    commit = site.conf.show_commit_url + site.hashes[40]
    page.goto(site.url)
    assert page.inner_text("h1") == "2 open regressions"
    assert "30% slower" in page.inner_text(".lead") and MARKUP in page.inner_text(".lead")
    assert page.get_attribute("#regressions a:text('Diff')", "href") == commit
    for section, text in {
        "drift": "stream.Dot",
        "failing": "wrong result",
        "recovered": "time_call",
        "improvements": "2.2× faster",
        "accepted": "Checks bounds now",
        "machine": "driver 570.1 → 580.2",
        "roofline": "stream",
    }.items():
        assert text in page.inner_text(f"#{section}")

    page.click("#regressions a.case")
    mark = page.locator(".chart .point").last.bounding_box()
    assert page.locator(".chart").count() == 1
    centre = mark["x"] + mark["width"] / 2, mark["y"] + mark["height"] / 2
    page.mouse.move(*centre)
    assert MARKUP in page.text_content(".hovertext")
    page.mouse.click(*centre)
    page.wait_for_url(commit)


def test_filters_live_in_the_url_and_keys_steer_a_chart(page, site):
    page.goto(site.url + "history.html?family=stream&benchmark=stream.Triad.track_bandwidth")
    page.select_option("[name='p.size']", "32Mi")
    page.wait_for_selector(".legend li:text-is('float32')")
    page.reload()
    assert page.input_value("[name='p.size']") == "32Mi"
    page.go_back()
    page.wait_for_selector(".legend li:text-is('float32 · size 1Ki')")
    page.wait_for_selector(".chart .point")
    page.focus(".chart")
    for key in "End", "ArrowLeft":
        page.keyboard.press(key)
    assert "Change number 58" in page.inner_text("output")
    page.keyboard.press("Enter")
    page.wait_for_url(site.conf.show_commit_url + site.hashes[58])


def test_studies_peers_and_comparisons_show_their_figures(page, site):
    page.goto(site.url + "studies.html")
    page.wait_for_selector(".chart .point")
    assert page.locator("td.marked").count() == 6
    assert all(text in page.inner_text("main") for text in ("<i>unit</i>", "source by destination"))
    page.goto(site.url + "peers.html")
    assert "25% faster than PyTorch" in page.inner_text(".race")
    for machine in "box", "box (paired)":
        page.goto(
            f"{site.url}compare.html?machine={machine}&base={site.hashes[39]}&head={site.hashes[40]}"
        )
        assert "stream.Triad cpu float32 32Mi" in page.inner_text("#slower li")
        assert page.locator("#slower .tag:text-is('confirmed')").count() == 2


def test_every_view_fits_a_phone_in_the_dark(page, site):
    page.set_viewport_size({"width": 360, "height": 740})
    page.emulate_media(color_scheme="dark")
    for view in VIEWS:
        page.goto(f"{site.url}{view}.html")
        page.wait_for_selector(".chart .point" if view in ("history", "studies") else ".card")
        assert page.locator(".empty").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 360, view
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(14, 17, 23)"
