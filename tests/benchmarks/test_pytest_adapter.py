"""The adapter in real workers, on a stand-in for a build whose code differs from the checkout's."""

import os
import shutil
import sys

import pytest

from accelkern.tracking.builds import tools
from accelkern.tracking.builds.layers import Layer
from accelkern.tracking.experiment.worker import Target
from accelkern.tracking.model.case import Selection
from accelkern.tracking.model.errors import Failed, Skipped
from tests.projects import Project


def tracked(folder, path, files, options="", package="mylib"):
    """A target whose `mylib.ORIGIN` is "commit", beside a checkout that says "checkout"."""
    checkout = Project(folder / "checkout")
    checkout.write("pyproject.toml", f"[tool.pytest.ini_options]\n{options}")
    checkout.write(f"{package}/__init__.py", "ORIGIN = 'checkout'")
    for name, text in files.items():
        checkout.write(name, text)
    checkout.write("suite/__init__.py", "")
    checkout.write(
        "suite/pytests.py",
        "from accelkern.benchmarks.pytest_adapter.suite import track\n"
        f"track(__name__, '../{path}')",
    )
    suite = checkout.folder / "suite"
    harness = tools.copy_harness(suite, folder / "harness")
    layer = Layer.of(sys.executable, os.environ).add_layer(folder / "layer", "accelkern", harness)
    installed = layer.sites[0] / package.removeprefix("src/")
    shutil.copytree(checkout.folder / package, installed)
    (installed / "__init__.py").write_text("ORIGIN = 'commit'")
    for shipped in installed.rglob("*test*.py"):
        shipped.write_text("raise AssertionError('the tests of the commit')")
    variables = {**os.environ, "LOG": str(folder / "log")}
    variables.update(PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", PYTEST_PLUGINS="pytest_benchmark.plugin")
    modules = [package.removeprefix("src/").replace("/", ".")]
    return Target(
        str(layer.python), suite, layer.variables(variables), home=layer.prefix, modules=modules
    )


def cases_of(target):
    return {c.name.removeprefix("pytests."): c for c in Selection().of(target.discover())}


CONFTEST = """
    import os, pytest

    def log(word):
        with open(os.environ["LOG"], "a") as stream:
            print(word, file=stream)

    @pytest.fixture(scope="session")
    def wide():
        log("wide")
        yield
        log("/wide")

    @pytest.fixture
    def narrow(wide, tmp_path):
        log("narrow")
        yield [3, 1, 2]
        log("/narrow")

    def pytest_runtest_setup(item):
        if "nightly" in item.keywords:
            pytest.skip("only at night")
"""
TESTS = """
    import decimal, os, sqlite3, pathlib, pytest

    def test_plain(benchmark, narrow):
        benchmark.group, benchmark.extra_info["rows"] = "sorting", 3
        assert benchmark(sorted, narrow, reverse=True) == [3, 2, 1]
        assert benchmark.stats.stats.min > 0

    def test_no_benchmark():
        pass

    def test_wrong(benchmark):
        assert benchmark(abs, -1) == 2

    def test_raises(benchmark):
        benchmark(int, "x")

    def test_twice(benchmark):
        benchmark(int)
        benchmark(int)

    def test_async(benchmark):
        async def work(): pass
        benchmark(work)

    @pytest.fixture
    def broken():
        yield
        raise OSError("in the teardown")

    def test_broken_fixture(benchmark, broken):
        benchmark(int)

    def test_surroundings(benchmark):
        database = sqlite3.connect(":memory:")
        with decimal.localcontext(prec=5):
            @benchmark
            def result():
                assert decimal.getcontext().prec == 5
                return database.execute("select 1").fetchone()
        assert result == (1,) and pathlib.Path("pyproject.toml").exists()

    def test_pedantic(benchmark, narrow):
        alive = []
        def setup():
            assert not alive
            alive.append([1])
            return (alive[0],), {"times": 1}
        def use(data, times):
            return data.pop() * times
        def teardown(data, times):
            assert data is alive.pop()
        assert benchmark.pedantic(use, setup=setup, teardown=teardown, rounds=3) == 1
        assert not alive

    def test_iterations(benchmark):
        assert benchmark.pedantic(max, args=(1, -2), kwargs={"key": abs}, iterations=5) == -2

    def test_single(benchmark, narrow):
        assert benchmark.pedantic(narrow.pop) == 2 and narrow == [3, 1]

    class TestMarks:
        @pytest.mark.parametrize("n", [
            pytest.param(1, marks=pytest.mark.nightly),
            pytest.param(2, marks=pytest.mark.skipif(True, reason="not here")),
            pytest.param(3, marks=pytest.mark.slow),
            pytest.param(4, id="a-b"),
        ])
        def test_each(self, benchmark, n):
            assert benchmark(abs, n) == 4

    @pytest.fixture(params=range(3000))
    def number(request):
        from conftest import log
        log(request.param)

    def test_many(benchmark, number):
        benchmark(int)
"""


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    """Measures a case. Gives its figure and what its fixtures logged."""
    folder = tmp_path_factory.mktemp("adapter")
    files = {
        "tests/conftest.py": CONFTEST,
        "tests/test_a.py": TESTS,
        "tests/deep/test_b.py": "from mylib import benchmark_of_a_later_commit",
        "tests/test_other.py": "import not_installed",
    }
    options = (
        "addopts = \"--benchmark-skip --benchmark-disable --doctest-modules -x -m 'not slow'\""
    )
    target = tracked(folder, "tests", files, options)
    cases = cases_of(target)
    with target.start() as worker:

        def measure(name):
            (folder / "log").write_text("")
            figure = worker.measure(cases[name if "." in name else f"test_a.time_{name}"])
            return figure, (folder / "log").read_text().split()

        target.attributes = {"warmup_time": 0, "sample_time": 0.001}
        measure.cases, measure.worker = cases, worker
        yield measure


def test_each_selected_test_is_a_time_benchmark(suite):
    names = [name for name in suite.cases if "many" not in name]
    assert "test_a.time_TestMarks__test_each('a-b')" in names
    assert not [name for name in names if "no_benchmark" in name or "('3')" in name]
    assert {case.benchmark["type"] for case in suite.cases.values()} == {"time"}


def test_fixtures_run_once_around_all_samples_and_short_calls_are_batched(suite):
    figure, log = suite("test_plain")
    assert figure.problem is None and len(figure.samples) > 1 and figure.calls > 1
    assert log == ["wide", "narrow", "/narrow", "/wide"]


def test_pedantic_sets_up_each_call_without_running_fixtures_again(suite):
    figure, log = suite("test_pedantic")
    assert figure.problem is None and len(figure.samples) > 1
    assert log == ["wide", "narrow", "/narrow", "/wide"]


def test_a_test_that_allows_one_call_runs_again_for_each_sample(suite):
    figure, log = suite("test_single")
    assert figure.problem is None
    assert log == ["wide", *["narrow", "/narrow"] * len(figure.samples), "/wide"]


@pytest.mark.parametrize("name", ["test_pedantic", "test_single"])
def test_no_call_of_a_turn_or_a_profile_lacks_its_set_up(suite, name):
    worker = suite.worker
    worker.open(suite.cases[f"test_a.time_{name}"])
    worker.wait()
    assert all(worker.turn()["figure"] > 0 for _ in range(3))
    assert worker.ask("loop", seconds=0.01) > 0 and worker.ask("allocated") >= 0
    worker.close()


def test_a_parameter_that_this_commit_lacks_leaves_the_others_measured(suite):
    known = suite.cases["test_a.time_TestMarks__test_each('a-b')"].benchmark
    new, old = Selection().of([{**known, "params": [["'new'", "'a-b'"]]}])
    assert isinstance(suite.worker.measure(new).problem, Skipped)
    assert suite.worker.measure(old).problem is None


def test_only_the_chosen_one_of_thousands_of_parameters_is_set_up(suite):
    figure, log = suite("test_many('2718')")
    assert (figure.problem, log) == (None, ["2718"])


@pytest.mark.parametrize(
    ("name", "kind", "reason"),
    [
        ("test_surroundings", type(None), "None"),
        ("test_iterations", type(None), "None"),
        ("TestMarks__test_each('a-b')", type(None), "None"),
        ("TestMarks__test_each('1')", Skipped, "only at night"),
        ("TestMarks__test_each('2')", Skipped, "not here"),
        ("test_wrong", Failed, "tests/test_a.py::test_wrong: assert 1 == 2"),
        ("test_raises", Failed, "invalid literal"),
        ("test_twice", Failed, "only once"),
        ("test_async", Failed, "does not await"),
        ("test_broken_fixture", Failed, "in the teardown"),
        ("deep__test_b.time_import", Failed, "cannot import name 'benchmark_of_a_later_commit'"),
    ],
)
def test_the_outcome_is_the_tests(suite, name, kind, reason):
    problem = suite(name)[0].problem
    assert isinstance(problem, kind) and reason in str(problem)


def proof(statement):
    return f"{statement}\ndef test_it(benchmark):\n    assert benchmark(str, ORIGIN) == 'commit'"


INSIDE = {"mylib/tests/__init__.py": "", "mylib/tests/test_a.py": proof("from .. import ORIGIN")}
LAYOUTS = {
    "root conftest, and all deselected": (
        "tests",
        {"conftest.py": "", "tests/test_a.py": proof("from mylib import ORIGIN")},
        "addopts = \"-k 'not test_it'\"",
    ),
    "inside the package": ("mylib/tests/test_a.py", {"conftest.py": "", **INSIDE}),
    "importlib mode": (".", INSIDE, 'addopts = "--import-mode=importlib"'),
    "beside the modules": (
        "mylib",
        {"mylib/conftest.py": "", "mylib/test_a.py": proof("from . import ORIGIN")},
    ),
    "namespace": (
        "tests",
        {"tests/test_a.py": proof("from space.mylib import ORIGIN")},
        'pythonpath = ["src"]',
        "src/space/mylib",
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_tests_are_the_checkouts_and_the_code_is_the_commits(tmp_path, layout):
    target = tracked(tmp_path, *LAYOUTS[layout])
    (case,) = cases_of(target).values()
    with target.start() as worker:
        assert worker.measure(case, quick=True).problem is None


def test_the_checkouts_code_under_another_name_fails_the_case(tmp_path):
    test = "from src.mylib import ORIGIN\ndef test_it(benchmark): benchmark(int)"
    target = tracked(tmp_path, "test_a.py", {"test_a.py": test}, package="src/mylib")
    (case,) = cases_of(target).values()
    with target.start() as worker:
        problem = worker.measure(case, quick=True).problem
    assert "src.mylib came from the working tree's src/mylib/__init__.py" in str(problem)


def test_a_conftest_that_fails_is_named(tmp_path):
    target = tracked(tmp_path, "tests", {"tests/conftest.py": "import not_installed"})
    with pytest.raises(Failed, match="No module named 'not_installed'"):
        target.discover()


def test_a_version_follows_the_body_alone():
    from accelkern.benchmarks.pytest_adapter.suite import _hash_of_body

    first = _hash_of_body("def test(benchmark):\n    benchmark(f, 'x')")
    tidied = '@mark\ndef test(benchmark):\n    "Why."\n    benchmark(\n f, "x",  # why\n)'
    assert first == _hash_of_body(tidied) != _hash_of_body("def test(b):\n    benchmark(f, 'y')")
