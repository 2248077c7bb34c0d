"""A suite that has never heard of accelkern, with every kind of benchmark that asv has."""

import json
import math
import shutil

import pytest

SUITE = """
    import os, time
    import toy

    class Clocked:
        # A clock that only the benchmark moves, so that both runs must agree exactly.
        now = 0.0
        number, repeat, warmup_time = 2, 3, 0
        params = [1, 3]
        def timer(self):
            return Clocked.now
        def time_steps(self, steps):
            Clocked.now += steps

    def timeraw_sleep():
        return "time.sleep(0.2)", "import time, toy"
    timeraw_sleep.repeat, timeraw_sleep.rounds, timeraw_sleep.warmup_time = 1, 1, 0

    def mem_list():
        return [0] * 1000

    def peakmem_bytes():
        return b"x" * (300 << 20)

    class Cached:
        params = ["kept", "skipped"]
        def setup_cache(self):
            open("note", "w").write("7")
            return toy.alpha()
        def setup(self, cache, kind):
            if kind == "skipped":
                raise NotImplementedError
        def track_sum(self, cache, kind):
            return cache + int(open("note").read())
        def teardown(self, cache, kind):
            open(os.environ["TORN_DOWN"], "a").write(kind + " ")

    def track_hang():
        time.sleep(600)
    track_hang.timeout = 3

    def track_fail():
        raise ValueError

    def track_score():
        return toy.alpha()
    track_score.higher_is_better = True
"""


def test_results_agree_with_and_without_the_plugin(toy):
    shutil.rmtree(toy.folder / "benchmarks")
    toy.write("benchmarks/__init__.py", "")
    toy.write("benchmarks/stock.py", SUITE)
    head = toy.commit_speeds(alpha=50)
    home, log = toy.folder.parent, toy.folder.parent / "torn down"
    toy.variables.update(TORN_DOWN=str(log))

    def results(machine):
        (file,) = toy.folder.glob(f".asv/results/{machine}/{head[:8]}-*.json")
        return {name: row[0] for name, row in json.loads(file.read_text())["results"].items()}

    # Stock asv would download into an environment of its own, so it gets this one.
    toy.configure(plugins=[])
    toy.asv("machine", "--machine", "old", "--os", "any", HOME=str(home))
    toy.write("../site/sitecustomize.py", f"import sys; sys.path.append({str(toy.folder)!r})")
    stock_run = "run", "--python=same", "--set-commit-hash", head, "--machine", "old"
    toy.asv(*stock_run, status=2, HOME=str(home), PYTHONPATH=str(home / "site"))
    torn_down = log.read_text()
    log.unlink()
    toy.configure(plugins=[".accelkern.tracking"])
    toy.asv("run", "--machine", "new", status=2)

    stock, ours = results("old"), results("new")
    assert ours["stock.Clocked.time_steps"] == [1, 3] and ours["stock.track_hang"] is None
    assert ours["stock.Cached.track_sum"][0] == 57 and math.isnan(ours["stock.Cached.track_sum"][1])
    assert log.read_text() == torn_down == "kept skipped "
    peak, raw = "stock.peakmem_bytes", "stock.timeraw_sleep"
    assert ours.pop(peak) == pytest.approx(stock.pop(peak), rel=0.05)
    assert min(ours.pop(raw) + stock.pop(raw)) >= 0.2
    assert json.dumps(ours, sort_keys=True) == json.dumps(stock, sort_keys=True)

    toy.asv("continuous", "HEAD", "--bench", "score|sum|steps|mem_list", status=1)
    assert toy.verdicts() == {
        "stock.track_score": "slower",
        "stock.Cached.track_sum('kept')": "faster",
        "stock.Cached.track_sum('skipped')": "skipped",
    }
    toy.asv("publish")
    assert (toy.folder / ".asv/html/data/old.csv").exists()
