"""A mistake in what a class declares is refused when the class is defined."""

import pytest

from benchmarks.harness import Bandwidth, Count, Matrix, Study

AXES = {"dtype": ["f4", "f8"], "size": [Count(1024), 7]}


def define(base=Bandwidth, **attributes):
    return type("Thing", (base,), {"axes": AXES, "prepare": lambda self: None, **attributes})


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"default": [{"dtpye": "f4"}]}, "no axis 'dtpye'"),
        ({"default": [{"dtype": "f4"}, {"dtype": ["f8", "f5"]}]}, "no value 'f5'"),
        ({"default": [{"backend": "gpu"}]}, "no value 'gpu'"),
        ({"default": {"dtype": "f4"}}, "a list of dicts"),
        ({"default": [{"size": 7}], "exists": lambda size, **_: size > 7}, "default grid is empty"),
        ({"backends": ("cpu", "gpu")}, "no back end 'gpu'"),
        ({"backends": "cpu"}, "must be a tuple"),
        ({"backends": ()}, "one or more"),
        ({"axes": {"size": []}}, "'size' has no values"),
        ({"axes": {"dtype": "f4"}}, "'dtype' must be a list"),
        ({"axes": {"dtype": {"f4", "f8"}}}, "'dtype' must be a list"),
        ({"exists": lambda **case: False}, "leaves the grid empty"),
        ({"formerly": "old.Name.track_bandwidth"}, "must be a pair"),
        ({"formerly": ("old.Name", {})}, "no benchmark's full name"),
        ({"formerly": ("old.Name.track_bandwidth", {"sise": 7})}, "no axis 'sise'"),
        ({"formerly": ("old.Name.track_bandwidth", {"size": 8})}, "no value 8"),
        ({"study": Study("dtype", "f4", highlight="1.5")}, "highlight must be a positive number"),
        ({"study": Study("dtype", "f2")}, "no value 'f2'"),
        ({"study": Study(["dtype"], "f4")}, r"no axis \['dtype'\]"),
        ({"study": Matrix("size", "size")}, "different axes"),
        ({"study": "dtype"}, "a Study or a Matrix"),
    ],
)
def test_a_mistake_is_named(attributes, message):
    with pytest.raises(ValueError, match=f"Thing declares .*{message}"):
        define(**attributes)


def test_the_description_of_a_right_class():
    described = define(
        backends=("cpu",),
        default=[{"size": 1024}],
        formerly=("old.Name.track_bandwidth", {"size": Count(1024)}),
    ).track_bandwidth.accelkern
    assert (described["full"], described["default"]) == ([0, 1, 2, 3], [0, 2])
    assert described["formerly"]["params"] == {"size": "1Ki"}


def test_a_subclass_may_narrow_an_axis_under_an_inherited_default():
    wide = define(backends=("cpu",), default=[{"dtype": "f4"}, {"dtype": "f8", "size": 7}])
    narrow = define(wide, axes={**AXES, "dtype": ["f8"]})
    assert narrow.track_bandwidth.accelkern["default"] == [1]
