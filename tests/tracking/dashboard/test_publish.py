import csv
import json
import math
import time
from xml.etree import ElementTree

import pytest

from accelkern.tracking.asv_plugin.explorer import DIRECTION_FIXES
from accelkern.tracking.builds.git import Git
from accelkern.tracking.dashboard.commits import Links
from accelkern.tracking.model.errors import UserError
from tests.tracking.dashboard.synthetic import Project, benchmark, git

RATE = benchmark("a.Rate.track_bandwidth", size=["1", "2"])
ONE, TWO = "a.Rate.track_bandwidth(1)", "a.Rate.track_bandwidth(2)"
CPU = {"backend": ["'cpu'"]}


@pytest.fixture
def project(tmp_path):
    project = Project(
        tmp_path / "my project é", 20, {3: "=HYPERLINK(1)"}, {12: (r"\(2\)", "Safer")}
    )
    project.declare(RATE)
    return project


def halve_at(project, at, commits=range(20), **options):
    for n in commits:
        project.measure(n, lambda case, n=n: 50 if case == ONE and n >= at else 100, **options)


def pair_all(project, ratios, commits=range(1, 20), **options):
    """Commit n multiplies the time of ONE by ratios[n]."""
    for n in commits:
        project.pair(n, lambda case, n=n: ratios.get(n, 1) if case == ONE else 1, **options)


def badge(project):
    return ElementTree.parse(project.html / "badge.svg").getroot().get("aria-label")


def series(project, source=0):
    files = project.data("index.json")["sources"][source]["families"].values()
    return {case["name"]: case for file in files for case in project.data(file)["cases"]}


def test_a_step_in_sparse_figures_is_unconfirmed_until_measuring_finds_its_commit(project):
    halve_at(project, 10, range(0, 20, 4))
    page = project.publish()
    assert project.changes() == [(ONE, 8, 12, "unconfirmed", "open")]
    assert "1 unconfirmed slowdown" in page and "3 commits behind main" in page
    assert project.doubts() == [(8, 12, [ONE]), (0, 16, [ONE, TWO])]
    for _ in range(6):
        for base, head, _ in project.doubts():
            ratio = 2 if base < 10 <= head else 1
            project.pair(head, lambda case, r=ratio: r if case == ONE else 1, base=base)
    assert project.doubts() == [] == project.doubts("another box")
    assert "1 open regression" in project.publish()
    assert project.changes() == [(ONE, 9, 10, "paired", "open")]


@pytest.mark.parametrize("outcome", [{"change": None, "verdict": "failed"}, None])
def test_a_comparison_that_gave_no_ratio_is_not_asked_for_again(project, outcome):
    halve_at(project, 3, range(5))
    assert project.doubts() == [(2, 3, [ONE])]
    project.pair(3, lambda case: 1 if outcome else math.nan, **outcome or {})
    assert project.doubts() == [(2, 4, [ONE])]


@pytest.mark.parametrize("way", ["figures", "a smaller gain", "a new machine", "many small gains"])
def test_a_revert_closes_a_regression(project, way):
    pair_all(project, {5: 1.96}, range(1, 10))
    halve_at(project, 5, range(10))
    project.publish()
    assert badge(project) == "performance: 1 open regression"
    if way == "figures":
        project.measure(10, lambda case: 100)
    elif way == "many small gains":
        pair_all(project, dict.fromkeys(range(20), 0.99), range(10, 20))
        assert project.doubts()[0] == (4, 19, [ONE])
        pair_all(project, {}, [19], base=4)
    else:
        pair_all(project, {10: 1 / 1.85}, [10], machine="new" if "machine" in way else "box")
    assert 'id="recovered"' in project.publish()
    assert badge(project) == "performance: no open regressions"


def test_a_regression_is_stated_at_its_present_size_with_its_cause(project):
    cause = {"cause": ["<b>slow()</b> took 80%"], "dependencies": {"dep": ("1", "2")}}
    pair_all(project, {5: 2.1, 9: 1.2 / 2.1}, **cause)
    page = project.publish()
    assert "<strong>20% slower</strong>" in page and "at first 2.1× slower" in page
    assert "&lt;b&gt;slow()&lt;/b&gt; took 80%" in page and "dep 1 → 2" in page
    change = project.data("changes.json")["changes"][0]
    assert (change["ratio"], change["present"]["ratio"]) == pytest.approx((2.1, 1.2), rel=1e-3)


