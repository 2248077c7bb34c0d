import csv
import json
import math
import re
import shlex
from html import unescape

import pytest

from accelkern.tracking.asv_plugin.explorer import DIRECTION_FIXES
from accelkern.tracking.builds.git import Git
from accelkern.tracking.dashboard.commits import Links
from accelkern.tracking.model.errors import UserError
from tests.tracking.dashboard.synthetic import Project, benchmark, git

RATE = benchmark("a.Rate.track_bandwidth", size=["1", "2"])
ONE, TWO = "a.Rate.track_bandwidth(1)", "a.Rate.track_bandwidth(2)"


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


def series(project, source=0):
    files = project.data("index.json")["sources"][source]["families"].values()
    return {case["name"]: case for file in files for case in project.data(file)["cases"]}


def test_a_step_in_sparse_figures_is_unconfirmed_and_gives_the_find_command(project):
    halve_at(project, 10, range(0, 20, 4))
    page = project.publish()
    assert project.changes() == [(ONE, 8, 12, "unconfirmed", "open")]
    assert "1 unconfirmed regression" in page and "3 commits behind main" in page
    *command, pattern = shlex.split(unescape(re.search("<code>(asv find.*)</code>", page)[1]))
    assert command[2] == f"{project.hashes[8][:8]}..{project.hashes[12][:8]}"
    assert re.search(pattern, ONE) and not re.search(pattern, TWO)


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
        project.measure(
            n, lambda case, n=n: 3285 if case == ONE and n >= since else 3537 + n % 3, band=0.001
        )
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
    chained = series(project, names.index("hosted (paired)"))[ONE]["value"]
    assert chained == pytest.approx([100] * 7 + [100 / 1.1] * 8 + [100] * 5, rel=1e-3)


def test_a_new_python_continues_the_series_and_ratios_tell_its_effect_from_a_commits(project):
    halve_at(project, 10, range(10))
    halve_at(project, 10, range(10, 20), env="py3.12")
    assert "coincides with python 3.11 → 3.12" in project.publish()
    assert project.changes() == [(ONE, 9, 10, "unconfirmed", "open")]
    for n in range(1, 20):
        project.pair(n, lambda case: 1)
    assert "No open regressions" in project.publish()
    assert project.changes() == [(ONE, 9, 10, "machine", "machine")]


def test_a_step_that_the_roofline_shares_is_the_machines(project):
    project.declare(RATE, benchmark("roofline.Copy.track_bandwidth", declared={"control": True}))
    for n in range(20):
        project.measure(n, lambda case, n=n: 100 if n < 10 else 70)
    assert "No open regressions" in project.publish()
    assert project.changes() == [("roofline.Copy.track_bandwidth", 9, 10, "machine", "machine")]


def test_a_matrix_of_environments_stays_apart(project):
    halve_at(project, 10)
    halve_at(project, 99, env="py3.12")
    project.publish()
    assert [c["machine"] for c in project.data("changes.json")["changes"]] == ["box · py3.11"]


@pytest.mark.parametrize("name", ["a.Rate.track_bandwidth", "b.New.track_bandwidth"])
def test_a_benchmark_keeps_its_series_through_a_new_name_or_axis(project, name):
    project.declare(RATE, benchmark("gone.time_it", unit="seconds", kind=["'x'"]))
    halve_at(project, 99, range(10))
    former = {"formerly": {"name": RATE["name"], "params": {"dtype": "'f4'"}}}
    project.declare(benchmark(name, "GB/s", "2", former, dtype=["'f8'", "'f4'"], size=["1", "2"]))
    for n in range(10, 20):
        project.measure(n, lambda case: 80)
    project.publish()
    found = series(project)
    assert found[f"{name}('f4', 2)"]["value"] == [100] * 10 + [80] * 10
    assert found[f"{name}('f8', 2)"]["value"] == [80] * 10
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


@pytest.mark.parametrize("content", [b"", b'{"commit_h', b"[]", b"\xff\x00", b'{"version": 2}'])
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
    assert "1 unconfirmed regression" in project.publish()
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
    git(project.folder, "tag", "<b>1")
    project.publish()
    explorer = project.html / "asv"
    assert json.loads((explorer / "index.json").read_text())["tags"] == {"&lt;b&gt;1": 19}
    (entry,) = json.loads((explorer / "regressions.json").read_text())["regressions"]
    assert entry[0] == ONE and entry[6] == [[None, 10, 100, 50]]
    assert json.loads((explorer / entry[1]).read_text())[10] == [10, [50, 100]]
    assert ONE in (explorer / "regressions.xml").read_text()
    for script, fixes in DIRECTION_FIXES.items():
        assert all(fix in (explorer / script).read_text() for fix in fixes.values())


def test_refusals_leave_everything_as_it_was(project):
    with pytest.raises(UserError, match="No results"):
        project.publish()
    halve_at(project, 10)
    page = project.publish()
    project.conf.branches = ["absent"]
    with pytest.raises(UserError, match="no local branch absent"):
        project.publish()
    assert (project.html / "index.html").read_text("utf-8") == page
    project.conf.html_dir = str(project.folder)
    with pytest.raises(UserError, match="other things"):
        project.publish()


@pytest.mark.parametrize("origin", ["git@github.com:o/r.git", "https://me:key@github.com/o/r"])
def test_commit_links_follow_from_a_github_origin(project, origin):
    git(project.folder, "remote", "add", "origin", origin)
    assert Links.of(Git(project.folder), "#").prefix == "https://github.com/o/r/commit/"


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
    assert "1 unconfirmed regression" in project.publish()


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
