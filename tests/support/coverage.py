"""The table in docs/coverage.md: what each platform serves, and in which slot."""

import functools
from pathlib import Path

import infini.ops

from support.dtypes import ALL

_PAGE = Path(__file__).parents[2] / "docs" / "coverage.md"


def class_of(operator):
    return getattr(infini.ops, operator.title().replace("_", ""))


@functools.cache
def served():
    """A set of (platform, operator, slot, dtype)."""
    rows = [line for line in _PAGE.read_text(encoding="utf-8").splitlines() if line.startswith("|")]
    entries = set()
    for row in rows[2:]:
        cells = (cell.replace(",", " ").split() for cell in row.replace("`", "").split("|")[1:-1])
        [platform], [slot], dtypes, operators = cells
        for dtype in ALL if dtypes == ["all"] else dtypes:
            entries.update((platform, operator, int(slot), dtype) for operator in operators)
    return entries


@functools.cache
def serving_slots(platform, operator, dtype):
    return sorted(slot for *key, slot, of in served() if (*key, of) == (platform, operator, dtype))
