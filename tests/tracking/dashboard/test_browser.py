"""The site in Chromium, under a path prefix. Any console error or outside request fails a test."""

import functools
import http.server
import json
import math
import threading
from xml.etree import ElementTree

import numpy as np
import pytest

from accelkern.tracking.asv_plugin import project as asv_project
from accelkern.tracking.asv_plugin.publish import settings_of
from accelkern.tracking.dashboard.commits import first_parents
from accelkern.tracking.dashboard.findings import analyse
from accelkern.tracking.dashboard.history import arrange
from accelkern.tracking.model.units import format_figure
from accelkern.tracking.results.formats import read_store
from accelkern.tracking.statistics.levels import ANSWERS
from tests.tools import program
from tests.tracking.dashboard.recorded import CPU, SLOW, recorded
from tests.tracking.dashboard.showcase import MARKUP, showcase
from tests.tracking.dashboard.synthetic import Project, benchmark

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
def origin(tmp_path_factory):
    handler = functools.partial(QuietHandler, directory=tmp_path_factory.getbasetemp())
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def served(project, origin):
    project.url = project.conf.site_url = f"{origin}{project.folder.name}/.asv/html/"
    project.conf.show_commit_url = origin + "commit/"
    project.publish()
    return project


@pytest.fixture(scope="module")
def site(tmp_path_factory, origin):
    return served(showcase(tmp_path_factory.mktemp("site")), origin)


@pytest.fixture(scope="module")
def real(tmp_path_factory, origin):
    return served(recorded(tmp_path_factory.mktemp("real")), origin)


@pytest.fixture
def page(browser, origin, request):
    page = browser.new_page(**getattr(request, "param", {}))
    page.complaints = complaints = []

    def route(route):
        if route.request.url.startswith(origin + "commit/"):
            route.fulfill(content_type="text/html", body='<link rel="icon" href="data:,">commit')
        else:
            complaints.append(route.request.url)
            route.abort()

    page.route(lambda url: not url.startswith(origin) or "/commit/" in url, route)
    page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
    page.on("pageerror", complaints.append)
    yield page
    page.close()
    assert complaints == []


def sections(page):
    """The number of cases under each answer of Compare."""
    page.wait_for_selector(".compared")
    each = page.locator("#view section").all()
    return {one.get_attribute("id"): int(one.locator(".count").inner_text()) for one in each}


def centre(locator):
    locator.scroll_into_view_if_needed()
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_every_page_tells_of_the_one_real_regression_and_of_no_other(page, real):
    page.goto(real.url)
    assert page.inner_text("h1") == "1 open regression"
    assert (
        page.inner_text("#regressions .count") == "1" and not page.locator("#unconfirmed").count()
    )
    rows = page.locator("#regressions .finding").all()
    for row in rows:
        figures = row.locator(".figures").text_content().split(" → ")
        low, high = sorted(float(x.split()[0]) * (1e3 if "µs" in x else 1) for x in figures)
        assert high / low == pytest.approx(2, 0.06)
    links = [row.locator("a.case").get_attribute("href") for row in rows]
    assert len(links) == 15

    page.click("#regressions a:text('Compare')")
    assert sections(page).keys() == {"slower", "unchanged"} and sections(page)["slower"] == 15
    assert set(page.locator("#slower .size").all_inner_texts()) <= {"2.0× slower", "2.1× slower"}

    for link in links:  # without loading the plotting library each time
        if "history.html" not in page.url:
            page.goto(real.url + link)
            page.wait_for_selector(".chart .point")
        page.evaluate("document.querySelector('.chart').remove()")
        page.evaluate(
            "u => { history.pushState(0, '', u); dispatchEvent(new Event('popstate')) }", link
        )
        page.wait_for_selector(".chart .point")
        (level,) = page.evaluate("document.querySelector('.chart').data.filter(t => t.name)")
        times = np.array(level["y"]) ** (1 if "time_call" in link else -1)
        assert times / times[0] == pytest.approx([1] * 5 + [2] * 2, rel=0.06)

    page.select_option("[name=machine]", "*")
    page.select_option("[name='p.backend']", "cuda")
    page.wait_for_selector(".legend:has-text('H100'):has-text('H200')")

    (entry,) = ElementTree.parse(real.html / "asv/regressions.xml").findall("{*}entry")
    assert entry.find("{*}link").get("href").startswith(f"{real.url}compare.html?")
    assert f"Confirmed by a paired run on {CPU}" in entry.findtext("{*}content")
    assert len(json.loads((real.html / "asv/regressions.json").read_text())["regressions"]) == 15


