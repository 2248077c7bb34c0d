import json

import pytest

from accelkern.tracking.commands.history import new_commits, share
from accelkern.tracking.model.errors import UserError
from tests.projects import Project, case

COMMITS = [f"{n:08}" for n in range(100)]


def test_every_commit_since_the_last_measured_one_is_new():
    assert new_commits(COMMITS, set()) == COMMITS[-1:]
    assert new_commits(COMMITS, {COMMITS[40], "rebased"}) == COMMITS[41:]
    assert new_commits(COMMITS, {*COMMITS[90:95], *COMMITS[96:]}) == [COMMITS[95]]
    assert new_commits(COMMITS, {*COMMITS[:5], *COMMITS[60:]}) == []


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
    assert "0 commits to measure" in toy.run(*job, remote)
    runner.run(*job, "origin", "--full")

    toy.run("accelkern", "sync", "--remote", remote)
    toy.asv("publish")
    site = toy.folder / ".asv/html"
    (change,) = json.loads((site / "data/changes.json").read_text())["changes"]
    assert (change["case"], change["end"], change["evidence"]) == (case("alpha"), slow, "paired")
    assert "ZeroDivisionError" in (site / "index.html").read_text()
    (latest,) = site.glob("data/*/latest.json")
    assert case("gamma", 2) in latest.read_text() and json.loads(latest.read_text())["peers"]
