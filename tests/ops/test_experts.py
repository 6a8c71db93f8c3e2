import numpy as np
from support.conformance import at_sizes, conformance
from support.dtypes import FLOATS, INDICES, rounded
from support.expectations import EPSILON, Near, sum_error

ROUTERS = ("topk_softmax", "topk_sigmoid")


def best_first(keys, count):
    """The positions of the best, and the rows in which f32 arithmetic might rank otherwise."""
    order = np.argsort(-keys, axis=1, kind="stable")
    gaps = -np.diff(np.take_along_axis(keys, order[:, : count + 1], 1), axis=1)
    return order[:, :count], ((gaps > 0) & (gaps < 1e-5)).any(axis=1)


def chosen_weights(weights, chosen, renormalize, scale, epsilon=0.0):
    value = np.take_along_axis(weights, chosen, 1)
    relative = sum_error(weights.shape[1], 1) + 16 * EPSILON
    if renormalize:
        total = value.sum(axis=1, keepdims=True) + epsilon
        relative *= 1 + abs(value).sum(axis=1, keepdims=True) / abs(total)
        value = value / np.where(total == 0, 1, total)
    return Near(value * scale, relative * abs(value * scale))


def coarse_scores(case, shape):
    """Quarters, so that there are ties, and a few that are not finite."""
    scores = np.round(case.rng.standard_normal(shape) * 6) / 4
    odd = case.rng.random(shape) < 0.05 * case.non_finite
    return np.where(odd, case.rng.choice([np.nan, np.inf, -np.inf], shape), scores)


def route(operator, scores, bias, count):
    if operator == "topk_sigmoid":
        weights = 1 / (1 + np.exp(-scores))
    else:
        weights = np.exp(scores - scores.max(axis=1, keepdims=True, initial=-np.inf))
        weights /= weights.sum(axis=1, keepdims=True)
    weights = np.nan_to_num(weights)
    return weights, *best_first(weights + bias, count)


def check_router(case, tokens, experts, count):
    is_sigmoid = case.operator == "topk_sigmoid"
    bias_name = "e_score_correction_bias" if is_sigmoid else "bias"
    indices_name = "topk_ids" if is_sigmoid else "topk_indices"
    bias = case.maybe(case.tensor(case.rng.integers(-3, 4, experts) / 8, "float32"))
    offsets = bias.values() if bias else 0
    scores = coarse_scores(case, (tokens, experts))
    scores[route(case.operator, scores, offsets, count)[2]] = 0

    def router(a):
        weights, chosen, _ = route(case.operator, a.gating_output, offsets, count)
        scale = getattr(a, "routed_scaling_factor", 1)
        is_padding = False if a.is_padding is None else a.is_padding[:, None]
        return {
            "topk_weights": chosen_weights(weights, chosen, a.renormalize, scale),
            indices_name: np.where(is_padding, -1, chosen),
            "token_expert_indices": np.arange(count * tokens).reshape(count, tokens).T,
        }

    padding = case.tensor(case.rng.random(tokens) < 0.3, case.choice(("bool", "uint8")))
    case.check(
        router,
        gating_output=case.tensor(scores),
        **{bias_name: bias},
        is_padding=case.maybe(padding),
        renormalize=case.flag(),
        **({"routed_scaling_factor": case.choice((1.0, 2.5, -0.5))} if is_sigmoid else {}),
        topk_weights=case.output((tokens, count), "float32"),
        **{indices_name: case.output((tokens, count), case.choice((*INDICES, "uint32")))},
        token_expert_indices=case.output((tokens, count), "int32"),
    )


@conformance(ROUTERS, effort=0.8)
def test_router(case):
    [experts] = case.lengths(1)
    check_router(case, *case.counts(1), experts, min(case.choice((1, 2, 8, 200, 0)), experts))


@at_sizes(ROUTERS, [(301, 64, 6), (3, 1100, 40)])
def test_router_large(case, *size):
    check_router(case, *size)


def route_in_groups(scores, bias, dtype, num_expert_group, topk_group, topk, scoring_func):
    is_finite = np.isfinite(scores)
    weights = rounded(1 / (1 + np.exp(-scores)) if scoring_func else scores, dtype)
    keys = np.where(is_finite, rounded(weights + rounded(bias, dtype), dtype), -np.inf)
    size = scores.shape[1] // num_expert_group
    two_best = np.sort(keys.reshape(len(keys), num_expert_group, size))[..., -2:]
    groups, groups_are_close = best_first(rounded(two_best.sum(axis=-1), dtype), topk_group)
    candidates = (np.sort(groups)[..., None] * size + np.arange(size)).reshape(
        len(keys), topk_group * size
    )
    best, are_close = best_first(np.take_along_axis(keys, candidates, 1), topk)
    chosen = np.take_along_axis(candidates, best, 1)
    return np.where(is_finite, weights, 0), chosen, groups_are_close | are_close


