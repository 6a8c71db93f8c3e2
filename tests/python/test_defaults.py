"""The defaults that docs/operators.md lists apply to every way of calling an operator."""

import ast
import re
from pathlib import Path

import numpy as np
import pytest
from infini import ops
from support.coverage import class_of
from support.plain_calls import PLAIN_CALLS, plain_call
from support.tensors import Upload

MANUAL = (Path(__file__).parents[2] / "docs/operators.md").read_text()
SECTIONS = dict(re.findall(r"^### (\w+)\n(.*?)(?=^##|\Z)", MANUAL, re.M | re.S))


def defaults_of(operator):
    rows = re.findall(r"^\| `(\w+)` \|[^|]*\| `([^|]*)` \|", SECTIONS[operator], re.M)
    return {name: ast.literal_eval(value) for name, value in rows}


def overloads_of(operator):
    block = re.search(r"```text\n(.*?)```", SECTIONS[operator], re.S)[1]
    listings = re.findall(rf"^{operator}\((.*?)\)$", block, re.M | re.S)
    return [re.findall(r"(?:^|,\s+)([a-z]\w*)", listing) for listing in listings]


def as_function(operator, positional, named):
    getattr(ops, operator)(*positional, **named)


def as_plan(operator, positional, named):
    class_of(operator)(*positional, **named)(*positional, **named)


@pytest.mark.parametrize("call", [as_function, as_plan])
@pytest.mark.parametrize("operator", [name for name in PLAIN_CALLS if defaults_of(name)])
def test_a_default_may_be_left_out_or_named_after_any_overloads_positions(operator, call):
    case, given = plain_call(operator, "cpu")
    defaults = defaults_of(operator)
    overloads = [order for order in overloads_of(operator) if {*order} <= {*given, *defaults}]
    defaults = {x: value for x, value in defaults.items() if any(x in each for each in overloads)}
    expected = case.run(defaults | given)
    needed = [x for x in given if x not in defaults or given[x] != defaults[x]]
    assert overloads
    for order in overloads:
        for count in range(len(order) + 1):
            for spelled in ([], *([name] for name in defaults)):
                upload = Upload(defaults | given, "cpu")
                positional = [upload.arguments[name] for name in order[:count]]
                names = {*needed, *spelled} - {*order[:count]}
                call(operator, positional, {name: upload.arguments[name] for name in names})
                np.testing.assert_equal(upload.outputs(), expected, f"{order[:count]} {names}")


@pytest.mark.parametrize(
    "call",
    [
        lambda x: ops.gelu(x, out=x),
        lambda x: ops.gelu(x, x),
        lambda x: ops.Gelu(x, x)(x, x),
        lambda x: ops.Gelu(x, out=x)(input=x, out=x),
    ],
)
def test_gelu_is_exact_by_default(call):
    x = np.array([1.0])
    call(x)
    assert x[0] == pytest.approx(0.8413447460685429, abs=1e-12)


@pytest.mark.parametrize("call", [as_function, as_plan])
@pytest.mark.parametrize("out_by_name", [False, True])
def test_the_short_form_of_attention_takes_options_by_name(call, out_by_name):
    q, out = np.zeros((2, 1, 8), "f"), np.zeros((2, 1, 8), "f")
    v, starts = np.array([2, 4], "f")[:, None, None] + q, np.array([0, 2], np.int32)
    positional, named = ([], {"out": out}) if out_by_name else ([out], {})
    positional = [q, q, v, starts, starts, 2, 2, *positional]
    call("flash_attn_varlen_func", positional, named | {"causal": True})
    assert out[:, 0, 0].tolist() == [2, 3]


@pytest.mark.parametrize("length", [1, np.array([1], np.int32)], ids=["int", "tensor"])
def test_a_name_added_to_a_short_form_picks_the_overload_by_its_type(length):
    q, out = np.zeros((1, 1, 1, 8), "f"), np.zeros((1, 1, 1, 8), "f")
    cache = np.array([2, 4], "f")[None, :, None, None] + q
    ops.flash_attn_with_kvcache(q, cache, cache, out, cache_seqlens=length)
    assert (out == 2).all()


@pytest.mark.parametrize(
    "flags", [(0, False, False), (0, 0, 0), (0, False), (None, False, False), (None, True)]
)
def test_the_flags_of_embedding_are_not_taken_for_a_max_norm(flags):
    ids, weight, out = np.array([0]), np.array([[3, 4]], "f"), np.zeros((1, 2), "f")
    ops.embedding(ids, weight, *flags, out=out)
    assert out.tolist() == weight.tolist() == [[3, 4]]
    ops.embedding(ids, weight, flags[0], 1, out=out)
    np.testing.assert_allclose(out, [[0.6, 0.8]], rtol=1e-5)


def test_a_wrong_name_or_value_after_a_short_form_is_refused():
    x = np.ones(2, "f")
    with pytest.raises(TypeError, match="eps must be a number, but is str"):
        ops.rms_norm(x, x, x, eps="small")
    with pytest.raises(TypeError, match="no parameter 'epsilon'"):
        ops.rms_norm(x, x, x, epsilon=1.0)
    assert x.tolist() == [1, 1]
