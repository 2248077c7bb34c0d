import json

import pytest

from accelkern.tracking.commands.history import recent, share
from accelkern.tracking.model.errors import UserError
from tests.projects import Project, case

COMMITS = [f"{n:08}" for n in range(100)]


def test_commits_are_sought_from_a_little_before_the_last_measured_one():
    assert recent(COMMITS, set()) == COMMITS[-1:]
    assert recent(COMMITS, {COMMITS[40], "rebased"}) == COMMITS[40:]
    assert recent(COMMITS, {*COMMITS[:5], *COMMITS[60:90]}) == COMMITS[69:]


@pytest.mark.parametrize("count", [1, 7, 150])
def test_shards_cover_a_range_once(count):
    assert [c for index in range(count) for c in share(COMMITS, f"{index}/{count}")] == COMMITS


@pytest.mark.parametrize("shard", ["4/4", "0/0", "-1/2", "half"])
def test_a_bad_shard_is_refused(shard):
    with pytest.raises(UserError, match="I/N"):
        share(COMMITS, shard)


def test_jobs_on_other_clones_make_one_history_that_reaches_the_site(toy, tmp_path):
    slow = toy.commit_speeds(alpha=50)
    toy.commit_speeds(alpha=50, beta="1 / 0")
    remote = str(tmp_path / "remote.git")
    toy.git("clone", "--bare", ".", remote)
    runner = Project(tmp_path / "runner")
    runner.git("clone", remote, ".")
    job = "accelkern", "history", "--pool", "hosted", "--remote"

    toy.run(*job, remote, f"{toy.first}..main", "--shard", "0/2")
    assert "1 commits to measure" in runner.run(*job, "origin")
    assert "1 commits to measure" in toy.run(*job, remote)  # its failure gets a second try
    assert "0 commits to measure" in runner.run(*job, "origin")
    runner.run(*job, "origin", "--full")

    toy.run("accelkern", "sync", "--remote", remote)
    toy.asv("publish")
    site = toy.folder / ".asv/html"
    (change,) = json.loads((site / "data/changes.json").read_text())["changes"]
    assert (change["case"], change["end"], change["evidence"]) == (case("alpha"), slow, "paired")
    assert "ZeroDivisionError" in (site / "index.html").read_text()
    (latest,) = site.glob("data/*/latest.json")
    assert case("gamma", 2) in latest.read_text() and json.loads(latest.read_text())["peers"]


def states(toy):
    toy.asv("publish")
    changes = json.loads((toy.folder / ".asv/html/data/changes.json").read_text())["changes"]
    return {each["case"]: each["state"] for each in changes if each["ratio"] > 1}


@pytest.mark.parametrize("command", [["asv", "run", "--skip-existing"], ["accelkern", "history"]])
def test_a_slowdown_its_revert_and_an_acceptance(toy, command):
    toy.commit_speeds(alpha=50)
    toy.commit_speeds(alpha=50, beta=70)
    assert "slower: rates.Rate cpu alpha 1" in toy.run(*command, "main")
    assert states(toy) == {case("alpha"): "open", case("beta"): "open"}

    toy.commit_speeds("Revert", beta=70)
    toy.write("accepted.toml", '[[accept]]\ncases = "beta"\nreason = "exact now"\n')
    toy.commit()
    toy.run(*command, "main~2..main")
    assert states(toy) == {case("alpha"): "recovered", case("beta"): "accepted"}


def test_a_commit_that_did_not_build_is_tried_again(toy):
    toy.write("../fail.py", "import os, sys; sys.exit(sys.argv[1] == os.environ['FAIL'])")
    check = f"python '{toy.folder.parent}/fail.py' {{commit}}"
    toy.configure(build_command=[check, *toy.settings()["build_command"]])
    middle = toy.commit_speeds(beta=101)
    toy.commit_speeds(alpha=50)
    job = "accelkern", "history", "-b", "alpha", f"{toy.first}..main"
    assert "does not build" in toy.run(*job, FAIL=middle)
    assert "2 commits to measure" in toy.run(*job, FAIL="")
    assert states(toy) == {case("alpha"): "open"}
    assert "0 commits to measure" in toy.run(*job, FAIL="")
    assert "2 commits to measure" in toy.run(*job, "-b", "beta", FAIL="")


def test_a_step_in_figures_alone_is_settled_by_measuring(toy):
    toy.asv("run")
    toy.commit_speeds(beta=101)
    culprit = toy.commit_speeds(alpha=50)
    for speed in 102, 103, 104:
        toy.commit_speeds(alpha=50, beta=speed)
        toy.asv("run")
    assert "Comparing" in toy.run("accelkern", "history")
    toy.asv("publish")
    (change,) = json.loads((toy.folder / ".asv/html/data/changes.json").read_text())["changes"]
    assert (change["end"], change["evidence"]) == (culprit, "paired")


def test_a_failure_that_passes_and_a_new_environment_are_made_up_for(toy):
    toy.commit_speeds(alpha="50 / int(os.environ['WORKS'])")
    job = "accelkern", "history", "-b", "alpha", f"{toy.first}..main"
    assert "ZeroDivisionError" in toy.run(*job, WORKS="0")
    assert "slower: rates.Rate cpu alpha 1" in toy.run(*job, WORKS="1")
    toy.configure(matrix={"env_nobuild": {"MODE": ["new"]}})
    assert "1 commits to measure" in toy.run(*job, WORKS="1")
