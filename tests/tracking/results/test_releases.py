"""Results that the first release stored for the toy project, by `accelkern history`."""

import json
import shutil
from pathlib import Path

import pytest
from asv.results import iter_results

from accelkern.tracking.results.formats import FAILED, read_store
from tests.projects import Project, case

RELEASE = Path(__file__).with_name("release-0.1.0")


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path / "toy")
    project.git("clone", "--branch=main", str(RELEASE / "commits.bundle"), ".")
    shutil.copytree(RELEASE / "results", project.folder / ".asv/results")
    return project


def test_every_file_opens_whole():
    store = read_store(RELEASE / "results")
    assert not store.damaged and list(store.pools.values()) == ["hosted"]
    assert (len(store.runs), len(store.pairs), len(store.benchmarks)) == (4, 3, 3)
    ours = {}
    for run in store.runs:
        figures = iter(run.figures)
        for row in run.rows:
            own = [next(figures) for _ in row.indices]
            ours[run.commit, row.name] = [figure for figure in own if figure != FAILED]
    stock = {
        (results.commit_hash, name): [value for value in values if value and value == value]
        for results in iter_results(str(RELEASE / "results"))
        for name in results.get_all_result_keys()
        for values in [results.get_result_value(name, results.get_result_params(name))]
    }
    assert ours == stock and len(ours) == 12
    (peers,) = store.peers
    (last,) = (run for run in store.runs if run.commit == peers.commit)
    assert "ZeroDivisionError" in last.meta.failed[case("beta")]
    assert case("gamma") in last.meta.skipped and last.meta.versions["numpy"]


def test_the_dashboard_shows_its_history(project):
    project.asv("publish")
    changes = json.loads((project.folder / ".asv/html/data/changes.json").read_text())["changes"]
    (change,) = (each for each in changes if each["case"] == case("alpha"))
    assert (change["end"], change["ratio"]) == (project.git("rev-parse", "HEAD^"), pytest.approx(2))
    assert "ZeroDivisionError" in (project.folder / ".asv/html/index.html").read_text()
