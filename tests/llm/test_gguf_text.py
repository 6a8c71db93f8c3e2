"""A GGUF file's tokenizer against the one that it was made from, and trained models."""

import random
from pathlib import Path

import numpy as np
import pytest
import tokenizers
from infini.llm import Model
from infini.llm._files.gguf_names import chosen
from infini.llm._files.locating import locate
from infini.llm._files.settings import Settings
from infini.llm._gguf.container import Container
from infini.llm._gguf.splitting import SPLITTINGS
from infini.llm._gguf.text import tokenizer_of
from support import gguf_files, llama_cpp
from support.chatglm import save_sentencepiece
from support.checkpoints import (
    GRANITE_4,
    GRANITE_EXPERTS,
    REAL_MODEL,
    edit_json,
    require_real_model,
    save_family,
)
from support.texts import open_tokenizer, streamed

BITS = [
    *("Hello", "world", "DON'T", "it's", "HTTPServer", "naïve", "e\u0301", "Привет", "مرحبا"),
    *("नमस्ते", "你好", "カタカナ", "한국어", "ไทย", "👩‍👩‍👧", "1", "42", "2024", "1234567", "3.14"),
    *(
        "½",
        "²³",
        "٣٤",
        "\uff11\uff12",
        " ",
        " ",
        "  ",
        "    ",
        "\t",
        "\n",
        "\n\n",
        "\r\n",
        "\u00a0",
    ),
    *("\u3000", "\x1c", "\x85", ".", "...", "?!", "/", "_", "{}", "<b>", "\0"),
]
CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "  What is 1234 + 你好? <|im_end|><|end_of_text|>"},
]
TOOLS = [{"type": "function", "function": {"name": "add", "parameters": {"type": "object"}}}]


def texts(*more):
    generator = random.Random(0)
    return [
        "".join(generator.choices([*BITS, *more], k=generator.randint(1, 12))) for _ in range(600)
    ]


def tokenizer_in(path):
    files = locate(path)
    return tokenizer_of(Container(files, chosen(files)), Settings("", {"vocab_size": 10**6}), 1000)


def folder_of(model, fetch=None):
    require_real_model(model, fetch)
    return locate(model).require("config.json").parent


@pytest.mark.slow
@pytest.mark.parametrize("model", [REAL_MODEL, GRANITE_4, GRANITE_EXPERTS])
def test_ids_are_those_of_the_original_tokenizer(tmp_path, model):
    folder = folder_of(model, open_tokenizer)
    ours = tokenizer_in(llama_cpp.convert(folder, tmp_path / "words.gguf", "--vocab-only"))
    original = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    added = [token.content for token in original.get_added_tokens_decoder().values()]
    for text in texts(*added[:: len(added) // 8]):
        token_ids = ours.encode("text", text)
        assert token_ids == original.encode(text).ids, text
        assert ours.decode(token_ids, False) == original.decode(token_ids, False)
    theirs = open_tokenizer(folder)
    for tools in (None, TOOLS)[: 1 + (model != REAL_MODEL)]:
        assert ours.encode_chat("chat", CHAT, tools) == theirs.encode_chat("chat", CHAT, tools)
    assert theirs.end_token_ids <= ours.end_token_ids


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "ends"),
    [
        ("llama-bpe", {"<|end_of_text|>", "<|eot_id|>"}),
        ("llama-spm", {"</s>"}),
        ("phi-3", {"<|endoftext|>", "<|end|>"}),
        ("gemma-4", {"<eos>", "<turn|>", "<|tool_response>"}),
        ("qwen2", {"<|endoftext|>", "<|im_end|>"}),
        ("qwen35", {"<|endoftext|>", "<|im_end|>"}),
        ("deepseek-coder", {"<\uff5cend▁of▁sentence\uff5c>"}),
        *((name, {"<|endoftext|>"}) for name in ("gpt-2", "refact", "starcoder")),
    ],
)
def test_the_vocabularies_that_llama_cpp_tests_itself_with(name, ends):
    path = llama_cpp.vocabulary(name)
    tokenizer = tokenizer_in(path)
    cases = Path(f"{path}.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")[:-1]
    assert len(cases) > 40
    for text, line in zip(cases, Path(f"{path}.out").read_text().split("\n"), strict=False):
        # Qwen's own tokenizer composes accents, and the ids on record are from before that step.
        if name != "qwen35" or tokenizers.normalizers.NFC().normalize_str(text) == text:
            token_ids = tokenizer.encode("text", text, enclose=False)
            assert token_ids == list(map(int, line.split())), text
            assert streamed(tokenizer, token_ids) == text
    assert {tokenizer.decode([end], False) for end in tokenizer.end_token_ids} == ends


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("gpt-4o", ["HTTPServer's", " camel", "Case", "123", "45", "./\n", "你好abc"]),
        ("tekken", ["HTTPServer", "'s", " camel", "Case", *"12345", "./\n", "你好abc"]),
        ("kimi-k2", ["HTTPServer's", " camel", "Case", "123", "45", "./\n", "你好", "abc"]),
        ("glm4", ["HTTPServer", "'s", " camelCase", "123", "45", "./\n", "你好abc"]),
        ("deepseek-v3", ["HTTPServer", "'s", " camelCase", "123", "45", "./\n", "你好", "abc"]),
        ("seed-coder", ["HTTPServer", "'s", " camelCase", *"12345", "./", "\n", "你好abc"]),
        ("minicpm5", ["HTTPServer", "'s", " camelCase", "123", "45", "./\n", "你好abc"]),
    ],
)
def test_the_other_ways_to_split_a_text(name, words):
    split = tokenizers.pre_tokenizers.Split
    steps = [split(tokenizers.Regex(each), "isolated") for each in SPLITTINGS[name].patterns]
    found = tokenizers.pre_tokenizers.Sequence(steps).pre_tokenize_str("".join(words))
    assert [word for word, _ in found] == words


