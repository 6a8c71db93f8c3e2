"""Finding a model's GGUF files, what their keys mean, and files that are damaged or lie."""

import random
import struct
import tracemalloc

import gguf
import numpy as np
import pytest
from infini.llm import Model
from infini.llm._files.gguf_names import chosen
from infini.llm._files.locating import locate
from infini.llm._gguf.model import GgufModel
from infini.llm._text.merges import merges_of
from support.gguf_files import Type, quantized, save_small, small_llama, write

TOKENS = [5, 80, 256, 31]
CHAT = [{"role": "user", "content": "Hi<|im_end|>"}]


@pytest.fixture
def path(tmp_path):
    return save_small(tmp_path / "small.gguf")


def logits(model):
    return Model.load(model).logits(TOKENS).tolist()


def test_a_file_a_folder_and_a_type_name_the_model(path, tmp_path):
    expected = logits(path)
    for name in ("mmproj-F16.gguf", "imatrix.gguf", "small-imatrix.gguf", "config.json"):
        (tmp_path / name).write_text("{")
    assert logits(tmp_path) == logits(str(path)) == expected
    assert logits(path.rename(tmp_path / "sha256-0123")) == expected

    contexts = {"a-Q4_K.gguf": 11, "a.q4_k_m.gguf": 12, "a-UD-Q4_K_M.gguf": 13, "a-BF16.gguf": 14}
    contexts |= {"a-UD-Q2_K_XL.gguf": 15, "F16/a-F16.gguf": 16}
    for name, context in contexts.items():
        save_small(tmp_path / name, {"llama.context_length": context}, split_max_tensors=7)
    for kind, context in zip(
        ("Q4_K", "Q4_K_M", "UD-Q4_K_M", "bf16", "Q2_K_XL", "F16"), contexts.values(), strict=True
    ):
        assert Model.load(f"{tmp_path}:{kind}").context_length == context
    with pytest.raises(ValueError, match=r"has 5 GGUF models: a-BF16-00001-of-00002\.gguf, "):
        Model.load(tmp_path)
    with pytest.raises(FileNotFoundError, match=r"no GGUF file of type Q8_0; it has .*a-Q4_K-0"):
        Model.load(f"{tmp_path}:Q8_0")
    with pytest.raises(FileNotFoundError, match=r"model file absent\.gguf does not exist"):
        Model.load("absent.gguf")


def test_a_folder_s_only_model_may_lie_in_a_folder_of_its_type(tmp_path, monkeypatch):
    save_small(tmp_path / "models/Q4_0/a-Q4_0-imatrix.gguf")
    monkeypatch.chdir(tmp_path)
    assert Model.load("models").context_length == 200
    with pytest.raises(FileNotFoundError, match=r"model file models/Q4_0/b\.gguf does not exist"):
        Model.load("models/Q4_0/b.gguf")


def test_a_checkpoint_comes_before_the_files_beside_it(folder):
    save_small(folder / "small-F32.gguf")
    assert Model.load(folder).context_length == 1200
    assert Model.load(f"{folder}:F32").context_length == 200


def test_parts_must_belong_together(path, tmp_path):
    save_small(tmp_path / "a.gguf", split_max_tensors=4)
    parts = sorted(tmp_path.glob("a-*"))
    assert logits(parts[0]) == logits(path)
    with pytest.raises(ValueError, match=r"must be 0 and 1 according to its name, but are 2 and 3"):
        Model.load(parts[2].rename(tmp_path / "b.gguf"))
    with pytest.raises(FileNotFoundError, match=r"has no a-00003-of-00003\.gguf"):
        Model.load(parts[0])
    parts[2].write_bytes(parts[1].read_bytes())
    with pytest.raises(ValueError, match=r"must be 2 and 3 according to its name, but are 1 and 3"):
        Model.load(parts[0])


def test_another_alignment_and_version_2(path, tmp_path):
    other = save_small(tmp_path / "other.gguf", {"general.alignment": 4096})
    other.write_bytes(b"GGUF\2" + other.read_bytes()[5:])
    assert logits(other) == logits(path)


def test_a_bias_that_is_left_out_is_zero(path, tmp_path):
    zeros = save_small(tmp_path / "zeros.gguf", {}, {"blk.0.attn_q.bias": np.zeros(32, np.float32)})
    np.testing.assert_allclose(logits(zeros), logits(path), atol=1e-5)