def test_compare_says_what_it_does_not_know(page, real):
    short = [commit[:7] for commit in real.hashes]
    page.goto(f"{real.url}compare.html?base={short[SLOW - 5]}&head={short[SLOW - 2]}")
    assert sections(page).keys() == {"no-ratio"} and not page.locator(".problem").count()
    page.goto(f"{real.url}compare.html?head={short[SLOW + 1]}")
    assert sections(page).keys() == {"too-noisy", "unchanged"}
    page.goto(f"{real.url}compare.html?machine=absent&head=12345678&colour=red")
    sections(page)
    problems = " ".join(page.locator(".problem").all_inner_texts())
    assert all(f"“{asked}”" in problems for asked in ("absent", "12345678", "colour"))


def test_typing_into_a_closed_list_picks_that_option(page, real):
    page.goto(real.url + "compare.html")
    page.focus("[name=base]")
    page.keyboard.type(real.hashes[SLOW - 4][:6], delay=60)
    assert page.input_value("[name=base]") == real.hashes[SLOW - 4]
    assert sections(page)["slower"] == 15


def test_a_file_that_fails_to_load_can_be_tried_again(page, real):
    for file in "index.json", "latest.json":
        page.route(f"**/{file}", lambda route: route.fulfill(status=503), times=1)
    page.goto(real.url + "studies.html?family=layouts")
    for file in "index.json", "latest.json":
        page.click(f".empty:has-text('{file}: 503') button")
    assert f"at {real.hashes[-1][:8]}" in page.inner_text(".panel")
    page.complaints[:] = [each for each in page.complaints if "503" not in each]


def test_pages_give_one_answer_for_each_pair_of_commits(page, origin, tmp_path):
    """In histories with steps, noisy and missing ratios, and comparisons of any two commits."""
    project, random = Project(tmp_path, 14), np.random.default_rng(0)
    project.declare(entry := benchmark("a.time_it", "seconds", seed=list(map(str, range(60)))))
    steps = random.choice([1, 1.02, 1.18, 2, 1 / 1.18, 1 / 2], (60, 14), p=[0.6, 0.2, *[0.05] * 4])
    truth = dict(zip(project.cases(entry), steps.cumprod(axis=1), strict=True))
    for head in range(14):
        project.measure(head, lambda case, n=head: truth[case][n] * random.normal(1, 0.01))
        for base in {head - 1, int(random.integers(-7, 14))} & set(range(head)):
            for chance, fields in (0.1, {"verdict": "too noisy", "margin": 0.3}), (0.5, {}):

                def ratio(case, base=base, head=head, chance=chance):
                    value = truth[case][head] / truth[case][base] * random.normal(1, 0.01)
                    return value if random.random() < chance else math.nan

                project.pair(head, ratio, base=base, **fields)
    page.goto(served(project, origin).url + "compare.html")
    sections(page)
    rows = page.evaluate("""async () => {
      const { lookUp } = await import("./compare.js");
      const { cases } = await (await fetch("data/box/a.series.json")).json();
      return JSON.stringify(cases.map((item) => item.position.map((base) =>
        item.position.map((head) => ({ ...lookUp(item, base, head), item: 0 })))));
    }""")
    tables = dict(zip(truth, json.loads(rows), strict=True))

    project_of = asv_project.Project(project.conf)
    commits = first_parents(project_of.git, "main")
    history = arrange(read_store(project.results), "main", commits, None)
    for trend in analyse(project_of.git, settings_of(project_of), history).findings:
        level, table = trend.level, tables[trend.series.name]
        for base in range(13):
            heads = np.arange(base + 1, 14)
            weakest = np.maximum.accumulate(level.links[base:])
            answers = np.maximum(level.answers(base, heads), weakest)
            assert [row["answer"] for row in table[base][base + 1 :]] == [
                ANSWERS[a] for a in answers
            ]
            for head in (head for head in heads if "ratio" in table[base][head]):
                row = table[base][head]
                assert row["ratio"] == pytest.approx(np.exp(level.at(head) - level.at(base)))
                assert row["ratio"] == pytest.approx(row["figures"][1] / row["figures"][0], 1e-3)
                assert row["ratio"] == pytest.approx(1 / table[head][base]["ratio"])
    changes = project.data("changes.json")["changes"]
    assert {change["evidence"] for change in changes} >= {"paired", "unconfirmed"}
    for change, (case, start, end, evidence, _) in zip(changes, project.changes(), strict=True):
        row, word = tables[case][start][end], "slower" if change["ratio"] > 1 else "faster"
        assert row["answer"] == (f"seems {word}" if evidence == "unconfirmed" else word)
        assert row["ratio"] == pytest.approx(change["ratio"], 1e-3)


