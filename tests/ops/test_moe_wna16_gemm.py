import numpy as np
from support.conformance import conformance
from support.expectations import EPSILON, Near, sum_error


def fields(packed, bit, axis):
    if bit == 8:
        return packed.astype(np.float64)
    halves = np.stack([packed % 16, packed // 16], axis + 1)
    return halves.reshape(*packed.shape[:axis], 2 * packed.shape[axis], *packed.shape[axis + 1 :])


@conformance("moe_wna16_gemm", effort=0.4)
def test_moe_wna16_gemm(case):
    rng, bit, block = case.rng, case.choice((4, 8)), case.choice((1, 3, 16))
    [tokens], [width] = case.counts(1), case.lengths(1)
    experts, top_k, groups = rng.integers(1, 4, 3).tolist()
    size, routes = case.choice((2, 6, 32)), tokens * top_k
    chosen = rng.integers(-1, experts, routes)
    listed, owners = [], []
    for expert in range(-1, experts):
        own = np.flatnonzero(chosen == expert).tolist()
        listed += own + [routes] * (-len(own) % block)
        owners += [expert] * -(-len(own) // block)
    codes = rng.integers(256, size=(experts, width, groups * size * bit // 8))
    zeros = case.maybe(rng.integers(256, size=(experts, -(-width * bit // 8), groups)))
    before = case.in_place((tokens, top_k, width), finite=True)

    def moe_wna16_gemm(a):
        points = (
            2 ** (bit - 1) if zeros is None else fields(zeros, bit, 1)[:, :width].repeat(size, 2)
        )
        weights = ((fields(codes, bit, 2) - points) * a.b_scales.repeat(size, 2))[chosen]
        factors = 1 if a.topk_weights is None else a.topk_weights.reshape(routes, 1)
        rows = a.input.repeat(top_k, 0)
        value = np.einsum("rk,rnk->rn", rows, weights) * factors
        bound = np.einsum("rk,rnk->rn", abs(rows), abs(weights)) * abs(factors)
        error = sum_error(groups * size + 2, bound) + EPSILON * abs(value)
        is_computed, shape = (chosen >= 0).reshape(tokens, top_k, 1), a.output.shape
        value = np.where(is_computed, value.reshape(shape), a.output)
        return {"output": Near(value, is_computed * error.reshape(shape))}

    factors = case.input(case.choice(((routes,), (tokens, top_k))), "float32", finite=True)
    case.check(
        moe_wna16_gemm,
        input=case.input((tokens, groups * size), finite=True),
        b_qweight=case.tensor(codes, "uint8"),
        b_scales=case.input((experts, width, groups), scale=2.0**-bit, finite=True),
        b_qzeros=None if zeros is None else case.tensor(zeros, "uint8"),
        topk_weights=case.maybe(factors),
        # What follows the part that counts is stale.
        sorted_token_ids=case.tensor(listed + [0] * block, "int32"),
        expert_ids=case.tensor([*owners, 99], "int32"),
        num_tokens_post_pad=case.tensor([len(listed)], "int32"),
        top_k=top_k,
        block_size_m=block,
        block_size_n=32,
        block_size_k=64,
        bit=bit,
        output=before,
    )
