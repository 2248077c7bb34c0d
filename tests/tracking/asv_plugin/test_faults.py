import contextlib
import errno
import os
import signal
import sys
import time

import psutil
import pytest

from accelkern.tracking.model.errors import UserError
from accelkern.tracking.results import files
from tests.projects import Project

# Starts a child of its own, says that it has been reached, and hangs until it is released.
HANG = """hang()
def hang():
    if marker := os.environ.get("HANG"):
        import subprocess, sys
        subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
        open(marker, "w").close()
        while not os.path.exists(marker + ".released"):
            time.sleep(0.05)
    return 100"""


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_gone(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux ends a hung orphan")
@pytest.mark.parametrize("how", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_an_interruption_loses_nothing_and_leaves_no_worker(toy, how):
    hanging = toy.commit_speeds(beta=HANG)
    newest = toy.commit_speeds()
    marker = toy.folder.parent / "hanging"
    toy.write("benchmarks/single.py", "import toy\ndef track_beta(): return toy.beta()\n")
    toy.asv("run")
    before = toy.stored(newest)["results"]

    for command in (
        ["asv", "run", f"{hanging}^!", "-b", "single"],
        ["accelkern", "history", f"{toy.first}..HEAD"],
    ):
        marker.unlink(missing_ok=True)
        asv = toy.start(*command, HANG=str(marker))
        wait_until(marker.exists)
        workers = psutil.Process(asv.pid).children(recursive=True)
        assert any("sleep(600)" in " ".join(each.cmdline()) for each in workers)
        if command[0] == "accelkern":
            wait_until(lambda: psutil.STATUS_STOPPED in [each.status() for each in workers])  # noqa: B023
        asv.send_signal(signal.Signals[how])
        asv.communicate()
        for worker in workers:
            wait_until(lambda: is_gone(worker))  # noqa: B023

    output = toy.asv("run", "--skip-existing", f"{toy.first}..HEAD")
    assert f"commit {hanging[:8]}" in output and f"commit {newest[:8]}" not in output
    assert str(toy.stored(newest)["results"]) == str(before) and toy.stored(hanging)["results"]


def test_a_second_run_waits_and_says_so(toy):
    toy.commit_speeds(beta=HANG)
    marker = toy.folder.parent / "hanging"
    first = toy.start("asv", "run", HANG=str(marker))
    wait_until(marker.exists)
    second = toy.start("accelkern", "bench", "alpha")

    assert "Waiting for another benchmark run" in second.stdout.readline()
    assert second.poll() is None
    marker.with_suffix(".released").touch()
    first.communicate()
    assert "100.0 GB/s" in second.communicate()[0]
    assert first.returncode == second.returncode == 0


def test_a_full_disk_leaves_the_old_file_whole(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    files.write_atomically(tmp_path / "result.json", "old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(UserError, match="No space left"):
        files.write_atomically(tmp_path / "result.json", "new")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on file size")
def test_asv_survives_a_write_that_stops_halfway(toy):
    toy.asv("run")
    before = str(toy.stored(toy.first))
    toy.write(
        "cramped.py",
        """
        import resource, asv.main, asv.results
        def save(results, folder, original=asv.results.Results.save):
            resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
            original(results, folder)
        asv.results.Results.save = save
        asv.main.main()
    """,
    )
    assert "Earlier results are intact" in toy.run("cramped", "run", status=1)
    assert str(toy.stored(toy.first)) == before


def test_a_shallow_clone_and_a_missing_branch_get_their_fix(toy):
    toy.commit(), toy.git("checkout", "-b", "feature"), toy.commit()
    clone = Project(toy.folder.with_name("shallow"))
    clone.git("clone", "--depth=1", "--no-single-branch", toy.folder.as_uri(), ".")

    assert "git fetch --unshallow" in clone.asv("run", "HEAD~2..HEAD", status=1)
    assert "git fetch --unshallow" in clone.asv("continuous", "HEAD", status=2)
    assert "git fetch --unshallow" in clone.asv("continuous", "origin/main", "HEAD", status=2)
    assert "git branch main origin/main" in clone.asv("run", "main..HEAD", status=1)
    assert "Benchmarking" in clone.asv("run")
    output = clone.run("accelkern", "history", status=2)
    assert "git fetch --unshallow" in output and "local branch" not in output
