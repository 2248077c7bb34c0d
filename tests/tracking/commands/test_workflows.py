import http.server
import json
import runpy
import shutil
import subprocess
import threading

import pytest

from accelkern.tracking.commands.init import init
from tests.projects import ROOT, Project
from tests.tools import program
from tests.tracking.commands.github import FAKE_PYTHON, PYTHON, Api, GitHub

WORKFLOWS = sorted(map(str, ROOT.glob(".github/workflows/*.yml")))
SOURCE = "git+https://example.invalid/a.git@v1#${{ secrets.X }} $(false) '\""
# A build without pip, which would take most of these tests' time.
BUILD = """
    import sys, zipfile
    with zipfile.ZipFile(sys.argv[1] + "/mylib-1-py3-none-any.whl", "w") as wheel:
        wheel.write("mylib.py")
        wheel.writestr("mylib-1.dist-info/METADATA", "Name: mylib")
        wheel.writestr("mylib-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true")
        wheel.writestr("mylib-1.dist-info/RECORD", "")
"""
BENCHMARK = """
    import os, mylib
    print("grid:", os.environ.get("ACCELKERN_SUITE"), file=open(os.environ["NOTES"], "a"))
    def track_cost():
        return mylib.COST
"""


@pytest.mark.parametrize("linter", [["actionlint", *WORKFLOWS], ["zizmor", "--offline", ".github"]])
def test_the_workflows_pass_their_linters(linter):
    command = [program(linter[0]), *linter[1:]]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert WORKFLOWS and done.returncode == 0, done.stdout + done.stderr


def test_all_shards_of_a_backfill_check_out_the_commit_that_started_it():
    assert " ref:" not in (ROOT / ".github/workflows/backfill.yml").read_text()


@pytest.fixture
def github(tmp_path, monkeypatch):
    program("curl"), program("jq")
    monkeypatch.setenv("NOTES", str(tmp_path / "notes"))
    with http.server.HTTPServer(("127.0.0.1", 0), Api) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        server.github = GitHub(tmp_path, f"http://127.0.0.1:{server.server_port}")
        yield server.github
        server.shutdown()


@pytest.fixture
def make(github, tmp_path, monkeypatch):
    """A project after `init`, whose configuration is new, or else was in a subfolder."""

    def make(subfolder=""):
        project = Project(tmp_path / "project")
        project.git("init", "--initial-branch=trunk")
        project.git("remote", "add", "origin", str(github.remote.folder))
        project.write("pyproject.toml", '[project]\nname = "mylib"\nversion = "1"\n')
        project.write("make_wheel.py", BUILD)
        project.write(".gitignore", "__pycache__\n")
        inner = Project(project.folder / subfolder)
        if subfolder:
            inner.write("asv.conf.json", '{"version": 1, "project": "mylib", "repo": ".."}')
            inner.configure(plugins=[".accelkern.tracking"], branches=["trunk", "release"])
            inner.configure(environment_type="virtualenv")
        monkeypatch.chdir(project.folder)
        init(SOURCE, None)
        inner.configure(build_command="python make_wheel.py {build_cache_dir}")
        shutil.rmtree(inner.folder / "benchmarks")
        inner.write("benchmarks/__init__.py", "")
        inner.write("benchmarks/costs.py", BENCHMARK)
        push(project, 100, "Start", "refs/heads/trunk", "refs/heads/release")
        return project

    return make


def push(project, cost, subject, *refs):
    project.write("mylib.py", f"COST = {cost}")
    commit = project.commit(subject)
    project.git("push", "origin", *(f"HEAD:{ref}" for ref in refs or ["refs/heads/trunk"]))
    return commit


def stored(github, suffix):
    """The commits for which the results branch has such a file."""
    files = github.remote.git("ls-tree", "-r", "--name-only", "results").split()
    return {file.rpartition("/")[2][:8] for file in files if file.endswith(suffix)}


SUBFOLDER = "asv ${{ bench"


def test_a_forks_pull_request_with_the_label_is_judged_on_the_full_grid(github, make, tmp_path):
    project = make()
    project.git("switch", "--create", "change")
    push(project, 200, "Double the cost", "refs/pull/7/head")
    project.git("switch", "--detach", "trunk")
    project.git("merge", "--no-ff", "change")
    project.git("push", "origin", "HEAD:refs/pull/7/merge")

    github.variables["GPU_RUNNER"] = "gpu"
    fork = {"number": 7, "labels": [{"name": "full-grid"}], "head": {"repo": {"full_name": "x/r"}}}
    event = "pull_request", "refs/pull/7/merge", {"pull_request": fork}
    assert not github.run("pull-request.yml", *event)
    ((path, comment),) = github.comments  # a fork does not get the second runner
    assert path == "/repos/o/r/issues/7/comments", github.log
    assert "costs.track_cost" in comment and "decreased" in comment, github.log
    assert "grid: full" in (tmp_path / "notes").read_text()
    assert (github.temporary / "pip").read_text().splitlines()[-1] == f"accelkern @ {SOURCE}"


