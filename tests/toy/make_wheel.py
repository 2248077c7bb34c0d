"""The toy's build. setuptools would take most of the tests' time."""

import sys
import tomllib
import zipfile
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
requires = "".join(f"Requires-Dist: {each}\n" for each in project.get("dependencies", []))
with zipfile.ZipFile(Path(sys.argv[1], "toy-1-py3-none-any.whl"), "w") as wheel:
    for file in Path("toy").glob("*.py"):
        wheel.write(file)
    metadata = f"Metadata-Version: 2.1\nName: toy\nVersion: 1\n{requires}"
    wheel.writestr("toy-1.dist-info/METADATA", metadata)
    wheel.writestr("toy-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
    wheel.writestr("toy-1.dist-info/RECORD", "")