def test_a_later_commit_accepts_a_regression(project):
    for n in range(1, 20):
        project.pair(n, lambda case, n=n: 2 if n == 10 and case == TWO else 1)
    assert "Safer" in project.publish() and project.changes() == [
        (TWO, 9, 10, "paired", "accepted")
    ]
    assert project.doubts() == [(0, 19, [ONE, TWO])]  # for drift alone


def test_one_pair_of_processes_makes_no_regression(project):
    pair_all(project, {5: 1.5}, pairs=1)
    assert "No open regressions" in project.publish() and project.changes() == []


def test_a_report_only_case_is_shown_and_leaves_the_badge_green(project):
    project.declare(benchmark(RATE["name"], unit="bytes", size=["1"]))
    project.conf.regressions_thresholds = {"a.Rate": None}
    pair_all(project, {5: 1.5})
    page = project.publish()
    assert 'id="report-only"' in page and "50% larger" in page
    assert badge(project) == "performance: no open regressions"


def test_a_slower_wall_time_is_a_regression_and_other_measures_are_ignored(project):
    pair_all(project, {})
    for suffix in " [wall]", " [device memory]":
        pair_all(project, {5: 1.5}, suffix=suffix)
    assert "1 open regression" in project.publish()
    assert project.changes() == [(f"{ONE} [wall]", 4, 5, "paired", "open")]
    assert project.doubts()[0] == (4, 19, [ONE])


def test_a_stale_machine_neither_holds_the_badge_red_nor_passes_for_current(tmp_path, monkeypatch):
    project = Project(tmp_path, 20)
    project.declare(RATE)
    pair_all(project, {5: 2}, range(1, 10))
    later = time.time() + 8 * 24 * 3600
    monkeypatch.setattr(time, "time", lambda: later)
    assert 'id="stale"' in project.publish() and badge(project) == "performance: stale results"
    pair_all(project, {}, [19], machine="new")
    assert ">stale</b>" in project.publish()
    assert badge(project) == "performance: no open regressions"


@pytest.mark.parametrize("change", ["unit", "number", "clock"])
def test_another_method_is_no_commits_gain_or_loss(project, change):
    before = benchmark("a.track_it", unit="ns")
    project.declare(before)
    for n in range(20):
        if n == 10:
            project.declare(
                before | {"unit": {"unit": "us"}, "number": {"number": 5}}.get(change, {})
            )
        clock = "trace" if change == "clock" and n >= 10 else None
        project.measure(n, lambda case, n=n: 990 if n < 10 else 1, clock=clock)
    assert "No open regressions" in project.publish() and project.changes() == []
    found = series(project)
    if change == "unit":
        assert found["a.track_it@ns"]["value"] == [990] * 10
    else:
        assert list(found["a.track_it"]["methods"]) == ["10"]
        assert change in found["a.track_it"]["methods"]["10"]


def test_packages_are_followed_through_their_former_names(project):
    project.measure(0, lambda case: 1, versions={"ml_dtypes": "1", "cupy": "13", "six": "1"})
    project.measure(
        1, lambda case: 1, versions={"ml-dtypes": "2", "cupy-cuda13x": "14", "six": "1"}
    )
    project.publish()
    (source,) = project.data("index.json")["sources"]
    assert source["upgrades"] == {"1": "ml-dtypes 1 → 2, cupy 13 → 14"}


@pytest.mark.parametrize("is_named", [True, False])
def test_a_commit_that_does_not_build_fails_only_the_cases_that_were_tried(project, is_named):
    project.measure(18, lambda case: 100 if case == ONE else math.nan)
    failed = {ONE: "abc does not build: one\ntwo"} if is_named else {}
    project.measure(19, lambda case: None if case == ONE else math.nan, failed=failed)
    page = project.publish()
    assert "1 failing case" in page and all(message in page for message in failed.values())
    assert [(c["name"], c["value"]) for c in project.data("box/latest.json")["cases"]] == [
        (ONE, 100)
    ]


