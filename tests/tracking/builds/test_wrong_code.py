"""Ways in which something other than the commit could be measured."""

import re
import subprocess
import sys
import zipfile

import pytest

from accelkern.tracking.builds import wheels
from tests.projects import ROOT, Project, case

PYPROJECT = '[project]\nname = "toy"\nversion = "1"\n'


def make_wheel(folder, name, version, source, file=None, requires=""):
    folder.mkdir(exist_ok=True)
    info = f"{name}-{version}.dist-info"
    path, file = folder / f"{name}-{version}-py3-none-any.whl", file or f"{name}.py"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(file, source)
        wheel.writestr(
            f"{info}/METADATA",
            f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}",
        )
        wheel.writestr(
            f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any"
        )
        wheel.writestr(f"{info}/RECORD", f"{file},,\n")
    return path


def require(toy, *requirements):
    text = (toy.folder / "pyproject.toml").read_text()
    text = re.sub(
        r'version = "1"(\ndependencies.*)?',
        f'version = "1"\ndependencies = {list(requirements)}',
        text,
    )
    toy.write("pyproject.toml", text)
    return toy.commit()


@pytest.mark.parametrize("install", [None, ["python -c pass", "pip install {wheel_file}"]])
def test_each_commit_has_its_own_dependencies(toy, tmp_path, install):
    wheels = tmp_path / "wheels"
    toy.variables["PIP_FIND_LINKS"] = str(wheels)
    toy.configure(install_command=install)
    for name, version, speed in ("dep", 1, 100), ("dep", 2, 50), ("other", 1, 100):
        make_wheel(wheels, name, version, f"SPEED = {speed}")
    toy.edit("pyproject.toml", 'version = "1"', 'version = "1"\ndependencies = ["dep==1", "other"]')
    toy.commit_speeds(alpha="__import__('dep').SPEED", beta="__import__('other').SPEED")
    toy.asv("run")
    make_wheel(wheels, "other", 2, "SPEED = 10")  # a release that the change knows nothing of
    toy.edit("pyproject.toml", "dep==1", "dep==2")
    head = toy.commit()

    assert "dep 1 → 2" in toy.asv("continuous", "HEAD", status=1)
    assert toy.verdicts() == {case("alpha"): "slower"}
    assert toy.report()["dependencies"] == {"dep": ["1", "2"]}
    assert toy.stored(head, ".meta")["versions"]["dep"] == "2"
    assert len(list(toy.folder.glob(".asv/env/*/*/dependencies/*"))) == 2


def test_a_url_with_the_same_version_is_another_dependency(toy, tmp_path):
    toy.write_speeds(alpha="__import__('dep').SPEED")
    for speed in 100, 50:
        require(
            toy, f"dep @ {make_wheel(tmp_path / str(speed), 'dep', 1, f'SPEED = {speed}').as_uri()}"
        )
    assert re.search(r"dep 1 \(\w{8}\) → 1 \(", toy.asv("continuous", "HEAD", status=1))


@pytest.mark.parametrize(
    ("before", "after", "stays"),
    [
        ("dep<2", "dep<3", False),
        ("dep<2", "dep", False),
        ("dep", "Dep>=1", True),
        ("dep", "dep>1", False),
    ],
)
def test_a_version_stays_unless_the_change_would_move_it(before, after, stays):
    pins = wheels.allowed({"dep": "1", "below": "1"}, [after])
    kept = pins.keys() - wheels.with_other_ceilings(pins, [before], [after])
    assert kept == ({"dep", "below"} if stays else {"below"})


def test_a_downgrade_that_a_new_dependency_forces_is_heads_alone(toy, tmp_path):
    for version, speed in (1, 50), (2, 100):
        make_wheel(tmp_path / "wheels", "dep", version, f"SPEED = {speed}")
    make_wheel(tmp_path / "wheels", "cap", 1, "", requires="Requires-Dist: dep<2")
    toy.variables["PIP_FIND_LINKS"] = str(tmp_path / "wheels")
    toy.write_speeds(alpha="__import__('dep').SPEED")
    require(toy, "dep"), require(toy, "cap", "dep")
    assert "dep 2 → 1" in toy.asv("continuous", "HEAD", "-b", "alpha", status=1)


