import numpy as np
import pytest
from support.case import Case
from support.conformance import at_sizes, conformance, skip_unless_served
from support.coverage import writes_fp8
from support.dtypes import FLOATS, INDICES
from support.expectations import Near, Satisfies
from support.fp8 import fp8_codes, fp8_values
from support.rotary import rotate

CACHE_WRITERS = ("reshape_and_cache_flash", "reshape_and_cache")


def rotary_embedding(a):
    cos, sin = np.split(a.cos_sin_cache[a.positions], 2, axis=-1)
    sin = -sin if getattr(a, "inverse", False) else sin

    def rotated(x):
        count = int(np.prod(x.shape[a.positions.ndim :])) // a.head_size
        heads = x.reshape(*a.positions.shape, count, a.head_size)
        result = rotate(heads, cos, sin, not a.is_neox, getattr(a, "rope_dim_offset", 0))
        return Near(result.value.reshape(x.shape), result.error.reshape(x.shape))

    return {"query": rotated(a.query), "key": None if a.key is None else rotated(a.key)}


def check_rotary_embedding(case, tokens, key_heads, group, head_size):
    pairs = case.choice((head_size // 2, max(head_size // 4, 1), 1))
    offset = case.choice((0, head_size - 2 * pairs, min(1, head_size - 2 * pairs)))
    options = {"rope_dim_offset": offset, "inverse": case.flag()}
    # Heads are an axis of their own, or merged with the last.
    tail, unit = case.choice((((head_size,), 1), ((), head_size)))
    query_width, key_width = key_heads * group * unit, key_heads * unit
    if case.flag():
        fused = case.in_place((*tokens, query_width + 2 * key_width, *tail))
        query = fused.narrow(len(tokens), 0, query_width)
        key = fused.narrow(len(tokens), query_width, key_width)
    else:
        query, key = (case.in_place((*tokens, width, *tail)) for width in (query_width, key_width))
    case.check(
        rotary_embedding,
        positions=case.tensor(case.rng.integers(11, size=tokens), case.choice(INDICES)),
        query=query,
        key=case.choice((key, key, None)),
        cos_sin_cache=case.input((11, 2 * pairs), case.choice((case.dtype, *FLOATS))),
        head_size=head_size,
        is_neox=case.flag(),
        **dict(list(options.items())[: case.choice((2, 2, 1, 0))]),
    )


@conformance("rotary_embedding")
def test_rotary_embedding(case):
    tokens, heads = case.counts(case.choice((1, 2))), (1, 2, 3)
    head_size = case.choice((2, 3, 8, 16, 22, 64, 70, 128))
    check_rotary_embedding(case, tokens, case.choice(heads), case.choice(heads), head_size)


@at_sizes(
    "rotary_embedding", [(131, 3, 3, 64), (3, 2, 4, 300)], dense=[(5, 2, 3, 128), (9, 1, 2, 64)]
)
def test_rotary_embedding_large(case, tokens, *heads):
    check_rotary_embedding(case, (tokens,), *heads)


def reshape_and_cache_flash(a):
    tokens = np.flatnonzero(a.slot_mapping >= 0)
    places = np.divmod(a.slot_mapping[tokens], a.key_cache.shape[1])

    def filled(cache, source, scale):
        if a.kv_cache_dtype == "auto":
            cache[places] = source[tokens]
            return cache
        quotient = source[tokens].astype(np.float32) / scale.astype(np.float32).reshape(-1, 1)
        cache[places] = fp8_codes(quotient, a.kv_cache_dtype)
        is_nan = np.isnan(fp8_values(a.kv_cache_dtype))
        return Satisfies(lambda actual: (actual == cache) | is_nan[actual] & is_nan[cache])

    return {
        "key_cache": filled(a.key_cache, a.key, a.k_scale),
        "value_cache": filled(a.value_cache, a.value, a.v_scale),
    }


def reshape_and_cache(a):
    """The same, through views of the caches as `[NB, BS, Hk, Dh]`."""
    blocks, heads, head_size, block_size = a.value_cache.shape

    def token_major(cache):
        return np.moveaxis(cache, 3, 1).reshape(blocks, block_size, heads, head_size)

    def as_stored(expected, shape):
        def restore(x):
            return np.moveaxis(x.reshape(blocks, block_size, *shape[1:3], *shape[4:]), 1, 3)

        if isinstance(expected, Satisfies):
            return Satisfies(lambda actual: restore(expected.holds(token_major(actual))))
        return restore(expected)

    shapes = {"key_cache": a.key_cache.shape, "value_cache": a.value_cache.shape}
    a.key_cache, a.value_cache = token_major(a.key_cache), token_major(a.value_cache)
    return {name: as_stored(x, shapes[name]) for name, x in reshape_and_cache_flash(a).items()}


def check_cache_write(case, tokens, heads, head_size, block_size):
    blocks = tokens // block_size + 2
    slots = case.rng.permutation(blocks * block_size)[: max(tokens - case.choice((0, 0, 2)), 0)]
    slots[case.rng.random(len(slots)) < 0.2] = case.choice((-1, -1000))
    kinds = ("auto", "fp8", "auto", "fp8_e4m3", "auto", "fp8_e5m2")
    kind = case.choice(kinds) if writes_fp8(case.device) else "auto"
    scale = case.choice((1, 300, 0.01))
    if case.flag():
        fused = case.input((tokens, 3 * heads, head_size), scale=scale)
        key, value = fused.narrow(1, heads, heads), fused.narrow(1, 2 * heads, heads)
    else:
        key, value = (case.input((tokens, heads, head_size), scale=scale) for _ in range(2))
    cache_dtype = case.dtype if kind == "auto" else "uint8"
    scale_shapes = ((1,), (heads,), ())
    placing = {
        "slot_mapping": case.tensor(slots, case.choice(INDICES)),
        "k_scale": case.tensor(case.rng.uniform(0.1, 3, case.choice(scale_shapes)), "float32"),
        "v_scale": case.tensor(case.rng.uniform(0.1, 3, case.choice(scale_shapes)), "float32"),
        "kv_cache_dtype": kind,
    }

    def caches(key_shape, value_shape):
        shapes = {"key_cache": key_shape, "value_cache": value_shape}
        return {name: case.in_place(shape, cache_dtype) for name, shape in shapes.items()}

    if case.operator == "reshape_and_cache_flash":
        shape = (blocks, block_size, heads, head_size)
        case.check(reshape_and_cache_flash, key=key, value=value, **placing, **caches(shape, shape))
    else:
        x = case.choice([x for x in (1, 2, 3, 5, 8, 16) if head_size % x == 0])
        key_shape = (blocks, heads, head_size // x, block_size, x)
        value_shape = (blocks, heads, head_size, block_size)
        case.check(
            reshape_and_cache, key=key, value=value, **caches(key_shape, value_shape), **placing
        )


@conformance(CACHE_WRITERS)
def test_cache_write(case):
    heads, block_size = case.choice((1, 2, 3)), case.choice((1, 3, 16))
    check_cache_write(case, *case.counts(1), heads, *case.lengths(1), block_size)


@at_sizes(CACHE_WRITERS, [(401, 3, 65, 16)], dense=[(37, 3, 64, 16), (5, 2, 128, 3)])
def test_cache_write_large(case, *size):
    check_cache_write(case, *size)


@at_sizes("reshape_and_cache_flash", [(7, 1, 288), (7, 2, 24)])
def test_the_caches_may_be_the_halves_of_one_tensor_s_rows(case, tokens, heads, half):
    rows, cache = case.input((tokens, heads, 2 * half)), case.in_place((3, 4, heads, 2 * half))
    case.check(
        reshape_and_cache_flash,
        key=rows.narrow(2, 0, half),
        value=rows.narrow(2, half, half),
        slot_mapping=case.tensor([5, 6, 7, 8, -1, 0, 11], "int64"),
        k_scale=case.tensor([1], "float32"),
        v_scale=case.tensor([1], "float32"),
        kv_cache_dtype="auto",
        key_cache=cache.narrow(3, 0, half),
        value_cache=cache.narrow(3, half, half),
    )


def rotate_and_cache(a):
    a.head_size = a.query.shape[-1]
    rotated = rotary_embedding(a)
    tokens = np.flatnonzero(a.slot_mapping >= 0)
    places = np.divmod(a.slot_mapping[tokens], a.key_cache.shape[1])
    error = np.zeros_like(a.key_cache)
    a.key_cache[places], error[places] = rotated["key"].value[tokens], rotated["key"].error[tokens]
    a.value_cache[places] = a.value[tokens]
    return rotated | {"key_cache": Near(a.key_cache, error), "value_cache": a.value_cache}


def check_rotate_and_cache(case, tokens, heads, group, head_size, block_size):
    blocks = tokens // block_size + 2
    slots = case.rng.permutation(blocks * block_size)[: max(tokens - case.choice((0, 0, 2)), 0)]
    slots[case.rng.random(len(slots)) < 0.2] = -1
    if case.flag():
        fused = case.in_place((tokens, (group + 2) * heads, head_size))
        query, key = fused.narrow(1, 0, group * heads), fused.narrow(1, group * heads, heads)
        value = fused.narrow(1, (group + 1) * heads, heads, written=False)
    else:
        query, key = (case.in_place((tokens, n, head_size)) for n in (group * heads, heads))
        value = case.input(key.shape)
    pairs = case.choice((head_size // 2, head_size // 2, head_size // 4))
    case.check(
        rotate_and_cache,
        positions=case.tensor(case.rng.integers(11, size=tokens), case.choice(INDICES)),
        query=query,
        key=key,
        value=value,
        cos_sin_cache=case.input((11, 2 * pairs), case.choice((case.dtype, "float32"))),
        is_neox=case.flag(),
        slot_mapping=case.tensor(slots, case.choice(INDICES)),
        key_cache=case.in_place((blocks, block_size, heads, head_size)),
        value_cache=case.in_place((blocks, block_size, heads, head_size)),
    )


@conformance("rotate_and_cache")
def test_rotate_and_cache(case):
    heads, head_size = (1, 2, 3), case.choice((2, 3, 8, 16, 22, 64, 70))
    sizes = case.choice(heads), case.choice(heads), head_size, case.choice((1, 3, 16))
    check_rotate_and_cache(case, *case.counts(1), *sizes)


@at_sizes("rotate_and_cache", [(67, 3, 2, 64, 16)], dense=[(5, 2, 3, 128, 16), (9, 1, 2, 64, 3)])
def test_rotate_and_cache_large(case, *size):
    check_rotate_and_cache(case, *size)


@pytest.mark.parametrize("kind", ["fp8_e4m3", "fp8_e5m2"])
def test_fp8_caches_round_ties_to_even_and_saturate(device, kind):
    skip_unless_served("reshape_and_cache_flash", device, "float32")
    if not writes_fp8(device):
        pytest.skip(f"docs/coverage.md lists no fp8 caches on {device}")
    case = Case("reshape_and_cache_flash", device, "float32")
    values = fp8_values(kind).astype(np.float32)
    ties = (values[:-1] + values[1:]) / 2
    beyond = [464, 480, 61440, 1e30, np.inf, -1e30, -np.inf, 1e-30, -1e-30]
    around = [np.nextafter(ties, -np.inf), ties, np.nextafter(ties, np.inf)]
    row = np.concatenate([values, *around, beyond])[None, None]
    case.check(
        reshape_and_cache_flash,
        key=case.tensor(row),
        value=case.tensor(row * 4),
        slot_mapping=case.tensor([0], "int64"),
        k_scale=case.tensor([1]),
        v_scale=case.tensor([4]),
        kv_cache_dtype=kind,
        key_cache=case.in_place((1, *row.shape), "uint8"),
        value_cache=case.in_place((1, *row.shape), "uint8"),
    )