def test_a_merge_queue_judges_all_the_commits_that_it_adds(github, make, tmp_path):
    project = make(SUBFOLDER)
    base = project.git("rev-parse", "HEAD")
    queue = f"refs/heads/gh-readonly-queue/trunk/pr-7-{base}"
    push(project, 200, "Double the cost", queue)
    push(project, 200, "Tidy", queue)
    payload = {"merge_group": {"base_sha": base}}
    assert not github.run("pull-request.yml", "merge_group", queue, payload)
    ((path, comment),) = github.comments
    assert path == "/repos/o/r/issues/7/comments" and "decreased" in comment, github.log
    assert "grid: default" in (tmp_path / "notes").read_text()


@pytest.mark.parametrize(
    ("subfolder", "event", "suffix"), [("", "schedule", ".meta"), (SUBFOLDER, "push", ".pair")]
)
def test_a_backfill_reaches_pages_though_the_code_has_not_moved(
    github, make, subfolder, event, suffix
):
    project = make(subfolder)
    slower, tip = push(project, 200, "Double the cost"), push(project, 200, "Tidy")
    assert github.run("history.yml", event), github.log
    assert stored(github, suffix) == {tip[:8]}
    assert "Double the cost" not in github.site

    inputs = {"range": "trunk~2..trunk~1", "runner": "ubuntu-latest"}
    assert github.run("backfill.yml", "workflow_dispatch", inputs=inputs, shards=[0]), github.log
    assert slower[:8] in stored(github, ".pair")
    assert "1 open regression" in github.site and "Double the cost" in github.site


def test_a_clusters_results_are_deployed_and_a_failed_deployment_fails(github, make):
    project = make("bench")
    assert github.run("pages.yml", "schedule") and github.site is None, github.log
    variables = {
        **project.variables,
        **{f"SLURM_ARRAY_TASK_{name}": "1" for name in ("ID", "MIN", "STEP", "COUNT")},
        "SLURM_SUBMIT_DIR": str(project.folder / "bench"),
        "ACCELKERN_POOL": "cluster",
        "PATH": f"{program('accelkern').rpartition('/')[0]}:{project.variables['PATH']}",
    }
    subprocess.run(["bash", ROOT / "scripts/backfill.sbatch", "trunk"], env=variables, check=True)
    project.git("push", "origin", "results")

    github.deployment_status = "deployment_failed"
    assert not github.run("pages.yml", "schedule")
    assert list(github.deployed) == [github.remote.git("rev-parse", "results")], github.log
    assert github.log.endswith("deployment_failed\n")


def test_a_push_to_a_second_branch_measures_that_branch_and_deploys_nothing(github, make):
    commit = push(make("bench"), 200, "Backport", "refs/heads/release")
    assert github.run("history.yml", "push", "refs/heads/release"), github.log
    assert commit[:8] in stored(github, ".pair") and github.site is None


@pytest.mark.parametrize(
    ("settings", "files", "asked", "own", "changes"),
    [
        ({}, {}, "3.12", "3.11", {}),
        ({"pythons": ["3.10", "3.15"]}, {}, "3.10 3.15", "3.15", {}),
        ({}, {".python-version": "3.10.4\n"}, "3.10 3.12", "3.11", {"pythons": ["3.10"]}),
        ({}, {"pyproject.toml": 'requires-python = ">=3.15"'}, "3.15", "3.15", {}),
        (
            {"environment_type": "conda", "pythons": ["3.9"]},
            {},
            "3.12",
            "3.11",
            {"environment_type": "rattler", "conda_channels": ["conda-forge"]},
        ),
        ({"pythons": ["3.9", "3.11"]}, {}, "3.9 3.11", None, {}),
    ],
)
def test_python_follows_the_project(github, make, settings, files, asked, own, changes):
    (github.programs / f"python{PYTHON}").unlink()
    for version in "3.10", "3.11", "3.15":
        github.add_program(f"python{version}", FAKE_PYTHON)
    project = make()
    project.configure(**settings)
    before = project.settings()
    project.edit("asv.conf.json", '"repo": ".",', '"repo": ".", // see "https://a", /* b\n')
    for name, text in files.items():
        project.write(name, text)
    commit = push(project, 100, "Name a Python")

    job = github.read("trunk", ".github/workflows/backfill.yml")["jobs"]["measure"]
    about = {"ref": "refs/heads/trunk", "ref_name": "trunk", "sha": commit, "repository": "o/r"}
    passed = github.run_job({"steps": job["steps"][:2]}, {"github": about})
    assert github.pythons_asked == asked.split()
    if own is None:
        assert not passed and "has no python3.9" in github.log
        return
    installed = (github.temporary / "pip").read_text().splitlines()
    assert passed and installed[0] == f"python{own}", github.log
    assert ("py-rattler" in installed) == ("environment_type" in changes)
    text = (github.workspace.folder / "asv.conf.json").read_text()
    assert json.loads(text) == {**before, **changes} if changes else "// see" in text


@pytest.mark.parametrize(
    ("required", "best"),
    [
        (">=3.9", "3.12"),
        (">=3.9, <3.12", "3.11"),
        (">=3.12.4,!=3.12.*", "3.13"),
        ("~=3.10.2", "3.10"),
        ("~=3.13", "3.13"),
        ("==3.11.*", "3.11"),
        (">=3,<4", "3.12"),
    ],
)
def test_requires_python_is_read(required, best, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pyproject.toml").write_text(f'requires-python = "{required}"  # not <3.0')
    script = runpy.run_path(str(ROOT / ".github/actions/setup/prepare.py"))
    assert script["allowed_pythons"](tmp_path)[0] == best