def test_a_studys_twins_are_taken_from_one_commit(project):
    study = {"study": {"axis": "size", "baseline": "1", "highlight": None}}
    project.declare(benchmark(RATE["name"], declared=study, **CPU, size=["1", "2"]))
    project.measure(3, lambda case: 100)
    project.measure(9, lambda case: 50 if case.endswith("2)") else math.nan)
    project.publish()
    assert [(c["position"], c["value"]) for c in project.data("box/latest.json")["cases"]] == [
        (3, 100)
    ] * 2


@pytest.mark.parametrize("is_damaged", [False, True])
def test_without_results_the_site_says_so(project, is_damaged):
    if is_damaged:
        project.measure(0, lambda case: 1).write_text("{")
    for _ in range(2):
        page = project.publish()
    assert "No results" in page and ("1 damaged file" in page) == is_damaged
    assert project.doubts() == []


def test_an_entry_accepts_only_the_step_of_the_commit_that_adds_it(project):
    for n in range(20):
        project.measure(n, lambda case, n=n: 100 / 2 ** ((n >= 12) + (n >= 16)))
    project.publish()
    states = {(case, end): state for case, _, end, _, state in project.changes()}
    assert states == {
        (ONE, 12): "open",
        (ONE, 16): "open",
        (TWO, 12): "accepted",
        (TWO, 16): "open",
    }


@pytest.mark.parametrize("since", [5, 7])
def test_a_short_history_of_a_steady_machine_shows_a_small_step(project, since):
    project.declare(benchmark(RATE["name"], size=[str(size) for size in range(10)]))
    for n in range(8):
        project.measure(n, lambda case, n=n: 3285 if case == ONE and n >= since else 3537 + n % 3)
    project.publish()
    assert project.changes() == [(ONE, since - 1, since, "unconfirmed", "open")]


def test_asvs_settings_dismiss_a_regression(project):
    halve_at(project, 10)
    project.conf.regressions_thresholds = {"a.Rate": 1.5}
    assert "No open regressions" in project.publish()
    project.conf.regressions_thresholds = {}
    project.conf.regressions_first_commits = {"a.Rate": project.hashes[10]}
    assert "No open regressions" in project.publish()


def test_machines_taking_turns_make_one_history(project):
    for n in range(1, 20):
        machine, speed = [("amd", 100), ("intel", 60), ("arm", 140)][n % 3]
        for side in n - 1, n:
            slow = 1.1 if 7 <= side < 15 else 1
            project.measure(side, lambda case, v=speed / slow: v, machine)
        ratio = {7: 1.1, 15: 1 / 1.1}.get(n, 1)
        project.pair(n, lambda case, ratio=ratio: ratio, machine, pool="hosted")
    assert "No open regressions" in project.publish()
    assert project.changes()[:2] == [
        (ONE, 6, 7, "paired", "recovered"),
        (ONE, 14, 15, "paired", "gain"),
    ]
    names = [source["name"] for source in project.data("index.json")["sources"]]
    level = series(project, names.index("intel"))[ONE]["level"]
    assert level["position"] == [0, 6, 7, 14, 15, 19] and len(names) == 3
    assert level["value"] == pytest.approx([60, 60, 60 / 1.1, 60 / 1.1, 60, 60], rel=1e-3)


def test_a_new_python_continues_the_series_and_ratios_tell_its_effect_from_a_commits(project):
    halve_at(project, 10, range(10))
    halve_at(project, 10, range(10, 20), env="py3.12")
    assert "coincides with python 3.11 → 3.12" in project.publish()
    assert project.changes() == [(ONE, 9, 10, "unconfirmed", "open")]
    for n in range(1, 20):
        project.pair(n, lambda case: 1)
    assert "No open regressions" in project.publish()
    assert project.changes() == []


def test_the_roofline_is_no_commits_doing(project):
    project.declare(benchmark("roofline.Copy.track_bandwidth", declared={"control": True}, **CPU))
    for n in range(20):
        project.measure(n, lambda case, n=n: 100 if n < 10 else 70)
    assert "No open regressions" in project.publish()
    assert project.changes() == project.doubts() == []


def test_a_matrix_of_environments_stays_apart(project):
    halve_at(project, 10)
    halve_at(project, 99, env="py3.12")
    project.publish()
    assert [c["machine"] for c in project.data("changes.json")["changes"]] == ["box · py3.11"]


