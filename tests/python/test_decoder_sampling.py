"""What the decoder hands to the operator `sample`."""

import numpy as np
import pytest
import torch
from infini._core import Decoder
from infini.llm import Model
from support.batches import new_sequences
from support.checkpoints import random_tokens, save_llama, save_tokenizer
from support.decoder_sampling import assert_draws_as_the_operator, settings_tuple

NAN_TOKEN = 7


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    model = save_llama(folder, tie_word_embeddings=False)
    with torch.no_grad():
        model.model.embed_tokens.weight[NAN_TOKEN] = np.nan
    model.save_pretrained(folder)
    save_tokenizer(folder)
    return folder


@pytest.mark.parametrize("tp", [1, 2])
def test_each_row_is_drawn_by_its_own_settings_and_tokens(tmp_path, tp):
    save_llama(tmp_path)
    save_tokenizer(tmp_path)
    assert_draws_as_the_operator(Model.load(tmp_path, tp=tp), "cpu", longest=520)


def test_penalties_forget_what_is_truncated_or_cleared(folder):
    (sequence,) = new_sequences(Model.load(folder), 1)
    # Only a token of the answer can overcome the bias of token 9.
    repeating = settings_tuple(frequency_penalty=-1e4, prompt_length=1, bias=[(9, 1e3)])
    assert sequence.sample([1, 2, 3, 3], repeating) == 3
    sequence.truncate(2)
    assert sequence.sample([4, 4], repeating) == 4
    sequence.clear()
    assert sequence.sample([5], repeating) == 9


def test_a_row_that_fails_leaves_the_rest_usable(folder):
    model, greedy = Model.load(folder), settings_tuple()
    banning = settings_tuple(bias=[(token, -np.inf) for token in range(model.vocab_size)])
    text = [token for token in random_tokens(6) if token != NAN_TOKEN]
    best = int(model.logits(text)[-1].argmax())
    sequences = new_sequences(model, 3)
    batch = list(zip(sequences, [[NAN_TOKEN] * 40, text, text], strict=True))
    assert model._decoder.batch_sample(batch, [greedy, greedy, banning]) == [-1, best, -1]
    # Its blocks of the cache still hold NaN.
    sequences[0].clear()
    sequences[0].sample(text[:-1], greedy)
    assert sequences[0].sample(text[-1:], greedy) == best


@pytest.mark.parametrize(
    "bad",
    [
        {"temperature": -1},
        {"top_p": np.nan},
        {"min_p": 2},
        {"repetition_penalty": 0},
        {"presence_penalty": np.inf},
        {"frequency_penalty": np.nan},
        {"prompt_length": -1},
        {"bias": [(10**6, 0)]},
        {"bias": [(0, np.inf)]},
    ],
    ids=str,
)
def test_a_bad_setting_advances_nothing(folder, bad):
    (sequence,) = new_sequences(Model.load(folder, tp=2), 1)
    with pytest.raises(ValueError, match=f"{next(iter(bad))} must be .*, but is"):
        sequence.sample([1], settings_tuple(**bad))
    assert sequence.length == 0
    assert sequence.sample([1], settings_tuple()) >= 0


def test_host_memory_that_is_not_there_is_refused():
    Decoder.require_host_memory(1, "a byte needs", "use none")
    with pytest.raises(MemoryError, match=r"the text needs .*shorten it"):
        Decoder.require_host_memory(2**60, "the text needs", "shorten it")
