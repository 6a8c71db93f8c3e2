import json
import re
import shutil
import signal

import pytest
from infini.llm import Model
from support.checkpoints import edit_json


def test_json_is_all_that_is_printed(run, checkpoint):
    options = {"max_new_tokens": 9, "temperature": 0.8, "top_k": 30, "top_p": 0.9, "seed": 4}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    status, out, err = run("generate", "Hi", "--model", checkpoint, "--raw", "--json", *flags)
    expected = Model.load(checkpoint).generate("Hi", raw=True, **options)
    result = json.loads(out)
    assert (status, err) == (0, "")
    assert result.pop("prefill_tokens_per_second") > 0
    assert result.pop("decode_tokens_per_second") > 0
    assert result == {
        "text": expected.finish(),
        "prompt_token_ids": expected.prompt_token_ids,
        "token_ids": expected.token_ids,
        "finish_reason": "length",
    }


def test_several_prompts_are_answered_in_order(run, checkpoint):
    prompts, flags = ["Hi", "And you?"], ["--model", checkpoint, "--max-new-tokens=7"]
    model = Model.load(checkpoint)
    texts = [model.generate(prompt, max_new_tokens=7).finish() for prompt in prompts]
    assert run("generate", *prompts, *flags)[:2] == (0, "\n\n".join(texts) + "\n")
    lines = run("generate", *flags, "--json", *prompts)[1].splitlines()
    assert [json.loads(line)["text"] for line in lines] == texts


@pytest.mark.parametrize(
    ("line", "prompts"),
    [
        ("A --model M B", ["A", "B"]),
        ("--model M A --raw B C --json D", ["A", "B", "C", "D"]),
        ("A --model M -- --raw", ["A", "--raw"]),
        ("--model M -- -A B", ["-A", "B"]),
        ("A --model M B -- -C", ["A", "B", "-C"]),
        ("--model M", []),
    ],
)
def test_prompts_and_flags_may_alternate(run, monkeypatch, line, prompts):
    seen = []
    monkeypatch.setattr("infini._cli.generate.run", seen.append)
    assert run("generate", *line.split()) == (0, "", "")
    assert (seen[0].prompts, seen[0].model) == (prompts, "M")


def test_text_goes_to_stdout_and_rates_to_stderr(start, checkpoint):
    process = start("generate", "--model", checkpoint, "--tp=2", "--max-new-tokens=20")
    out, err = process.communicate("Hé\r\nyou\r\n".encode("utf-8-sig"))
    expected = Model.load(checkpoint).generate("Hé\nyou", max_new_tokens=20).finish()
    assert (process.returncode, out.decode()) == (0, expected + "\n")
    assert re.fullmatch(r"prompt: .* tokens/s; decode: 20 tokens, .* tokens/s.*\n", err.decode())


@pytest.mark.parametrize("tp", [1, 2])
def test_ctrl_c_stops_cleanly(start, checkpoint, tp):
    process = start("generate", "Hi", "--model", checkpoint, "--tp", tp, "--max-new-tokens", 10**6)
    process.stdout.read(1)
    process.send_signal(signal.SIGINT)
    assert (process.communicate()[1], process.returncode) == (b"", 130)


def test_a_closed_pipe_in_an_ascii_locale_ends_quietly(start, checkpoint):
    arguments = ("generate", "Hi", "--model", checkpoint, "--max-new-tokens", 10**6)
    process = start(*arguments, PYTHONIOENCODING="ascii")
    assert b"?" in process.stdout.read(100)
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == (b"", 141)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([""], "prompt is empty"),
        (["Hi", ""], "prompt 2 of 2 is empty"),
        (["Hi", "--kv-dtype=int4"], "kv_dtype"),
        (["Hi", "--temperature=nan"], "temperature"),
        (["Hi", "--top-p=-1"], "top_p"),
        (["Hi", "--top-k=many"], "--top-k"),
        (["Hi", "--temp=1"], "unrecognized arguments: --temp"),
        (["Hi", "--raw", "you", "--colour"], "unrecognized arguments: --colour"),
        (["Hi", "--tp=0"], "tp must be"),
        (["Hi", "--dtype=int4"], "dtype"),
        (["Hi", "--device=abacus"], "abacus"),
        (["Hi", "--model=./absent"], "absent does not exist"),
        (["Hi", "--model=not a/hub/id"], "not a folder, and not a Hugging Face id"),
    ],
)
def test_a_mistake_gets_one_line(run, checkpoint, arguments, cause):
    status, out, err = run("generate", "--model", checkpoint, "--json", *arguments)
    assert status != 0
    assert out == ""
    assert re.fullmatch(f"infini: error: .*{cause}.*\n", err)


@pytest.mark.parametrize("reaction", ["pass", "raise ImportError('broken')"])
def test_ctrl_c_during_an_import_stops_cleanly(start, checkpoint, tmp_path, reaction):
    (tmp_path / "tokenizers.py").write_text(
        f"import signal\ntry: signal.raise_signal(signal.SIGINT)\nexcept BaseException: {reaction}"
    )
    process = start("generate", "Hi", "--model", checkpoint, PYTHONPATH=str(tmp_path))
    assert (*process.communicate(), process.returncode) == (b"", b"", 130)


def test_a_closed_standard_input_is_an_empty_prompt(run, checkpoint, monkeypatch):
    monkeypatch.setattr("sys.stdin", None)
    status, _, err = run("generate", "--model", checkpoint)
    assert status == 1
    assert "the prompt is empty" in err


@pytest.mark.filterwarnings("default")
def test_a_missing_template_is_mentioned_unless_raw(run, checkpoint, tmp_path):
    folder = shutil.copytree(checkpoint, tmp_path / "base")
    edit_json(folder / "tokenizer_config.json", chat_template=None)
    arguments = ("generate", "Hi", "--model", folder, "--json", "--max-new-tokens=1")
    assert re.fullmatch("infini: warning: .*no chat template.*\n", run(*arguments)[2])
    assert run(*arguments, "--raw")[::2] == (0, "")