@pytest.mark.parametrize("name", ["a.Rate.track_bandwidth", "b.New.track_bandwidth"])
def test_a_benchmark_keeps_its_series_through_a_new_name_or_axis(project, name):
    project.declare(RATE, benchmark("gone.time_it", unit="seconds", kind=["'x'"]))
    halve_at(project, 99, range(10))
    former = {"formerly": {"name": RATE["name"], "params": {"backend": "'cpu'"}}}
    project.declare(
        benchmark(name, "GB/s", "2", former, backend=["'gpu'", "'cpu'"], size=["1", "2"])
    )
    for n in range(10, 20):
        project.measure(n, lambda case: 80)
    project.publish()
    found = series(project)
    assert found[f"{name}('cpu', 2)"]["value"] == [100] * 10 + [80] * 10
    assert found[f"{name}('gpu', 2)"]["value"] == [80] * 10
    assert found["gone.time_it('x')"]["parameters"] == {"kind": "x"}
    retired = project.data("index.json")["benchmarks"]["gone.time_it"]
    assert retired["retired"] and retired["unit"] == "seconds"


def test_a_new_version_starts_a_series_and_the_old_one_stays(project):
    halve_at(project, 99, range(10))
    project.declare({**RATE, "version": "2"})
    halve_at(project, 0, range(10, 20))
    assert "No open regressions" in project.publish()
    assert series(project)["a.Rate.track_bandwidth@1(1)"]["value"] == [100] * 10


def test_a_case_fails_until_it_is_mended(project):
    halve_at(project, 99, range(17))
    project.measure(17, lambda case: None)
    assert "2 failing cases" in project.publish()
    project.measure(
        18, lambda case: None if case == ONE else math.nan, failed={ONE: "a <wrong> sum"}
    )
    page = project.publish()
    assert "1 failing case" in page and "a &lt;wrong&gt; sum" in page
    assert "1 failing case" in (project.html / "badge.svg").read_text()
    halve_at(project, 99, [19])
    assert "No open regressions" in project.publish()


def test_figures_that_have_no_logarithm_are_published(project):
    for n, figure in enumerate([0, -3, math.inf, 5, 0, 1e-30]):
        project.measure(n, lambda case, figure=figure: figure)
    project.publish()
    assert series(project)[ONE]["value"][:4] == [0, -3, 5, 0]


@pytest.mark.parametrize("content", [b'{"commit_h', b"[]", b"\xff\x00", b'{"version": 2}'])
def test_damaged_files_are_named_and_the_rest_is_published(project, content):
    halve_at(project, 10)
    stem = f"box/{project.hashes[4][:8]}"
    names = [f"{stem}-py3.11.json", f"{stem}.pair", f"box/{project.hashes[5][:8]}-py3.11.meta"]
    for name in names:
        (project.results / name).write_bytes(content)
    assert "3 damaged files" in project.publish()
    assert all(name in (project.html / "data.html").read_text() for name in names)
    assert len(series(project)[ONE]["value"]) == 19


def test_results_of_rebased_commits_are_kept_and_reported(project):
    halve_at(project, 99)
    git(project.folder, "update-ref", "refs/heads/main", project.hashes[17])
    assert "2 commits off the branch" in project.publish()
    assert "Change number 19" in (project.html / "data.html").read_text()
    assert len(list(project.html.glob("data/off-branch/box/*.json"))) == 2
    assert len(list(project.results.glob("box/*-py3.11.json"))) == 20


def test_ranges_and_further_branches(project):
    halve_at(project, 10)
    git(project.folder, "branch", "release/1", project.hashes[8])
    project.conf.branches = ["main", "release/1"]
    assert "1 unconfirmed slowdown" in project.publish()
    (page,) = project.html.glob("branch-*/index.html")
    assert "No open regressions" in page.read_text()
    assert "No open regressions" in project.publish(revisions="main~5..main")


def test_the_csv_holds_the_figures_and_no_formula(project):
    halve_at(project, 3)
    project.publish()
    header, *rows = csv.reader((project.html / "data/box.csv").read_text("utf-8-sig").splitlines())
    assert header[3:] == [f"{ONE} [GB/s]", f"{TWO} [GB/s]"]
    assert rows[3][0] == project.hashes[3] and rows[3][2:] == ["'=HYPERLINK(1)", "50.0", "100.0"]


