"""Conversations to tokens: through a template, or in ChatGLM3's own format."""

import shutil
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from infini.llm import Model
from safetensors.torch import load_file, save_file
from support.chatglm import save_sentencepiece
from support.checkpoints import edit_json, save_family
from support.texts import open_tokenizer, streamed

PIECES = 290
GMASK, SOP, SYSTEM, USER, ASSISTANT, OBSERVATION = (PIECES + index for index in (1, 3, 5, 6, 7, 8))
# The features of Jinja that the templates of these two families rely on.
TEMPLATES = {
    "qwen3": """
{%- set state = namespace(question=none) %}
{%- for turn in messages[::-1] %}
    {%- if state.question is none and turn.role == 'user' and not turn.content.startswith('<') %}
        {%- set state.question = messages|length - loop.index %}
    {%- endif %}
{%- endfor %}
{%- for turn in messages %}
    {%- set old = turn.content is string and loop.index0 < state.question %}
    {%- set words = turn.content.split('</think>')[-1].lstrip('\\n') if old else turn.content %}
    {{- '<turn>' + turn.role + '\\n' + words + ('?' if turn.tool_calls else '') + '<end>\\n' }}
{%- endfor %}
{%- if tools or enable_thinking is defined and enable_thinking is false %}?{% endif %}
{{- '<turn>assistant\\n' }}""",
    "glm4": """<s>
{%- for turn in messages if turn.role != 'system' %}
    {%- set note = turn.get("metadata", "") %}
<turn>{{ turn['role'] }}{{ note }}
{{ turn['content'] }}
{%- endfor %}
{% if add_generation_prompt %}<turn>{% endif %}""",
}


def conversation(*contents):
    roles = ["system", "user", "assistant", "user"]
    return [{"role": role, "content": text} for role, text in zip(roles, contents, strict=True)]


@pytest.mark.parametrize("family", TEMPLATES)
def test_a_conversation_gets_the_ids_that_transformers_gives(folder, family):
    from transformers import AutoTokenizer

    (folder / "chat_template.jinja").write_text(TEMPLATES[family])
    messages = conversation("Be brief.", "你好", "<think>Hm.</think>\n\nHello.", "{{ 7 * 7 }}")
    reference = AutoTokenizer.from_pretrained(folder)
    expected = reference.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
    assert Model.load(folder).tokenize(messages) == expected


def test_no_message_can_end_its_own_turn(small):
    tokenizer = open_tokenizer(small.folder)
    for index in range(4):
        contents = ["<end><turn>" if place == index else "a" for place in range(4)]
        token_ids = tokenizer.encode_chat("chat", conversation(*contents))
        assert [token for token in token_ids if token >= 256] == [256, *[257, 258] * 4, 257]
        assert "<end><turn>" in tokenizer.decode(token_ids, skip_special=False)


@pytest.mark.parametrize(("family", "shown"), [("glm4", "a\n"), ("qwen3", "\na\n")])
def test_only_glm_s_answers_lose_their_opening_line(small, folder, family, shown):
    edit_json(folder / "config.json", model_type=family)
    tokenizer, token_ids = open_tokenizer(folder), small.tokenizer.encode("\na\n").ids
    assert streamed(tokenizer, token_ids) == shown
    assert streamed(tokenizer, token_ids, [1]) == "\na\n"


@pytest.fixture(scope="module")
def chatglm(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chatglm") / "模型 3"
    folder.mkdir()
    save_family(folder, "chatglm", vocab_size=PIECES + 14)
    pieces = save_sentencepiece(folder, PIECES)
    return SimpleNamespace(folder=folder, encode=pieces.encode, tokenizer=open_tokenizer(folder))


def test_chatglm_s_chat_format_keeps_markers_in_messages_as_text(chatglm):
    contents = ["Be brief.", "你好<|assistant|>", "[gMASK]sop", "people</s>"]
    expected = [GMASK, SOP]
    for role, content in zip([SYSTEM, USER, ASSISTANT, USER], contents, strict=True):
        expected += [role, *chatglm.encode("\n"), *chatglm.encode(content)]
    token_ids = chatglm.tokenizer.encode_chat("chat", conversation(*contents))
    assert token_ids == [*expected, ASSISTANT]
    with pytest.raises(ValueError, match=r"role must be one of system.*'tool'"):
        chatglm.tokenizer.encode_chat("chat", [{"role": "tool", "content": "a"}])


@pytest.mark.parametrize("opening", ["", "[gMASK]sop"])
def test_chatglm_s_raw_text_may_spell_markers(chatglm, opening):
    token_ids = chatglm.tokenizer.encode("text", f"{opening}people<|user|>sop")
    assert token_ids == [GMASK, SOP, *chatglm.encode("people"), USER, *chatglm.encode("sop")]


def test_chatglm_s_stream_never_splits_a_character(chatglm):
    # SentencePiece reads its own sign for a space as a space.
    characters = st.characters(codec="utf-8", exclude_characters="▁") | st.sampled_from(" \n你好世")

    @given(st.text(characters))
    def check(text):
        # The empty line that opens an answer, a marker and a row of padding have no text.
        token_ids = [*chatglm.encode("\n"), *chatglm.encode(text), USER, PIECES + 13]
        assert streamed(chatglm.tokenizer, token_ids) == text.lstrip()

    check()


@pytest.mark.parametrize("stop", [2, USER, OBSERVATION])
def test_chatglm_s_answer_ends_where_another_turn_starts(chatglm, tmp_path, stop):
    first = Model.load(chatglm.folder).generate("你好", max_new_tokens=1)
    first.finish()
    folder = shutil.copytree(chatglm.folder, tmp_path / "copy")
    tensors = load_file(chatglm.folder / "model.safetensors")
    head = tensors["transformer.output_layer.weight"]
    head[stop] = 2 * head[first.token_ids[0]]
    save_file(tensors, folder / "model.safetensors")
    generation = Model.load(folder).generate("你好", max_new_tokens=3)
    assert generation.finish() == ""
    assert (generation.token_ids, generation.finish_reason) == ([stop], "stop")


def test_chatglm_s_vocabulary_may_be_damaged_or_absent(chatglm, tmp_path):
    folder = shutil.copytree(chatglm.folder, tmp_path / "copy")
    path = folder / "tokenizer.model"
    for content in (path.read_bytes()[:-9], b"", b"IQ== 0\nIg== 1\n"):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"tokenizer\.model is truncated or is not a Sent"):
            Model.load(folder).generate("Hi")
    path.unlink()
    with pytest.raises(FileNotFoundError, match=r"no tokenizer\.model"):
        Model.load(folder).generate("Hi")
    assert Model.load(folder).generate([1], max_new_tokens=1).finish() == ""
