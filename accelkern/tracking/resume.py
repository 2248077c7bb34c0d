"""Which cases `--skip-existing` leaves to run.

asv decides for whole benchmarks, and takes a case that never ran for one that succeeded.
"""

import math
from collections.abc import Iterable

from asv.results import Results

from . import store
from .cases import Case


def still_to_run(
    folder: str, results: Results, cases: Iterable[Case], skip_successful: bool, skip_failed: bool
) -> list[Case]:
    sidecar = store.read_sidecar(folder, results)
    left = []
    for case, figure in store.figures_of(results, cases).items():
        if figure is None:
            is_done = skip_failed
        else:
            is_current = (
                results.benchmark_version.get(case.benchmark["name"]) == case.benchmark["version"]
            )
            was_skipped = is_current and case.name in sidecar["skipped"]
            is_done = skip_successful and (was_skipped or not math.isnan(figure))
        if not is_done:
            left.append(case)
    return left
