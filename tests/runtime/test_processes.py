"""Threads, forks, caches and other CPUs, each in an interpreter of its own."""

import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import accelkern

PRELUDE = """
import numpy as np, accelkern as ak
x = np.arange(1_000_003.0)
def check():
    assert np.array_equal(ak.triad(x, x, 2), 3 * x)
"""


def python(code, cwd=None, **environment):
    """Runs where the package's parent folder is the first place that imports look."""
    done = subprocess.run(
        [sys.executable, "-c", PRELUDE + textwrap.dedent(code)],
        cwd=cwd or Path(accelkern.__file__).parents[1],
        env={**os.environ, **{name: str(value) for name, value in environment.items()}},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_importing_loads_no_compiler_and_no_tracker():
    assert python("import sys; print({'numba', 'cupy', 'asv'} & set(sys.modules))") == "set()"


def test_eight_threads_at_once_from_the_first_call(xp):
    python(f"""
        import threading, {xp.__name__} as xp
        from concurrent.futures import ThreadPoolExecutor
        together = threading.Barrier(8)
        def work(s):
            mine = xp.asarray(x)
            together.wait()
            for size in [10, 100_000, x.size] * 10:
                assert (ak.triad(mine[:size], mine[:size], s) == (s + 1) * mine[:size]).all()
        list(ThreadPoolExecutor(8).map(work, range(8)))
    """)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_gets_threads_of_its_own():
    python("""
        import multiprocessing, threading
        from accelkern.runtime.threads import thread_count
        def child():
            check()
            assert threading.active_count() == thread_count()
        check()
        stop = threading.Event()
        busy = threading.Thread(target=lambda: [check() for _ in iter(stop.is_set, True)])
        busy.start()
        children = [multiprocessing.get_context("fork").Process(target=child) for _ in range(5)]
        for each in children:
            each.start(), each.join()
        stop.set()
        assert [each.exitcode for each in children] == [0] * 5
    """)


def test_workers_sleep_when_idle_and_wake_for_work():
    python(
        """
        import time
        for pause in [0, 5e-5, 1e-4, 2e-4, 1e-3] * 40:
            assert ak.dot(x[:200_000], np.ones(200_000)) == 199_999 * 100_000
            time.sleep(pause)
        used = time.process_time()
        time.sleep(0.5)
        assert time.process_time() - used < 0.25
    """,
        OPENBLAS_NUM_THREADS=1,
    )


def test_a_sum_does_not_depend_on_the_thread_count():
    code = "print(ak.dot(np.sin(x), np.cos(x)).hex())"
    assert python(code, NUMBA_NUM_THREADS=1) == python(code)


# A probe has one entry and one task like any kernel, but takes a fraction of the time to compile.
ADD_ONE = """
    from accelkern.layouts import vector_probe
    def add_one(xp):
        pair = xp.zeros((1, 2))
        vector_probe(pair, pair, "stream", "packed", 2)()
        return pair[0, 0]
"""
COUNT_COMPILATIONS = f"""{ADD_ONE}
    from numba.core import event
    with event.install_recorder("numba:run_pass") as passes:
        print(add_one(np), bool(passes.buffer))
"""


def test_the_cache_follows_the_sources_wherever_they_are(tmp_path):
    def run(folder):
        return python(COUNT_COMPILATIONS, tmp_path / folder, ACCELKERN_CACHE_DIR=tmp_path / "cache")

    for folder in "first", "second":
        shutil.copytree(Path(accelkern.__file__).parent, tmp_path / folder / "accelkern")
    assert run("first") == "1.0 True"
    assert run("second") == "1.0 False"

    helper = tmp_path / "second/accelkern/runtime/vectors.py"
    helper.write_text(helper.read_text().replace('f"f{operation}"', '"fsub"'))
    assert run("second") == "-1.0 True"

    for file in (tmp_path / "cache").iterdir():
        file.write_bytes(file.read_bytes()[:-100])
    assert run("first") == "1.0 True"


def test_works_where_no_cache_can_be_written(xp, tmp_path):
    (tmp_path / "file").touch()
    code = f"""{ADD_ONE}
    import os, shutil, {xp.__name__} as xp
    xp.zeros(1)
    shutil.rmtree(os.environ["CUPY_CACHE_DIR"], ignore_errors=True)
    open(os.environ["CUPY_CACHE_DIR"], "w").close()
    print(add_one(xp))
    """
    assert (
        python(code, ACCELKERN_CACHE_DIR=tmp_path / "file/cache", CUPY_CACHE_DIR=tmp_path / "cupy")
        == "1.0"
    )


def test_a_cpu_with_no_vector_extensions():
    python(
        """
        every = np.arange(1 << 16, dtype="u2").view("f2")
        for s in map(np.float16, (0.3, 1e-3, -700)):
            with np.errstate(all="ignore"):
                expected = every[::-1] + s * every
            got = ak.triad(every[::-1].copy(), every, s)
            same = got.view("u2") == expected.view("u2")
            assert (same | np.isnan(got) & np.isnan(expected)).all()
    """,
        NUMBA_CPU_NAME="generic",
    )


@pytest.mark.parametrize("goes_on", [False, True])
def test_an_interrupt_while_the_workers_start(goes_on):
    python(
        f"""
        import pytest, threading, time
        from accelkern.runtime import host
        host.usable_cores = lambda: 4
        start = threading.Thread.start
        def interrupted(thread):
            start(thread)
            if thread.name == "accelkern-2":
                time.sleep(0.2)
                raise KeyboardInterrupt
        threading.Thread.start = interrupted
        pytest.raises(KeyboardInterrupt, check)
        threading.Thread.start = start
        if {goes_on}:
            check()
            deadline = time.monotonic() + 10
            while threading.active_count() != 4:
                assert time.monotonic() < deadline
                time.sleep(0.01)
    """,
        NUMBA_NUM_THREADS=4,
    )


def test_no_more_threads_start_than_the_pool_has_slots():
    python(
        """
        import numba, os, threading
        from accelkern.runtime import host, threads
        host.usable_cores = lambda: 64
        os.environ["NUMBA_NUM_THREADS"] = "64"
        numba.njit(lambda: 0)()
        check()
        assert threading.active_count() == 2
    """,
        NUMBA_NUM_THREADS=2,
    )