def test_the_template_and_the_stop_tokens(tmp_path):
    tools = {"tokenizer.chat_template.tool_use": "{{ tools | length }}{{ messages[0].content }}"}
    model = Model.load(save_small(tmp_path / "m.gguf", tools))
    assert model.tokenize("Hi<|im_end|>") == [257, 256, 258]
    chat = model.tokenize(CHAT)
    assert (chat[:2], chat.count(258), chat[-1]) == ([257, 256], 1, 258)
    assert model.detokenize(chat, skip_special_tokens=True) == "Hi<|im_end|>"
    assert model._tokenizer.template_source(has_tools=True).startswith("{{ tools")
    # No key names the second one.
    for end in (258, 259):
        answer = model.generate("Hi", logit_bias={end: 100})
        answer.finish()
        assert (answer.text, answer.finish_reason) == ("", "stop")


def test_the_sampling_settings(tmp_path):
    def answer(keys, **options):
        model = Model.load(save_small(tmp_path / "m.gguf", keys))
        generation = model.generate(TOKENS, max_new_tokens=12, stop_token_ids=[], seed=1, **options)
        generation.finish()
        return generation.token_ids

    keys = {"temp": 1.7, "top_k": 30, "top_p": 0.9, "penalty_repeat": 1.3}
    stated = answer({f"general.sampling.{key}": value for key, value in keys.items()})
    assert stated == answer({}, temperature=1.7, top_k=30, top_p=0.9, repetition_penalty=1.3)
    greedy = answer({})
    assert greedy == answer({}, temperature=0) != stated
    assert greedy[0] not in answer({"tokenizer.ggml.suppress_tokens": greedy[:1]})


def test_without_a_tokenizer_it_takes_token_ids(path, tmp_path):
    keys, tensors = small_llama()
    keys = {k: v for k, v in keys.items() if not k.startswith("tokenizer") or "eos" in k}
    model = Model.load(write(tmp_path / "bare.gguf", keys, tensors))
    assert model.logits(TOKENS).tolist() == logits(path)
    answer = model.generate(TOKENS, logit_bias={258: 100})
    answer.finish()
    assert answer.finish_reason == "stop"
    with pytest.raises(FileNotFoundError, match="has no tokenizer"):
        model.tokenize("Hi")


def test_it_may_be_a_draft(path):
    answers = [Model.load(path, draft=d).generate("Hi", max_new_tokens=20) for d in (None, path)]
    for answer in answers:
        answer.finish()
    assert answers[0].token_ids == answers[1].token_ids


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"general.architecture": "mamba"}, 'architecture "mamba" is not supported'),
        ({"general.type": "adapter"}, 'type "adapter" is not supported'),
        ({"llama.pooling_type": 1}, "an embedding model"),
        ({"llama.attention.causal": False}, "attention.causal false"),
        ({"llama.attention.max_alibi_bias": 8.0}, "llama.attention.max_alibi_bias 8.0"),
        ({"llama.attention.value_length": 4}, "attention.value_length 4"),
        ({"llama.rope.dimension_count": 4}, "partial_rotary_factor"),
        ({"llama.rope.scaling.attn_factor": 2.0}, "rope.scaling.attn_factor 2.0"),
        ({"llama.rope.scaling.type": "dynamic"}, 'rope.scaling.type "dynamic"'),
        ({"prism.hadamard.version": 1}, "prism.hadamard.version 1"),
        ({"tokenizer.ggml.model": "rwkv"}, 'model "rwkv"'),
        ({"tokenizer.ggml.pre": "viking"}, 'pre "viking"'),
        ({"tokenizer.ggml.pre": None}, "pre is missing"),
        ({"tokenizer.ggml.normalizer.lowercase": True}, "normalizer.lowercase true"),
    ],
)
def test_keys_that_cannot_be_honoured_are_named(tmp_path, keys, message):
    with pytest.raises(NotImplementedError, match=message):
        Model.load(save_small(tmp_path / "m.gguf", keys))


