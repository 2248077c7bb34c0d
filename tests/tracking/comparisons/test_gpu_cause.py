from accelkern.tracking.comparisons.gpu_cause import describe


def kernel(name, microseconds, **others):
    shape = {"launches": 1, "grid": [64, 1, 1], "block": [128, 1, 1]}
    resources = {"registers": 32, "local_bytes": 0, "shared_bytes": 0}
    return {"name": name, "seconds": microseconds / 1e6, **shape, **resources, **others}


def test_kernels_that_were_added_dropped_or_changed_are_named_costliest_first():
    base = [kernel("add", 100), kernel("same", 50), kernel("old", 5)]
    changed = kernel("add", 300, block=[32, 2, 1], local_bytes=64)
    assert describe(base, [kernel("new", 40), changed, kernel("same", 51)]) == [
        "add: 100.0 µs → 300.0 µs, block 128 → 32×2, local bytes 0 → 64",
        "new: added, 40.00 µs",
        "old: dropped, 5.000 µs",
    ]


def test_a_kernel_that_runs_twice():
    twice = [kernel("add", 100), kernel("add", 100, grid=[32, 1, 1])]
    (line,) = describe([kernel("add", 100)], twice)
    assert line == "add: 100.0 µs → 200.0 µs, launches 1 → 2, grid 64 → 32 and 64"
