"""From a fresh clone, with only Python and git:

python tasks.py history    measure the last few commits and build the dashboard
python tasks.py test       run the linters and the tests; further arguments go to pytest
"""

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PROGRAMS = VENV / ("Scripts" if os.name == "nt" else "bin")
COMMITS = 5


def run(*command: str, allowed: tuple[int, ...] = (0,)) -> None:
    print("+", *command, flush=True)
    variables = {**os.environ, "PATH": os.pathsep.join([str(PROGRAMS), *os.get_exec_path()])}
    status = subprocess.call([PROGRAMS / command[0], *command[1:]], cwd=ROOT, env=variables)
    if status not in allowed:
        sys.exit(status)


def install(*extras: str) -> None:
    """Make .venv, and install into it unless that was done for this pyproject.toml."""
    wanted = f".[{','.join(extras)}]" if extras else "."
    digest = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + wanted.encode()).hexdigest()
    if not (VENV / digest).exists():
        venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
        run("python", "-m", "pip", "install", "--quiet", "--editable", wanted)
        (VENV / digest).touch()


def cuda_extras() -> list[str]:
    """The extra that fits this machine's driver, if it has one."""
    if not shutil.which("nvidia-smi") or os.environ.get("ACCELKERN_BACKEND") == "cpu":
        return []
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True, check=False)
    if answer.returncode:
        return []
    return ["cuda13" if int(answer.stdout.partition(".")[0]) >= 580 else "cuda12"]


def history() -> None:
    install()
    # asv exits 2 when a case fails, and the dashboard is where to see which.
    run("asv", "run", "--skip-existing", f"HEAD --max-count={COMMITS}", allowed=(0, 2))
    run("asv", "publish")
    print(f"\nTo see the dashboard: {(PROGRAMS / 'asv').relative_to(ROOT)} preview")


def test(*pytest_arguments: str) -> None:
    install("test", *cuda_extras())
    run("ruff", "check")
    run("ruff", "format", "--check")
    run("mypy")
    run("lint-imports", "--no-logo")
    run("pytest", "--numprocesses=logical", "--maxprocesses=4", *pytest_arguments)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["history"]:
            history()
        case ["test", *arguments]:
            test(*arguments)
        case _:
            sys.exit(__doc__)
