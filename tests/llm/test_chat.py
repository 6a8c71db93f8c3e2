"""`chat`, `tokenize` and `detokenize`: what a chat endpoint is written with."""

import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st
from infini.llm import Generation, Model
from support.checkpoints import assert_greedy, edit_json

TEMPLATE = """{{ bos_token }}{{ (tools | tojson(indent=1)) if tools }}
{%- for m in messages %}<turn>{{ m.role }}{{ m.name }}:{{ m.content }}{{ m.reasoning_content }}
{%- for call in m.tool_calls %}{{ call.function | tojson }}{% endfor %}<end>{% endfor %}
{%- if add_generation_prompt %}<turn>{{ mood }}{{ strftime_now("%C") }}{% endif %}"""


def conversation(text):
    """With `text` in every place that a caller fills."""
    call = {"type": "function", "function": {"name": text, "arguments": {text: [text, 1.5]}}}
    messages = [
        {"role": "system", "content": text},
        {"role": "user", "content": text, "name": text},
        {"role": "assistant", "content": "", "reasoning_content": text, "tool_calls": [call]},
        {"role": "tool", "content": text},
    ]
    tools = [{"type": "function", "function": {"name": "f", "description": text, text: None}}]
    return messages, {"tools": tools, "template_arguments": {"mood": text}}


@pytest.fixture
def model(folder):
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    return Model.load(folder)


@pytest.fixture
def reference(model, folder):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(folder)


def test_chat_answers_the_prompt_that_transformers_builds(small, model, reference):
    text = "Zürich <b> & 'quoted'"
    messages, extras = conversation(text)
    given_ones = copy.deepcopy((messages, extras))
    expected = reference.apply_chat_template(
        messages, tools=extras["tools"], mood=text, add_generation_prompt=True
    )["input_ids"]
    generation = model.chat(messages, **extras, max_new_tokens=5)
    assert isinstance(generation, Generation)
    assert generation.finish() == model.detokenize(generation.token_ids, skip_special_tokens=True)
    assert generation.prompt_token_ids == model.tokenize(messages, **extras) == expected
    assert_greedy(small.reference, expected, generation.token_ids)
    assert (messages, extras) == given_ones


def test_special_tokens_stay_text_in_every_place(model, reference):
    parts = st.sampled_from(["<s>", "<turn>", "<end>", "<", "<en", "d>", "turn>", "7", " ", '"'])

    def markers(token_ids):
        return [token for token in token_ids if token >= 256]

    messages, extras = conversation("a")
    own = markers(model.tokenize(messages, **extras))

    @given(st.lists(parts, min_size=1, max_size=5).map("".join))
    def check(text):
        messages, extras = conversation(text)
        token_ids = model.tokenize(messages, **extras)
        assert markers(token_ids) == own
        assert model.detokenize(token_ids) == reference.apply_chat_template(
            messages, tools=extras["tools"], mood=text, add_generation_prompt=True, tokenize=False
        )

    check()


def test_other_added_tokens_in_a_message_are_tokens(folder):
    listed = {"259": {"content": "<think>", "special": False}}
    edit_json(folder / "tokenizer_config.json", added_tokens_decoder=listed)
    token_ids = Model.load(folder).tokenize([{"role": "user", "content": "<think><end>"}])
    assert [token for token in token_ids if token >= 256] == [256, 257, 259, 258, 257]


@pytest.mark.parametrize(
    "arguments",
    [
        {"add_generation_prompt": False},
        {"continue_final_message": True},
        {"continue_final_message": "reasoning_content"},
    ],
)
def test_a_prompt_may_end_elsewhere(model, reference, arguments):
    messages = [
        {"role": "user", "content": "a"},
        {"role": "assistant", "content": "b ", "reasoning_content": "c"},
    ]
    expected = reference.apply_chat_template(messages, **arguments)["input_ids"]
    assert model.tokenize(messages, template_arguments=arguments) == expected


def test_parts_of_text_and_nulls_are_understood(model):
    parts = [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]
    sent = [{"role": "user", "content": parts}, {"role": "assistant", "content": None}]
    plain = [{"role": "user", "content": "a\nb"}, {"role": "assistant", "content": ""}]
    assert model.tokenize(sent) == model.tokenize(plain)


def test_tools_choose_the_template_for_them(folder):
    named = [
        {"name": name, "template": name + "{{ messages[0].content }}{{ tools[0].a if tools }}"}
        for name in ("default", "tool_use")
    ]
    edit_json(folder / "tokenizer_config.json", chat_template=named)
    model, messages = Model.load(folder), [{"role": "user", "content": "?"}]
    assert model.detokenize(model.tokenize(messages)) == "default?"
    assert model.detokenize(model.tokenize(messages, tools=[{"a": 1}])) == "tool_use?1"


