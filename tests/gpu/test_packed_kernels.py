"""Each path of the products with packed weights, in every format."""

import numpy as np
import pytest
from infini import ops, rt
from ops.test_device_addresses import FAR, run_in_sparse_memory
from ops.test_expert_linear import check_expert_linear, expert_linear
from ops.test_packed import check_packed_linear
from support.case import Case
from support.dtypes import FLOATS, rounded
from support.expectations import sum_error
from support.graphs import assert_replays
from support.imported import IMPORTED_FORMATS, pack, random_source
from support.packed import FORMATS, random_weight
from support.tensors import Tensor, dense_strides

IN_PLACE, UNPACKING = "kernel PackedRowsKernel", "kernel UnpackQuantized"


@pytest.mark.parametrize("format", IMPORTED_FORMATS)
def test_an_imported_weight_is_rounded_only_for_many_rows(device, format):
    case, (n, k) = Case("packed_linear", device, "bfloat16", format), (6, 512)
    source, weight = random_source(case, n, k, format)
    packed = pack(case, source, (n, k))
    for m, used in ((1, weight), (6, weight), (17, rounded(weight, "bfloat16"))):
        arguments = {"input": case.input((m, k)), "packed": packed, "format": format}
        arguments["out"] = case.output((m, n), "float32")
        x = arguments["input"].values()
        error = abs(case.run(arguments, 0)["out"] - x @ used.T)
        assert (error <= sum_error(k, abs(x) @ abs(used).T)).all()


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("size", [(1, 7, 4200), (3, 5, 72), (16, 9, 128), (17, 9, 72)], ids=str)
def test_aligned_rows(device, format, size):
    dtype = FLOATS[(FORMATS.index(format) + size[0]) % len(FLOATS)]
    check_packed_linear(Case("packed_linear", device, dtype, size), *size, format)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("size", [(2, 3, 4, 7, 136), (23, 2, 3, 9, 40), (70, 1, 2, 5, 32)], ids=str)
def test_experts_with_few_and_with_many_entries(device, format, size):
    dtype = FLOATS[(FORMATS.index(format) + size[0]) % len(FLOATS)]
    check_expert_linear(Case("expert_linear", device, dtype, size), *size, format)


@pytest.mark.parametrize("format", ["float32", "int4", "int8"])
@pytest.mark.parametrize("tokens", [1, 20])
def test_weights_that_are_aligned_to_only_four_bytes(device, format, tokens):
    case = Case("expert_linear", device, "float32")
    packed, weight = random_weight(case, 5, 64, format)
    shape = (1, *packed.shape)
    moved = Tensor.allocate(shape, dense_strides(shape), "uint8", misalignment=4)
    moved[...] = packed.stored()
    case.check(
        lambda a: expert_linear(a, weight[None], 0),
        input=case.input((tokens, 64)),
        packed=moved,
        format=format,
        expert_ids=case.tensor(np.zeros((tokens, 1)), "int32"),
        out=case.output((tokens, 1, 5)),
    )


def expert_call(case, tokens, format):
    return {
        "input": case.input((tokens, 32)),
        "packed": case.packed_experts([case.input((8, 32)) for _ in range(3)], format),
        "format": format,
        "expert_ids": case.tensor(np.resize([2, 0, 1, -1, 2], (tokens, 2)), "int32"),
        "bias": None,
        "weights": case.input((tokens, 2), "float32"),
        "may_round": False,
        "out": case.output((tokens, 8)),
    }


@pytest.mark.parametrize("format", ["int4", "float16"])
@pytest.mark.parametrize("tokens", [3, 20])
def test_experts_run_from_a_graph_and_clamp_wild_ids(device, tokens, format):
    case = Case("expert_linear", device, "float16")
    tame = expert_call(case, tokens, format)
    assert_replays(case, tame)
    ids = tame["expert_ids"].values()
    wild = case.tensor(np.select([ids == 2, ids < 0], [2**31 - 1, -(2**31)], ids), "int32")
    np.testing.assert_equal(case.run(tame | {"expert_ids": wild}, 0), case.run(tame, 0))


@pytest.mark.parametrize("format", ["int8", "float32"])
def test_the_last_experts_of_four_gigabytes(standin, device, format):
    case, (n, k) = Case("expert_linear", device, "float32"), (16, 256)
    near = expert_call(case, 3, format) | {"input": case.input((3, k)), "out": case.output((3, n))}
    near["packed"] = case.packed_experts([case.input((n, k)) for _ in range(3)], format)
    size, ids = near["packed"].strides[0], near["expert_ids"].values()
    skipped = FAR // size + 1
    far = near | {"expert_ids": case.tensor(np.where(ids < 0, ids, ids + skipped), "int32")}
    actual = run_in_sparse_memory(standin, case, far, {"packed": (skipped, size)})
    np.testing.assert_equal(actual, case.run(near, 0))


@pytest.mark.parametrize(
    ("rows", "kernels", "products"), [(1, [1, 0], 0), (16, [1, 0], 0), (17, [0, 1], 1)]
)
def test_few_rows_unpack_in_their_one_kernel(standin, device, rows, kernels, products):
    case = Case("packed_linear", device, "bfloat16")
    arguments = {"input": case.input((rows, 64)), "packed": random_weight(case, 8, 64, "int4")[0]}
    with standin.counting() as change:
        case.run(arguments | {"format": "int4", "out": case.output((rows, 8))})
    assert [change[IN_PLACE], change[UNPACKING], change["kernel launches"]] == [*kernels, 1]
    assert sum(count for name, count in change.items() if "blasGemm" in name) == products


def test_a_weight_of_several_slabs(device):
    """Its rows repeat after 7, so small products give every result."""
    n, k, m = 1030, 16384, 17
    case = Case("packed_linear", device, "float32")
    few, weight = random_weight(case, 7, k, "int4")
    x = case.rng.standard_normal((m, k), np.float32)
    expected = np.resize((x @ weight.T).T, (n, m)).T

    def on_device(array):
        return rt.Tensor.from_dlpack(np.ascontiguousarray(array)).to(device)

    packed = np.resize(few.stored(), (n, few.shape[1]))
    out = rt.Tensor((m, n), device=device)
    ops.packed_linear(on_device(x), on_device(packed), "int4", out)
    np.testing.assert_allclose(out.numpy(), expected, atol=0.01)

    ids = np.arange(m, dtype=np.int32)[:, None] % 2
    out = rt.Tensor((m, 1, n), device=device)
    ops.expert_linear(on_device(x), on_device([0 * packed, packed]), "int4", on_device(ids), out)
    np.testing.assert_allclose(out.numpy()[:, 0], expected * ids, atol=0.01)
