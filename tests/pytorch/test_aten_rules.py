"""The rules that turn ATen's schemas into operators, each on schemas written out."""

import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parents[2] / "src/backends/torch/generated"))
from aten_codegen import cpp, rules, schemas

OUT = "Tensor(a!) out"


def catalog(*declared, native=()):
    texts = [text if " -> " in text else f"{text} -> Tensor(a!)" for text in declared]
    return rules.catalog(map(schemas.parse, texts), native)


def only_operator(*declared):
    (operator,) = catalog(*declared).operators.values()
    return operator


def signatures(*declared):
    return [str(overload) for overload in only_operator(*declared).overloads]


@pytest.mark.parametrize(
    ("schema", "function", "python_class", "cpp_name"),
    [
        ("sin.out", "sin", "Sin", ("", "Sin")),
        ("max.unary_out", "max", "Max", ("", "Max")),
        ("_softmax.out", "internal_softmax", "InternalSoftmax", ("internal", "Softmax")),
        ("linalg_det.out", "linalg_det", "LinalgDet", ("linalg", "Det")),
        ("special_i0e.out", "special_i0e", "SpecialI0e", ("special", "I0e")),
        ("fft_fft2.out", "fft_fft2", "FftFft2", ("fft", "Fft2")),
        (
            "_linalg_det.result",
            "internal_linalg_det",
            "InternalLinalgDet",
            ("internal", "LinalgDet"),
        ),
    ],
)
def test_names(schema, function, python_class, cpp_name):
    operator = only_operator(f"aten::{schema}(Tensor self, *, {OUT})")
    assert (operator.name, operator.class_name, operator.cpp_name) == (
        function,
        python_class,
        cpp_name,
    )


@pytest.mark.parametrize(
    ("schema", "signature"),
    [
        (
            f"gather.out(Tensor self, int dim, Tensor index, *, bool sparse_grad=False, {OUT})",
            "input, index, dim, sparse_grad, out",
        ),
        (
            "topk.values(Tensor self, SymInt k, int dim, *, Tensor(a!) values, Tensor(b!) indices)",
            "input, k, dim, values, indices",
        ),
        (
            f"loss.out(Tensor self, int[2] dim=[-2, -1], Tensor? weight=None, *, {OUT})",
            "input, weight=None, dim, out",
        ),
        (
            f"like.out(Tensor self, *, Generator? g=None, MemoryFormat? format=None, {OUT})",
            "input, out",
        ),
        (
            "histogram.bin_ct_out(Tensor self, int bins=100, *, float[]? range=None, "
            "Tensor? weight=None, bool density=False, Tensor(a!) hist, Tensor(b!) bin_edges)",
            "input, bins, weight=None, range=None, density, hist, bin_edges",
        ),
        (
            f"index_fill.Scalar_out(Tensor self, int dim, Tensor index, Scalar value, *, {OUT})",
            "input, index, value, dim, out",
        ),
        (
            "scatter.value_reduce_out(Tensor self, int dim, Tensor index, Scalar value, *, "
            f"str reduce, {OUT})",
            "input, index, value, dim, reduce, out",
        ),
        (
            "multi_margin_loss.out(Tensor self, Tensor target, Scalar p=1, Scalar margin=1, "
            f"Tensor? weight=None, int reduction=Mean, *, {OUT})",
            "input, target, p, margin, weight=None, reduction, out",
        ),
        (
            "rrelu_with_noise.out(Tensor self, Tensor(b!) noise, Scalar lower=0.125, "
            f"Scalar upper=0.3, bool training=False, Generator? generator=None, *, {OUT})",
            "input, lower, upper, training, out, noise",
        ),
        (
            "searchsorted.Tensor_out(Tensor sorted_sequence, Tensor self, *, bool out_int32=False, "
            f"bool right=False, str? side=None, Tensor? sorter=None, {OUT})",
            "sorted_sequence, input, out_int32, right, side=None, sorter=None, out",
        ),
    ],
)
def test_parameters(schema, signature):
    assert signatures(schema) == [signature]


@pytest.mark.parametrize(
    ("aten", "spelled"),
    [
        ("Tensor?", "std::optional<Tensor>"),
        ("Tensor[]", "std::vector<Tensor>"),
        ("Tensor?[]", "std::vector<std::optional<Tensor>>"),
        ("Scalar", "Number"),
        ("float", "double"),
        ("SymInt", "std::int64_t"),
        ("SymInt[2]?", "std::optional<std::vector<std::int64_t>>"),
        ("float[]?", "std::optional<std::vector<double>>"),
        ("bool[3]", "std::vector<bool>"),
        ("str", "std::string"),
        ("ScalarType?", "std::optional<DataType>"),
    ],
)
def test_types(aten, spelled):
    header = cpp.header([only_operator(f"f.out(Tensor self, {aten} x, *, {OUT})")])
    assert f"void(Tensor input, {spelled} x, Tensor out)" in header


