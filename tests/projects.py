"""Scratch git repositories that real asv commands run in."""

import json
import os
import shutil
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

from accelkern.tracking.builds.git import Git
from accelkern.tracking.builds.layers import Layer

ROOT = Path(__file__).parents[1]


def default_interrupts():
    signal.signal(signal.SIGINT, signal.SIG_DFL)


class Project:
    def __init__(self, folder):
        self.folder, self.python = folder, sys.executable
        folder.mkdir(parents=True, exist_ok=True)
        self.variables = {
            **{name: value for name, value in os.environ.items() if not name.startswith("GIT_")},
            "ACCELKERN_HOST_PACKAGES": "1",
            "ACCELKERN_BACKEND": "cpu",
            "ACCELKERN_LOCK_DIR": str(folder.parent),
            "PYTHONPATH": os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")]),
        }

    def git(self, *arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        done = subprocess.run(
            ["git", *identity, *arguments],
            cwd=self.folder,
            env=self.variables,
            capture_output=True,
            text=True,
            check=True,
        )
        return done.stdout.strip()

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(textwrap.dedent(text))

    def edit(self, name, old, new):
        text = (self.folder / name).read_text()
        assert old in text
        (self.folder / name).write_text(text.replace(old, new))

    def settings(self):
        return json.loads((self.folder / "asv.conf.json").read_text())

    def configure(self, **settings):
        (self.folder / "asv.conf.json").write_text(json.dumps({**self.settings(), **settings}))

    def add_python(self, folder):
        """A Python that sees this one's packages, and that a test may install into."""
        layer = Layer.of(sys.executable, os.environ).add_layer(folder, "none")
        self.variables["PATH"] = layer.variables(self.variables)["PATH"]
        return str(layer.python)

    def commit(self, subject="change"):
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message", subject)
        return self.git("rev-parse", "HEAD")

    def start(self, *command, **variables):
        return subprocess.Popen(
            [self.python, "-m", *command],
            cwd=self.folder,
            env={**self.variables, **variables},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            # A shell's background job ignores SIGINT, and its children would too.
            preexec_fn=default_interrupts if os.name == "posix" else None,
        )

    def run(self, *command, status=0, **variables):
        process = self.start(*command, **variables)
        output = process.communicate(timeout=400)[0]
        assert process.returncode == status, output
        assert status != 1 or "Traceback" not in output, output
        return output

    def asv(self, *arguments, **options):
        return self.run("asv", *arguments, **options)

    def report(self):
        return json.loads((self.folder / ".asv/reports/verdict.json").read_text())

    def verdicts(self):
        """The cases of the last report that were not unchanged."""
        cases = self.report()["cases"]
        return {case["name"]: case["verdict"] for case in cases if case["verdict"] != "unchanged"}

    def stored(self, commit, suffix=".json"):
        (file,) = self.folder.glob(f".asv/results/*/{commit[:8]}-*{suffix}")
        return json.loads(file.read_text())


def clone_of_this_project(folder):
    """The working tree as a repository of one commit."""
    project = Project(folder)
    Git(ROOT).export(None, folder)
    shutil.rmtree(folder / ".git")
    project.git("init", "--initial-branch=main")
    project.commit("start")
    return project


def toy_project(folder):
    """A library whose speeds are numbers in its source, so that no verdict depends on noise."""
    project = Toy(folder)
    shutil.copytree(
        ROOT / "benchmarks/harness",
        folder / "benchmarks/harness",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    shutil.copytree(
        Path(__file__).with_name("toy"),
        folder,
        dirs_exist_ok=True,
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    shutil.copy(ROOT / "asv.conf.json", folder)
    project.configure(project="toy", build_command=["python -S make_wheel.py {build_cache_dir}"])
    project.write(".gitignore", ".asv\n__pycache__\n")
    project.git("init", "--initial-branch=main")
    project.first = project.commit_speeds("start")
    return project


class Toy(Project):
    def write_speeds(self, **speeds):
        """Each is a Python expression; None leaves the kernel out."""
        speeds = {"alpha": 100, "beta": 100, "gamma": 100, **speeds}
        lines = [
            f"def {name}(): return {speed}\n" for name, speed in speeds.items() if speed is not None
        ]
        self.write("toy/__init__.py", "import os, random, time\n" + "".join(lines))

    def commit_speeds(self, subject="change", **speeds):
        self.write_speeds(**speeds)
        return self.commit(subject)


def case(kernel, size=1):
    return f"rates.Rate.track_bandwidth('cpu', '{kernel}', {size})"
