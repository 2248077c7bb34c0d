import tomllib

import pytest

from accelkern.tracking.builds import pytest_needs, tools
from tests.projects import Project

NESTED = """
[project]
name = "My_Lib"
optional-dependencies = {io = ["h5py"], test = ["pytest", "my-lib[io]"], docs = ["sphinx"]}
[dependency-groups]
data = ["pandas>=2", "numpy<2", "dask[array]<1"]
speed = ["pytest_benchmark", {include-group = "data"}]
dev = ["ruff", {include-group = "speed"}]
"""


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (NESTED, "dask h5py numpy pandas pytest pytest_benchmark"),
        ('[dependency-groups]\ndev = ["pytest", "scipy"]\ndocs = ["sphinx"]', "pytest scipy"),
        ("", ""),
    ],
)
def test_only_the_lists_for_tests_are_taken(text, names):
    found = pytest_needs.declared_in(tomllib.loads(text))
    assert sorted(each.name for each in found) == names.split()


def test_the_projects_packages_stay_and_the_harnesss_are_not_added(tmp_path, monkeypatch):
    monkeypatch.delenv("ACCELKERN_HOST_PACKAGES", raising=False)
    project = Project(tmp_path)
    project.write("python/pyproject.toml", NESTED)
    project.write(
        "suite/pytests.py",
        "from accelkern.benchmarks.pytest_adapter.suite import track\n"
        "track(__name__, '../python/tests')",
    )
    present = {"numpy": "2.1", "dask": "2", "pytest": "8", "pytest-benchmark": "5"}
    wanted = ["dask[array]", "greenlet", "h5py", "pandas>=2"]
    assert tools.missing(tmp_path / "suite", present, with_cupy=False) == wanted