def test_the_users_constraints_hold_and_a_change_to_them_counts(toy, tmp_path):
    for version in 1, 2, 3:
        make_wheel(tmp_path / "wheels", "dep", version, f"SPEED = {version}")
    pins = tmp_path / "pins.txt"
    toy.variables.update(PIP_FIND_LINKS=str(tmp_path / "wheels"), PIP_CONSTRAINT=str(pins))
    toy.write_speeds(alpha="__import__('dep').SPEED")
    head = require(toy, "dep")
    for version in "12":
        pins.write_text(f"dep=={version}")
        toy.asv("run", "-b", "alpha")
        assert toy.stored(head, ".meta")["versions"]["dep"] == version


def test_a_package_that_a_dependency_adds_to(toy, tmp_path):
    old = make_wheel(tmp_path / "wheels", "toy_extra", 1, "raise ImportError", "toy/extra.py")
    make_wheel(tmp_path / "wheels", "toy_extra", 2, "SPEED = 100", "toy/extra.py")
    toy.python = toy.add_python(tmp_path / "developer")
    toy.run("pip", "install", str(old))
    toy.variables["PIP_FIND_LINKS"] = str(tmp_path / "wheels")
    speed = "__import__('toy.extra').extra.SPEED"
    toy.write_speeds(alpha=speed)
    require(toy, "toy-extra>1")
    toy.commit_speeds(alpha=f"{speed} / 2")
    toy.asv("continuous", "HEAD", "-b", "alpha", status=1)


def test_other_compiler_flags_make_another_build(toy):
    built = [
        "Building" in toy.asv("run", "-b", "alpha", CFLAGS=each) for each in ("-O0", "-O3", "-O0")
    ]
    assert built == [True, True, False]


EXTENSION = """
    #include <Python.h>
    static PyObject* alpha(PyObject* module, PyObject* none) { return PyLong_FromLong(100); }
    static PyMethodDef methods[] = {{"alpha", alpha, METH_NOARGS}, {NULL}};
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, "compiled", NULL, -1, methods};
    PyMODINIT_FUNC PyInit_compiled(void) { return PyModule_Create(&module); }
"""
MESON = """
    project('toy', 'c')
    python = import('python').find_installation(pure: false)
    python.extension_module('compiled', 'compiled.c', install: true, subdir: 'toy')
    python.install_sources('toy/__init__.py', subdir: 'toy')
"""


def test_a_compiled_extension_with_an_editable_install(toy, tmp_path):
    backend = '[build-system]\nrequires = ["meson-python"]\nbuild-backend = "mesonpy"\n'
    toy.write("pyproject.toml", backend + PYPROJECT)
    toy.write("meson.build", MESON)
    toy.write("compiled.c", EXTENSION)
    toy.write("toy/__init__.py", "from .compiled import alpha\n")
    toy.write(".gitignore", ".asv\n__pycache__\nbuild\n")
    toy.configure(build_command=None, install_command=None)
    toy.commit()
    # A Python that has this one's packages, and an import hook that rebuilds the checkout.
    toy.python = toy.add_python(tmp_path / "developer")
    toy.run("pip", "install", "--no-build-isolation", "--no-deps", "--editable", ".")
    toy.edit("compiled.c", "100", "30")
    assert "30" in toy.run("timeit", "-n1", "-r1", "import toy; print(toy.alpha())")

    output = toy.run("accelkern", "bench", "alpha", "--against", "HEAD", status=1)
    assert "100.0 GB/s" in output and "30.00 GB/s" in output
    toy.commit()
    toy.asv("continuous", "HEAD", "-b", "alpha", status=1)


def test_a_module_from_the_wrong_place_fails_the_case(toy):
    toy.write("benchmarks/__init__.py", f"import sys; sys.path.insert(0, {str(toy.folder)!r})")
    toy.commit_speeds(alpha=50)
    assert "not from the commit under test" in toy.asv("continuous", "HEAD", status=2)
    assert "not from the commit under test" in toy.asv("run", status=2)