@pytest.mark.slow
def test_a_sentencepiece_vocabulary_with_padding_and_a_template(tmp_path):
    save_family(tmp_path, "llama", vocab_size=310, eos_token_id=2)
    original = save_sentencepiece(tmp_path, 300)
    template = "{{ bos_token }}{{ messages[-1].content }}{{ eos_token }}"
    edit_json(tmp_path / "tokenizer_config.json", chat_template=template)
    model = Model.load(llama_cpp.convert(tmp_path, tmp_path / "model.gguf"))
    for text in texts("the people", "hello"):
        assert model.tokenize(text) == [1, *original.encode(text)], text
        assert model.detokenize([*original.encode(text), 305]) == text
    chat = [{"role": "user", "content": "hello</s>"}]
    assert model.tokenize(chat) == [1, *original.encode("hello</s>"), 2]


def test_chatglm3_keeps_its_own_chat_format(tmp_path):
    pieces = save_sentencepiece(tmp_path, 300)
    edit_json(tmp_path / "config.json", model_type="chatglm")
    markers = ["[MASK]", "[gMASK]", "[sMASK]", "sop", "eop"]
    markers += [f"<|{role}|>" for role in ("system", "user", "assistant", "observation")]
    keys = {
        "model": "llama",
        "pre": "chatglm-spm",
        "tokens": ["<unk>", "<bos>", "<eos>", *map(pieces.id_to_piece, range(3, 300)), *markers],
        "scores": [*map(pieces.get_score, range(300)), *[0.0] * 9],
        "token_type": [2, 3, 3, *(6 if pieces.is_byte(i) else 1 for i in range(3, 300)), *[3] * 9],
    }
    keys = {f"tokenizer.ggml.{key}": value for key, value in keys.items()}
    path = gguf_files.write(tmp_path / "m.gguf", keys | {"general.architecture": "chatglm"}, {})
    ours, theirs = tokenizer_in(path), open_tokenizer(tmp_path)
    for text in texts("the people", "<|user|>"):
        assert ours.encode("text", text) == theirs.encode("text", text), text
    assert ours.encode_chat("chat", CHAT) == theirs.encode_chat("chat", CHAT)
    assert ours.end_token_ids == theirs.end_token_ids


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [REAL_MODEL, *(pytest.param(m, marks=pytest.mark.full) for m in (GRANITE_4, GRANITE_EXPERTS))],
)
def test_a_trained_model_answers_as_its_checkpoint_does(tmp_path, name):
    path = llama_cpp.convert(folder_of(name), tmp_path / "model.gguf", "--outtype=bf16")
    results = []
    for source in (name, path):
        model = Model.load(source, dtype="float32")
        answer = model.generate("What is the capital of France?", max_new_tokens=40)
        answer.finish()
        results.append((answer.text, answer.finish_reason, model.logits(model.tokenize(CHAT))))
        del model, answer
    path.unlink()
    assert "Paris" in results[0][0]
    assert results[0][:2] == results[1][:2]
    np.testing.assert_allclose(results[1][2], results[0][2], rtol=0, atol=1e-3)


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "divergences"),
    [
        (REAL_MODEL, {"Q8_0": 0.02, "Q4_K_M": 0.3, "IQ4_XS": 0.3, "Q3_K_M": 0.5}),
        (GRANITE_4, {"Q4_K_M": 0.5}),
        (GRANITE_EXPERTS, {"Q4_K_M": 0.3}),
    ],
)
def test_what_the_quantiser_makes_of_a_trained_model(tmp_path, name, divergences):
    floats = llama_cpp.convert(folder_of(name), tmp_path / "floats.gguf", "--outtype=bf16")
    model = Model.load(floats)
    tokens = model.tokenize(Path(__file__).parents[2].joinpath("CONTRIBUTING.md").read_text())[:256]
    expected = log_softmax(model.logits(tokens))
    for file_type, most in divergences.items():
        model = Model.load(llama_cpp.quantize(floats, tmp_path / "small.gguf", file_type), tp=2)
        divergence = np.exp(expected) * (expected - log_softmax(model.logits(tokens)))
        assert divergence.sum(-1).mean() < most, file_type
    floats.unlink()


def log_softmax(logits):
    return logits - np.logaddexp.reduce(logits, -1, keepdims=True)