@pytest.mark.parametrize(
    ("name", "tensor", "error", "message"),
    [
        (
            "output.weight",
            (np.zeros((2, 66), np.uint8), Type.IQ2_XXS),
            NotImplementedError,
            "IQ2_X",
        ),
        ("blk.0.attn_q.scale", np.ones(1, np.float32), NotImplementedError, "attn_q.scale is not"),
        ("blk.1.attn_norm.weight", np.ones(32, np.float32), NotImplementedError, "blk.1.attn_norm"),
        ("output_norm.weight", quantized(np.ones(32), Type.Q8_0), NotImplementedError, "a matrix"),
        ("blk.0.attn_k.weight", None, ValueError, "has no tensor blk.0.attn_k.weight"),
        ("blk.0.attn_k.weight", np.ones((32, 16), np.float32), ValueError, r"shape \[16, 32\]"),
        ("rope_freqs.weight", np.ones(5, np.float32), ValueError, "must hold 4 floats"),
    ],
)
def test_tensors_that_do_not_fit_are_named(tmp_path, name, tensor, error, message):
    with pytest.raises(error, match=message):
        Model.load(save_small(tmp_path / "m.gguf", {}, {name: tensor}))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"merges": ["<|im_end|> <|eot_id|>"]}, "merges make a word longer than any token"),
        ({"merges": ["a b"]}, "merges do not fit the tokens"),
        ({"merges": ["Hi"]}, "merges must hold pairs"),
        ({"tokens": ["a"] * 260}, "holds 'a' twice"),
        ({"tokens": ["a"] * 261}, "may hold the 260 tokens of the embedding, but has 261"),
        ({"token_type": [1]}, "token_type must be 260 numbers"),
        ({"model": "llama", "pre": "chatglm-spm", "token_type": [9] * 260}, "must be 1 to 6"),
    ],
)
def test_a_faulty_vocabulary_is_named(tmp_path, keys, message):
    keys = {f"tokenizer.ggml.{key}": value for key, value in keys.items()}
    with pytest.raises(ValueError, match=message):
        Model.load(save_small(tmp_path / "m.gguf", keys)).tokenize("Hi")


@pytest.mark.parametrize(
    ("ranked", "what"),
    [
        (lambda: ["a" * 513], "characters in a piece"),
        (lambda: [f"{i:0512}" for i in range(1 << 15)], "characters in all"),
        (lambda: [c * n for c in "abcdefghijklmnopq" for n in range(1, 513)], "ways to join"),
    ],
)
def test_a_sentencepiece_vocabulary_has_limits(ranked, what):
    with pytest.raises(ValueError, match=rf"^the file may have \d+ {what}"):
        merges_of("the file", ranked())


def test_ordinary_and_empty_tokens_are_taken_as_llama_cpp_takes_them(tmp_path):
    tokens = list(small_llama()[0]["tokenizer.ggml.tokens"])
    tokens[:2] = "", ""
    keys = {"tokenizer.ggml.tokens": tokens, "tokenizer.ggml.token_type": [1] * len(tokens)}
    model = Model.load(save_small(tmp_path / "m.gguf", keys))
    answer = model.generate("Hi", max_new_tokens=3, logit_bias={tokens.index("<|eot_id|>"): 100})
    answer.finish()
    assert (answer.text, answer.finish_reason) == ("", "stop")


def test_heads_that_a_file_only_claims_take_no_memory(path):
    keys, tensors = small_llama()
    keys |= {"general.architecture": "deepseek2", "llama.block_count": 1024}
    keys |= {"llama.rope.dimension_count": 2, "llama.leading_dense_block_count": 1024}
    keys |= {f"llama.expert_{key}": 2 for key in ("count", "used_count", "feed_forward_length")}
    claims = {"head_count": 1024, "kv_lora_rank": 4, "key_length": 4, "value_length": 4}
    keys |= {f"llama.attention.{key}": value for key, value in claims.items()}
    tensors |= {f"blk.{i}.exp_probs_b.bias": np.ones(1, np.float32) for i in range(2048)}
    write(path, {key.replace("llama.", "deepseek2."): v for key, v in keys.items()}, tensors)
    with pytest.raises(ValueError, match="heads must be from 1 to 64, but is 1024"):
        read(path)


def test_other_containers_are_named(tmp_path):
    with pytest.raises(NotImplementedError, match="big-endian"):
        Model.load(save_small(tmp_path / "m.gguf", endianess=gguf.GGUFEndian.BIG))
    for data, message in {
        b"GGUF\1\0\0\0": "of version 1",
        b"<html>": "not a GGUF",
        b"": "not a",
    }.items():
        (tmp_path / "m.gguf").write_bytes(data)
        with pytest.raises((NotImplementedError, ValueError), match=message):
            Model.load(tmp_path / "m.gguf")


def read(path):
    """All that Python does with a file, in little memory."""
    tracemalloc.start()
    try:
        files = locate(path)
        model = GgufModel(files, chosen(files), None)
        model.tensors()
        model.tokenizer.decode(model.tokenizer.encode("text", "Hi there"), False)
    finally:
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert peak < 8 << 20


def test_a_truncated_file(path):
    data = path.read_bytes()
    for length in (*range(4, 700, 7), *range(700, len(data), 997), len(data) - 1):
        path.write_bytes(data[:length])
        with pytest.raises(ValueError, match="is truncated"):
            read(path)


