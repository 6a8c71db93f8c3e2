import numpy as np
import pytest
from support.case import Case
from support.conformance import at_sizes, conformance
from support.dtypes import FLOATS, INDICES
from support.expectations import EPSILON, Near, Satisfies, sum_error
from support.sampling import (
    NEUTRAL,
    assert_follows,
    distribution,
    draws,
    mask_of,
    row_of,
    sample,
)


@pytest.fixture
def case(device):
    return Case("sample", device, "float32")


def log_softmax(logits):
    shifted = logits - logits.max(1, keepdims=True)
    logprobs = shifted - np.log(np.exp(shifted).sum(1, keepdims=True))
    return logprobs, 4 * EPSILON * abs(logprobs) + sum_error(logits.shape[1], 4)


def reference(a):
    settings = {name: getattr(a, name) for name in NEUTRAL}
    rows = [distribution(x, row_of(settings, i), 1e-4) for i, x in enumerate(a.logits)]
    failed = np.array([row is None for row in rows], bool)[:, None]
    possible = [[-1] if row is None else np.flatnonzero(row) for row in rows]
    logprobs, error = log_softmax(np.where(failed, np.nan, a.logits))
    drawn = []

    def tokens_hold(tokens):
        drawn[:] = tokens
        return np.array(list(map(np.isin, tokens, possible)), bool)

    def logprobs_hold(actual):
        places = np.arange(len(drawn)), np.array(drawn, int)
        return np.where(
            failed[:, 0], np.isnan(actual), abs(actual - logprobs[places]) <= error[places]
        )

    top = 0 if a.top_tokens is None else a.top_tokens.shape[1]
    best = np.argsort(-a.logits, 1, kind="stable")[:, :top]
    top_logprobs, top_error = (np.take_along_axis(x, best, 1) for x in (logprobs, error))
    return {
        "tokens": Satisfies(tokens_hold),
        "logprobs": Satisfies(logprobs_hold),
        "top_tokens": np.where(top_logprobs > -np.inf, best, -1),
        "top_logprobs": Near(top_logprobs, top_error),
    }


def check_sample(case, rows, vocabulary):
    rng = case.rng

    def given(values, dtypes):
        dtype = case.choice(dtypes)
        # Some devices have no f64.
        return case.tensor(values, dtype, host=dtype == "float64" or case.flag())

    def setting(options, dtypes=(*FLOATS, "float64")):
        return case.maybe(given(rng.choice(options, case.choice((rows, rows, 1))), dtypes))

    def tokens(width):
        # Few ids, so that they repeat.
        ids = [-1, -7, 0, vocabulary - 1, *rng.integers(vocabulary, size=width // 2)]
        return given(rng.choice(ids, (rows, width)), INDICES)

    # Edits of these multiples of 1/32 are exact in f32, so the reference ranks as a kernel does.
    logits = case.input((rows, vocabulary), scale=case.choice((1, 5, 1000, 0)))
    logits[...] = np.round(logits.values() * 32) / 32
    history, bias_tokens = (case.maybe(tokens(case.choice((0, 1, 5, 40)))) for _ in range(2))
    top = case.maybe(min(case.choice((0, 1, 3, 20, 200)), vocabulary))
    allowed = rng.random((rows, vocabulary)) < rng.choice([0, 0.1, 0.9, 1], (rows, 1))
    case.check(
        reference,
        logits=logits,
        tokens=case.output((rows,), case.choice(INDICES)),
        temperature=setting([0, 0, 2**-14, 0.5, 1, 2, 1000]),
        top_k=setting([0, -1, 1, 2, 5, 50, vocabulary - 1, vocabulary, 2**31 - 1], INDICES),
        top_p=setting([0, 1e-6, 0.1, 0.5, 0.9, 1, 1]),
        min_p=setting([0, 0, 0.01, 0.3, 1]),
        seed=setting([0, 7, -1, 2**31 - 1], INDICES),
        position=setting([0, 1, 2**31 - 1], INDICES),
        history=history,
        prompt_length=setting([0, 1, 3, 40, 2**31 - 1], INDICES),
        repetition_penalty=history and setting([1, 0.5, 2, 4]),
        presence_penalty=history and setting([0, -1.5, 2]),
        frequency_penalty=history and setting([0, -0.25, 1]),
        bias_tokens=bias_tokens,
        bias=bias_tokens
        and given(rng.choice([-np.inf, -2, 0.5, 8], bias_tokens.shape), (*FLOATS, "float64")),
        mask=case.maybe(given(mask_of(allowed), ("int32",))),
        logprobs=case.maybe(case.output((rows,), "float32")),
        top_tokens=None if top is None else case.output((rows, top), case.choice(INDICES)),
        top_logprobs=None if top is None else case.output((rows, top), "float32"),
    )


@conformance("sample")
def test_sample(case):
    check_sample(case, *case.counts(1), max(*case.lengths(1), 1))


@at_sizes("sample", [(2, 50000), (33, 1025)])
def test_sample_large(case, rows, vocabulary):
    check_sample(case, rows, vocabulary)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"temperature": 0.4},
        {"temperature": 3, "top_k": 5},
        {"temperature": 0.7, "top_p": 0.7},
        {"temperature": 2, "min_p": 0.4},
        {"temperature": 1.5, "top_k": 12, "top_p": 0.8, "min_p": 0.6},
        {
            "history": [3, 9, 9, 4, 20, 4],
            "prompt_length": 2,
            "repetition_penalty": 1.7,
            "presence_penalty": 0.4,
            "frequency_penalty": -0.9,
            "bias_tokens": [9, 5, 6],
            "bias": [2, -np.inf, 1],
            "mask": mask_of(np.arange(35) % 7 != 0),
        },
    ],
    ids=" ".join,
)
def test_draws_follow_the_distribution(case, settings):
    logits = case.rng.permutation([*1 - np.arange(33) / 8, -np.inf, -np.inf])
    expected = distribution(logits, row_of({name: [x] for name, x in settings.items()}, 0))
    for tokens in draws(case, logits, 3000, **settings).values():
        assert_follows(tokens, expected)


