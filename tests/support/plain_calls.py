"""One small valid call of each operator, for the tests that treat all operators alike."""

from infini._cli.selftest_calls import CALLS, PAGED_CALLS

from support.case import Case
from support.conformance import skip_unless_served

PLAIN_CALLS = {
    operator: lambda case, call=call: call(case, 3, 8) for operator, call in CALLS.items()
}
_INTEGER_OPERATORS = {"cutlass_scaled_mm": "int8", "moe_align_block_size": "int32"}


def plain_call(operator, device, dtype=None, size=(3, 8), slot=None):
    """A case, and the arguments of its call: in f32, unless the operator takes only integers."""
    dtype = dtype or _INTEGER_OPERATORS.get(operator, "float32")
    skip_unless_served(operator, device, dtype)
    case = Case(operator, device, dtype, slot=slot)
    return case, CALLS[operator](case, *size)


def model_calls(operator, device):
    """Plain calls in 16 bits, with rows that are whole vectors. The last is as a decoder's."""
    case, arguments = plain_call(
        operator, device, _INTEGER_OPERATORS.get(operator, "float16"), (3, 32)
    )
    paged = [(case, PAGED_CALLS[operator](case, 3, 32))] if operator in PAGED_CALLS else []
    return [(case, arguments), *paged]
