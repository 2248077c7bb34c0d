import json
import math

import numpy as np
import pytest

from accelkern.tracking.model.case import cases_of
from accelkern.tracking.model.errors import Failed
from accelkern.tracking.model.figure import Figure
from accelkern.tracking.model.outcome import Outcome, Side
from accelkern.tracking.results import sidecar
from accelkern.tracking.results.formats import parse_meta, read_store, store_pair
from tests.tracking.dashboard.synthetic import benchmark

BASE, HEAD = "a" * 40, "b" * 40
ONE, TWO, THREE = cases_of(benchmark("a.time_it", "seconds", size=["1", "2", "3"]) | {"number": 7})


def slower(case, ratio, **fields):
    return Outcome(case, "slower", Side([1]), Side([ratio]), math.log(ratio), 0.01, 3, **fields)


@pytest.mark.parametrize(("is_parent", "stem"), [(True, "bbbbbbbb"), (False, "bbbbbbbb-aaaaaaaa")])
def test_a_newer_ratio_replaces_an_older_one_and_a_failure_does_not(tmp_path, is_parent, stem):
    cause = {"cause": ["why"], "dependencies": {"dep": (None, "2")}}
    failed = Outcome(THREE, "failed", Side(), Side(problem=Failed("no")))
    for outcomes in [slower(c, 2) for c in (ONE, TWO, THREE)], [slower(TWO, 3, **cause), failed]:
        store_pair(tmp_path / "box", BASE, HEAD, is_parent, outcomes)
    assert [file.name for file in (tmp_path / "box").iterdir()] == [f"{stem}.pair"]
    (pair,) = read_store(tmp_path).pairs
    assert dict(zip(pair.names, np.exp(pair.ratios["size"]), strict=True)) == pytest.approx(
        {ONE.name: 2, TWO.name: 3, THREE.name: 2}
    )
    assert pair.causes[TWO.name] == (["why"], {"dep": (None, "2")})


def test_a_pair_that_cannot_be_read_is_set_aside(tmp_path):
    (tmp_path / "bbbbbbbb.pair").write_text('{"format": 3}')
    store_pair(tmp_path, None, HEAD, True, [])
    assert (tmp_path / "bbbbbbbb.pair.damaged").read_text() == '{"format": 3}'
    assert json.loads((tmp_path / "bbbbbbbb.pair").read_text())["format"] == 2


def test_the_sidecar_records_how_each_figure_was_taken(tmp_path):
    sidecar.update(
        tmp_path / "a.json", {}, [Figure(ONE, [1], {"clock": "trace"}), Figure(TWO, [1])]
    )
    meta = parse_meta(sidecar.read(tmp_path / "a.json"), tmp_path)
    assert meta.clocks == {ONE.name: "trace", TWO.name: "host"}
    assert [meta.benchmarks["a.time_it"][key] for key in ("unit", "number")] == ["seconds", 7]
