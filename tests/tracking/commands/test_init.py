"""Another project, with accelkern installed from its wheel."""

import json
import os
import subprocess
import sys
import zipfile

import pytest
import yaml

from accelkern.tracking.builds.git import Git
from accelkern.tracking.commands import doctor
from accelkern.tracking.commands.init import init
from accelkern.tracking.model.errors import UserError
from tests.projects import ROOT, Project
from tests.tools import program


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    Git(ROOT).export(None, folder / "source")
    # By way of the sdist, which has to be complete too.
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, folder / "source"]
    subprocess.run(build, check=True, capture_output=True)
    zipfile.ZipFile(next(folder.glob("*.whl"))).extractall(folder / "site")
    return folder / "site"


@pytest.fixture
def foreign(installed, tmp_path):
    project = Project(tmp_path / "their lib ü")
    others = [
        path for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path != str(ROOT)
    ]
    project.variables["PYTHONPATH"] = os.pathsep.join(
        [str(installed), *filter(os.path.isabs, others)]
    )
    project.git("init", "--initial-branch=trunk")
    project.write("pyproject.toml", '[project]\nname = "mylib"\nversion = "1"\n')
    project.write("mylib/__init__.py", "")
    return project


def test_the_wheel_holds_every_file_of_the_package(installed):
    listed = Git(ROOT).text_of(
        "ls-files", "--cached", "--others", "--exclude-standard", "accelkern", "benchmarks"
    )
    places = [
        name if name.startswith("accelkern/") else f"accelkern/{name}" for name in listed.split()
    ]
    assert places and [name for name in places if not (installed / name).exists()] == []


KERNELS = {
    "numpy": ("cpu", "numpy.multiply(x, 2, out=out)", "x, out"),
    "cupy": ("cuda", "cupy.multiply(x, 2, out=out)", "x, out"),
    "torch": (
        "cuda",
        "torch.mul(x, 2, out=out)",
        "*map(__import__('torch').from_dlpack, (x, out)),",
    ),
}


@pytest.mark.parametrize(
    "library", ["numpy", *(pytest.param(n, marks=pytest.mark.gpu) for n in ("cupy", "torch"))]
)
def test_a_planted_slowdown_is_caught(foreign, library, request):
    backend, statement, arguments = KERNELS[library]
    if backend == "cuda":
        request.getfixturevalue("cupy"), pytest.importorskip(library)
    foreign.variables["ACCELKERN_BACKEND"] = backend
    foreign.run("accelkern", "init")
    foreign.write(
        "mylib/__init__.py",
        f"""
        import {library}
        def double(x, out):
            for _ in range(1):
                {statement}
    """,
    )
    manual = (ROOT / "docs/own-project.md").read_text("utf-8")
    benchmark = manual.split("```python\n")[1].split("```")[0]
    foreign.write(
        "benchmarks/mine.py",
        benchmark.replace("(x, out), 2", f"({arguments}), 2").replace(", Count(2**25)", ""),
    )
    foreign.commit("Track performance")
    foreign.edit("mylib/__init__.py", "range(1)", "range(4)")
    foreign.commit("Double four times over")

    foreign.asv("continuous", "HEAD", "--bench", "mine", status=1)
    assert list(foreign.verdicts()) == [f"mine.Double.track_bandwidth('{backend}', 16Ki)"]


def test_bench_and_loop_measure_the_working_tree_right_after_init(foreign):
    foreign.commit()
    foreign.run("accelkern", "init")
    foreign.write("mylib/__init__.py", "def work(): pass")
    foreign.write("benchmarks/mine.py", "import mylib\ndef time_work(): mylib.work()")
    output = foreign.run("accelkern", "bench", "example.*16Ki|mine")
    assert "example.Add" in output and "time_work" in output
    assert " calls" in foreign.run("accelkern", "loop", "mine", "--seconds=0")


