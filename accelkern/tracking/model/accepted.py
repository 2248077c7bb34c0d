"""Slowdowns and removals that a change makes on purpose, as listed in accepted.toml."""

import tomllib
from typing import NamedTuple

from .case import name_matcher
from .errors import UserError

FILE = "accepted.toml"


class Entry(NamedTuple):
    cases: str
    reason: str

    def covers(self, case_name: str) -> bool:
        return name_matcher(self.cases, ignore_case=True)(case_name)


def parse(content: bytes | None) -> list[Entry]:
    try:
        document = tomllib.loads((content or b"").decode("utf-8-sig"))
    except ValueError as error:
        raise UserError(f"{FILE} is not TOML in UTF-8: {error}") from None
    tables = document.pop("accept", [])
    if document or not isinstance(tables, list):
        raise UserError(f"{FILE} may hold only entries that begin with [[accept]].")
    entries = []
    for number, table in enumerate(tables, 1):
        where = f"Entry {number} of {FILE}"
        is_complete = isinstance(table, dict) and table.keys() == set(Entry._fields)
        if not is_complete or not all(
            isinstance(text, str) and text.strip() for text in table.values()
        ):
            raise UserError(f"{where} needs `cases` and `reason`, both text, and nothing else.")
        try:
            name_matcher(table["cases"], ignore_case=True)
        except UserError as error:
            raise UserError(f"{where}: {error}") from None
        entries.append(Entry(**table))
    return entries
