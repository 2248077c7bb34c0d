"""Another project, with accelkern installed from its wheel."""

import json
import os
import subprocess
import sys
import zipfile

import pytest

from accelkern.tracking.builds.git import Git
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
def test_a_planted_slowdown_is_caught_and_shown(foreign, library, request):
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
    assert "example.Add" in foreign.run("accelkern", "bench", "example.*16Ki")

    (foreign.folder / "benchmarks/example.py").unlink()
    foreign.run("accelkern", "history", "HEAD^!")
    foreign.asv("publish")
    page = (foreign.folder / ".asv/html/index.html").read_text("utf-8")
    assert (
        "1 open regression" in page and "Double four times over" in page and "mine.Double" in page
    )


def test_the_workflows_are_valid_and_nothing_is_overwritten(foreign):
    foreign.write("benchmarks/example.py", "mine")
    foreign.write(".gitignore", "*.log")
    output = foreign.run("accelkern", "init", "--source", "git+https://example.invalid/a.git@v1 #")
    assert "kept  benchmarks/example.py" in output
    conf = json.loads((foreign.folder / "asv.conf.json").read_text())
    assert (conf["project"], conf["branches"]) == ("mylib", ["trunk"])
    assert (foreign.folder / ".gitignore").read_text().split() == ["*.log", "/.asv/"]
    history = (foreign.folder / ".github/workflows/history.yml").read_text()
    assert 'ref: "trunk"' in history and "main" not in history

    foreign.configure(plugins=[])
    foreign.commit()
    assert 'Add "plugins"' in foreign.run("accelkern", "init")
    assert foreign.git("status", "--porcelain") == ""
    subprocess.run([program("actionlint")], cwd=foreign.folder, check=True)


def test_it_needs_the_top_of_a_repository_that_builds(foreign):
    assert "top folder" in Project(foreign.folder / "mylib").run("accelkern", "init", status=2)
    (foreign.folder / "pyproject.toml").unlink()
    assert "needs a pyproject.toml" in foreign.run("accelkern", "init", status=2)
    assert not (foreign.folder / "benchmarks").exists()
