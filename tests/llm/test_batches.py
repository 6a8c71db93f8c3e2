"""A sequence gets in a batch what it gets alone."""

import numpy as np
import pytest
from infini.llm._decoding import GREEDY
from support.batches import batch_logits, decode_logits, new_sequences
from support.checkpoints import random_tokens, reference_logits

SAMPLINGS = [
    GREEDY._replace(temperature=1.5, seed=7),
    GREEDY._replace(repetition_penalty=1.5, bias=((4, 1.0),)),
    GREEDY._replace(temperature=1.5, min_p=0.05, frequency_penalty=1.0, seed=8),
    GREEDY._replace(temperature=0.9, top_k=20, top_p=0.9, seed=7),
    GREEDY._replace(temperature=2.0, top_k=1, seed=3),
]


def random_texts(lengths):
    return [random_tokens(length, seed) for seed, length in enumerate(lengths)]


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-3)


@pytest.mark.parametrize("tp", [1, 2, 3])
@pytest.mark.parametrize("last_only", [True, False])
def test_prompts_and_single_tokens_share_steps(load, small, tp, last_only):
    # The tokens that each sequence gets in each call. Chunks end inside and between sequences.
    calls = [(5, 33, 1, 64), (1, 1, 1, 1), (1, 40, 1, 2), (500, 12, 600, 3), (511, 2, 1, 1)]
    model, texts = load(small.folder, tp), random_texts(np.sum(calls, 0))
    alone = [reference_logits(small.reference, text) for text in texts]
    sequences, ends = new_sequences(model, len(texts)), np.cumsum(calls, 0)
    for counts, stops in zip(calls, ends, strict=True):
        spans = [slice(stop - count, stop) for count, stop in zip(counts, stops, strict=True)]
        tokens = [text[span] for text, span in zip(texts, spans, strict=True)]
        rows = [logits[span] for logits, span in zip(alone, spans, strict=True)]
        expected = np.concatenate([part[-1:] if last_only else part for part in rows])
        assert_close(batch_logits(model, sequences, tokens, last_only), expected)


@pytest.mark.parametrize(("tp", "lengths"), [(3, [4, 34, 130]), (1, [4] * 515), (2, [4] * 70)])
def test_decode_steps(load, small, tp, lengths):
    model, texts = load(small.folder, tp), random_texts(lengths)
    assert_close(decode_logits(model, texts, 3), [model.logits(text)[-3:] for text in texts])


@pytest.mark.parametrize("tp", [1, 2])
def test_each_row_has_its_own_settings_and_seed(load, small, tp):
    model = load(small.folder, tp)
    prompts = [random_tokens(length) for length in (9, 9, 9, 520, 2)]

    def answers(prompts, samplings):
        sequences, steps = new_sequences(model, len(prompts)), []
        for _ in range(6):
            batch = list(zip(sequences, prompts, strict=True))
            steps.append(model._decoder.batch_sample(batch, samplings))
            prompts = [[token] for token in steps[-1]]
        return list(zip(*steps, strict=True))

    together = answers(prompts, SAMPLINGS)
    assert together == [answers([p], [s])[0] for p, s in zip(prompts, SAMPLINGS, strict=True)]
    assert len(set(together)) == len(prompts)


def test_a_bad_batch_advances_no_sequence(load, small):
    model = load(small.folder)
    first, second = new_sequences(model, 2)
    (foreign,) = new_sequences(load(small.folder), 1)
    for entry, message in [
        ((first, [1]), "index 1 is in the batch already"),
        ((foreign, [1]), "index 1 is not one of this decoder's"),
        ((second, []), "at least one token"),
        ((second, [263]), "token ids must be from 0 to 262"),
        ((second, [1] * 1201), "do not fit"),
    ]:
        with pytest.raises(ValueError, match=message):
            model._decoder.batch_sample([(first, [1]), entry], [GREEDY] * 2)
    with pytest.raises(ValueError, match="needs its sampling settings, but there are 0"):
        model._decoder.batch_sample([(first, [1])], [])
    assert_close(batch_logits(model, [first], [[5]]), model.logits([5]))
