"""A file with a promise on each line. It can gain promises, and never loses one."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

FOLDER = Path(__file__).with_name("records")

_HEADING = "# Written by `make surface`. Changing or deleting a line breaks users' programs."


class BreakError(AssertionError):
    pass


class AdditionError(AssertionError):
    pass


def _listed(lines):
    return "".join(f"\n  {line}" for line in lines)


@dataclass(frozen=True)
class Record:
    name: str
    # Whether a new line keeps the promise of an old one, and so may replace it.
    keeps: Callable[[str, str], bool] = operator.eq

    def check(self, folder, lines):
        if added := self._additions(folder, lines):
            raise AdditionError(
                f"These are new in the public surface, and must work for ever once released:"
                f"{_listed(added)}\nMake them private, or run `make surface` and commit "
                f"{self._path(folder).name}."
            )

    def update(self, folder, lines):
        """Returns what it added. Writes nothing if there is a break."""
        added = self._additions(folder, lines)
        self._path(folder).write_text("\n".join([_HEADING, *dict.fromkeys(lines), ""]))
        return added

    def _path(self, folder):
        return folder / f"{self.name}.txt"

    def _additions(self, folder, lines):
        path = self._path(folder)
        promised = dict.fromkeys(path.read_text().splitlines() if path.exists() else [])
        present = {_HEADING, *lines}
        added = [line for line in dict.fromkeys(lines) if line not in promised]
        broken = [
            old
            for old in promised
            if old not in present and not any(self.keeps(new, old) for new in added)
        ]
        if broken:
            raise BreakError(
                f"This is a break of the public surface. {path.name} promises:{_listed(broken)}"
                + (f"\nbut there is now:{_listed(added)}" if added else "\nbut that is gone.")
                + "\nRestore the old form; a new one may stand beside it (docs/compatibility.md)."
            )
        return added
