"""What asv.conf.json says about the dashboard."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple


class Settings(NamedTuple):
    project: str
    results: Path
    target: Path
    branches: Sequence[str]
    commit_url: str
    site_url: str
    # asv's `regressions_thresholds` and `regressions_first_commits`.
    thresholds: Mapping[str, float | None]
    first_commits: Mapping[str, str | None]
