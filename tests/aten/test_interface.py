"""The generated operators as a caller sees them: names, parameters and in-place forms."""

# ruff: noqa: C408

import json
import os
import subprocess
import sys

import pytest
import torch
from infini import ops

GENERATOR = torch.Generator().manual_seed(0)
X, Y, Z = torch.rand(3, 4, 4, generator=GENERATOR) + 0.5
INDEX = torch.tensor([[3, 0, 2, 1], [0, 1, 3, 2]])
ROWS = torch.tensor([2, 0])
CLASSES = torch.tensor([1, 3, 0, 2])
MASK = X > 1

# The operator, its inputs in order, and its outputs in order with what they must receive.
CALLS = [
    ("gather", dict(input=X, index=INDEX, dim=0, sparse_grad=False), dict(out=X.gather(0, INDEX))),
    ("addmm", dict(input=X, mat1=Y, mat2=Z, beta=2.0, alpha=3.0), dict(out=2 * X + 3 * Y @ Z)),
    (
        "topk",
        dict(input=X, k=2, dim=0, largest=False, sorted=True),
        dict(values=X.topk(2, 0, False).values, indices=X.topk(2, 0, False).indices),
    ),
    ("internal_softmax", dict(input=X, dim=0, half_to_float=False), dict(out=X.softmax(0))),
    ("linalg_det", dict(A=X), dict(out=X.det())),
    ("special_erfinv", dict(input=X - 1), dict(out=(X - 1).erfinv())),
    ("fft_irfft", dict(input=X, n=None, dim=1, norm=None), dict(out=torch.fft.irfft(X))),
    ("stack", dict(tensors=[X, Y], dim=1), dict(out=torch.stack([X, Y], 1))),
    ("index", dict(input=X, indices=[None, ROWS]), dict(out=X[:, ROWS])),
    (
        "sum",
        dict(input=X, dim=[1], keepdim=False, dtype=torch.float64),
        dict(out=X.double().sum(1)),
    ),
    ("pow", dict(input=X, exponent=3.0), dict(out=X**3)),
    ("pow", dict(input=X, exponent=Y), dict(out=X**Y)),
    # Those whose order is not tensors, attributes, outputs.
    (
        "histogram",
        dict(input=X, bins=3, weight=Y, range=[0.0, 3.0], density=False),
        dict(hist=X.histogram(3, range=(0, 3), weight=Y).hist, bin_edges=torch.arange(4.0)),
    ),
    ("index_fill", dict(input=X, index=ROWS, value=7.0, dim=1), dict(out=X.index_fill(1, ROWS, 7))),
    ("scatter", dict(input=X, index=INDEX, value=7.0, dim=0), dict(out=X.scatter(0, INDEX, 7))),
    (
        "scatter",
        dict(input=X, index=INDEX, value=7.0, dim=0, reduce="add"),
        dict(out=X.scatter_add(0, INDEX, torch.full_like(X, 7))),
    ),
    (
        "multi_margin_loss",
        dict(input=X, target=CLASSES, p=2.0, margin=0.5, weight=Y[0], reduction=1),
        dict(out=torch.nn.functional.multi_margin_loss(X, CLASSES, 2, 0.5, Y[0])),
    ),
    (
        "rrelu_with_noise",
        dict(input=-X, lower=0.25, upper=0.25, training=True),
        dict(out=-X / 4, noise=torch.full_like(X, 0.25)),
    ),
    (
        "searchsorted",
        dict(
            sorted_sequence=X, input=Y, out_int32=True, right=False, side=None, sorter=X.argsort()
        ),
        dict(out=torch.searchsorted(X.sort().values, Y, out_int32=True)),
    ),
    # In-place schemas that gain an `out`.
    ("masked_fill", dict(input=X, mask=MASK, value=7.0), dict(out=X.masked_fill(MASK, 7))),
    ("random", {"input": X, "from": 5, "to": 6}, dict(out=torch.full_like(X, 5))),
    ("set", dict(input=X, source=Y), dict(out=Y)),
    ("divide", dict(input=X, other=4.0), dict(out=X / 4)),
    ("multiply", dict(input=X, other=4.0), dict(out=X * 4)),
    ("subtract", dict(input=X, other=4.0, alpha=2.0), dict(out=X - 8)),
    ("true_divide", dict(input=X, other=4.0), dict(out=X / 4)),
]


@pytest.mark.parametrize(("name", "inputs", "expected"), CALLS, ids=[call[0] for call in CALLS])
@pytest.mark.parametrize("by_keyword", [False, True])
def test_parameters_have_these_names_and_this_order(name, inputs, expected, by_keyword):
    before = X.clone()
    outputs = {output: torch.full_like(value, -9) for output, value in expected.items()}
    if by_keyword:
        getattr(ops, name)(**inputs, **outputs)
    else:
        getattr(ops, name)(*inputs.values(), *outputs.values())
    torch.testing.assert_close(outputs, expected)
    assert X.equal(before)


@pytest.mark.parametrize("name", ["pow", "div"])
@pytest.mark.parametrize("other", [2.0, Y], ids=["number", "tensor"])
def test_some_forms_stay_in_place(name, other):
    x = X.clone()
    assert getattr(ops, name)(x, other) is None
    torch.testing.assert_close(x, getattr(torch, name)(X, other))


def test_only_optional_parameters_can_be_left_out():
    out = torch.empty_like(X)
    ops.clamp(X, max=1.0, out=out)
    assert out.equal(X.clamp(max=1))
    with pytest.raises(TypeError, match="addmm"):
        ops.addmm(X, Y, Z, out=out)


def test_a_lone_integer_is_not_a_sequence():
    with pytest.raises(TypeError, match="dim"):
        ops.amax(X, 1, False, torch.empty(4))


def test_dir_lists_a_function_and_a_class_for_each_operator():
    names = {name for name in dir(ops) if not name.startswith("_")}
    in_aten_slot = set()
    for name in filter(str.islower, names):
        class_name = "".join(map(str.capitalize, name.split("_")))
        if class_name in names and 8 in getattr(ops, class_name).active_implementation_indices(
            "cpu"
        ):
            assert callable(getattr(ops, name))
            in_aten_slot.add(name)
    assert len(in_aten_slot) >= 495
    assert in_aten_slot >= {"abs", "tril", "triu", *(call[0] for call in CALLS)}


@pytest.mark.parametrize("name", ["zeros", "arange", "_softmax", "pow_", "Zeros"])
def test_factories_and_atens_own_spellings_are_absent(name):
    assert not hasattr(ops, name)


def test_a_class_plans_once_and_runs_on_other_tensors():
    out = torch.empty(())
    plan = ops.LinalgDet(X, torch.empty(()))
    plan(Y, out)
    torch.testing.assert_close(out, Y.det())


def test_the_trace_shows_the_aten_slot():
    script = "import torch, infini.ops; x = torch.ones(2); infini.ops.cos(x, x)"
    environment = os.environ | {"INFINI_OPS_TRACE_CALLS": "1"}
    result = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=True
    )
    (line,) = (line for line in result.stderr.splitlines() if "implementation" in line)
    assert json.loads(line[line.index("{") :])["implementation"] == 8
