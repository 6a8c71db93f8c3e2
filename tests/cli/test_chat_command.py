import io
import os
import re
import shutil
import signal

import pytest
from infini.llm import Model
from infini.llm._conversation import Conversation
from infini.llm._options import Options
from support.checkpoints import edit_json


@pytest.fixture
def pipe(monkeypatch):
    return lambda data: monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))


@pytest.fixture
def terminal():
    """What is written to the first, the second reads as typed."""
    keyboard, device = os.openpty()
    yield keyboard, device
    os.close(keyboard)
    os.close(device)


def read_until(stream, text):
    seen = b""
    while not seen.endswith(text):
        byte = stream.read(1)
        assert byte, seen
        seen += byte
    return seen


def test_piped_lines_are_turns(run, pipe, checkpoint):
    pipe("Hé\r\n\r\nAnd you?".encode("utf-8-sig"))
    status, out, err = run("chat", "--model", checkpoint, "--max-new-tokens=5", "--system=Be kind")
    conversation = Conversation(Model.load(checkpoint), Options(5, *[None] * 4), "Be kind")
    expected = [conversation.ask(text).finish() + "\n" for text in ("Hé", "And you?")]
    assert (status, out) == (0, "".join(expected))
    assert re.fullmatch(r"prompt: \d+ tokens, .*\nprompt: \d+ tokens after \d+ cached, .*\n", err)


@pytest.mark.parametrize(
    ("file", "changes", "data", "cause"),
    [
        ("config.json", {"max_position_embeddings": 200}, b"Hi\nHi\n", "conversation .* of 200"),
        ("tokenizer_config.json", {"chat_template": None}, b"Hi\n", "no chat template"),
        ("config.json", {}, b"\xff\n", "not UTF-8"),
    ],
)
def test_what_ends_a_piped_chat_is_named(
    run, pipe, checkpoint, tmp_path, file, changes, data, cause
):
    folder = shutil.copytree(checkpoint, tmp_path / "model")
    edit_json(folder / file, **changes)
    pipe(data)
    status, _, err = run("chat", "--model", folder)
    assert status == 1
    assert re.fullmatch(f"infini: error: .*{cause}.*", err.splitlines()[-1])


@pytest.mark.parametrize(("leaves_by", "status"), [("Ctrl-D", 0), ("Ctrl-C", 130)])
def test_at_a_terminal_ctrl_c_ends_only_the_answer(start, checkpoint, terminal, leaves_by, status):
    keyboard, device = terminal
    process = start("chat", "--model", checkpoint, "--max-new-tokens", 10**6, stdin=device)
    os.write(keyboard, b"\xff\n")
    read_until(process.stderr, b"infini: error:")
    read_until(process.stderr, b"> ")
    os.write(keyboard, b"Hi\n")
    process.stdout.read(1)
    process.send_signal(signal.SIGINT)
    assert read_until(process.stderr, b"> ") == b"> "
    if leaves_by == "Ctrl-D":
        os.write(keyboard, b"\x04")
    else:
        process.send_signal(signal.SIGINT)
    assert (process.communicate(timeout=120)[1].strip(), process.returncode) == (b"", status)
