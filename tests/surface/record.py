"""A file with a promise on each line. The surface may have more than is recorded, but not less."""

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

FOLDER = Path(__file__).with_name("records")

_HEADING = "# Written by `make surface`. A line that no longer holds needs a step in CHANGELOG.md."


@dataclass(frozen=True)
class Record:
    name: str
    # The lines of the installed package.
    describe: Callable[[], Iterable[str]]
    # Whether a present line keeps the promise of a recorded one.
    keeps: Callable[[str, str], bool] = operator.eq

    def broken(self, folder):
        present = {*self.describe()}
        promised = self._path(folder).read_text().splitlines()[1:]
        missing = [old for old in promised if old not in present]
        return [old for old in missing if not any(self.keeps(new, old) for new in present)]

    def write(self, folder):
        self._path(folder).write_text("\n".join([_HEADING, *dict.fromkeys(self.describe()), ""]))

    def _path(self, folder):
        return folder / f"{self.name}.txt"
