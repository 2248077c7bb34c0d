"""Benchmarks and habits that have fooled trackers."""

import json
import re
import shlex
import signal
import time

import pytest

from tests.projects import case


@pytest.fixture
def plain(toy):
    """The toy project, without its harness class."""
    toy.git("rm", "-rq", "benchmarks")
    toy.write("benchmarks/__init__.py", "")
    return toy


def test_each_name_has_its_own_figure_whatever_the_order_of_its_parameters(plain):
    plain.write(
        "benchmarks/sets.py",
        """
        def track_length(name): return len(name)
        track_length.params = list({"a" * n for n in range(1, 8)})
    """,
    )
    head = plain.commit()
    plain.asv("run")
    values, (names,), *_ = plain.stored(head)["results"]["sets.track_length"]
    assert values == [len(name) - 2 for name in names]


def test_work_that_a_call_only_promises_is_run_or_refused(plain):
    plain.write(
        "benchmarks/lazy.py",
        """
        import asyncio, toy
        async def time_awaits(): await asyncio.sleep(0.1 / toy.alpha())
        def time_drops(): time_awaits()
        def time_yields(): yield
    """,
    )
    plain.commit()
    plain.commit_speeds(alpha=10)
    output = plain.asv("continuous", "HEAD", status=2)
    assert list(plain.verdicts().items())[-1] == ("lazy.time_awaits", "slower")
    assert "was never awaited" in output and "is a generator" in output


def test_counts_policy_and_commands_in_the_report(plain):
    plain.write(
        "benchmarks/counts.py",
        """
        import toy
        def track_from_zero(): return toy.alpha()
        def track_infinite(): return toy.beta()
        def track_iterations(): return toy.gamma()
        def track_op(op): return 1 + (op == "+") * toy.alpha()
        track_op.params = ["+", "-"]
    """,
    )
    plain.configure(regressions_thresholds={"counts.track_(iter|inf|from)": None})
    plain.commit_speeds(alpha=0, beta=1, gamma=5)
    plain.commit_speeds("to \x1b[2J → é", alpha=3, beta="float('inf')", gamma=6)

    output = plain.asv("continuous", "HEAD", status=1, PYTHONIOENCODING="ascii")
    assert "\x1b" not in output and "to \\x1b[2J" in output
    assert re.search(r"larger \(report-only\)\W+counts.track_from_zero\W+0\W+3\W+\+3", output)
    text = (plain.folder / ".asv/reports/verdict.json").read_text()
    report = json.loads(text, parse_constant=pytest.fail)
    (blocking,) = (c for c in report["cases"] if c["blocks"] and c["verdict"] == "slower")
    reproduce = blocking["commands"]["reproduce"]
    assert reproduce.count("'") == 2
    plain.run(*shlex.split(reproduce), status=1)
    assert [each["name"] for each in plain.report()["cases"]] == ["counts.track_op('+')"]
    plain.asv("continuous", "HEAD", "-b", "iterations")


def test_base_modules_that_are_not_needed_are_not_imported(plain, tmp_path):
    log = tmp_path / "imported"
    costly = f"open({str(log)!r}, 'a').write('x')\nclass Costly:\n    def time_it(self): pass\n"
    plain.write("benchmarks/deleted.py", costly)
    plain.write("benchmarks/left_out.py", costly)
    plain.write("benchmarks/kept.py", "def track_one(): return 1\n")
    plain.commit()
    plain.git("rm", "benchmarks/deleted.py")
    plain.write("benchmarks/left_out.py", "def track_two(): return 2\n")
    plain.commit_speeds(alpha=1)

    plain.asv("continuous", "HEAD", "-b", "kept|deleted", status=2)
    assert plain.verdicts() == {"deleted.Costly.time_it": "missing"} and not log.exists()


def test_the_same_code_is_not_timed_but_an_edited_benchmark_must_run(toy):
    toy.commit_speeds(alpha="os.abort()")
    toy.write("README.md", "Words.")
    toy.commit()
    assert "build to the same code, so nothing was timed" in toy.asv("continuous", "HEAD")

    toy.write("benchmarks/new.py", "def time_broken(): 1 / 0\n")
    toy.commit()
    toy.asv("continuous", "HEAD", status=2)
    assert toy.verdicts() == {"new.time_broken": "failed", case("alpha"): "failed"}