@pytest.mark.parametrize("settings", [{"top_p": 0.6}, {"top_k": 3000, "min_p": 0.01}], ids=" ".join)
def test_draws_follow_the_distribution_of_a_large_vocabulary(case, settings):
    """More logits than the composed form takes at once."""
    logits = case.input((30000,), scale=2).values()
    expected = distribution(logits, row_of({name: [x] for name, x in settings.items()}, 0), 1e-5)
    for tokens in draws(case, logits, 150, **settings).values():
        assert_follows(tokens, expected)


@pytest.mark.parametrize(
    ("settings", "kept"),
    [
        ({"temperature": 0}, {1}),
        ({"top_p": 0}, {1}),
        ({"top_k": 1}, {1, 3, 4}),
        ({"top_k": 4}, {0, 1, 3, 4, 5}),
        ({"top_k": 2, "top_p": 0.5}, {1, 3}),
        ({"min_p": 1}, {1, 3, 4}),
        ({"temperature": 1e-300}, {1, 3, 4}),
        ({"temperature": 1e300}, {0, 1, 2, 3, 4, 5}),
    ],
    ids=str,
)
def test_equal_logits_and_extreme_settings(case, settings, kept):
    for tokens in draws(case, [0.5, 1, 0, 1, 1, 0.5, -np.inf], 200, **settings).values():
        assert set(tokens) == kept


@pytest.mark.parametrize("temperature", [0, 1])
@pytest.mark.parametrize("has_edits", [False, True])
def test_a_row_that_fails_harms_no_other(case, temperature, has_edits):
    sound = case.input((7, 70)).values()
    logits, allowed = sound.copy(), np.ones(sound.shape, bool)
    logits[0, 69], logits[2, 5], logits[3] = np.nan, np.inf, -np.inf
    settings, failed = {"temperature": temperature, "seed": np.arange(7)}, [0, 2, 3]
    edits = {}
    if has_edits:
        # Banning the token does not save its row.
        allowed[0, 69] = allowed[5] = False
        bias_tokens = np.where(np.arange(7) == 2, 5, -1)[:, None]
        edits = {"mask": mask_of(allowed), "bias_tokens": bias_tokens, "bias": [[-np.inf]] * 7}
        failed.append(5)
    actual = sample(case, logits, 2, **settings, **edits)
    for slot, expected in sample(case, sound, 2, **settings).items():
        for name, values in expected.items():
            values[failed] = np.nan if "logprobs" in name else -1
        np.testing.assert_equal(actual[slot], expected)


def test_a_row_gets_in_a_batch_what_it_gets_alone(case):
    rows, rng = 12, case.rng
    logits = case.input((rows, 300)).values()
    settings = {
        "temperature": rng.choice([0, 0.8, 2], rows),
        "top_k": rng.choice([0, 40], rows),
        "top_p": rng.choice([0.9, 1], rows),
        "seed": rng.integers(3, size=rows),
        "position": rng.integers(3, size=rows),
        "history": rng.integers(-1, 300, (rows, 200)),
        "repetition_penalty": rng.choice([1, 1.3], rows),
    }
    together = sample(case, logits, 3, **settings)
    for row in range(rows):
        own = {name: values[[row]] for name, values in settings.items()}
        for slot, alone in sample(case, logits[[row]], 3, **own).items():
            np.testing.assert_equal(alone, {name: x[[row]] for name, x in together[slot].items()})


def test_a_draw_repeats_only_for_the_same_seed_and_position(case):
    def tokens(**draw):
        results = sample(case, np.zeros((16, 100)), **draw)
        return {slot: tuple(outputs["tokens"]) for slot, outputs in results.items()}

    seeds = np.arange(16)
    first = tokens(seed=seeds, position=0)
    assert tokens(seed=seeds) == first
    others = [tokens(seed=seeds + 2**32), tokens(seed=seeds, position=1)]
    others += [tokens(seed=0, position=seeds), tokens(), tokens()]
    for slot, drawn in first.items():
        assert len({drawn, *(other[slot] for other in others)}) == 1 + len(others)
        assert len(set(others[-1][slot])) > 1
