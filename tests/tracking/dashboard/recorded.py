"""Real results of some stream benchmarks, from a noisy 2-core CPU and two GPUs.

Commit SLOW makes 15 CPU cases twice as slow, and no other commit changes the CPU's speed. On the
H200, the figures after commit 2 were taken by another command, and seem slower for that alone.
"""

import tarfile
from pathlib import Path

from tests.tracking.dashboard.synthetic import Project

SLOW = 25
CPU = "AMD-EPYC-25.1-2c"


def recorded(folder):
    """In a new repository whose commits have the same subjects."""
    with tarfile.open(Path(__file__).with_name("recorded.tar.xz")) as archive:
        files = {each.name: archive.extractfile(each).read().decode() for each in archive}
    commits = [line.split(" ", 1) for line in files.pop("commits.txt").splitlines()]
    project = Project(folder, len(commits), dict(enumerate(subject for _, subject in commits)))
    for name, text in files.items():
        for (old, _), new in zip(commits, project.hashes, strict=True):
            text = text.replace(old, new)
        (project.results / name).parent.mkdir(exist_ok=True)
        (project.results / name).write_text(text)
    return project
