import numpy as np
import pytest
from support.case import Case
from support.conformance import at_sizes, conformance, skip_unless_served
from support.dtypes import ALL, FLOATS, INDICES, is_float
from support.expectations import Satisfies
from support.sampling import assert_follows

SAMPLING = "top_k_top_p_sampling_from_logits"
LOGIT_DTYPES = (*FLOATS, "float64")
ORDERS = ("top_k_first", "joint")


def argmax(a):
    dim = a.dim if a.input.ndim else None
    return {"out": np.argmax(a.input, dim, keepdims=a.keepdim)}


def check_argmax(case, shape, dim):
    source = case.input(shape)
    if case.flag():
        # Many equal maxima, of both signs of zero.
        source[...] = np.minimum(np.round(source.values()), 0 if is_float(case.dtype) else 1)
    keepdim = case.flag()
    out_shape = np.argmax(np.zeros(shape, bool), dim if shape else None, keepdims=keepdim).shape
    case.check(argmax, input=source, dim=dim, keepdim=keepdim, out=case.output(out_shape, "int64"))


@conformance("argmax", ALL, effort=0.5)
def test_argmax(case):
    shape = case.shape()
    rank = max(len(shape), 1)
    dim = case.choice((-1, None, *range(-rank, rank)))
    searched = range(rank) if dim is None else [dim % rank]
    check_argmax(case, [n or int(axis in searched) for axis, n in enumerate(shape)], dim)


@at_sizes("argmax", [(1, 70001, 1), (9, 5003, 1), (301, 257, 0), (301, 257, None)])
def test_argmax_large(case, rows, columns, dim):
    check_argmax(case, (rows, columns), dim)


@pytest.mark.parametrize("dtype", LOGIT_DTYPES)
def test_argmax_takes_the_first_nan_and_copes_with_infinities(device, dtype):
    skip_unless_served("argmax", device, dtype)
    case = Case("argmax", device, dtype)
    rows = np.full((5, 1001), -np.inf)
    rows[1, [3, 77, 500, 1000]] = np.inf, -np.nan, np.nan, np.nan
    rows[2, [3, 1000]] = np.inf, np.nan
    rows[3, [70, 129]] = np.inf
    rows[4, 1000] = -6e4
    case.check(argmax, input=case.tensor(rows), dim=1, keepdim=False, out=case.output([5], "int64"))


def distribution(logits, k, p, order, slack=0.0):
    """The probability of each token. `slack` widens the top-p run by that much mass."""
    logits = np.where(np.isnan(logits), -np.inf, logits)
    ranking = np.argsort(-logits, kind="stable")
    best = logits[ranking[0]]
    weights = np.where(logits == best, 1, np.exp(logits - best))[ranking]
    total = weights.sum()
    if k >= 1:
        weights[k:] = 0
    if 0 < p < 1:
        mass = np.cumsum(weights) / (total if order == "joint" else weights.sum())
        weights[1:][mass[:-1] >= p + slack] = 0
    probabilities = np.empty_like(weights)
    probabilities[ranking] = weights / weights.sum()
    return probabilities


def sampling(a):
    rows = a.logits if a.indices is None else a.logits[a.indices]
    possible = [
        np.flatnonzero(distribution(row, k, p, a.filter_apply_order, slack=1e-5))
        for row, k, p in zip(rows, a.top_k, a.top_p, strict=True)
    ]
    return {"out": Satisfies(lambda out: np.array(list(map(np.isin, out, possible)), bool))}


def sampling_call(case, logits, top_k, top_p, indices=None, order="top_k_first", **draw):
    index_dtype = "int32" if indices is None else case.choice(INDICES)
    return {
        "logits": logits,
        "top_k": case.tensor(top_k, case.choice(INDICES), host=True),
        "top_p": case.tensor(top_p, draw.pop("p_dtype", "float32"), host=True),
        "indices": None if indices is None else case.tensor(indices, index_dtype),
        "filter_apply_order": order,
        "deterministic": case.flag(),
        "check_nan": not case.non_finite and case.flag(),
        "seed": draw.get("seed", 1),
        "offset": draw.get("offset"),
        "out": case.output((len(top_k),), index_dtype),
    }


