"""Reads what a benchmark class declares, and refuses a mistake before anything is measured."""

import inspect
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from . import grid
from .libraries import LIBRARIES

BACKENDS = ("cpu", "cuda")
_BENCHMARK_NAME = re.compile(r"(\w+\.)+((time|timeraw|track|mem|peakmem)_|Time|Track|Mem|Peak)\w+")


def axes_of(cls: Any) -> dict[str, list]:
    """All of the class's axes, `backend` first."""
    _refuse(cls, "backends", _backend_mistakes(cls.backends))
    _refuse(cls, "axes", _axis_mistakes(cls.axes))
    return {axis: list(values) for axis, values in {"backend": cls.backends, **cls.axes}.items()}


def describe(cls: Any) -> dict[str, Any]:
    """What the tracker knows of a class, as JSON. Cases are given by asv's numbers for them."""
    axes = axes_of(cls)
    _refuse(cls, "default", _default_mistakes(cls, axes))
    _refuse(cls, "formerly", _formerly_mistakes(cls.formerly, axes))
    _refuse(cls, "study", _study_mistakes(cls.study, axes))
    if cls.arrays not in list(LIBRARIES):
        _refuse(cls, "arrays", [f"it must be one of {list(LIBRARIES)}"])

    cases = list(grid.combinations(axes))
    full = [index for index, case in enumerate(cases) if cls.exists(**case)]
    default = [i for i in full if any(grid.matches(cases[i], each) for each in cls.default)]
    if not full:
        _refuse(cls, "axes", ["`exists` leaves the grid empty"])
    if cls.default and not default:
        _refuse(cls, "default", ["no case matches, so the default grid is empty"])

    formerly = None
    if cls.formerly:
        name, values = cls.formerly
        formerly = {"name": name, "params": {axis: repr(value) for axis, value in values.items()}}
    return {
        "full": full,
        "default": default,
        "arrays": cls.arrays,
        "control": cls.control,
        "timed_by_host": cls._timed_by_host,
        "study": cls.study.describe() if cls.study else None,
        "formerly": formerly,
    }


def _refuse(cls: Any, attribute: str, mistakes: Iterable[str]) -> None:
    for mistake in mistakes:
        declared = getattr(cls, attribute)
        raise ValueError(f"{cls.__name__} declares {attribute} = {declared!r}, but {mistake}")


def _is_list(values: Any) -> bool:
    """A set is none, since its order, which numbers the cases, differs between processes."""
    return isinstance(values, Collection) and not isinstance(values, str | set | frozenset)


def _backend_mistakes(backends: Any) -> Iterator[str]:
    if not _is_list(backends) or not backends:
        yield 'it must be a tuple of one or more names, such as ("cpu",)'
        return
    for backend in backends:
        if backend not in BACKENDS:
            yield f"there is no back end {backend!r}, only {list(BACKENDS)}"


def _axis_mistakes(axes: Any) -> Iterator[str]:
    if not isinstance(axes, Mapping):
        yield "it must be a dict from each axis's name to its values"
        return
    for axis, values in axes.items():
        if axis == "backend":
            yield "the axis 'backend' is set through `backends`"
        elif not _is_list(values):
            yield f"the values of {axis!r} must be a list"
        elif len(values) == 0:
            yield f"the axis {axis!r} has no values, so the grid is empty"


def _default_mistakes(cls: Any, axes: grid.Axes) -> Iterator[str]:
    if not _is_list(cls.default) or not all(isinstance(each, Mapping) for each in cls.default):
        yield "it must be a list of dicts"
        return
    # A subclass may narrow an axis and still inherit a default that names the other values.
    known = {**{axis: list(values) for axis, values in axes.items()}, "backend": list(BACKENDS)}
    if "default" not in vars(cls):
        for base in inspect.getmro(cls):
            for axis, values in vars(base).get("axes", {}).items():
                known.get(axis, []).extend(values)
    for entry in cls.default:
        for axis, wanted in entry.items():
            if axis not in axes:
                yield grid.no_such_axis(axis, axes)
                continue
            for value in grid.as_list(wanted):
                if value not in known[axis]:
                    yield grid.no_such_value(axis, value, axes)


def _formerly_mistakes(formerly: Any, axes: grid.Axes) -> Iterator[str]:
    match formerly:
        case None:
            pass
        case (str(name), Mapping() as values):
            if not _BENCHMARK_NAME.fullmatch(name):
                yield f"{name!r} is no benchmark's full name, such as 'module.Old.track_bandwidth'"
            for axis, value in values.items():
                if axis not in axes:
                    yield grid.no_such_axis(axis, axes)
                elif repr(value) not in map(repr, axes[axis]):  # results are stored by the repr
                    yield grid.no_such_value(axis, value, axes)
        case _:
            yield "it must be a pair: the former name, and a dict with a value for each new axis"


def _study_mistakes(study: Any, axes: grid.Axes) -> Iterator[str]:
    if isinstance(study, grid.Study | grid.Matrix):
        yield from study._mistakes(axes)
    elif study is not None:
        yield "it must be a Study or a Matrix"
