"""Writes docs/api.md from the docstrings of the public names: python -m scripts.api_reference"""

import inspect
import re
import textwrap
from importlib import import_module
from pathlib import Path
from typing import Any

PAGE = Path(__file__).resolve().parents[1] / "docs" / "api.md"
MODULES = "accelkern.tracking", "accelkern.benchmarks.harness", "accelkern", "accelkern.random"
OPENING = """# API reference

Made from the docstrings by `python -m scripts.api_reference`. The examples assume
`import numpy as np, accelkern as ak`.
"""


def signature(thing: Any) -> str:
    """Without annotations, which the docstring gives in words."""
    if inspect.isclass(thing):
        return ""
    parameters = (
        each.replace(annotation=each.empty)
        for name, each in inspect.signature(thing).parameters.items()
        if name != "self"
    )
    return str(inspect.Signature(list(parameters)))


def as_markdown(docstring: str) -> str:
    """From NumPy's style: each section's entries become a list, and examples a block of code."""
    summary, *sections = re.split(r"\n([A-Z][\w ]+)\n-{3,}\n", docstring.replace("``", "`"))
    parts = [summary.strip()]
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if title == "Examples":
            parts.append(f"```pycon\n{body.strip()}\n```")
        elif title == "Notes":
            parts.append(body.strip())
        else:
            entries = []
            for heading, text in re.findall(r"^(\S.*)((?:\n +.*)*)", body, re.MULTILINE):
                name, _, kind = heading.partition(" : ")
                entry = (
                    f"- `{name}`" + (f" ({kind})" if kind else "") + (f": {text}" if text else "")
                )
                entries.append(textwrap.fill(" ".join(entry.split()), 100, subsequent_indent="  "))
            parts.append(f"**{title}**\n\n" + "\n".join(entries))
    return "\n\n".join(parts)


def entry(name: str, thing: Any) -> list[str]:
    if not (docstring := inspect.getdoc(thing)):
        raise ValueError(f"{name} has no docstring")
    parts = [f"### `{name}{signature(thing)}`", as_markdown(docstring)]
    if name == "Device":  # the one class whose methods users call
        methods = (each for each in vars(thing).values() if inspect.isfunction(each))
        for method in (each for each in methods if "\n---" in (inspect.getdoc(each) or "")):
            parts += entry(f"Device.{method.__name__}", method)
    return parts


def page() -> str:
    parts = [OPENING.strip()]
    for module in map(import_module, MODULES):
        parts.append(f"## `{module.__name__}`")
        things = {name: getattr(module, name) for name in module.__all__}
        for name in sorted(filter(lambda name: callable(things[name]), things), key=str.swapcase):
            parts += entry(name, things[name])
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
