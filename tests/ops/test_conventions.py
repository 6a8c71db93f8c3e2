"""Every operator gives the same result through its plan, and from several threads at once."""

import re
from concurrent.futures import ThreadPoolExecutor

import infini.ops
import numpy as np
import pytest
from support.coverage import class_of
from support.plain_calls import PLAIN_CALLS, plain_call
from support.tensors import Upload


def by_position(operator, arguments):
    """For the first signature in the docstring that has all of them."""
    for listing in re.findall(rf"^{operator}\((.*)\)", getattr(infini.ops, operator).__doc__, re.M):
        names = re.findall(r"(?:^|, )(\w+)", listing.partition(", *")[0])
        if set(names) >= set(arguments):
            given = max(map(names.index, arguments)) + 1
            return [arguments.get(name) for name in names[:given]]
    pytest.fail(f"{operator} has no signature with {list(arguments)}")


@pytest.mark.parametrize("operator", PLAIN_CALLS)
def test_a_plan_writes_nothing_until_it_runs_on_other_tensors(device, operator):
    case, arguments = plain_call(operator, device)
    first, second = Upload(arguments, device), Upload(arguments, device)
    plan = class_of(operator)(*by_position(operator, first.arguments))
    class_of(operator).clear_cache()
    assert plan(*by_position(operator, second.arguments)) is None
    first.assert_untouched()
    np.testing.assert_equal(second.outputs(), case.run(arguments))


def test_calls_from_several_threads_at_once(device):
    """At a size where they give up the GIL, and compete for the pool and for scratch memory."""
    calls = [plain_call(operator, device, size=(131, 128)) for operator in PLAIN_CALLS]
    expected = [case.run(arguments) for case, arguments in calls]

    def repeat(turn):
        case, arguments = calls[turn // 3]
        with np.errstate(all="ignore"):
            return case.run(arguments)

    with ThreadPoolExecutor(4) as threads:
        for turn, outputs in enumerate(threads.map(repeat, range(3 * len(calls)))):
            for name, actual in outputs.items():
                # The split of a sum may follow the number of threads that are free.
                np.testing.assert_allclose(actual, expected[turn // 3][name], 1e-4, 1e-4)
