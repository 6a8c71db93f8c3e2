import numpy as np
from support.attention import attend_masked, weight_rounding
from support.conformance import at_sizes, conformance
from support.dtypes import FLOATS, is_float

SDPA = "scaled_dot_product_attention"
MASKS = (None, "shared", "per head", "padding", "per query", "any")


def kept_and_added(scores, mask, dtype, is_causal):
    kept = np.tri(*scores[-2:], dtype=bool) if is_causal else True
    if mask is None:
        return np.broadcast_to(kept, scores), 0
    is_added = is_float(dtype)
    kept = kept & (mask != (-np.inf if is_added else 0))
    return np.broadcast_to(kept, scores), mask if is_added else 0


def scaled_dot_product_attention(a):
    def per_query_head(x):
        is_grouped = x.ndim > 2 and x.shape[-3] not in (0, 1)
        return np.repeat(x, a.out.shape[-3] // x.shape[-3], axis=-3) if is_grouped else x

    scores = (*a.out.shape[:-1], a.key.shape[-2])
    mask, is_causal = getattr(a, "attn_mask", None), getattr(a, "is_causal", False)
    kept, added = kept_and_added(scores, mask, a.dtypes.get("attn_mask"), is_causal)
    k, v = per_query_head(a.key), per_query_head(a.value)
    heads, key_heads = (x.shape[-3] if x.ndim > 2 else 1 for x in (a.out, a.key))
    rows = scores[-2] * heads // max(key_heads, 1)
    rounding = weight_rounding(a, rows, k.shape[-1], v.shape[-1])
    scale = getattr(a, "scale", None)
    return {"out": attend_masked(a.query, k, v, kept, added, scale, rounding=rounding)[0]}


def random_mask(case, kind, scores):
    if kind is None:
        return None
    shape = {
        "shared": scores[-2:],
        "per head": scores,
        "padding": (*scores[:-3], *(1 for _ in scores[-3:-1]), scores[-1]),
        "per query": (scores[-2], 1),
        "any": case.broadcastable(scores),
    }[kind]
    kept = case.rng.random(shape) < case.choice((0.8, 0.3))
    if kind == "padding":
        lengths = case.rng.integers(scores[-1] + 1, size=(*shape[:-1], 1))
        kept = np.flip(np.arange(scores[-1]) < lengths, case.choice((-1, ())))
    dtype = case.choice(("bool", "bool", "uint8", case.dtype, case.choice(FLOATS)))
    values = np.where(kept, case.rng.standard_normal(shape), -np.inf) if is_float(dtype) else kept
    return case.tensor(values, dtype)


def random_rows(case, shape, seen):
    """NaN in each row that no query of any sequence or head sees."""
    return case.tensor(np.where(seen[:, None], case.rng.standard_normal(shape), np.nan))


def check_attention(case, leading, queries, keys, head_size, value_size, mask_kind):
    """`leading` holds the axes ahead of the last two: of the output, query, key and value."""
    scores, options = (*leading[0], queries, keys), {}
    is_grouped = leading[2][-1:] not in ((), (1,), leading[0][-1:])
    if mask_kind or is_grouped or case.flag():
        options = {
            "attn_mask": random_mask(case, mask_kind, scores),
            "dropout_p": 0.0,
            "is_causal": case.choice((False, False, True)),
            "scale": case.choice((None, 0.2, None, -0.3, 0.0)),
            "enable_gqa": is_grouped,
        }
    mask = options.get("attn_mask")
    masking = (mask.values(), mask.dtype) if mask else (None, None)
    kept = kept_and_added(scores, *masking, options.get("is_causal"))[0]
    seen = kept.any(axis=tuple(range(kept.ndim - 1)))
    case.check(
        scaled_dot_product_attention,
        query=case.input((*leading[1], queries, head_size), finite=True),
        key=random_rows(case, (*leading[2], keys, head_size), seen),
        value=random_rows(case, (*leading[3], keys, value_size), seen),
        **options,
        out=case.output((*leading[0], queries, value_size)),
    )


def random_leading_axes(case):
    rank = case.choice((2, 3, 4, 4, 5))
    if rank == 2:
        return (), (), (), ()
    batch = case.counts(rank - 3)
    query_heads, key_heads = case.choice(((1, 1), (2, 2), (3, 1), (1, 3), (4, 2), (6, 2)))
    batches = [case.broadcastable(batch) for _ in range(3)]
    out = (*np.broadcast_shapes(*batches), max(query_heads, key_heads))
    heads = (query_heads, key_heads, key_heads)
    # A lone head needs no axis, while another tensor has one.
    bare = case.choice((0, 1, 2)) if 1 in heads else None
    return out, *(
        () if i == bare and count == 1 and not axes else (*axes, count)
        for i, (axes, count) in enumerate(zip(batches, heads, strict=True))
    )


@conformance(SDPA, effort=2)
def test_attention(case):
    queries = case.choice((1, 2, 1, 5, 18, 33, 0))
    sizes = [case.choice((8, 1, 3, 16, 17, 40, 64, 8, 0)) for _ in range(2)]
    check_attention(
        case, random_leading_axes(case), queries, *case.lengths(1), *sizes, case.choice(MASKS)
    )


@at_sizes(SDPA, [(1, 701, 128, 64), (4, 300, 33, 70), (131, 261, 64, 20), (150, 70, 16, 72)])
def test_attention_large(case, *size):
    for mask_kind in (case.choice((None, "padding")), case.choice(("shared", "per head"))):
        check_attention(case, ((2, 2), (2, 2), (2, 1), (1,)), *size, mask_kind)


@at_sizes(SDPA, [(1100,)], ("float32",))
def test_attention_over_many_tiny_sequences(case, batch):
    check_attention(case, [(batch, 1)] * 4, 2, 3, 4, 4, "padding")
