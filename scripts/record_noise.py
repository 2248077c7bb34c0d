"""Adds this machine's noise to a file from which the dashboard's tests build seeded histories.

    python scripts/record_noise.py tests/tracking/statistics/noise.json SECONDS

Identical code is measured again and again: alone, as by `asv run`, and against itself, as by
`asv continuous`.
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

from accelkern.tracking.asv_plugin.project import installed_target
from accelkern.tracking.commands import suite
from accelkern.tracking.experiment import locks, machine, paired

CASES = r"^stream\.(Triad|Dot)\..*'cpu', 'float(32|64)'"
FIGURES_PER_RATIO = 8


def record(file: Path, seconds: float) -> None:
    noise: dict[str, Any] = {"machine": machine.describe()["machine"], "figures": {}, "ratios": {}}
    noise |= json.loads(file.read_text()) if file.exists() else {}
    end = time.monotonic() + seconds
    target = installed_target()
    cases = suite.matching_cases(target, CASES, False)
    kernels = [case for case in cases if not case.is_control]
    while time.monotonic() < end:
        for _ in range(FIGURES_PER_RATIO):
            with target.start() as worker:
                for case in cases:
                    figure = worker.measure(case).value
                    noise["figures"].setdefault(case.name, []).append(float(f"{figure:.4g}"))
        file.write_text(json.dumps(noise) + "\n")
        for outcome in paired.Experiment(target, target, paired.Settings()).run(kernels):
            if outcome.ratio is None or outcome.interval is None:
                sys.exit(f"{outcome.case.name} gave no ratio: {outcome.detail}")
            ratio = [round(value, 4) for value in (outcome.ratio, *outcome.interval)]
            noise["ratios"].setdefault(outcome.case.name, []).append([outcome.verdict, *ratio])
        file.write_text(json.dumps(noise) + "\n")


if __name__ == "__main__":
    with locks.exclusive_use(print):
        record(Path(sys.argv[1]), float(sys.argv[2]))
