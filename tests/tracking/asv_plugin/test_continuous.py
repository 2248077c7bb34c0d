import shlex

from tests.projects import case, clone_of_this_project


def test_halving_triad_fails_and_the_reverse_is_an_improvement(tmp_path):
    project = clone_of_this_project(tmp_path / "clone")
    twice = "_triad = triad\ndef triad(*arguments): return _triad(*arguments), _triad(*arguments)\n"
    project.edit("accelkern/__init__.py", "__all__ =", twice + "__all__ =")
    project.commit("Run triad twice")
    project.git("revert", "--no-edit", "HEAD")
    # The checkout holds the fast code, so only the commit's own can show the slowdown.
    options = "--bench", "Triad.*'float32', 16Ki", "--factor", "1.3"

    output = project.asv("continuous", "HEAD~2", "HEAD~1", *options, status=1)
    assert "slower" in output and "stream.Triad cpu float32 16Ki" in output
    assert "Performance increased" in project.asv("continuous", "HEAD~1", "HEAD", *options)


def test_slowdowns_thresholds_and_the_report(toy):
    toy.commit_speeds("<b>|@all", alpha=50, beta=93, gamma=200)

    output = toy.asv("continuous", "HEAD", status=1)
    report = toy.report()
    assert [each["name"] for each in report["cases"]] == [
        case("alpha"),
        case("beta"),
        case("gamma"),
    ]
    assert [each["verdict"] for each in report["cases"]] == ["slower", "slower", "faster"]
    worst = report["cases"][0]
    assert (worst["base"], worst["head"], worst["ratio"], worst["pairs"]) == (100, 50, 2, 4)
    assert worst["commands"]["reproduce"] in output and worst["commands"]["profile"] in output
    markdown = (toy.folder / ".asv/reports/verdict.md").read_text()
    assert "| slower | rates.Rate cpu alpha 1 | 100.0 GB/s | 50.00 GB/s | 2.000 |" in markdown
    assert "<b>" not in markdown and "@all" not in markdown

    assert " calls" in toy.run(*shlex.split(worst["commands"]["profile"]), "--seconds=0.2")
    assert "alpha" in (toy.folder / "profile.svg").read_text()
    (toy.folder / "profile.svg").unlink()
    toy.run(*shlex.split(worst["commands"]["reproduce"]), status=1)
    assert toy.verdicts() == {case("alpha"): "slower"}
    # asv's own default, which counts only when it is typed.
    assert "unchanged" in toy.asv("continuous", "HEAD", "-b", "beta", "--factor", "1.1")
    assert "not confirmed" in toy.asv("continuous", "HEAD", "--quick", status=1)
    assert "No verdict: nothing was measured" in toy.asv("continuous", "HEAD", "-b", "no", status=2)


def test_a_crash_a_hang_or_a_wrong_result_fails_that_case_alone(toy):
    toy.commit_speeds(alpha="os.abort()", beta="time.sleep(600)")
    output = toy.asv("continuous", "HEAD", "--attribute", "timeout=3", status=2)
    assert toy.verdicts() == {case("alpha"): "failed", case("beta"): "failed"}
    assert "SIGABRT" in output and "timed out after 3 s" in output

    toy.write("accepted.toml", '[[accept]]\ncases = "."\nreason = "anything goes"\n')
    toy.commit_speeds(alpha=-1)
    assert "wrong result" in toy.asv("continuous", toy.first, "HEAD", status=2)
    assert toy.verdicts() == {case("alpha"): "failed"}

    toy.commit_speeds()
    assert "since base fails: 1 case" in toy.asv("continuous", "HEAD")
    assert toy.verdicts() == {case("alpha"): "mended"}


def test_commits_that_do_not_build(toy):
    toy.edit("pyproject.toml", "[project]", "[project")
    toy.commit()
    assert "pyproject.toml is not TOML" in toy.asv("continuous", "HEAD", status=2)
    toy.git("revert", "--no-edit", "HEAD")

    assert "does not build" in toy.asv("continuous", "HEAD~1", status=2)
    assert set(toy.verdicts().values()) == {"failed"}
    toy.commit_speeds(alpha=50)
    assert "so base is its ancestor" in toy.asv("continuous", "HEAD~2", "HEAD", status=1)


def test_an_acceptance_holds_for_its_own_change_alone(toy):
    toy.commit_speeds(alpha=50, beta=None)
    assert "head lacks 1 case" in toy.asv("continuous", "HEAD", status=2)

    toy.write("accepted.toml", '[[accept]]\ncases = "alpha|beta"\nreason = "exact now"\n')
    toy.commit()
    assert "Accepted: exact now" in toy.asv("continuous", toy.first, "HEAD")

    toy.commit_speeds(alpha=25)
    toy.asv("continuous", "HEAD", status=1)
    assert toy.verdicts() == {case("alpha"): "slower", case("beta"): "added"}


