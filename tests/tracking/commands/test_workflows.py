import subprocess

import pytest

from tests.projects import ROOT
from tests.tools import program

WORKFLOWS = sorted(map(str, ROOT.glob(".github/workflows/*.yml")))


@pytest.mark.parametrize("linter", [["actionlint", *WORKFLOWS], ["zizmor", "--offline", ".github"]])
def test_the_workflows_pass_their_linters(linter):
    command = [program(linter[0]), *linter[1:]]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert WORKFLOWS and done.returncode == 0, done.stdout + done.stderr


def test_all_shards_of_a_backfill_check_out_the_commit_that_started_it():
    assert " ref:" not in (ROOT / ".github/workflows/backfill.yml").read_text()
