"""The two steps of action.yml. They run before anything is installed, on any Python from 3.8."""

from __future__ import annotations

import json
import operator
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

# The Pythons that accelkern itself runs on, in the order of preference.
OWN_PYTHONS = ["3.12", "3.13", "3.14", "3.11"]
OLDER_PYTHONS = ["3.10", "3.9"]
# The types of environment that bring their own Python.
CONDA_TYPES = "conda", "mamba", "rattler"
COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def read() -> None:
    """Tell the later steps where the project is and which Pythons it wants."""
    file = Path(os.environ["CONFIGURATION"])
    settings = read_settings(file)
    branches = [name for name in settings.get("branches", []) if name]
    for branch in branches:  # the checkout has made only one of them a local branch
        if not has_ref(f"heads/{branch}") and has_ref(f"remotes/origin/{branch}"):
            run("git", "update-ref", f"refs/heads/{branch}", f"refs/remotes/origin/{branch}")

    # asv needs all of `listed`. Without that setting it needs one of `allowed`.
    listed = settings.get("pythons", [])
    allowed = listed or allowed_pythons(Path(settings.get("repo_subdir", "")))
    own = [version for version in allowed if is_new_enough(version)] or OWN_PYTHONS
    is_conda = settings.get("environment_type") in CONDA_TYPES
    wanted = [] if is_conda else listed or allowed[:1]
    plan = {"file": str(file), "listed": listed, "allowed": allowed, "own": own}
    branch = os.environ["GITHUB_REF_NAME"]
    other = [name for name in branches[1:] if name in (branch, f"origin/{branch}")]
    set_outputs(
        {
            "folder": str(file.parent),
            "other-branch": other[0] if other else "",
            "pythons": "\n".join(dict.fromkeys([*wanted, own[0]])),
            "plan": json.dumps(plan),
        }
    )


def install() -> None:
    """Install accelkern anew, since on a runner that lasts pip would keep an older copy."""
    plan = json.loads(os.environ["PLAN"])
    file = Path(plan["file"])
    settings = read_settings(file)
    changes: dict[str, Any] = {}
    kind = settings.get("environment_type")
    own = first_installed(plan["own"] + (OWN_PYTHONS if kind in CONDA_TYPES else []))
    packages = [f"accelkern @ {os.environ['SOURCE']}"]
    if os.environ["WITH_PEERS"] == "true":
        packages += os.environ["PEERS"].split()

    if kind in CONDA_TYPES:
        chosen = plan["allowed"][0]
        if kind != "conda" or not (os.environ.get("CONDA_EXE") or shutil.which("conda")):
            changes["environment_type"] = "rattler"  # it reads the same settings, without conda
            channels = [*settings.get("conda_channels", []), "conda-forge"]  # as asv gives conda
            changes["conda_channels"] = list(dict.fromkeys(channels))
            packages.append("py-rattler")
    else:
        for version in plan["listed"]:  # asv would only warn, and measure less
            first_installed([version])
        chosen = own if own in plan["allowed"] else first_installed(plan["allowed"])
    if not plan["listed"] and chosen != own:
        changes["pythons"] = [chosen]
    if changes:
        print(f"For this job, {file} also says {json.dumps(changes)}")
        file.write_text(json.dumps({**settings, **changes}, indent=4), "utf-8")

    folder = Path(tempfile.mkdtemp(prefix="accelkern-", dir=os.environ["RUNNER_TEMP"]))
    run(program(own), "-m", "venv", str(folder))
    run(str(folder / "bin/python"), "-m", "pip", "install", *packages)
    with Path(os.environ["GITHUB_PATH"]).open("a", encoding="utf-8") as stream:
        print(folder / "bin", file=stream)


def read_settings(file: Path) -> dict[str, Any]:
    """asv allows comments, and a comma before a closing bracket."""
    string = r'("(?:\\.|[^"\\])*")'
    try:
        text = file.read_text("utf-8-sig")
        for extra in r"//[^\n]*|/\*[\s\S]*?\*/", r",(?=\s*[]}])":
            text = re.sub(f"{string}|{extra}", lambda found: found[1] or "", text)
        return json.loads(text)
    except (OSError, ValueError) as error:
        sys.exit(f"{file} cannot be read: {error}")


def allowed_pythons(project: Path) -> list[str]:
    """What .python-version names, or else all that requires-python allows; the best first."""
    for text in texts(project / ".python-version", Path(".python-version")):
        if found := re.search(r"^(?:c?python[-@]?)?(3\.\d+)", text, re.MULTILINE):
            return [found[1]]
    clauses = []
    for text in texts(*(project / name for name in ("pyproject.toml", "setup.cfg", "setup.py"))):
        if found := re.search(r"(?:requires-python|python_requires)\s*=(.*)", text):
            clauses += re.findall(r"([<>=!~]=?)\s*(\d+(?:\.\d+)*)(\.\*)?", found[1].split("#")[0])
    # Any newer Python that the clauses name is a candidate too.
    named = [".".join(bound.split(".")[:2]) for _, bound, _ in clauses]
    known = dict.fromkeys([*OWN_PYTHONS, *OLDER_PYTHONS, *filter(is_new_enough, named)])
    allowed = [each for each in known if all(satisfies(each, *clause) for clause in clauses)]
    if not allowed:
        sys.exit("requires-python allows no Python from 3.9 on. Name one in .python-version.")
    return allowed


def satisfies(version: str, relation: str, bound: str, wildcard: str) -> bool:
    """Whether the newest release of a version such as 3.12 meets a clause of requires-python."""
    ours, theirs = (*numbers(version), 99), numbers(bound)
    if relation in COMPARISONS:
        return COMPARISONS[relation](ours, theirs)
    if relation == "~=":
        return ours >= theirs and ours[: len(theirs) - 1] == theirs[:-1]
    is_same = ours[: min(len(theirs), 2)] == theirs[:2]
    return is_same if relation == "==" else not (is_same and wildcard and len(theirs) < 3)


def is_new_enough(version: str) -> bool:
    return bool(re.fullmatch(r"3\.\d+", version)) and numbers(version) >= (3, 11)


def numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))


def first_installed(versions: list[str]) -> str:
    for version in versions:
        if shutil.which(program(version)):
            return version
    sys.exit(f"This runner has no {' or '.join(map(program, versions))} on its PATH. Install it.")


def program(version: str) -> str:
    return version if version.startswith("pypy") else f"python{version}"


def texts(*files: Path) -> list[str]:
    return [file.read_text("utf-8-sig") for file in files if file.is_file()]


def has_ref(name: str) -> bool:
    return subprocess.call(["git", "show-ref", "--quiet", "--verify", f"refs/{name}"]) == 0


def run(*command: str) -> None:
    if status := subprocess.call(command):
        sys.exit(status)


def set_outputs(outputs: dict[str, str]) -> None:
    end = os.urandom(16).hex()
    with Path(os.environ["GITHUB_OUTPUT"]).open("a", encoding="utf-8") as stream:
        for name, value in outputs.items():
            print(f"{name}<<{end}", value, end, sep="\n", file=stream)


if __name__ == "__main__":
    {"read": read, "install": install}[sys.argv[1]]()
