"""A graph serves every step of its shape, whichever of them was captured."""

import numpy as np
from infini.llm import Model
from support.batches import decode_logits
from support.checkpoints import random_tokens
from support.device_models import save_bf16_model


def test_logits_do_not_depend_on_the_length_that_was_captured(tmp_path, device):
    shape = {"hidden_size": 64, "num_attention_heads": 4, "num_key_value_heads": 1, "head_dim": 64}
    folder = save_bf16_model(tmp_path, **shape)

    def logits_after(length):
        model = Model.load(folder, device)
        decode_logits(model, [random_tokens(length, 1)], 3, salt="earlier")
        return decode_logits(model, [random_tokens(250)], 3)

    # Attention would split the keys of the longer one, and not those of the shorter.
    np.testing.assert_array_equal(logits_after(8), logits_after(250))
