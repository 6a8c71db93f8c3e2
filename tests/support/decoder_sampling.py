"""The decoder's draws, against the operator `sample` on the decoder's own logits."""

import numpy as np
from infini.llm._decoding import GREEDY

from support.batches import batch_logits, new_sequences
from support.case import Case
from support.checkpoints import random_tokens
from support.sampling import sample

ROWS = [
    {},
    {"temperature": 1.5, "top_k": 30, "top_p": 0.9, "min_p": 0.01, "seed": 7},
    {"repetition_penalty": 3, "frequency_penalty": -1, "prompt_length": 2},
    {"temperature": 1, "presence_penalty": 4, "bias": [(i, -np.inf) for i in range(0, 250, 2)]},
]


def settings_tuple(**settings):
    return GREEDY._replace(**settings)


def operator_draw(device, logits, text, settings):
    bias = np.reshape(settings.get("bias", ()), (1, -1, 2))
    settings = settings_tuple(**settings)._asdict()
    settings |= {"bias_tokens": bias[..., 0].astype(int), "bias": bias[..., 1]}
    case = Case("sample", device, "float32")
    return sample(case, [logits], history=[text], position=len(text), **settings)[None]["tokens"][0]


def assert_draws_as_the_operator(model, device, longest=9):
    texts = [random_tokens(length, length) for length in (3, 5, longest, 4)]
    drawing, reading, new = new_sequences(model, len(ROWS)), new_sequences(model, len(ROWS)), texts
    for _ in range(4):
        batch = list(zip(drawing, new, strict=True))
        tokens = model._decoder.batch_sample(batch, [settings_tuple(**row) for row in ROWS])
        rows = zip(batch_logits(model, reading, new), texts, ROWS, strict=True)
        assert tokens == [operator_draw(device, *row) for row in rows]
        new = [[token] for token in tokens]
        texts = [text + more for text, more in zip(texts, new, strict=True)]
