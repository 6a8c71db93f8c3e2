"""Turns a function that describes a call into tests over devices, dtypes, sizes and layouts."""

import hypothesis
import pytest
from hypothesis import strategies as st

from support.case import Case
from support.coverage import serving_slots
from support.dtypes import FLOATS

_FULL_REPEATS = 5
# The cases are small already, and shrinking those of a broken kernel takes minutes.
_PHASES = [hypothesis.Phase.generate]


def skip_unless_served(operator, device, dtype):
    if not serving_slots(device, operator, dtype):
        pytest.skip(f"docs/coverage.md lists no {dtype} {operator} on {device}")


def _each(operators):
    return pytest.mark.parametrize(
        "operator", [operators] if isinstance(operators, str) else operators
    )


def conformance(operators, dtypes=FLOATS, effort=1.0):
    """A property test of `body(case)`, with `effort` times the usual number of examples.

    `operators` is a name, or several that `body` tells apart by `case.operator`.
    """
    examples = round(hypothesis.settings().max_examples * effort)

    def decorate(body):
        @_each(operators)
        @pytest.mark.parametrize("dtype", dtypes)
        @hypothesis.settings(max_examples=examples, phases=_PHASES, report_multiple_bugs=False)
        @hypothesis.given(data=st.data())
        def test(device, operator, dtype, data):
            skip_unless_served(operator, device, dtype)

            def choose(options):
                return data.draw(st.sampled_from(options))

            seed = data.draw(st.integers(0, 2**32))
            layout = choose(("dense", "any", "rows", "any"))
            body(Case(operator, device, dtype, seed, layout, choose))

        return test

    return decorate


def at_sizes(operators, sizes, dtypes=FLOATS, dense=()):
    """A test of `body(case, *size)` at sizes that reach the blocked and threaded paths.

    Each size runs in every dtype with whole rows, as models call it, and in one dtype with any
    strides. `--full` repeats that with other seeds. The sizes in `dense` have aligned, unpadded
    rows instead, which a GPU moves 16 bytes at a time.
    """
    sizes = [*sizes, *dense]

    def decorate(body):
        @_each(operators)
        @pytest.mark.parametrize("dtype", dtypes)
        @pytest.mark.parametrize("size", sizes, ids=lambda size: "x".join(map(str, size)))
        def test(device, operator, dtype, size, pytestconfig):
            skip_unless_served(operator, device, dtype)
            turn = sizes.index(size) + dtypes.index(dtype)
            for repeat in range(_FULL_REPEATS if pytestconfig.getoption("full") else 1):
                is_scrambled_too = (turn + repeat) % len(dtypes) == 0
                layouts = ("rows", "any") if is_scrambled_too else ("rows",)
                for layout in ("dense",) if size in dense else layouts:
                    body(Case(operator, device, dtype, (size, repeat, layout), layout), *size)

        return test

    return decorate
