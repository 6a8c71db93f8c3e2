import numpy as np
import pytest
from support.attention import (
    attend_masked,
    joined,
    places,
    random_block_table,
    random_heads,
    random_keys_and_values,
    visible,
    weight_rounding,
)
from support.case import Case
from support.conformance import at_sizes, conformance
from support.dtypes import FLOATS, rounded
from support.expectations import EPSILON, Near
from support.fp8 import fp8_codes, fp8_values

DEFAULTS = {
    "scale": None,
    "window": None,
    "softcap": 0.0,
    "sinks": None,
    "kv_cache_dtype": "auto",
    "k_scale": None,
    "v_scale": None,
    "may_round": False,
    "key_bounds": None,
    "max_queries": None,
    "max_keys": None,
}


def masking(window):
    return {"causal": True, "window_size": (-1 if window is None else window - 1, -1)}


def roundings(a):
    """How far a query may move, as a share of itself, and what may be done to the weights."""
    if a.may_round and a.dtypes["k_cache"] in ("bfloat16", "uint8") and a.device == "cpu":
        # A weight is rounded, and so may be each term of the total that divides it.
        return 2.0**-8, (2.0**-7, 0)
    if a.dtypes["k_cache"] != a.dtype:
        return EPSILON, (0, 0)
    rows = (a.max_queries or len(a.q)) * a.q.shape[1] // a.k_cache.shape[2]
    is_plain = a.sinks is None and a.out.shape[2] == a.q.shape[2]
    return 0 if is_plain else EPSILON, weight_rounding(a, rows, a.q.shape[2], a.out.shape[2])


