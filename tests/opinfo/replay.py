"""One call through `infini.ops`, beside the same call through PyTorch."""

import math

import torch
from infini import ops
from torch.utils._pytree import tree_leaves

from .forms import forms_of, functional_twin, spelled
from .recording import copied, tensors_in

GUARD = 16


class RejectedError(Exception):
    """PyTorch itself refuses the call, or gives no tensor for one of the outputs."""


class Guarded:
    """An output amid guard elements, all holding what `torch.empty` gives when deterministic."""

    def __init__(self, shape, dtype, step=1):
        self.buffer = torch.empty(step * math.prod(shape) + 2 * GUARD, dtype=dtype)
        self.inside = slice(GUARD, -GUARD, step)
        self.tensor = self.buffer[self.inside].view(shape)
        self.before = self.buffer.clone()

    def unchanged(self):
        return self.buffer.view(torch.uint8).equal(self.before.view(torch.uint8))

    def guards_hold(self):
        self.before[self.inside] = self.buffer[self.inside]
        return self.unchanged()


def _in_pytorch(overload, arguments):
    """Returns the results as a list."""
    torch.default_generator.manual_seed(0)
    parameters = [p for p in overload._schema.arguments if spelled(p) in arguments]
    positional = [arguments[spelled(p)] for p in parameters if not p.kwarg_only]
    named = {p.name: arguments[spelled(p)] for p in parameters if p.kwarg_only}
    try:
        return tree_leaves(overload(*positional, **named))
    except Exception as error:
        raise RejectedError from error


def _by_position(name, order, arguments):
    getattr(ops, name)(*map(arguments.get, order), implementation_index=8)


def _by_keyword(name, order, arguments):
    getattr(ops, name)(**arguments, implementation_index=8)


def _as_plan(name, order, arguments):
    values = list(map(arguments.get, order))
    getattr(ops, "".join(map(str.capitalize, name.split("_"))))(*values)(*values)


def _assert_same(actual, expected):
    for name, value in expected.items():
        torch.testing.assert_close(
            tensors_in(actual[name]),
            tensors_in(value),
            equal_nan=True,
            msg=lambda message, name=name: f"{name}: {message}",
        )


def _guarded_call(inputs, outputs):
    return copied(inputs) | {name: output.tensor for name, output in outputs.items()}


def _check_values(name, order, inputs, expected, call=_by_position, step=1):
    outputs = {n: Guarded(t.shape, t.dtype, step) for n, t in expected.items() if n not in inputs}
    arguments = _guarded_call(inputs, outputs)
    torch.default_generator.manual_seed(0)
    call(name, order, arguments)
    _assert_same(arguments, expected)
    assert all(output.guards_hold() for output in outputs.values()), "wrote outside an output"


def _check_refusal(name, order, inputs, expected, wrong):
    outputs = {n: Guarded(t.shape, t.dtype) for n, t in expected.items() if n not in inputs}
    shape = expected[wrong].shape or (1,)
    outputs[wrong] = Guarded((*shape[:-1], shape[-1] + 1), expected[wrong].dtype)
    arguments = _guarded_call(inputs, outputs)
    try:
        _by_position(name, order, arguments)
    except ValueError:
        _assert_same(arguments, inputs)
        assert all(output.unchanged() for output in outputs.values()), "refused after writing"
    else:
        raise AssertionError(f"took {wrong} of shape {list(arguments[wrong].shape)}")


def _replay_in_place(name, form, inputs):
    expected = copied(inputs)
    _in_pytorch(form.overload, expected)
    order = [each for each in form.order if each != "out"]
    # Where the types are the same, the call means the overload that has an output in ATen.
    taken = [other.types for other in forms_of(name) if other.outputs]
    if form.types not in taken:
        _check_values(name, order, inputs, expected)
    if [*form.types, "Tensor"] not in taken:
        # With a trailing `out`, the same happens to a copy of the input in that.
        expected |= {"out": expected[order[0]], order[0]: inputs[order[0]]}
        _check_values(name, [*order, "out"], inputs, expected)
        _check_refusal(name, [*order, "out"], inputs, expected, "out")


def _results(name, form, call, arguments):
    """From the overload that returns them, since some `out` overloads mishandle an empty one."""
    if functional := functional_twin(name, form):
        return _in_pytorch(functional, call.arguments | arguments)
    empty = [torch.empty(0, dtype=dtype) for dtype in call.result_dtypes]
    return _in_pytorch(form.overload, arguments | dict(zip(form.outputs, empty, strict=False)))


def replay(name, form, call):
    """Returns the inputs and the outputs."""
    inputs = {parameter: call.arguments[parameter] for parameter, _ in call.inputs}
    if not form.outputs:
        _replay_in_place(name, form, inputs)
        return inputs, {}
    expected = copied(inputs)
    results = _results(name, form, call, expected)
    if len(tensors_in(results)) != len(form.outputs):
        raise RejectedError
    expected |= zip(form.outputs, results, strict=True)
    _check_values(name, form.order, inputs, expected)
    _check_values(name, form.order, inputs, expected, _by_keyword, step=2)
    _check_values(name, form.order, inputs, expected, _as_plan)
    for output in form.outputs:
        _check_refusal(name, form.order, inputs, expected, output)
    return inputs, {output: expected[output] for output in form.outputs}