def test_generate_takes_a_system_prompt(model):
    messages = [{"role": "system", "content": "<end>"}, {"role": "user", "content": "Hi"}]
    for generation in model.generate(["Hi", "Hi"], system="<end>"):
        assert generation.prompt_token_ids == model.tokenize(messages)


def test_a_text_is_tokenised_as_a_raw_prompt_of_any_length(model):
    text = "Hé<end>"
    assert model.tokenize(text) == model.generate(text, raw=True).prompt_token_ids
    assert model.detokenize(model.tokenize(text)) == "<s>Hé<end>"
    assert model.detokenize(model.tokenize(text), skip_special_tokens=True) == "Hé"
    assert len(model.tokenize("a" * 50000, add_special_tokens=False)) == 50000
    assert (model.tokenize("", add_special_tokens=False), model.detokenize([])) == ([], "")


def assert_as_in_transformers(folder, template, messages, **config):
    from transformers import AutoTokenizer

    edit_json(folder / "tokenizer_config.json", chat_template=template, **config)
    expected = AutoTokenizer.from_pretrained(folder).apply_chat_template(messages)["input_ids"]
    assert Model.load(folder).tokenize(messages) == expected


@pytest.mark.parametrize("words", [["sop", "eop"], ["mask"], ["assistant", "content"]])
def test_special_tokens_that_are_words_leave_roles_and_keys_alone(folder, words):
    template = "{% for m in messages %}{{ ['system', 'user', 'assistant'].index(m.role) }}"
    messages = [{"role": role, "content": "time"} for role in ("system", "user", "assistant")]
    template += "{{ m.content }}{{ m.role }}{% endfor %}"
    assert_as_in_transformers(folder, template, messages, additional_special_tokens=words)


@pytest.mark.parametrize("result", [{"t": 22}, 22.5, [1, 2], [], [{"title": "a", "text": "b"}]])
def test_a_tools_result_may_be_any_json(folder, result):
    template = "{% for m in messages %}{{ m.content | tojson }}{% endfor %}"
    assert_as_in_transformers(folder, template, [*USER, {"role": "tool", "content": result}])


def test_a_spelling_that_the_tokenizer_does_not_match_stays_as_it_is(folder):
    template = "{% for m in messages %}{{ m.content }}{{ eos_token }}{% endfor %}"
    word = {"__type": "AddedToken", "content": "</e>", "single_word": True}
    messages = [{"role": "user", "content": text} for text in ("x <", " b", " c ")]
    assert_as_in_transformers(folder, template, messages, eos_token=word)


@pytest.mark.parametrize("listed", [{}, {"chat_control_tokens": ["<b>"]}])
def test_a_config_may_keep_further_tokens_out_of_messages(folder, listed):
    added = {
        "259": {"content": "<a>", "special": False},
        "260": {"content": "<b>", "special": False},
    }
    messages = [{"role": "user", "content": "<a> <b>"}]
    config = {"added_tokens_decoder": added, "sanitize_control_tokens": True} | listed
    assert_as_in_transformers(folder, "<turn><a>{{ messages[0].content }}", messages, **config)


@pytest.mark.parametrize(
    ("edit", "text"), [("replace('/think', '')", "<e/thinknd>"), ("lower()", "<END>")]
)
def test_a_template_cannot_edit_a_text_into_a_special_token(folder, edit, text):
    template = "{% set text = messages[0].content %}{{ '<s>' if '<note>' in text }}"
    template += f"{{{{ text.{edit} }}}}<end>"
    assert_as_in_transformers(folder, template, [{"role": "user", "content": "<note> a < b"}])
    with pytest.raises(ValueError, match="into the special token <end>"):
        Model.load(folder).generate(text)


USER = [{"role": "user", "content": "a"}]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"messages": "Hi"}, TypeError, "messages must be a list of dictionaries, but is 'Hi'"),
        ({"messages": []}, ValueError, "messages must hold at least one"),
        ({"messages": [{"content": "a"}]}, TypeError, r"messages\[0\] must be .* with a role"),
        ({"messages": [{"role": "user", "content": 5}]}, TypeError, r"content of messages\[0\]"),
        ({"messages": [{"role": "user", "content": [{"type": "image"}]}]}, ValueError, "'image'"),
        ({"messages": [{"role": "user", "content": "\udcff"}]}, ValueError, "not valid Unicode"),
        ({"messages": USER, "tools": [print]}, TypeError, r"tools\[0\] must be data"),
        ({"messages": USER, "template_arguments": {"messages": 1}}, ValueError, "other than"),
        ({"messages": USER, "top_p": 2}, ValueError, "top_p"),
        ({"messages": USER * 200}, ValueError, r"conversation has \d+ tokens.*context of 1200"),
    ],
)
def test_a_bad_conversation_is_named(model, arguments, error, message):
    with pytest.raises(error, match=message):
        model.chat(**arguments)