@pytest.mark.parametrize(
    ("schema", "reason"),
    [
        ("sin(Tensor self) -> Tensor", "writes no tensor"),
        ("sin_(Tensor(a!) self)", "not a named overload"),
        ("__iand__.Tensor(Tensor(a!) self, Tensor other)", "Python operator"),
        (f"zeros.out(SymInt[] size, *, {OUT})", "first parameter"),
        (f"sum.DimnameList_out(Tensor self, Dimname[1] dim, *, {OUT})", "takes a Dimname[]"),
        ("unbind_copy.int_out(Tensor self, *, Tensor(a!)[] out) -> ()", "list of tensors"),
        (f"as_strided_copy.out(Tensor self, int[] size, int[] stride, *, {OUT})", "a storage"),
        (f"segment_reduce.out(Tensor data, bool unsafe=False, *, {OUT})", "skip its checks"),
        (f"abs.out(Tensor self, *, {OUT})", "native operator"),
    ],
)
def test_what_is_left_out_has_a_reason(schema, reason):
    found = catalog(schema, native=["abs"])
    assert found.operators == {}
    assert reason in found.left_out[schema.partition("(")[0]]


def test_a_derived_overload_of_a_helper_is_left_out(tmp_path):
    names = ["_unique", "roll_backward", "mkldnn_linear", "roll", "_softmax", "elu_backward"]
    notes = [
        f'// {{"schema": "{name}.out(Tensor self, *, {OUT}) -> Tensor(a!)"}}' for name in names
    ]
    files = {
        "torch/include/ATen/RegistrationDeclarations.h": "\n".join(notes),
        "torchgen/packaged/ATen/native/native_functions.yaml": (
            "  autogen: _unique.out, roll_backward.out\n  autogen: mkldnn_linear.out, roll.out\n"
        ),
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    found = rules.catalog(schemas.read(tmp_path / "torch"))
    assert list(found.operators) == ["elu_backward", "internal_softmax", "roll"]
    assert all("own helpers" in found.left_out[f"{name}.out"] for name in names[:3])


@pytest.mark.parametrize(
    ("in_place", "sibling"),
    [
        ("squeeze_.dim(Tensor(a!) self, int dim)", "squeeze(Tensor(a) self) -> Tensor(a)"),
        (
            "set_.tensor(Tensor(a!) self, Tensor source)",
            "set_.raw(Tensor(a!) self, Storage source)",
        ),
    ],
)
def test_in_place_schemas_that_rebind_a_tensor_are_left_out(in_place, sibling):
    assert "shape or storage" in catalog(in_place, sibling).left_out[in_place.partition("(")[0]]


def test_an_in_place_schema_stays_in_place_and_gains_an_output():
    operator = only_operator("divide_.Scalar(Tensor(a!) self, Scalar other)")
    assert operator.name == "divide"
    assert [(str(each), each.parameters[0].role.name) for each in operator.overloads] == [
        ("input, other", "UPDATED"),
        ("input, other, out", "COPIED"),
    ]


def test_an_output_form_wins_a_clash_with_an_in_place_one():
    found = catalog(
        "bernoulli_.Tensor(Tensor(a!) self, Tensor p)",
        f"bernoulli.out(Tensor self, *, {OUT})",
        f"bernoulli.Tensor_out(Tensor self, Tensor p, *, {OUT})",
    )
    overloads = found.operators["bernoulli"].overloads
    assert [str(each.schema) for each in overloads] == ["bernoulli.out", "bernoulli.Tensor_out"]
    assert found.left_out == {"bernoulli_.Tensor": "its parameter types are those of bernoulli.out"}


def test_a_scalar_and_a_float_clash():
    assert signatures(
        f"f.a_out(Tensor self, float real, *, {OUT})", f"f.b_out(Tensor self, Scalar s, *, {OUT})"
    ) == ["input, real, out"]


def test_fewer_tensors_then_narrower_types_are_tried_first():
    assert signatures(
        f"f.a_out(Tensor self, Tensor tensor, *, {OUT})",
        f"f.b_out(Tensor self, Scalar number, *, {OUT})",
        f"f.c_out(Tensor self, bool flag, *, {OUT})",
    ) == ["input, flag, out", "input, number, out", "input, tensor, out"]


def test_running_statistics_count_as_written():
    operator = only_operator(
        f"norm.out(Tensor input, Tensor? running_mean, float momentum, *, {OUT})"
    )
    roles = [parameter.role.name for parameter in operator.overloads[0].parameters]
    assert roles == ["READ", "UPDATED", "READ", "OUTPUT"]


def test_the_functional_twin_has_the_same_inputs_and_a_result_per_output():
    operator = only_operator(
        "max(Tensor self) -> Tensor",
        "max.dim(Tensor self, int dim=0) -> (Tensor values, Tensor indices)",
        "max.dim_max(Tensor self, int dim, *, Tensor(a!) max, Tensor(b!) max_values)",
    )
    assert str(operator.overloads[0].functional) == "max.dim"


def test_a_subset_takes_either_spelling_and_explains_an_unknown_name():
    found = catalog(
        f"_softmax.out(Tensor self, *, {OUT})",
        f"sin.out(Tensor self, *, {OUT})",
        f"zeros.out(int[] size, *, {OUT})",
    )
    chosen = rules.select(found, ["_softmax", "internal_softmax", "abs"], ["abs"])
    assert [operator.name for operator in chosen] == ["internal_softmax"]
    with pytest.raises(ValueError, match="'sine', but the installed PyTorch has no such"):
        rules.select(found, ["sine"], [])
    with pytest.raises(ValueError, match=r"zeros\.out is left out because its first parameter"):
        rules.select(found, ["zeros"], [])
