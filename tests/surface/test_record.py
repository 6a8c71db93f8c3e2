"""What counts as a break, and that recording cannot hide one."""

import pytest

from surface.record import AdditionError, BreakError, Record
from surface.relaxations import extends_signature, requires_less

RECORD = Record("example", extends_signature)
OLD = "f(a, b=(1, 2), *, c, d=None)"


@pytest.fixture
def folder(tmp_path):
    RECORD.update(tmp_path, ["g", OLD])
    return tmp_path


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
def test_a_change_is_a_break_that_cannot_be_recorded(folder, new):
    before = (folder / "example.txt").read_text()
    for attempt in (RECORD.check, RECORD.update):
        with pytest.raises(BreakError, match="This is a break") as error:
            attempt(folder, ["g", new])
        assert OLD in str(error.value)
    assert (folder / "example.txt").read_text() == before


@pytest.mark.parametrize(
    "new",
    [
        [OLD, "h"],
        ["f(a, b=(1, 2), e=0, *, c, d=None)"],
        ["f(a, b=(1, 2), *, e=0, d=None, c)"],
        ["f(a=0, b=(1, 2), *, c=1, d=None)"],
    ],
)
def test_an_addition_fails_until_it_is_recorded_and_is_then_promised(folder, new):
    with pytest.raises(AdditionError, match="run `make surface`"):
        RECORD.check(folder, ["g", *new])
    assert RECORD.update(folder, ["g", *new]) == new[-1:]
    RECORD.check(folder, ["g", *new])
    with pytest.raises(BreakError):
        RECORD.check(folder, ["g", OLD])


def test_other_records_allow_no_extension(folder):
    with pytest.raises(BreakError):
        Record("example").check(folder, ["g", "f(a, b=(1, 2), e=0, *, c, d=None)"])


def test_a_command_may_require_less_but_never_more(tmp_path):
    record = Record("commands", requires_less)
    record.update(tmp_path, ["run requires (--a --b)", "stop requires ()"])
    record.update(tmp_path, ["run requires (--b)", "stop requires ()"])
    for run in (["run requires (--a --b)"], ["run requires (--c)"], ["walk requires ()"], []):
        with pytest.raises(BreakError):
            record.update(tmp_path, [*run, "stop requires ()"])