def attend_one(a, b):
    q = a.q[slice(*a.query_bounds[b : b + 2])].transpose(1, 0, 2)
    mask = visible(q.shape[1], a.key_counts[b], **masking(a.window))[0]
    seen = np.flatnonzero(mask.any(axis=0))
    mask, bias = mask[:, seen], 0

    def by_head(cache, scale):
        x = cache[places(a.block_table, cache.shape[1], b, seen)]
        if a.kv_cache_dtype != "auto":
            x = fp8_values(a.kv_cache_dtype)[x] * scale.reshape(-1, 1)
        x = np.repeat(x, len(q) // x.shape[1], axis=1).transpose(1, 0, 2)
        # A sink is a key and a value of zeros, with a bias.
        return x if a.sinks is None else np.pad(x, ((0, 0), (0, 1), (0, 0)))

    if a.sinks is not None:
        mask = np.pad(mask, ((0, 0), (0, 1)), constant_values=True)
        bias = np.pad(a.sinks[:, None, None], ((0, 0), (0, 0), (len(seen), 0)))
    k, v = by_head(a.k_cache, a.k_scale), by_head(a.v_cache, a.v_scale)
    q_share, of_weights = roundings(a)
    out, _ = attend_masked(q, k, v, mask, bias, a.scale, a.softcap, q_share * abs(q), of_weights)
    return Near(out.value.transpose(1, 0, 2), out.error.transpose(1, 0, 2))


def paged_attention(a):
    vars(a).update(DEFAULTS | vars(a))
    return {"out": joined([attend_one(a, b) for b in range(len(a.key_counts))], np.concatenate)}


def random_options(case, queries, keys, heads):
    hints = {
        "key_bounds": case.tensor(np.cumsum([0, *keys]), "int32", host=case.flag()),
        "max_queries": max(queries) + case.choice((0, 0, 100)),
        "max_keys": max(keys) + case.choice((0, 100)),
    }
    # Ascend's kernel rounds them to the dtype of the queries.
    exact_in = case.dtype if case.device == "ascend" else "float32"
    sinks = case.tensor(rounded(3 * case.rng.standard_normal(heads), exact_in), "float32")
    return DEFAULTS | {
        "scale": case.choice((None, 0.2, None, 4.0, -0.3)),
        "window": case.choice((None, None, 1, 3, max(keys) // 3 + 1, 2**63 - 1)),
        "softcap": case.choice((0.0, 0.0, 1.5, 30.0)),
        "sinks": case.choice((None, None, None, sinks)),
        "may_round": case.choice((False, False, True)),
        **case.choice((hints, hints, {}, {"max_queries": max(queries)})),
    }


def check_paged(case, queries, keys, key_heads, group, head_size, **fixed):
    """`fixed` holds options, the `cache`'s dtype or kind of fp8, and the `value_size`."""
    heads = key_heads * group
    cache = fixed.pop("cache", None) or case.choice((*[case.dtype] * 9, *FLOATS, "fp8", "fp8_e5m2"))
    value_size = fixed.pop("value_size", None) or case.choice((*[head_size] * 4, head_size // 2))
    options = random_options(case, queries, keys, heads) | fixed
    table, blocks, block_size = random_block_table(case, keys)
    indices = [places(table, block_size, b, np.arange(n)) for b, n in enumerate(keys)]
    shape, seeing = (blocks, block_size, key_heads, head_size), masking(options["window"])
    k, v = random_keys_and_values(case, shape, zip(queries, indices, strict=True), seeing)
    caches = [k, v[..., :value_size]]
    for b, counts in enumerate(zip(queries, keys, strict=True)):
        needed = np.flatnonzero(visible(*counts, **seeing)[0].any(axis=0)) // block_size
        table[b, ~np.isin(np.arange(table.shape[1]), needed)] = case.choice((0, -1, 10**6))
    if cache.startswith("fp8"):
        options["kv_cache_dtype"] = cache
        for name in ("k_scale", "v_scale"):
            scales = case.rng.uniform(0.5, 2, case.choice(((), (1,), (key_heads,))))
            options[name] = case.tensor(scales, "float32")
        caches, cache = [fp8_codes(x, cache) for x in caches], "uint8"
    case.check(
        paged_attention,
        q=case.input((sum(queries), heads, head_size), finite=True),
        k_cache=case.tensor(caches[0], cache),
        v_cache=case.tensor(caches[1], cache),
        query_bounds=case.tensor(np.cumsum([0, *queries]), "int32", host=case.flag()),
        key_counts=case.tensor(keys, "int32", host=case.flag()),
        block_table=case.tensor(table, "int32"),
        **options,
        out=case.output((sum(queries), heads, value_size)),
    )


@conformance("paged_attention")
def test_paged_attention(case):
    batch = case.choice((1, 2, 3))
    queries = case.choice(((1,) * batch, case.counts(batch), case.counts(batch)))
    check_paged(case, queries, case.lengths(batch), *random_heads(case))


@at_sizes("paged_attention", [(1, 530, 2, 3, 64), (67, 301, 1, 2, 40)])
def test_paged_attention_large(case, queries, keys, *heads):
    check_paged(case, (queries, 1), (keys, 70), *heads)


@pytest.mark.parametrize(
    "fixed",
    [
        {"cache": "float32", "value_size": 24, "sinks": None, "window": 20},
        {"cache": "bfloat16", "may_round": False},
        {"cache": "bfloat16", "may_round": True},
        {"cache": "fp8_e4m3", "window": 20, "may_round": False},
        {"cache": "fp8_e5m2", "softcap": 1.5, "may_round": True},
        {"value_size": 7},
    ],
    ids=lambda fixed: "-".join(map(str, fixed.values())),
)
@pytest.mark.parametrize("queries", [(1, 1), (19, 2)], ids=["decode", "mixed"])
def test_each_kind_of_cache(device, queries, fixed):
    case = Case("paged_attention", device, "float32", (queries, fixed))
    sinks = case.tensor([-2, 0, 1, 30])
    check_paged(case, queries, (90, 37), 2, 2, 24, **{"sinks": sinks} | fixed)


@pytest.mark.parametrize("queries", [(1, 1), (9, 2)], ids=["decode", "mixed"])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(
    ("key_heads", "head_size", "value_size", "block_size"),
    [(1, 576, 512, 16), (2, 256, 256, 4), (1, 512, 512, 2)],
)
def test_wide_heads_whose_values_lie_within_their_keys(
    device, queries, dtype, key_heads, head_size, value_size, block_size
):
    case = Case("paged_attention", device, dtype)
    blocks = 48 // block_size
    cache = case.input((2 * blocks, block_size, key_heads, head_size))
    case.check(
        paged_attention,
        q=case.input((sum(queries), 4, head_size)),
        k_cache=cache,
        v_cache=cache.narrow(3, 0, value_size),
        query_bounds=case.tensor(np.cumsum([0, *queries]), "int32"),
        key_counts=case.tensor([45, 7], "int32"),
        block_table=case.tensor(case.rng.permutation(2 * blocks).reshape(2, blocks), "int32"),
        out=case.output((sum(queries), 4, value_size)),
    )


@pytest.mark.parametrize("kind", ["fp8_e4m3", "fp8_e5m2"])
def test_every_finite_fp8_code_is_read_exactly(device, kind):
    case = Case("paged_attention", device, "float32")
    values = fp8_values(kind)
    codes = np.flatnonzero(np.isfinite(values))
    case.check(
        lambda a: {"out": Near(2 * values[codes][None, None], np.zeros(a.out.shape))},
        q=case.tensor([[[1]]]),
        k_cache=case.tensor([[[[0]]]], "uint8"),
        v_cache=case.tensor(codes[None, None, None], "uint8"),
        query_bounds=case.tensor([0, 1], "int32"),
        key_counts=case.tensor([1], "int32"),
        block_table=case.tensor([[0]], "int32"),
        kv_cache_dtype=kind,
        k_scale=case.tensor([1]),
        v_scale=case.tensor([2]),
        out=case.output((1, 1, len(codes))),
    )
