"""The cases of a suite, and which of them a command runs."""

import dataclasses
import itertools
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from . import units
from .errors import UserError

# What a turn calls a case's own figure, and the second measures that can come with it.
FIGURE, WALL, HOST_MEMORY, DEVICE_MEMORY = "figure", "wall", "host memory", "device memory"


@dataclasses.dataclass(frozen=True)
class Case:
    """One benchmark with one combination of its parameters."""

    name: str
    index: int = dataclasses.field(compare=False)
    params: dict[str, str] = dataclasses.field(compare=False)  # reprs, by axis
    benchmark: dict[str, Any] = dataclasses.field(compare=False, repr=False)  # as asv lists it
    measure: str = FIGURE

    def second_measure(self, measure: str) -> "Case":
        """Another quantity of the same calls, which is judged like a case of its own."""
        return dataclasses.replace(self, name=f"{self.name} [{measure}]", measure=measure)

    @property
    def main(self) -> "Case":
        """The case that this is a second measure of, or else itself."""
        name = self.name.removesuffix(f" [{self.measure}]")
        return dataclasses.replace(self, name=name, measure=FIGURE)

    @property
    def suite(self) -> str:
        """The module of a harness class or a function, and else the class."""
        parts = self.benchmark["name"].split(".")
        return ".".join(parts[: -2 if self.harness else -1])

    @property
    def is_memory(self) -> bool:
        return self.is_allocation or (self.unit == "bytes" and self.benchmark["type"] != "track")

    @property
    def is_allocation(self) -> bool:
        return self.measure in (HOST_MEMORY, DEVICE_MEMORY)

    @property
    def harness(self) -> dict[str, Any]:
        """What a harness class says of itself; empty for any other benchmark."""
        return self.benchmark.get("accelkern", {})

    @property
    def repeats(self) -> bool:
        """Whether one process can sample it many times. A peak of memory, for one, it cannot."""
        is_first_call = (self.benchmark.get("repeat"), self.benchmark.get("warmup_time")) == (1, 0)
        is_timed = bool(self.harness) or (self.benchmark["type"] == "time" and not is_first_call)
        return is_timed and not self.is_memory

    @property
    def shares_process(self) -> bool:
        return bool(self.harness) and not self.benchmark.get("setup_cache_key")

    @property
    def is_control(self) -> bool:
        return bool(self.harness.get("control"))

    @property
    def backend(self) -> str | None:
        return self.params["backend"].strip("'") if self.harness else None

    @property
    def is_timed_by_gpu(self) -> bool:
        return (
            self.measure == FIGURE and self.backend == "cuda" and not self.harness["timed_by_host"]
        )

    @property
    def unit(self) -> str:
        return {FIGURE: self.benchmark["unit"], WALL: "seconds"}.get(self.measure, "bytes")

    @property
    def higher_is_better(self) -> bool:
        return self.measure == FIGURE and units.higher_is_better(self.benchmark)

    @property
    def pattern(self) -> str:
        """A regular expression for this case alone, which needs one pair of quotes in a shell."""
        escaped = re.sub(r"[][(){}+*?^$|\\]", r"\\\g<0>", self.main.name)
        return "^" + escaped.replace("'", ".") + "$"

    @property
    def label(self) -> str:
        """The name without the punctuation, for people."""
        title = self.benchmark["name"]
        if self.harness:
            title = title.rpartition(".")[0]
        measure = [] if self.measure == FIGURE else [f"[{self.measure}]"]
        return " ".join([title, *(value.strip("'") for value in self.params.values()), *measure])


def case_name(benchmark: str, values: tuple[str, ...]) -> str:
    return f"{benchmark}({', '.join(values)})" if values else benchmark


def cases_of(benchmark: dict[str, Any]) -> list[Case]:
    """Every combination, named and numbered as asv does."""
    cases = []
    for index, values in enumerate(itertools.product(*benchmark["params"])):
        params = dict(zip(benchmark["param_names"], values, strict=True))
        cases.append(Case(case_name(benchmark["name"], values), index, params, benchmark))
    return cases


def name_matcher(pattern: str, ignore_case: bool) -> Callable[[str], bool]:
    """A regular expression that may match anywhere in a name, or a whole name as it was pasted."""
    try:
        search = re.compile(pattern, re.IGNORECASE if ignore_case else 0).search
    except re.error as error:
        if re.fullmatch(r"[\w.]+\(.*\)( \[[\w ]+\])?", pattern):
            return pattern.__eq__
        raise UserError(f"{pattern!r} is not a regular expression: {error}.") from None
    return lambda name: name == pattern or search(name) is not None


@dataclasses.dataclass(frozen=True)
class Selection:
    """Which cases a command was asked to run."""

    patterns: Sequence[str] = ()
    full_grid: bool = False
    backends: Sequence[str] = ("cpu",)
    ignore_case: bool = False

    def of(self, benchmarks: Iterable[dict[str, Any]]) -> list[Case]:
        """The cases that match and can run here, with the controls of their back ends.

        A pattern picks from the default grid, or from the full one if it matches nothing there.
        """
        backends = [None, *self.backends]
        runnable, default = [], []
        for benchmark in sorted(benchmarks, key=lambda benchmark: benchmark["name"]):
            every = cases_of(benchmark)
            indices = range(len(every))
            grids = benchmark.get("accelkern") or {"full": indices, "default": indices}
            runnable += [every[i] for i in grids["full"] if every[i].backend in backends]
            default += [every[i] for i in grids["default"] if every[i].backend in backends]

        chosen: set[Case] = set()
        for pattern in self.patterns or [""]:
            search = name_matcher(pattern, self.ignore_case)
            in_default = [] if self.full_grid else [case for case in default if search(case.name)]
            chosen.update(in_default or [case for case in runnable if search(case.name)])
        used = {case.backend for case in chosen}
        return [c for c in runnable if c in chosen or (c.is_control and c.backend in used)]
