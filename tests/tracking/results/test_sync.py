import json
import math
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from asv.results import Results

from accelkern.tracking.model.errors import UserError
from accelkern.tracking.results.branch import Branch
from accelkern.tracking.results.formats import read_store
from accelkern.tracking.results.sync import sync
from tests.tracking.dashboard.synthetic import Project, benchmark, git

RATE = benchmark("a.track_rate", size=["1", "2", "3"])


@pytest.fixture
def remote(tmp_path):
    git(tmp_path, "init", "--bare", "remote.git")
    return tmp_path / "remote.git"


@pytest.fixture
def clones(tmp_path, remote):
    clones = [Project(tmp_path / name, 4) for name in ("one é", "two")]
    for clone in clones:
        clone.declare(RATE)
        clone.branch = Branch(clone.folder, str(remote), "results")
    return clones


def run(clone, **options):
    return sync(clone.results, clone.branch, **options)


def contents(clone):
    files = (file for file in clone.results.rglob("*") if file.is_file())
    return {file.relative_to(clone.results): file.read_bytes() for file in files}


def test_two_publishers_racing_both_land(clones, remote):
    barrier, pushes = threading.Barrier(2), []
    for n, clone in enumerate(clones):
        clone.measure(n, lambda case: 1, machine=f"box{n}")

        def push_together(tip, files, push=clone.branch.push):
            pushes.append(tip)
            if tip is None:  # both have seen the same tip, so one must lose
                barrier.wait(30)
            return push(tip, files)

        clone.branch.push = push_together
    with ThreadPoolExecutor() as pool:
        list(pool.map(run, clones))
    stored = git(remote, "ls-tree", "-r", "--name-only", "results")
    assert len(pushes) == 3
    assert all(f"box{n}/{clones[0].hashes[n][:8]}-py3.11.json" in stored for n in range(2))


def test_one_file_written_on_both_sides_keeps_every_figure(clones, remote):
    one, two = clones
    path = one.measure(0, lambda case: {"1": 10, "2": 20, "3": math.nan}[case[-2]], at=100)
    two.declare(benchmark("a.track_rate", size=["2", "1", "4"]), benchmark("b.track_other"))
    two.measure(0, lambda case: {"1": None, "2": 21, "4": 40}.get(case[-2], 7), at=200)
    for clone in one, two, one:
        run(clone)
    results = Results.load(str(path))
    values = results.get_result_value("a.track_rate", [["1", "2", "4", "3"]])
    assert values[:3] == [10, 21, 40] and math.isnan(values[3])
    assert results.get_result_stats("a.track_rate", [["1"]])[0]["q_25"] == 9.9
    assert results.get_result_value("b.track_other", []) == [7]
    tip = git(remote, "rev-parse", "results")
    assert not any(run(clone).sent for clone in clones)
    assert contents(one) == contents(two) and git(remote, "rev-parse", "results") == tip


def test_more_files_than_are_read_at_once_all_arrive(clones, monkeypatch):
    monkeypatch.setattr("accelkern.tracking.results.branch._BLOBS_IN_MEMORY", 3)
    one, two = clones
    for n in range(4):
        one.measure(n, lambda case, n=n: n + 1)
    run(one)
    assert len(run(two).received) == 9 and contents(one) == contents(two)


def test_a_stale_list_of_benchmarks_does_not_replace_a_newer_one(clones):
    one, two = clones
    one.declare(benchmark("new.track_rate"))
    os.utime(two.results / "benchmarks.json", (0, 0))
    run(one)
    assert run(two).sent == 0
    assert "new.track_rate" in json.loads((two.results / "benchmarks.json").read_text())


def test_damage_and_deletion_do_not_spread(clones):
    one, _ = clones
    damaged, deleted = (one.measure(n, lambda case: 1) for n in range(2))
    run(one)
    before = contents(one)
    damaged.write_text("{")
    deleted.unlink()
    one.measure(2, lambda case: 1).write_text("")
    one.path("box", "notes.txt").write_text("private")
    summary = run(one)
    assert len(summary.problems) == 2 and summary.sent == 1  # the third commit's sidecar
    assert before.items() <= contents(one).items()


def test_pairs_of_both_formats_and_of_any_two_commits_are_merged(clones):
    one, two = clones
    old = {f"a.track_rate({n})": ["slower", 3, 2.9, 3.1, 90, 30] for n in (1, 2)}
    document = {
        "format": 1,
        "base": one.hashes[0],
        "head": one.hashes[1],
        "ratios": {"py3.11": old},
    }
    one.path("box", f"{one.hashes[1][:8]}.pair").write_text(json.dumps(document))
    two.pair(1, lambda case: 2 if case.endswith("(2)") else math.nan)
    two.pair(3, lambda case: 4, base=0)
    for clone in one, two, one:
        run(clone)
    assert contents(one) == contents(two) and not any(run(clone).sent for clone in clones)
    found = {pair.head: np.exp(pair.ratios["size"]) for pair in read_store(one.results).pairs}
    assert found[one.hashes[1]] == pytest.approx([3, 2]) and len(found[one.hashes[3]]) == 3


def test_a_branch_of_code_is_left_alone(clones, remote):
    one, _ = clones
    git(one.folder, "push", remote, "main")
    with pytest.raises(UserError, match="something other than results"):
        sync(one.results, Branch(one.folder, str(remote), "main"))
    assert git(remote, "rev-parse", "main") == one.hashes[-1]


def test_a_missing_or_refusing_remote_is_an_error_and_nothing_is_lost(clones, remote):
    one, _ = clones
    one.measure(0, lambda case: 1)
    before = contents(one)
    with pytest.raises(UserError, match="local results are intact"):
        sync(one.results, Branch(one.folder, str(remote / "absent"), "results"))
    git(remote, "config", "receive.hideRefs", "refs/heads/results")
    assert run(one, push=False).sent == 0
    with pytest.raises(UserError, match="git push failed"):
        run(one)
    assert contents(one) == before


def test_ratios_and_peers_written_on_both_sides_are_all_kept(clones):
    one, two = clones
    one.pair(1, lambda case: 1.5 if case.endswith("(1)") else math.nan)
    two.pair(1, lambda case: 2 if case.endswith("(2)") else math.nan)
    for clone, time, values in (one, 1, {"a": 1, "b": 2}), (two, 2, {"b": 3, "c": 4, "a": None}):
        cases = [{"name": name, "value": value} for name, value in values.items()]
        peers = {"format": 1, "commit": clone.hashes[1], "time": time, "cases": cases}
        clone.path("box", "tip.peers").write_text(json.dumps(peers))
    for clone in one, two, one:
        run(clone)
    assert contents(one) == contents(two) and not any(run(clone).sent for clone in clones)
    (pair,) = one.results.glob("box/*.pair")
    ratios = json.loads(pair.read_text())["ratios"]["py3.11"]
    assert {name[-2]: entry[1] for name, entry in ratios.items()} == {"1": 1.5, "2": 2}
    cases = json.loads((one.results / "box/tip.peers").read_text())["cases"]
    assert {case["name"]: case["value"] for case in cases} == {"a": 1, "b": 3, "c": 4}
