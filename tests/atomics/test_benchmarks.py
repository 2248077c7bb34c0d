import pytest

import accelkern.atomics
from benchmarks import atomics
from benchmarks.harness import WrongResult, cases
from tests.arrays import get


@pytest.mark.parametrize("pattern", ["seq", "stride"])
@pytest.mark.parametrize("kind", [atomics.Add, atomics.CompareAndSwap])
def test_cases_pass_their_checks_and_twins_share_a_count(backend, kind, pattern):
    for slots in atomics.SLOTS:
        counts = set()
        for access in "plain", "atomic":
            case = kind()
            case.setup(backend, "float32", pattern, slots, access)
            assert case.job.nbytes == 4 * case.job.updates
            counts.add(case.job.updates)
        assert counts == {kind.updates(backend, slots)}


def test_update_counts():
    assert {atomics.Add.updates(each, 1) for each in ("cpu", "cuda")} == {2**25}
    swaps = [atomics.CompareAndSwap.updates("cuda", slots) for slots in atomics.SLOTS]
    assert swaps == [2**10, 2**13, 2**16, 2**19, 2**22, 2**25, 2**25, 2**25]


def test_the_timed_call_makes_the_updates_that_it_reports(backend):
    case = atomics.CompareAndSwap()
    case.setup(backend, "int64", "seq", 8, "atomic")
    slots = case.device.output(8, "int64")
    slots.fill(0)
    case.loop(1)
    assert get(slots).sum() == sum(range(case.job.updates + 1))


@pytest.mark.parametrize(("access", "kept"), [("atomic", -1), ("plain", 100)])
def test_missing_updates_fail_a_case(backend, monkeypatch, access, kept):
    probe = accelkern.atomics.probe
    monkeypatch.setattr(
        accelkern.atomics,
        "probe",
        lambda slots, updates, *others: probe(slots, len(range(updates)[:kept]), *others),
    )
    with pytest.raises(WrongResult):
        atomics.Add().setup(backend, "int32", "seq", 512, access)


def test_cases_share_their_memory_and_their_expected_totals(backend, monkeypatch):
    cases._device.cache_clear()
    made = []

    def record(owner, name):
        function = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given: made.append(name) or function(*given))

    record(cases._device(backend), "_allocate")
    record(atomics, "exact_totals")
    for dtype in "int64", "uint32", "float64":
        for access in "plain", "atomic":
            atomics.Add().setup(backend, dtype, "seq", 512, access)
    assert made == ["_allocate", "exact_totals"]