def test_builds_are_not_the_same_code_if_other_code_runs(toy):
    toy.write(
        "benchmarks/__init__.py", f"import sys; sys.path.insert(0, {str(toy.folder)!r})\nimport toy"
    )
    toy.commit(), toy.commit()
    assert "not from the commit under test" in toy.asv("continuous", "HEAD", status=2)


def test_a_repo_that_is_a_url_means_the_checkout_that_the_command_runs_in(toy, tmp_path):
    remote = tmp_path / "remote.git"
    toy.configure(repo=remote.as_uri(), dvcs="git")
    toy.commit(), toy.commit()
    toy.git("clone", "--bare", ".", str(remote))
    fork = Project(tmp_path / "fork")
    fork.git("clone", str(toy.folder), ".")
    fork.git("checkout", "--detach")
    fork.edit("toy/__init__.py", "alpha(): return 100", "alpha(): return 50")
    head = fork.commit()
    fork.asv("continuous", "HEAD^1", "HEAD", status=1)
    assert fork.report()["head"] == head


def test_a_build_that_fails_once_is_tried_again(toy, tmp_path):
    toy.commit_speeds(alpha=50)
    toy.write(
        "../flaky.py",
        "import os, sys\nos.path.exists(sys.argv[1]) or sys.exit(os.mkdir(sys.argv[1]) or 1)",
    )
    flaky = f"python '{tmp_path}/flaky.py' '{tmp_path}/{{commit}}'"
    toy.configure(build_command=[flaky, *toy.settings()["build_command"]])
    toy.asv("continuous", "HEAD", status=1)
    assert toy.verdicts() == {case("alpha"): "slower"}


def test_a_project_that_changes_a_pin_of_the_matrix_fails_with_the_cause(toy, tmp_path):
    """With real environments, and build requirements that asv would misread."""
    for version in 1, 2:
        make_wheel(tmp_path / "wheels", "toydep", version, f"SPEED = {version}")
    links = " ".join([(tmp_path / "wheels").as_uri(), toy.variables.get("PIP_FIND_LINKS", "")])
    toy.variables.update(ACCELKERN_HOST_PACKAGES="0", PIP_FIND_LINKS=links)
    toy.git("rm", "-rq", "benchmarks")
    toy.write("benchmarks/__init__.py", "")
    toy.write(
        "benchmarks/plain.py",
        """
        import importlib.util, accelkern.benchmarks.harness, numpy, toydep
        def track_dep(): return toydep.SPEED
        def track_numpy(): return int(numpy.__version__.replace(".", ""))
        def track_numba(): return int(importlib.util.find_spec("numba") is not None)
    """,
    )
    numpy = "1.26.4" if sys.version_info < (3, 13) else "2.1.0"
    toy.configure(build_command=Project(ROOT).settings()["build_command"])
    toy.configure(matrix={"req": {"toydep": "1", "numpy": numpy}})
    toy.edit("pyproject.toml", '"setuptools"]', '"setuptools >= 61.0"]')
    pinned = toy.commit()
    toy.edit("pyproject.toml", 'version = "1"', 'version = "1"\ndependencies = ["toydep>1"]')
    toy.commit()

    assert "but `matrix` pins 1" in toy.asv("run", "HEAD~2..HEAD", status=2)
    figures = {name: row[0][0] for name, row in toy.stored(pinned)["results"].items()}
    assert list(figures.values()) == [1, 0, int(numpy.replace(".", ""))]
    (python,) = toy.folder.glob(".asv/env/accelkern/*/bin/python")
    shown = subprocess.check_output([python, "-m", "pip", "freeze", "--all"], text=True)
    assert "setuptools==" in shown and "setuptools==61.0" not in shown


def test_a_commit_is_compiled_to_bytecode_as_by_pip(toy):
    toy.asv("run", "-b", "alpha", PYTHONDONTWRITEBYTECODE="1")
    assert list(toy.folder.glob(".asv/env/*/*/commits/*/lib/*/site-packages/toy/__pycache__/*"))
