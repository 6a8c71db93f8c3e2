"""A checkpoint's text side, without its weights."""

from infini.llm._files.locating import locate
from infini.llm._files.settings import Settings
from infini.llm._files.source import CONFIG
from infini.llm._text.tokenizer import Tokenizer


def open_tokenizer(folder):
    files = locate(folder)
    return Tokenizer.of_files(files, Settings.read(files.find(CONFIG)), context=1000)


def streamed(tokenizer, token_ids, preceding=()):
    stream = tokenizer.stream(preceding)
    return "".join([*map(stream.push, token_ids), stream.flush()])
