"""`accelkern init`: sets up another project for tracking, and overwrites nothing."""

import importlib.metadata
import json
import re
import tomllib
from pathlib import Path

from ..asv_plugin.project import Project
from ..builds import tools
from ..builds.git import Git
from ..model.errors import UserError
from ..reports.terminal import console

_PLUGIN = ".accelkern.tracking"
_ROOFLINE = '''"""The machine's own copy bandwidth: the roofline, and a control for its drift."""

from accelkern.benchmarks.roofline import Copy  # noqa: F401
'''
_SETUP_ACTION = Path(".github/actions/setup/action.yml")
_NO_SOURCE = "git+https://example.invalid/put-accelkerns-git-url-here"


def init(source: str | None) -> None:
    root, terminal = Path.cwd(), console()
    git = Git(root)
    if git.text_of("rev-parse", "--show-prefix") or not git.text_of("rev-parse", "--git-dir"):
        raise UserError("Run this in the top folder of a git repository.")
    found = Project.find() if any(root.glob("asv.conf.json*")) else None
    conf = found.conf if found else None
    branch, source = _default_branch(git), source or _installed_from()
    suite = Path(conf.benchmark_dir if conf else "benchmarks")

    files = {} if conf else {Path("asv.conf.json"): _configuration(_project_name(root), branch)}
    files[suite / "__init__.py"] = ""
    files[suite / "example.py"] = Path(__file__).with_name("example.py.txt").read_text()
    files[suite / "roofline.py"] = _ROOFLINE
    files.update(_workflows(branch, source or _NO_SOURCE))
    written = [file for file, text in files.items() if _create(file, text)]
    for file in files:
        terminal.print(f"{'wrote' if file in written else 'kept '} {file}")
    if git.bytes_of("check-ignore", ".asv/") is None:
        with Path(".gitignore").open("a") as ignored:
            ignored.write("\n/.asv/\n")
        terminal.print("added /.asv/ to .gitignore")

    steps = []
    if conf and _PLUGIN not in conf.plugins:
        steps.append(f'Add "plugins": ["{_PLUGIN}"] to asv.conf.json.')
    if _SETUP_ACTION not in written:
        steps.append(f"The workflows expect {_SETUP_ACTION} to install accelkern; check that.")
    elif source is None:
        steps.append(f"For the workflows, set SOURCE in {_SETUP_ACTION} to accelkern's git URL.")
    steps.append(f"Edit {suite / 'example.py'}, commit, and try `accelkern bench` and `asv run`.")
    terminal.print("\n" + "\n".join(steps), soft_wrap=True)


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


def _installed_from() -> str | None:
    """The git URL and commit of this installation, if it came from one that CI could reach."""
    for found in importlib.metadata.distributions(name="accelkern"):
        origin = json.loads(found.read_text("direct_url.json") or "{}")
        if "vcs_info" in origin and not origin["url"].startswith("file:"):
            return f"git+{origin['url']}@{origin['vcs_info']['commit_id']}"
    return None


def _configuration(name: str, branch: str) -> str:
    build = "--wheel --no-isolation --skip-dependency-check --outdir {build_cache_dir} {build_dir}"
    settings = {
        "version": 1,
        "project": name,
        "repo": ".",
        "branches": [branch],
        "plugins": [_PLUGIN],
        "environment_type": "virtualenv",
        "build_command": [f"python -m build {build}"],
        "install_command": ["in-dir={env_dir} python -m pip install {wheel_file}"],
        **{f"{kind}_dir": f".asv/{kind}" for kind in ("env", "results", "html")},
    }
    return json.dumps(settings, indent=4) + "\n"


def _workflows(branch: str, source: str) -> dict[Path, str]:
    """accelkern's own, but for its tests."""
    in_wheel = tools.PACKAGE / "workflows"
    folder = in_wheel if in_wheel.exists() else tools.PACKAGE.with_name(".github")
    found = {}
    for file in sorted(folder.rglob("*.yml")):
        if file.name != "tests.yml":
            text = file.read_text("utf-8")
            text = re.sub(r"(?<=ref: )main|(?<=\[)main(?=\])", lambda _: json.dumps(branch), text)
            text = re.sub(r"(?<=SOURCE: ).*", lambda _: json.dumps(source), text)
            found[".github" / file.relative_to(folder)] = text
    return found