def check_grouped_topk(case, tokens, groups, group_size):
    experts, topk_group = groups * group_size, case.choice(range(1, groups + 1))
    topk = min(case.choice((1, 2, 8, 40)), topk_group * group_size)
    counts = {"num_expert_group": groups, "topk_group": topk_group, "topk": topk}
    scoring_func = case.choice((0, 1))
    # Sums of f32 sigmoids tie or not by their last bit, so there the bias leaves no ties.
    is_fine = scoring_func and case.dtype == "float32"
    offsets = case.rng.uniform(-1, 1, experts) if is_fine else case.rng.integers(-3, 4, experts) / 8
    bias = case.tensor(offsets, "float32" if is_fine else case.choice(FLOATS))
    options = (bias.values(), case.dtype, *counts.values(), scoring_func)
    scores = coarse_scores(case, (tokens, experts))
    scores[route_in_groups(scores, *options)[2]] = 0

    def grouped_topk(a):
        weights, chosen, _ = route_in_groups(a.scores, *options)
        values = chosen_weights(weights, chosen, a.renormalize, a.routed_scaling_factor, 1e-20)
        return {"topk_values": values, "topk_indices": chosen}

    case.check(
        grouped_topk,
        scores=case.tensor(scores),
        bias=bias,
        **counts,
        renormalize=case.flag(),
        routed_scaling_factor=case.choice((1.0, 2.5)),
        scoring_func=scoring_func,
        topk_values=case.output((tokens, topk), "float32"),
        topk_indices=case.output((tokens, topk), "int32"),
    )


@conformance("grouped_topk")
def test_grouped_topk(case):
    check_grouped_topk(case, *case.counts(1), case.choice((1, 2, 3, 8)), case.choice((2, 3, 17)))


@at_sizes("grouped_topk", [(131, 8, 32), (5, 40, 9)])
def test_grouped_topk_large(case, *size):
    check_grouped_topk(case, *size)


def mapped(ids, expert_map):
    return ids if expert_map is None else np.where(ids < 0, -1, expert_map[np.maximum(ids, 0)])


def moe_align_block_size(a):
    experts = mapped(a.topk_ids, a.expert_map).ravel()
    tokens, owners = [], []
    for expert in np.unique(experts[experts >= 0]):
        own = np.flatnonzero(experts == expert)
        blocks = -(-len(own) // a.block_size)
        tokens += [*own, *[len(experts)] * (blocks * a.block_size - len(own))]
        owners += [expert] * blocks
    return {
        "sorted_token_ids": tokens + [len(experts)] * (len(a.sorted_token_ids) - len(tokens)),
        "experts_ids": owners + [-1] * (len(a.experts_ids) - len(owners)),
        "num_tokens_post_pad": [len(tokens)],
    }


def random_expert_map(case, experts):
    return case.maybe(case.tensor(case.rng.integers(-1, experts, experts), "int32"))


def check_moe_align_block_size(case, tokens, count, experts, block_size):
    room = tokens * count + min(tokens * count, experts) * (block_size - 1)
    spare = case.choice((0, 0, 5))
    case.check(
        moe_align_block_size,
        topk_ids=case.tensor(case.rng.integers(-1, experts, (tokens, count))),
        expert_map=random_expert_map(case, experts),
        num_experts=experts,
        block_size=block_size,
        sorted_token_ids=case.output((room + spare,)),
        experts_ids=case.output((-(-room // block_size) + spare,)),
        num_tokens_post_pad=case.output((1,)),
    )


@conformance("moe_align_block_size", ("int32",), effort=2)
def test_moe_align_block_size(case):
    sizes = case.choice((1, 2, 8, 60)), case.choice((1, 3, 16))
    check_moe_align_block_size(case, *case.lengths(1), *case.counts(1), *sizes)


@at_sizes("moe_align_block_size", [(4001, 8, 64, 128), (300, 2, 1500, 4)], ("int32",))
def test_moe_align_block_size_large(case, *size):
    check_moe_align_block_size(case, *size)


def moe_sum(a):
    terms = a.input
    if getattr(a, "topk_ids", None) is not None:
        terms = np.where(mapped(a.topk_ids, a.expert_map)[..., None] < 0, 0, terms)
    return {"output": Near(terms.sum(axis=1), sum_error(terms.shape[1], abs(terms).sum(axis=1)))}


def check_moe_sum(case, tokens, count, width):
    ids = case.tensor(case.rng.integers(-2, 5, (tokens, count)), case.choice(INDICES))
    routed = {"topk_ids": ids, "expert_map": random_expert_map(case, 5)}
    routing = case.choice(({}, routed, routed, dict.fromkeys(routed)))
    input = case.input((tokens, count, width))
    if routing is routed and 0 not in input.strides:
        input[ids.values() < 0] = np.nan
    case.check(moe_sum, input=input, **routing, output=case.output((tokens, width)))


@conformance("moe_sum")
def test_moe_sum(case):
    check_moe_sum(case, *case.counts(2), *case.lengths(1))


@at_sizes("moe_sum", [(67, 6, 515)])
def test_moe_sum_large(case, *size):
    check_moe_sum(case, *size)