def test_a_site_without_results_says_so_on_every_page(page, origin, tmp_path):
    project = served(Project(tmp_path, 2), origin)
    for view in "compare", "peers":
        page.goto(f"{project.url}{view}.html")
        assert page.inner_text(".empty") == "There are no results yet."


def test_from_the_front_page_to_a_regressions_graph_and_commit(page, site):
    commit = site.conf.show_commit_url + site.hashes[40]
    page.goto(site.url)
    assert page.inner_text("h1") == "2 open regressions"
    assert "30% slower" in page.inner_text(".lead") and MARKUP in page.inner_text(".lead")
    assert page.get_attribute("#regressions a:text('Diff')", "href") == commit
    for section, text in {
        "regressions": "Drift over 10 commits",
        "failing": "wrong result",
        "recovered": "time_call",
        "improvements": "2.2× faster",
        "accepted": "Checks bounds now",
        "roofline": "stream",
    }.items():
        assert text in page.inner_text(f"#{section}")

    assert page.inner_text("#regressions pre") == MARKUP
    page.click("#regressions a.case")
    page.wait_for_selector(".chart .point")
    mark = centre(page.locator(".chart .point").last)
    assert page.locator(".chart").count() == 1 and "driver 570.1 → 580.2" in page.inner_text(
        ".notes"
    )
    page.mouse.move(*mark)
    assert MARKUP in page.text_content(".hovertext")
    page.mouse.dblclick(*mark)
    assert "history.html" in page.url
    page.click("output a")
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
    page.select_option("[name=standing]", "behind")
    page.wait_for_selector(".race:has-text('PyTorch')", state="detached")
    assert "2.0× slower than NumPy" in page.inner_text(".race")
    figures = [
        [99.996, "GB/s"],
        [99.96, "GB/s"],
        [1.5e-6, "seconds"],
        [12345.6, "GB/s"],
        [2e6, "bytes"],
        [3, "unit"],
    ]
    script = "all => import('./page.js').then(page => all.map(each => page.figure(...each)))"
    assert page.evaluate(script, figures) == [format_figure(*each) for each in figures]


PHONE = {
    "viewport": {"width": 360, "height": 740},
    "has_touch": True,
    "is_mobile": True,
    "color_scheme": "dark",
}


@pytest.mark.parametrize("page", [PHONE], indirect=True)
def test_every_view_fits_a_phone_in_the_dark(page, site):
    for view in VIEWS:
        page.goto(f"{site.url}{view}.html")
        page.wait_for_selector(".chart .point" if view in ("history", "studies") else ".card")
        assert page.locator(".empty").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 360, view
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(14, 17, 23)"
        if view == "history":
            page.touchscreen.tap(*centre(page.locator(".chart").first.locator(".point").nth(20)))
            assert "GB/s" in page.inner_text("output div") and "history.html" in page.url
        if view == "studies":
            page.evaluate("document.querySelectorAll('.scroll').forEach((e) => e.scrollBy(999, 0))")
            assert all(th.bounding_box()["x"] > 0 for th in page.locator("th[scope=row]").all())
