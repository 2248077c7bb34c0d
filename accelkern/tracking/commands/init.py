"""`accelkern init`: sets up another project for tracking, and overwrites nothing."""

import importlib.metadata
import json
import os
import re
import tomllib
from pathlib import Path

from ..asv_plugin.project import PLUGIN, Project
from ..builds.git import Git
from ..model.errors import UserError
from ..reports.terminal import console
from ..results.files import report_folder
from . import workflows
from .workflows import SETUP_ACTION

_ROOFLINE = '''"""The machine's own copy bandwidth: the roofline, and a control for its drift."""

from accelkern.benchmarks.roofline import Copy  # noqa: F401
'''
_CONFIGURATIONS = "asv.conf.json", "asv.conf.jsonc"
_OUTPUTS = "env", "results", "html"
_NO_SOURCE = "git+https://example.invalid/put-accelkerns-git-url-here"


def init(source: str | None, tests: Path | None) -> None:
    """`tests` is the absolute path of pytest-benchmark tests, to track in place of an example."""
    started_in, terminal = Path.cwd(), console()
    if not (top := Git(started_in).text_of("rev-parse", "--show-toplevel")):
        raise UserError("Run this in a git repository.")
    git = Git(top)
    root, project = git.folder, Project.find()
    if tests and not tests.is_relative_to(root):
        raise UserError(f"{tests} is not in this repository.")

    files: dict[Path, str] = {}
    steps = []
    if project and Path.cwd().is_relative_to(root):
        configuration = next(filter(Path.exists, map(Path.cwd().joinpath, _CONFIGURATIONS)))
        suite, branches = project.suite, [_branch_name(b, git) for b in project.conf.branches]
        outputs = [Path(getattr(project.conf, f"{kind}_dir")).resolve() for kind in _OUTPUTS]
        outputs.append(report_folder(project.results).resolve())
        if PLUGIN not in project.conf.plugins:
            steps.append(f'Add "plugins": ["{PLUGIN}"] to {git.relative(configuration)}.')
    elif started_in == root:
        configuration, suite = root / _CONFIGURATIONS[0], _new_suite(root, tests)
        branches, outputs = [_default_branch(git)], [root / ".asv"]
        files[configuration] = _configuration(root, branches[0], suite)
    else:
        raise UserError("Run this in the top folder of the repository.")

    files.update(_benchmarks(suite, tests, wants_example=bool(files)))
    source = source or _installed_from()
    written = workflows.for_project(
        branches, str(git.relative(configuration)), source or _NO_SOURCE
    )
    files.update({root / file: text for file, text in written.items()})
    for file, text in files.items():
        terminal.print(
            f"{'wrote' if _create(file, text) else 'kept '} {os.path.relpath(file, root)}"
        )
        if file.name == "pytests.py" and file.read_text("utf-8") != text:
            steps.append(f"Check that {git.relative(file)} names the tests that you mean.")
    for pattern in _ignore(git, outputs):
        terminal.print(f"added {pattern} to .gitignore")

    if (root / SETUP_ACTION).read_text("utf-8") != written[SETUP_ACTION]:
        steps.append(f"The workflows need {SETUP_ACTION} as `init` writes it; yours differs.")
    elif source is None:
        steps.append(f"For the workflows, set SOURCE in {SETUP_ACTION} to accelkern's git URL.")
    if (example := suite / "example.py") in files:
        steps.append(f"Put your own kernel into {git.relative(example)}.")
    steps.append("Try `accelkern bench`. Then commit, and try `accelkern history`.")
    terminal.print("\n" + "\n".join(steps), soft_wrap=True)


def _new_suite(root: Path, tests: Path | None) -> Path:
    """asv imports every module of its suite, so pytest's files must not be among them."""
    usual = root / "benchmarks"
    return usual / "asv_suite" if tests and any(usual.rglob("*.py")) else usual


def _benchmarks(suite: Path, tests: Path | None, wants_example: bool) -> dict[Path, str]:
    files = {suite / "__init__.py": ""}
    if tests:
        path = json.dumps(Path(os.path.relpath(tests, suite)).as_posix(), ensure_ascii=False)
        files[suite / "pytests.py"] = _template("pytests.py").replace("PATH", path)
    elif wants_example or not any(suite.rglob("*.py")):
        files[suite / "example.py"] = _template("example.py")
        files[suite / "roofline.py"] = _ROOFLINE
    return files


def _template(name: str) -> str:
    return Path(__file__).with_name(f"{name}.txt").read_text("utf-8")


def _ignore(git: Git, folders: list[Path]) -> list[str]:
    """Add those of the folders to .gitignore that git neither ignores nor tracks."""
    patterns = [
        "/" + re.sub(r"[*?[\\]", r"\\\g<0>", name) + "/"
        for name in filter(None, map(git.relative, folders))
        if git.bytes_of("check-ignore", "--", f"{name}/") is None
        and not git.text_of("ls-files", "--", f":(literal){name}")
    ]
    if patterns:
        with (git.folder / ".gitignore").open("a", encoding="utf-8") as stream:
            stream.write("\n" + "\n".join(patterns) + "\n")
    return patterns


def _create(file: Path, text: str) -> bool:
    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        with file.open("x", encoding="utf-8") as stream:
            stream.write(text)
    except FileExistsError:
        return False
    return True


def _project_name(root: Path) -> str:
    if not any((root / name).exists() for name in ("pyproject.toml", "setup.py")):
        raise UserError("asv builds each commit as a wheel, so the project needs a pyproject.toml.")
    try:
        settings = tomllib.loads((root / "pyproject.toml").read_text("utf-8-sig"))
    except FileNotFoundError:
        return root.name
    except ValueError as error:
        raise UserError(f"pyproject.toml is not TOML in UTF-8: {error}") from None
    return settings.get("project", {}).get("name", root.name)


def _default_branch(git: Git) -> str:
    remote = git.text_of("symbolic-ref", "--short", "refs/remotes/origin/HEAD")
    usual = git.text_of("branch", "--list", "--format=%(refname:short)", "main", "master").split()
    current = git.text_of("branch", "--show-current")
    return next(filter(None, [remote.removeprefix("origin/"), *usual, current]), "main")


def _branch_name(configured: str | None, git: Git) -> str:
    """An entry of asv's `branches`, as GitHub knows it."""
    if configured is None or configured == "HEAD":
        return _default_branch(git)
    return configured.removeprefix("origin/")


def _installed_from() -> str | None:
    """The git URL and commit of this installation, if it came from one that CI could reach."""
    for found in importlib.metadata.distributions(name="accelkern"):
        origin = json.loads(found.read_text("direct_url.json") or "{}")
        if "vcs_info" in origin and not origin["url"].startswith("file:"):
            return f"git+{origin['url']}@{origin['vcs_info']['commit_id']}"
    return None


def _configuration(root: Path, branch: str, suite: Path) -> str:
    settings = {
        "version": 1,
        "project": _project_name(root),
        "repo": ".",
        "branches": [branch],
        "plugins": [PLUGIN],
        "environment_type": "virtualenv",
        "benchmark_dir": suite.relative_to(root).as_posix(),
        **{f"{kind}_dir": f".asv/{kind}" for kind in _OUTPUTS},
    }
    return json.dumps(settings, indent=4) + "\n"
