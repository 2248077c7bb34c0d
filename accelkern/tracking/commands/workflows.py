"""accelkern's own GitHub workflows, as another project needs them."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from ..builds import tools

SETUP_ACTION = Path(".github/actions/setup/action.yml")


def for_project(branches: Sequence[str], configuration: str, source: str) -> dict[Path, str]:
    """The text of each file. `configuration` is a path from the top of the repository."""
    # In a filter of branches, these characters would be wildcards.
    filters = [re.sub(r"[*?+!\[\]\\]", r"\\\g<0>", branch) for branch in branches]
    settings = {
        "branches": json.dumps(filters, ensure_ascii=False),
        "CONFIGURATION": _as_text(configuration),
        "SOURCE": _as_text(source),
        "PEERS": '""',  # they are the rivals of accelkern's own kernels
    }
    setting = re.compile(rf"^( +({'|'.join(settings)}): ).*", re.MULTILINE)

    in_wheel = tools.PACKAGE / "workflows"
    folder = in_wheel if in_wheel.exists() else tools.PACKAGE.with_name(".github")
    return {
        ".github" / file.relative_to(folder): setting.sub(
            lambda found: found[1] + settings[found[2]], file.read_text("utf-8")
        )
        for file in sorted([*folder.rglob("*.yml"), *folder.glob("actions/*/*.py")])
        if file.name != "tests.yml"
    }


def _as_text(value: str) -> str:
    """A YAML string in which GitHub finds no expression but one that gives the text back."""
    return json.dumps(value.replace("${{", "${{ '${{' }}"), ensure_ascii=False)
