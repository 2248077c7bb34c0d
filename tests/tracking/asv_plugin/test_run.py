import json
import math
import os
import shutil

import pytest

from tests.projects import case

RATE = "rates.Rate.track_bandwidth"


def figures(toy, commit):
    """alpha, beta and gamma of the default grid, then of the rest; '-' has not run."""
    values = toy.stored(commit)["results"][RATE][0][:6]  # the CPU's half
    return ["-" if value and math.isnan(value) else value for value in values[::2] + values[1::2]]


def test_a_history_with_gaps_is_stored_published_and_read_by_stock_asv(toy):
    lacking = toy.commit_speeds(gamma=None)
    toy.edit("pyproject.toml", "[project]", "[project")
    broken = toy.commit()
    toy.git("revert", "--no-edit", "HEAD")
    fast = [toy.commit_speeds() for _ in range(2)][-1]
    slow = [toy.commit_speeds(alpha=50, beta=200) for _ in range(3)][-1]

    toy.asv("run", f"{toy.first}..HEAD", status=2)
    assert figures(toy, lacking) == [100, 100, "-", "-", "-", "-"]
    assert figures(toy, broken) == [None, None, None, "-", "-", "-"]
    assert figures(toy, slow) == [50, 200, 100, "-", "-", "-"]
    assert toy.stored(lacking, ".meta")["skipped"] == {
        case("gamma"): "this commit has no toy.gamma"
    }
    assert {"python", "numpy", "os"} <= toy.stored(slow, ".meta")["versions"].keys()
    assert set(toy.stored(slow)["params"]) == {
        "machine",
        "os",
        "arch",
        "cpu",
        "num_cpu",
        "gpu",
        "python",
    }

    table = toy.asv("compare", fast, slow, "--split")
    improved, worse = table.split("got worse")
    assert "alpha" in worse and "beta" in improved.split("stayed the same")[0]

    toy.asv("publish")
    (file,) = toy.folder.glob(".asv/html/**/regressions.json")
    (regression,) = json.loads(file.read_text())["regressions"]
    assert regression[0] == case("alpha") and regression[4:6] == pytest.approx([50, 100])

    toy.configure(plugins=[])
    assert "alpha" in toy.asv("show", slow)
    toy.asv("publish")


def test_runs_add_to_what_is_stored_and_skip_existing_goes_by_case(toy):
    head = toy.commit_speeds(alpha="int(os.environ['SPEED'])", gamma=None)
    toy.asv("run", "-b", "alpha", SPEED="1")
    assert figures(toy, head) == [1, "-", "-", "-", "-", "-"]
    toy.asv("run", "--skip-existing", SPEED="2", ACCELKERN_SUITE="full")
    assert figures(toy, head) == [1, 100, "-", 2, 100, "-"]
    assert "Benchmarking" not in toy.asv("run", "--skip-existing", SPEED="3")
    toy.asv("run", SPEED="4")
    assert figures(toy, head) == [4, 100, "-", 2, 100, "-"]

    stored = toy.stored(head)
    toy.asv("continuous", "HEAD", "-b", "alpha", SPEED="5", status=1)
    assert "Greatest regression" in toy.asv("find", "HEAD^!", "alpha", SPEED="6")
    assert json.dumps(toy.stored(head)) == json.dumps(stored)
    assert figures(toy, toy.first) == [100, "-", "-", "-", "-", "-"]


def test_durations_are_known_where_commits_take_turns(toy):
    toy.commit_speeds(alpha="time.sleep(0.1) or 100"), toy.commit_speeds(beta=101)
    seconds, *rest = toy.asv("run", "HEAD~2..HEAD", "--durations", "1").splitlines()[-1].split()
    assert float(seconds) >= 0.05 and "alpha" in rest


def test_one_warm_worker_serves_until_it_crashes(toy):
    head = toy.commit_speeds(alpha="os.getpid()", beta="os.getpid()", gamma="os.abort()")
    toy.write("benchmarks/second.py", "from . import rates\nclass Again(rates.Rate): pass\n")
    assert "SIGABRT" in toy.asv("run", status=2)

    alpha, beta, gamma, *_ = figures(toy, head)
    again = toy.stored(head)["results"]["second.Again.track_bandwidth"][0]
    assert alpha == beta and gamma is None
    assert again[0] == again[2] != alpha
    assert "SIGABRT" in toy.stored(head, ".meta")["failed"][case("gamma")]


def test_a_failed_build_and_a_quick_run_leave_stored_figures_alone(toy):
    head = toy.commit_speeds(alpha="int(os.environ['SPEED'])")
    toy.asv("run", "-b", "alpha", SPEED="1")
    toy.asv("run", "--quick", SPEED="2")
    toy.commit()
    build = json.loads((toy.folder / "asv.conf.json").read_text())["build_command"]
    toy.configure(build_command=[f'python -c \'assert "{{commit}}" != "{head}"\'', *build])
    toy.asv("run", f"{head}^!", status=2)
    assert figures(toy, head) == [1, None, None, "-", "-", "-"]


def test_an_existing_environment_needs_no_git(toy):
    shutil.rmtree(toy.folder / ".git")
    toy.variables["PYTHONPATH"] += os.pathsep + str(toy.folder)
    assert "100.0 GB/s" in toy.asv("run", "--python=same", "-b", "alpha")
