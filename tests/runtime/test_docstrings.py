"""Every public function explains itself, with an example that runs."""

import doctest
import inspect
import re

import numpy as np
import pytest

import accelkern as ak
from accelkern import atomics, layouts

PUBLIC = {
    f"{module.__name__}.{name}": (module, name)
    for module in (ak, ak.random, atomics, layouts)
    for name in module.__all__
    if not inspect.ismodule(getattr(module, name))
}


@pytest.mark.parametrize("full_name", PUBLIC)
def test_the_docstring_is_complete_and_its_example_runs(full_name):
    function = getattr(*PUBLIC[full_name])
    text, signature = inspect.getdoc(function), inspect.signature(function)
    _, *parts = re.split(r"\n\n(\w+)\n-+\n", text)
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    assert list(sections) == ["Parameters", "Returns", "Raises", "Examples"]
    described = ", ".join(re.findall(r"^(\S.*) : ", sections["Parameters"], re.MULTILINE))
    assert set(described.split(", ")) == set(signature.parameters)

    test = doctest.DocTestParser().get_doctest(text, {"np": np, "ak": ak}, full_name, None, 0)
    outcome = doctest.DocTestRunner().run(test)
    assert outcome.attempted and not outcome.failed

    after_a_call = getattr(*PUBLIC[full_name])
    assert (inspect.getdoc(after_a_call), inspect.signature(after_a_call)) == (text, signature)
