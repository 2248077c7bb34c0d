"""Reads and writes one commit's results through asv, so that they are in its format."""

import itertools
import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from asv import util
from asv.benchmarks import Benchmarks
from asv.machine import Machine
from asv.results import Results, get_filename
from asv.runner import BenchmarkResult, _combine_profile_data

from ..experiment import machine
from ..model.case import Case, cases_of
from ..model.errors import NOT_BUILT, Failed
from ..model.figure import Figure
from ..results import sidecar
from .project import Project


class Stored:
    """What is stored for one commit in one of asv's environments, on this machine."""

    def __init__(self, project: Project, environment: str, commit: str) -> None:
        self._project, env = project, project.environments[environment]
        params = {**project.machine, "python": env.python, **env.requirements}
        date = project.repo.get_date(commit)
        self._results = Results(
            params, env.requirements, commit, date, env.python, env.name, env.env_vars
        )
        self._results.load_data(project.results)
        self.file = project.results / get_filename(params["machine"], commit, env.name)

    def figures(self, cases: Iterable[Case]) -> dict[Case, float | None]:
        """None where a case failed, and NaN where it has not run or was skipped."""
        cases = list(cases)
        benchmarks = {case.benchmark["name"]: case.benchmark for case in cases}
        grids = {name: self._grid(benchmark) for name, benchmark in benchmarks.items()}
        return {case: grids[case.benchmark["name"]][case.index] for case in cases}

    def left_to_run(self, cases: Iterable[Case], successful: bool, failed: bool) -> list[Case]:
        """Without the cases that have succeeded or failed, as asked. asv goes by benchmark."""
        reasons, versions = sidecar.read(self.file), self._results.benchmark_version

        def is_done(case: Case, figure: float | None) -> bool:
            if figure is None:  # a build may have failed for a passing reason, such as the network
                return failed and NOT_BUILT not in reasons["failed"].get(case.name, "")
            is_current = versions.get(case.benchmark["name"]) == case.benchmark["version"]
            return successful and (
                not math.isnan(figure) or (is_current and case.name in reasons["skipped"])
            )

        return [case for case, figure in self.figures(cases).items() if not is_done(case, figure)]

    def add(
        self, figures: Iterable[Figure], versions: Mapping[str, str], append: bool = False
    ) -> None:
        """Store these figures, and leave those of the other cases as they are."""
        by_case = {figure.case: figure for figure in figures}
        keeps_samples = append or bool(self._project.option("record_samples"))
        for name, benchmark in {c.benchmark["name"]: c.benchmark for c in by_case}.items():
            grid, before = (
                [by_case.get(case) for case in cases_of(benchmark)],
                self._grid(benchmark),
            )
            self._results.add_result(
                benchmark,
                _as_result(grid),
                duration=sum(figure.seconds_taken for figure in grid if figure),
                record_samples=keeps_samples,
                append_samples=append,
                selected_idx=[index for index, figure in enumerate(grid) if figure],
            )
            # asv marks the cases that a grid has gained as failed, though they have not run.
            after = self._results.get_result_value(name, benchmark["params"])
            self._results._results[name] = [
                new if figure else old for figure, old, new in zip(grid, before, after, strict=True)
            ]
        folder = self.file.parent
        util.write_json(folder / "machine.json", self._project.machine, Machine.api_version)
        sidecar.update(self.file, {**versions, **machine.versions()}, by_case.values())
        self._results.save(self._project.results)

    def _grid(self, benchmark: dict[str, Any]) -> list[float | None]:
        name, known = benchmark["name"], {}
        if name in self._results.get_result_keys({name: benchmark}):
            params = self._results.get_result_params(name)
            values = self._results.get_result_value(name, params)
            known = dict(zip(itertools.product(*params), values, strict=True))
        return [known.get(each, math.nan) for each in itertools.product(*benchmark["params"])]


def list_benchmarks(folder: Path, benchmarks: Iterable[dict[str, Any]], replace: bool) -> None:
    """Replace benchmarks.json. Else it only gains entries: another version would hide a history."""
    file = folder / "benchmarks.json"
    # `sources` holds paths of this machine.
    listed = {b["name"]: {key: b[key] for key in b if key != "sources"} for b in benchmarks}
    known = util.load_json(file, Benchmarks.api_version) if file.exists() and not replace else {}
    if replace or listed.keys() - known.keys():
        util.write_json(file, {**listed, **known}, Benchmarks.api_version)


def _as_result(grid: list[Figure | None]) -> BenchmarkResult:
    def value(figure: Figure | None) -> float | None:
        if figure is None or figure.problem:
            return None if figure and isinstance(figure.problem, Failed) else math.nan
        return figure.value  # with a number of calls, asv works it out from the samples

    sampled = [
        figure if figure and figure.calls and not figure.problem else None for figure in grid
    ]
    samples = [figure and figure.samples for figure in sampled]
    calls = [figure and figure.calls for figure in sampled]
    profiles = [figure.profile for figure in grid if figure]
    return BenchmarkResult(
        list(map(value, grid)), samples, calls, 0, "", _combine_profile_data(profiles)
    )