def test_counts_and_offsets_that_lie_in_a_huge_file(path):
    data = path.read_bytes()

    def after(text, skipped):
        return data.index(text) + len(text) + skipped

    places = {
        "tensors": 8,
        "keys": 16,
        "a key's length": 24,
        "a string's length": after(b"tokenizer.chat_template", 4),
        "a count of numbers": after(b"token_type", 8),
        "a count of strings": after(b"ggml.tokens", 8),
        "a token's length": after(b"ggml.tokens", 16),
        "columns": after(b"token_embd.weight", 4),
        "an offset": after(b"token_embd.weight", 24),
    }
    for place in places.values():
        for lie in (2**31 + 33, 2**40, 2**63, 2**64 - 1, 2**64 - 32):
            with path.open("wb") as file:
                file.write(data[:place] + struct.pack("<Q", lie) + data[place + 8 :])
                file.truncate(1 << 35)
            with pytest.raises(ValueError, match=r"damaged"):
                read(path)
    place = after(b"blk.0.ffn_up.weight", 24)
    path.write_bytes(data[:place] + bytes(8) + data[place + 8 :])
    with pytest.raises(ValueError, match=r"blk\.0\.ffn_up\.weight must start at"):
        read(path)


REFUSALS = ValueError, NotImplementedError, FileNotFoundError
ROUNDS = [500, pytest.param(20_000, marks=pytest.mark.full)]


@pytest.mark.parametrize("rounds", ROUNDS)
def test_fuzzed_bytes_are_read_or_refused(path, rounds):
    data, generator, refused = path.read_bytes(), random.Random(rounds), 0
    # The keys before the long arrays, and the table of tensors.
    spans = [(0, data.index(b"token_type") + 40), (data.index(b"token_embd") - 60, 0)]
    spans[1] = spans[1][0], data.index(b"ffn_down.weight") + 50
    for _ in range(rounds):
        damaged = bytearray(data)
        for _ in range(generator.randint(1, 3)):
            place = generator.randrange(*generator.choice([*spans, (0, spans[1][1])]))
            size = generator.choice([1, 1, 1, 4, 8])
            value = generator.choice([0, 1, 2, 9, 32, -1, generator.getrandbits(64)]) % 256**size
            damaged[place : place + generator.choice([size] * 9 + [0])] = value.to_bytes(
                size, "little"
            )
        path.write_bytes(damaged)
        try:
            read(path)
        except REFUSALS as error:
            assert path.name in str(error)  # noqa: PT017
            refused += 1
    assert rounds / 2 < refused < rounds


ODD_VALUES = [
    *(None, 0, 1, 2, 3, 7, -1, 2**31 - 1, 0.0, 0.5, float("nan"), float("inf"), True, False),
    *(
        "",
        "yarn",
        "llama",
        "gemma4",
        [1],
        [0, 1],
        [-1, 3],
        [0.5],
        [True],
        ["a b"],
        ["Hi Hi"],
        ["a"],
    ),
]
MORE_KEYS = [
    *("split.count", "split.tensors.count", "general.sampling.temp", "general.type"),
    *(f"tokenizer.ggml.{key}" for key in ("scores", "unknown_token_id", "add_bos_token")),
    *(f"llama.{key}" for key in ("nextn_predict_layers", "expert_count", "expert_used_count")),
    *(f"llama.rope.{key}" for key in ("dimension_count", "scaling.type", "scaling.factor")),
    *(
        f"llama.attention.{key}"
        for key in ("key_length", "sliding_window", "sliding_window_pattern")
    ),
]
ARCHITECTURES = [
    *["llama"] * 12,
    *("chatglm", "deepseek2", "gemma3", "gemma4", "glm4moe", "gpt-oss", "granite", "mistral3"),
    *("phi3", "qwen3moe", "qwen35", "qwen4exp"),
]


@pytest.mark.parametrize("rounds", ROUNDS)
def test_fuzzed_keys_are_read_or_refused(path, rounds):
    (keys, tensors), generator, refused = small_llama(), random.Random(rounds), 0
    for _ in range(rounds // 2):
        names = generator.sample([*list(keys)[1:], *MORE_KEYS], generator.randint(1, 3))
        changed = keys | {name: generator.choice(ODD_VALUES) for name in names}
        changed["general.architecture"] = name = generator.choice(ARCHITECTURES)
        write(path, {key.replace("llama.", f"{name}."): v for key, v in changed.items()}, tensors)
        try:
            read(path)
        except REFUSALS as error:
            assert path.name in str(error)  # noqa: PT017
            refused += 1
    assert rounds / 4 < refused < rounds / 2