def test_diverged_branches_are_compared_from_their_merge_base(toy):
    toy.git("checkout", "-b", "feature")
    toy.write("benchmarks/new.py", "def track_count(): return 1\n")
    toy.edit("benchmarks/rates.py", "version = 1", "version = 2")
    toy.commit()
    toy.git("checkout", "main")
    toy.commit_speeds(alpha=200)
    toy.git("checkout", "feature")
    toy.write_speeds(alpha=1)

    output = toy.asv("continuous", "main", "feature")
    assert toy.report()["base"] == toy.first and toy.verdicts() == {}
    assert "have diverged" in output and "asv compare" in output
    assert "Uncommitted edits (toy/__init__.py) are not measured" in output
    assert toy.report()["benchmarks"] == {
        "added": ["new.track_count"],
        "re-versioned": ["rates.Rate.track_bandwidth"],
    }


def test_other_benchmarks_keep_their_own_processes_and_their_meaning(toy):
    toy.configure(
        install_command=["python -c pass", "in-dir={env_dir} python -m pip install {wheel_file}"]
    )
    toy.write(
        "benchmarks/plain.py",
        """
        import time, toy
        runs = []
        def track_alone():
            runs.append(1)
            return len(runs) * toy.alpha()
        class Cached:
            def setup_cache(self):
                return toy.alpha()
            def track_cached(self, cache):
                return cache
        def time_sleep():
            time.sleep(toy.alpha() / 20_000)
    """,
    )
    toy.commit()
    toy.commit_speeds(alpha=500)
    toy.asv("continuous", "HEAD", "-b", "plain", status=1)
    cases = {each["name"]: each for each in toy.report()["cases"]}
    assert {each["verdict"] for each in cases.values()} == {"slower"} and len(cases) == 3
    for name in "plain.track_alone", "plain.Cached.track_cached":
        assert (cases[name]["base"], cases[name]["head"]) == (100, 500)


def test_find_lands_on_the_slowdown_among_16_commits(toy):
    commits = []
    for number in range(16):
        if number in (8, 9):  # the first that it tries does not build
            toy.git("revert", "--no-edit", "HEAD") if number == 9 else toy.edit(
                "pyproject.toml", "[project]", "["
            )
        commits.append(
            toy.commit_speeds(
                f"step {number}", alpha=100 - number / 10, beta=70 if number >= 11 else 100
            )
        )
    output = toy.asv("find", f"{toy.first}..HEAD", "Rate")
    assert f"Greatest regression found: {commits[11][:8]} step 11" in output
    assert "No improvement" in toy.asv("find", "--invert", f"{toy.first}..HEAD", "Rate")


def test_the_working_tree_against_a_commit_stores_nothing(toy):
    toy.write("toy/untracked.py", "SPEED = 50\n")
    toy.write_speeds(alpha="__import__('toy.untracked').untracked.SPEED")
    objects = toy.git("count-objects")

    output = toy.run("accelkern", "bench", "ALPHA|beta", "--against", "HEAD", status=1)
    assert "1 slower, 1 unchanged" in output
    assert not (toy.folder / ".asv/results").exists() and toy.git("count-objects") == objects


def test_a_case_taken_out_of_the_suite_needs_accepting(toy):
    toy.edit("benchmarks/rates.py", '"beta", ', "")
    toy.edit("benchmarks/rates.py", '{"size": 1}', '{"size": 1, "name": "alpha"}')
    toy.commit_speeds(beta=None)
    toy.asv("continuous", "HEAD", status=2)
    assert toy.verdicts() == {case("beta"): "missing"}
    assert toy.report()["benchmarks"] == {"moved to the full grid": [case("gamma")]}

    toy.write("accepted.toml", '[[accept]]\ncases = "beta"\nreason = "retired"\n')
    toy.run("accelkern", "bench", "--against", toy.first)


def test_trouble_beside_the_measuring_is_never_taken_for_a_slowdown(toy):
    toy.commit_speeds(alpha=50)
    toy.write(".asv/results", "a file where the folder should be")
    assert "were not stored" in toy.asv("continuous", "HEAD", status=1)
    bad = str(toy.folder / ".asv/results/locks")
    assert "Traceback" not in toy.asv("continuous", "HEAD", status=2, ACCELKERN_LOCK_DIR=bad)
    toy.run("accelkern", "bench", "--against", "HEAD", status=2, ACCELKERN_LOCK_DIR=bad)


def test_a_peak_of_memory_is_the_benchmarks_own(toy):
    toy.write("benchmarks/plain.py", "import toy\ndef peakmem_it(): b'x' * (toy.alpha() << 20)\n")
    toy.commit_speeds(alpha=1)
    toy.commit_speeds(alpha=30)
    toy.asv("continuous", "HEAD", "-b", "peakmem", status=1)


def test_find_follows_a_kernel_that_the_range_begins_without(toy):
    start = toy.commit_speeds(beta=None)
    commits = [toy.commit_speeds(beta=speed) for speed in (None, 100, 100, 50, 50)]
    assert f"found: {commits[3][:8]}" in toy.asv("find", f"{start}..HEAD", "Rate")
