import os
import shutil
import sysconfig

import pytest


def program(*names):
    """The first of these programs that is installed. Without one the test skips, except in CI."""
    path = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    found = next(filter(None, (shutil.which(name, path=path) for name in names)), None)
    if found is None:
        give_up = pytest.fail if os.environ.get("ACCELKERN_REQUIRE_TOOLS") else pytest.skip
        give_up(f"{names[0]} is not installed")
    return found
