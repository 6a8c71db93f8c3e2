"""What counts as a break."""

import pytest

from surface.record import Record
from surface.relaxations import extends_signature, requires_less

OLD = "f(a, b=(1, 2), *, c, d=None)"


def broken(folder, before, after, keeps=extends_signature):
    Record("example", lambda: before).write(folder)
    return Record("example", lambda: after, keeps).broken(folder)


@pytest.mark.parametrize(
    "new",
    [
        "h(a, b=(1, 2), *, c, d=None)",
        "f(a, *, c, d=None)",
        "f(a, b, *, c, d=None)",
        "f(a, b=(1, 3), *, c, d=None)",
        "f(ab, b=(1, 2), *, c, d=None)",
        "f(a, e=0, b=(1, 2), *, c, d=None)",
        "f(a, b=(1, 2), e, *, c, d=None)",
        "f(a, *, b=(1, 2), c, d=None)",
        "f(a, b=(1, 2), /, *, c, d=None)",
        "f(a, b=(1, 2), *, c)",
        "f(a, b=(1, 2), *, c, d=0)",
        "f(a, b=(1, 2), *, c, d=None, e)",
    ],
)
def test_a_change_is_a_break(tmp_path, new):
    assert broken(tmp_path, ["g", OLD], ["g", new]) == [OLD]


@pytest.mark.parametrize(
    "new",
    [
        [OLD, "h"],
        ["f(a, b=(1, 2), e=0, *, c, d=None)"],
        ["f(a, b=(1, 2), *, e=0, d=None, c)"],
        ["f(a, b=(1, 2), *, c, d=None, **others)"],
        ["f(a=0, b=(1, 2), *, c=1, d=None)"],
    ],
)
def test_an_addition_is_no_break(tmp_path, new):
    assert broken(tmp_path, ["g", OLD], ["g", *new]) == []


@pytest.mark.parametrize(("flags", "breaks"), [("--b", False), ("", False), ("--a --c", True)])
def test_a_command_may_require_less_but_never_more(tmp_path, flags, breaks):
    before, after = ["run requires (--a --b)"], [f"run requires ({flags})"]
    assert broken(tmp_path, before, after, requires_less) == before * breaks
