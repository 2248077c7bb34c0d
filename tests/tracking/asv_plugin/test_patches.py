import hashlib
import inspect
import json
from pathlib import Path

import pytest

from accelkern.tracking.asv_plugin.patches import REPLACEMENTS

KNOWN = json.loads(Path(__file__).with_name("asv_internals.json").read_text())
ORIGINALS = {f"{owner.__name__}.{name}": vars(owner)[name] for owner, name, _ in REPLACEMENTS}


def fingerprint(original):
    source = inspect.getsource(original)
    return hashlib.sha256(source.encode()).hexdigest()[:12]


@pytest.mark.parametrize("name", ORIGINALS)
def test_asv_has_not_changed_under_a_replacement(name):
    assert fingerprint(ORIGINALS[name]) == KNOWN.get(name), (
        f"Check the replacement of {name} against asv's source, then update asv_internals.json."
    )