def check_sampling(case, rows, vocabulary):
    indices = case.maybe(case.rng.integers(rows, size=6)) if rows else None
    batch = rows if indices is None else len(indices)
    call = sampling_call(
        case,
        case.input((rows, vocabulary), scale=case.choice((1, 5, 1000, 0))),
        case.rng.choice([0, -1, 1, 2, 5, 50, vocabulary - 1, vocabulary, 2**31 - 1], batch),
        case.rng.choice([0, -1, 1e-6, 0.1, 0.5, 0.9, 1, 2, np.nan], batch),
        indices,
        case.choice(ORDERS),
        p_dtype=case.choice(LOGIT_DTYPES),
        seed=case.choice((0, 7, -1, 2**63 - 1)),
        offset=case.choice((None, 0, 2**40)),
    )
    case.check(sampling, **call)


@conformance(SAMPLING, LOGIT_DTYPES)
def test_sampling_draws_only_what_the_filters_keep(case):
    check_sampling(case, *case.counts(1), max(*case.lengths(1), 1))


@at_sizes(SAMPLING, [(2, 50000), (33, 1025)])
def test_sampling_large(case, rows, vocabulary):
    check_sampling(case, rows, vocabulary)


def draws(case, logits, count, k=0, p=1.0, order="top_k_first", **draw):
    """`count` tokens from one row of logits, by slot."""
    skip_unless_served(SAMPLING, case.device, case.dtype)
    batch = np.full(count, k), np.full(count, p), np.zeros(count, int)
    results = case.results(**sampling_call(case, case.tensor([logits]), *batch, order, **draw))
    return {slot: outputs["out"] for slot, outputs in results.items()}


@pytest.mark.parametrize("dtype", LOGIT_DTYPES)
@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize(("k", "p"), [(0, 1.0), (5, 1.0), (0, 0.7), (6, 0.6), (2**31 - 1, 0.0)])
def test_sampling_follows_the_filtered_distribution(device, dtype, order, k, p):
    case = Case(SAMPLING, device, dtype)
    logits = case.rng.permutation([*np.arange(33) / -8, -np.inf, -np.inf])
    for tokens in draws(case, logits, 4000, k, p, order).values():
        assert_follows(tokens, distribution(logits, k, p, order))


@pytest.mark.parametrize(("k", "p"), [(0, 1.0), (0, 0.6), (3000, 1.0), (40, 0.8)])
def test_sampling_follows_the_distribution_of_a_large_vocabulary(device, k, p):
    case = Case(SAMPLING, device, "float32")
    logits = case.input((50000,), scale=2).values()
    for tokens in draws(case, logits, 300, k, p).values():
        assert_follows(tokens, distribution(logits, k, p, "top_k_first", slack=1e-5))


@pytest.mark.parametrize("size", [8, 5000])
@pytest.mark.parametrize(("k", "share", "kept"), [(1, 0, 1), (3, 0, 3), (0, 2.5, 3), (0, 1e-9, 1)])
def test_sampling_prefers_the_lower_of_equal_tokens(device, size, k, share, kept):
    logits = np.tile([-np.inf, 1.0], size)
    for tokens in draws(Case(SAMPLING, device, "float32"), logits, 100, k, share / size).values():
        assert set(tokens) == set(range(1, 2 * kept, 2))


def test_sampling_stops_at_the_token_whose_mass_reaches_p_exactly(device):
    for tokens in draws(Case(SAMPLING, device, "float32"), np.zeros(4), 100, p=0.5).values():
        assert set(tokens) == {0, 1}


def test_sampling_repeats_only_for_the_same_seed_and_offset(device):
    case = Case(SAMPLING, device, "float32")

    def tokens(**draw):
        return {slot: tuple(x) for slot, x in draws(case, np.zeros(100), 32, **draw).items()}

    first = tokens(seed=1, offset=0)
    assert tokens(seed=1, offset=0) == tokens(seed=1) == first
    others = [tokens(seed=2), tokens(seed=1, offset=1), tokens(seed=1 + 2**32)]
    others += [tokens(seed=None), tokens(seed=None)]
    for slot, drawn in first.items():
        assert len({drawn, *(other[slot] for other in others)}) == 1 + len(others)
