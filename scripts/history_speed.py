"""Times `asv run` on the same commits and cases with the plugin and without it.

Environments and compiled kernels are made beforehand for both; each run builds every commit.
"""

import argparse
import json
import math
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

from asv.results import iter_results

from accelkern.tracking.model.case import case_name

ROOT = Path(__file__).resolve().parents[1]


def asv_run(folder: Path, settings: dict, *arguments: str) -> float:
    for built in [*folder.glob(".asv/env/*/*/commits"), *folder.glob(".asv/env/*/asv-build-cache")]:
        shutil.rmtree(built)
    (folder / "asv.conf.json").write_text(json.dumps(settings))
    started = time.monotonic()
    command = [sys.executable, "-m", "asv", "run", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode not in (0, 2):  # 2 is a commit that fails
        sys.exit(done.stdout + done.stderr)
    return time.monotonic() - started


def figures(folder: Path) -> dict[str, list[float]]:
    """Each case's figures, one for each commit that has the kernel."""
    found: dict[str, list[float]] = {}
    for results in iter_results(str(folder)):
        for name in results.get_all_result_keys():
            params = results.get_result_params(name)
            grid = zip(product(*params), results.get_result_value(name, params), strict=True)
            for values, figure in grid:
                if figure is not None and not math.isnan(figure):
                    found.setdefault(case_name(name, values), []).append(figure)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commits", type=int, default=10)
    parser.add_argument("--bench", default="", help="a pattern; by default the whole default grid")
    args = parser.parse_args()
    commits = f"HEAD~{args.commits}..HEAD"

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "clone")
        subprocess.run(["git", "clone", "--quiet", ROOT, folder], check=True)
        settings = json.loads((folder / "asv.conf.json").read_text())
        cold = asv_run(folder, settings, commits, "--bench", args.bench)
        warm = asv_run(folder, {**settings, "results_dir": "on"}, commits, "--bench", args.bench)
        ours = figures(folder / "on")
        print(f"{len(ours)} cases, {args.commits} commits")
        print(
            f"with the plugin: {warm:.0f} s ({cold:.0f} s with set-up and compilation)", flush=True
        )

        # Stock asv would run the full grid, and ask for the machine's name.
        same_cases = "|".join(f"^{re.escape(name)}$" for name in ours)
        (folder / "stock.py").write_text(
            "import asv.machine\n"
            "asv.machine.MachineCollection.get_machine_file_path = lambda: '.asv/machines'\n"
            "asv.machine.MachineCollection.save('m', {'machine': 'm'})\n"
        )
        off = {**settings, "plugins": [".stock"], "results_dir": "off"}
        asv_run(folder, off, "HEAD^!", "--bench", "just-discover")
        stock = asv_run(folder, off, commits, "--bench", same_cases)
        print(f"without it: {stock:.0f} s, {stock / warm:.1f} times as long")

        theirs = figures(folder / "off")
        ratios = {
            name: statistics.median(ours[name]) / statistics.median(theirs[name]) for name in ours
        }
        spread = [
            statistics.stdev(each) / statistics.mean(each)
            for each in theirs.values()
            if len(each) > 1
        ]
        low, middle, high = statistics.quantiles(ratios.values())
        print(f"figures with over without: median {middle:.3f}, quartiles {low:.3f} and {high:.3f}")
        print(
            f"median spread of a figure between commits, without: {statistics.median(spread):.1%}"
        )
        for name in sorted(ratios, key=lambda name: -abs(math.log(ratios[name])))[:5]:
            print(f"  furthest apart: {name} {ratios[name]:.3f}")


if __name__ == "__main__":
    main()