def test_asvs_explorer_gets_the_series_and_the_direction(project):
    halve_at(project, 10)
    pair_all(project, {10: 2})
    git(project.folder, "tag", "<b>1")
    project.publish()
    explorer = project.html / "asv"
    assert json.loads((explorer / "index.json").read_text())["tags"] == {"&lt;b&gt;1": 19}
    (entry,) = json.loads((explorer / "regressions.json").read_text())["regressions"]
    assert entry[0] == ONE and entry[6] == [
        [None, 10, *(pytest.approx(x, 1e-4) for x in (100, 50))]
    ]
    assert json.loads((explorer / entry[1]).read_text())[10] == [10, [50, 100]]
    assert ONE in (explorer / "regressions.xml").read_text()
    for script, fixes in DIRECTION_FIXES.items():
        assert all(fix in (explorer / script).read_text() for fix in fixes.values())


def test_refusals_leave_everything_as_it_was(project):
    halve_at(project, 10)
    page = project.publish()
    project.conf.branches = ["absent"]
    with pytest.raises(UserError, match="absent"):
        project.publish()
    assert (project.html / "index.html").read_text("utf-8") == page
    project.conf.html_dir = str(project.folder)
    with pytest.raises(UserError, match="other things"):
        project.publish()


@pytest.mark.parametrize("origin", ["git@github.com:o/r.git", "https://me:key@github.com/o/r"])
def test_commit_links_follow_from_a_github_origin(project, origin):
    git(project.folder, "remote", "add", "origin", origin)
    links = Links.of(Git(project.folder), "#")
    assert (links.prefix, links.site) == (
        "https://github.com/o/r/commit/",
        "https://o.github.io/r/",
    )


def test_a_larger_site_or_a_clone_is_not_replaced(project):
    halve_at(project, 10)
    (project.html / "asv").mkdir(parents=True)
    (project.html / "asv/asv.js").touch()
    (project.html / "manual.html").touch()
    with pytest.raises(UserError, match="other things"):
        project.publish()
    assert (project.html / "manual.html").exists()

    project.html = project.folder / "pages"
    project.conf.html_dir = str(project.html)
    project.publish()
    (project.html / "CNAME").write_text("speed.example.invalid")
    project.publish()
    assert (project.html / "CNAME").read_text() == "speed.example.invalid"
    git(project.html, "init")
    with pytest.raises(UserError, match="other things"):
        project.publish()


def test_a_threshold_of_zero_lets_a_larger_gain_end_a_loss(project):
    for n in range(20):
        project.measure(n, lambda case, n=n: 100 if n < 7 else 50 if n < 14 else 200)
    project.conf.regressions_thresholds = {".*": 0}
    project.publish()
    assert project.changes()[0] == (ONE, 6, 7, "unconfirmed", "recovered")


@pytest.mark.parametrize("listed", [None, benchmark("old.time_it"), {**RATE, "version": "0"}])
def test_a_damaged_or_stale_list_of_benchmarks_hides_no_regression(project, listed):
    halve_at(project, 10)
    if listed:
        project.declare(listed)
    else:
        (project.results / "benchmarks.json").write_text("{")
    assert "1 unconfirmed slowdown" in project.publish()


def test_a_case_that_left_the_grid_neither_fails_nor_regresses_for_ever(project):
    project.declare(benchmark(RATE["name"], size=["1", "2", "3"]))
    for n in range(19):
        project.measure(n, lambda case, n=n: 100 if n < 10 else {ONE: 50, TWO: None}.get(case, 100))
    assert "1 failing case" in project.publish()
    project.declare(benchmark(RATE["name"], size=["3"]))
    project.measure(19, lambda case: 100)
    assert "No open regressions" in project.publish()
    assert series(project)[ONE]["value"][-1] == 50


def test_a_case_that_is_now_skipped_no_longer_fails(project):
    project.measure(17, lambda case: None if case == ONE else 100)
    path = project.measure(18, lambda case: math.nan if case == ONE else 100).with_suffix(".meta")
    assert "1 failing case" in project.publish()
    path.write_text(json.dumps({**json.loads(path.read_text()), "skipped": {ONE: "too large"}}))
    assert "No open regressions" in project.publish()