@pytest.mark.parametrize("how", ["SIGINT", "SIGTERM"])
def test_an_interrupted_comparison_reports_what_is_known(toy, how):
    marker = toy.folder.parent / "reached"
    toy.commit_speeds(beta=50, gamma=f"open({str(marker)!r}, 'w') and time.sleep(600)")
    asv = toy.start("asv", "continuous", "HEAD")
    while not marker.exists():
        assert asv.poll() is None
        time.sleep(0.05)
    asv.send_signal(signal.Signals[how])
    assert "No verdict: interrupted" in asv.communicate()[0] and asv.returncode == 2
    assert toy.verdicts() == {case("beta"): "too noisy", case("gamma"): "not measured"}


def test_asv_profile_check_and_parallel_runs_use_the_same_builds(plain):
    plain.write("benchmarks/one.py", "import toy\ndef time_it(): toy.alpha()\n")
    plain.commit()
    plain.asv("run", "-j", "2", "--quick")
    assert "No problems found" in plain.asv("check")
    assert "alpha" in plain.asv("profile", "one.time_it", "HEAD")
    assert len(list(plain.folder.glob(".asv/env/*/*/commits/*"))) == 1


def test_parameters_that_come_from_the_project_may_grow(plain):
    plain.write(
        "benchmarks/listed.py",
        """
        import toy
        def track_cost(name): return toy.alpha()
        track_cost.params = toy.beta()
    """,
    )
    plain.commit_speeds(beta=["old"])
    plain.commit_speeds(alpha=200, beta=["new", "old"])
    plain.asv("continuous", "HEAD", status=1)
    assert list(plain.verdicts().values()) == ["slower", "added"]


def test_a_deleted_pytest_benchmark_is_missed(plain):
    test = "def test_{}(benchmark): benchmark(int)\n".format
    plain.write("checks/test_speed.py", test("kept") + test("gone"))
    plain.run("accelkern", "init", "--pytest", "checks")
    plain.commit()
    plain.write("checks/test_speed.py", test("kept"))
    plain.commit()
    plain.asv("continuous", "HEAD", status=2)
    assert plain.verdicts() == {"pytests.test_speed.time_test_gone": "missing"}


def test_a_new_import_in_the_suite_hides_no_slowdown(toy):
    toy.write("benchmarks/plain.py", "from toy import alpha\ndef track_time(): return 1 / alpha()")
    toy.edit("benchmarks/plain.py", "alpha()", "alpha()\ntrack_time.number = 1")
    toy.commit_speeds(beta=None)
    toy.edit("benchmarks/plain.py", "import alpha", "import alpha, beta")
    toy.commit_speeds(alpha=50)
    toy.asv("continuous", "HEAD", "-b", "plain", status=1)
    assert toy.verdicts() == {"plain.track_time": "slower"}


def test_a_slow_first_call_does_not_leave_one_call_in_a_sample(toy):
    toy.write(
        "benchmarks/plain.py",
        """
        import itertools
        calls, now = itertools.count(), 0.0
        def time_lazy():
            global now
            now += 1e-6 if next(calls) else __import__("time").sleep(0.05) or 0.05
        def timer():
            global now
            now += 1e-6  # as much as a call, which only many calls in a sample can hide
            return now
        time_lazy.timer = timer
    """,
    )
    toy.commit_speeds(alpha=50)
    toy.asv("continuous", "HEAD", "-b", "plain")
    assert toy.report()["cases"][0]["head"] == pytest.approx(1e-6, rel=0.1)


def test_sides_that_collide_while_warming_up_pass_but_a_failing_first_call_does_not(toy):
    toy.write(
        "benchmarks/plain.py",
        f"""
        import os, time, toy
        def time_one_folder():
            os.mkdir({str(toy.folder.parent / "taken")!r})
            time.sleep(0.01)
            os.rmdir({str(toy.folder.parent / "taken")!r})
        time_one_folder.warmup_time = 0.05
        calls = []
        def time_lazy():
            calls.append(None)
            assert len(calls) > 1 or toy.alpha() == 100
    """,
    )
    toy.commit(), toy.commit_speeds(alpha=50)
    toy.asv("continuous", "HEAD", "-b", "plain", "--factor", "2", status=2)
    assert toy.verdicts() == {"plain.time_lazy": "failed"}
