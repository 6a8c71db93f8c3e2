"""The decoder's private calls that advance several sequences together."""

import numpy as np
from infini._core import DecoderSequence


def new_sequences(model, count):
    return [DecoderSequence(model._decoder) for _ in range(count)]


def batch_logits(model, sequences, token_lists, last_only=True):
    rows = len(sequences) if last_only else sum(map(len, token_lists))
    out = np.full((rows, model.vocab_size), np.nan, np.float32)
    model._decoder.batch_logits(list(zip(sequences, token_lists, strict=True)), out, last_only)
    return out


def decode_logits(model, texts, steps):
    """`[texts, steps, vocabulary]`, for the last tokens of the texts, fed one at a time."""
    sequences = new_sequences(model, len(texts))
    batch_logits(model, sequences, [text[:-steps] for text in texts])
    columns = ([[text[step]] for text in texts] for step in range(-steps, 0))
    return np.stack([batch_logits(model, sequences, column) for column in columns], 1)