def test_pytest_benchmark_tests_get_a_verdict_with_its_cause(foreign):
    foreign.write("conftest.py", "")
    foreign.write("mylib/__init__.py", "def work():\n    return max(range(1000))")
    foreign.write(
        "benchmarks/test_work.py",
        "import mylib\ndef test_work(benchmark):\n    assert benchmark(mylib.work) >= 999",
    )
    foreign.run("accelkern", "init", "--pytest", "benchmarks")
    foreign.commit()
    foreign.edit("mylib/__init__.py", "1000", "9000")
    foreign.commit()
    plugins = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_PLUGINS": "pytest_benchmark.plugin"}
    output = foreign.asv("continuous", "HEAD", status=1, **plugins)
    assert foreign.verdicts() == {"pytests.test_work.time_test_work": "slower"}
    assert "mylib/__init__.py:2 in work" in output
    stored = [file for file in foreign.folder.glob(".asv/results/**/*") if file.is_file()]
    assert stored and [file for file in stored if "their lib" in file.read_text()] == []
    assert foreign.git("status", "--porcelain", "-uall", "--", ":!*.pyc") == ""
    # The project's own test run is as it was.
    options = "--doctest-modules", "--benchmark-disable", "-p", "no:cacheprovider", "benchmarks"
    assert "1 passed" in foreign.run("pytest", *options, "-o", "pythonpath=.", **plugins)


def test_the_workflows_are_valid_and_nothing_is_overwritten(foreign):
    foreign.write("benchmarks/example.py", "mine")
    foreign.write(".gitignore", "*.log")
    output = foreign.run("accelkern", "init", "--source", "git+https://example.invalid/a.git@v1 #")
    assert "kept  benchmarks/example.py" in output
    conf = json.loads((foreign.folder / "asv.conf.json").read_text())
    assert (conf["project"], conf["branches"]) == ("mylib", ["trunk"])
    assert (foreign.folder / ".gitignore").read_text().split() == ["*.log", "/.asv/"]
    history = (foreign.folder / ".github/workflows/history.yml").read_text()
    assert 'branches: ["trunk"]' in history and "main" not in history
    assert not {"build_command", "install_command"} & conf.keys()

    foreign.configure(plugins=[])
    foreign.commit()
    assert 'Add "plugins"' in foreign.run("accelkern", "init")
    assert foreign.git("status", "--porcelain") == ""
    subprocess.run([program("actionlint")], cwd=foreign.folder, check=True)


@pytest.fixture
def here(foreign, monkeypatch):
    """The project as the working directory, for calls that need no process of their own."""
    monkeypatch.chdir(foreign.folder)
    return foreign


def test_a_configuration_in_a_subfolder_is_kept_with_its_suite(here, monkeypatch):
    conf = {"version": 1, "repo": "..", "branches": ["origin/trunk", "1.x+gpu"]}
    here.write("asv_bench/asv.conf.jsonc", json.dumps(conf))
    here.write("asv_bench/benchmarks/theirs.py", "")
    monkeypatch.chdir("mylib")
    init(None, None)
    assert not list(here.folder.rglob("asv.conf.json")) + list(here.folder.rglob("example.py"))
    history = yaml.safe_load((here.folder / ".github/workflows/history.yml").read_text())
    assert history[True]["push"]["branches"] == ["trunk", r"1.x\+gpu"]
    action = (here.folder / ".github/actions/setup/action.yml").read_text()
    assert '"asv_bench/asv.conf.jsonc"' in action and "torch" not in action
    assert here.git("check-ignore", "asv_bench/env/") == "asv_bench/env/"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"version": 1, "repo": ".", "plugins": ["accelkern.tracking"]}', "with the dot"),
        ('{"version": 1\n"repo": "."}', r"asv.conf.json cannot be read.*2"),
    ],
)
def test_init_and_doctor_name_a_mistake_in_the_configuration(here, text, cause):
    here.write("asv.conf.json", text)
    with pytest.raises(UserError, match=cause) as raised:
        init(None, None)
    assert list(doctor.project_faults()) == [str(raised.value)]


def test_a_new_configuration_needs_the_top_of_a_repository_that_builds(here, monkeypatch):
    with pytest.raises(UserError, match="not in this repository"):
        init(None, here.folder.parent)
    (here.folder / "pyproject.toml").unlink()
    with pytest.raises(UserError, match=r"needs a pyproject\.toml"):
        init(None, None)
    monkeypatch.chdir("mylib")
    with pytest.raises(UserError, match="top folder"):
        init(None, None)
    assert not (here.folder / "benchmarks").exists()
