"""Tells a model that writes text from the other things that are stored like one."""

from typing import NamedTuple

from .settings import Settings
from .source import CONFIG, Files

# By the end of the class's name in `architectures`.
_HEADS = {
    "ForSequenceClassification": "a classifier, reranker or reward model",
    "ForTokenClassification": "a model that labels tokens",
    "ForQuestionAnswering": "a model that finds answers in a text",
    "ForMaskedLM": "an encoder, as used for embeddings",
}
_EMBEDDING = "an embedding model"


class Purpose(NamedTuple):
    """What a model's files say that it is, where that is not a writer of text."""

    model: str
    kind: str
    # Transformers would give it its embedding for a head, if the two are tied.
    may_write: bool = False

    def __str__(self) -> str:
        return f"model {self.model} is {self.kind}, not a model that writes text"

    def refusal(self) -> NotImplementedError:
        return NotImplementedError(str(self))


def read_config(files: Files) -> Settings:
    path = files.find(CONFIG)
    if path is None:
        if files.size("model_index.json") is not None:
            raise Purpose(files.name, "a Diffusers pipeline").refusal()
        raise files.missing(CONFIG)
    config = Settings.read(path)
    versioned = config.versioned_file("configuration_files")
    return Settings.read(newer) if versioned and (newer := files.find(versioned)) else config


def other_purpose(files: Files, config: Settings) -> Purpose | None:
    if files.size("modules.json") is not None:
        return Purpose(files.name, f"{_EMBEDDING} (it has Sentence Transformers' modules.json)")
    names = config.get("architectures")
    name = str(names[0]) if isinstance(names, list) and names else ""
    for ending, kind in _HEADS.items():
        if name.endswith(ending):
            return Purpose(files.name, f"{kind} ({name})")
    # ChatGLM's class has that ending, and a head.
    if name.endswith("Model") and not name.endswith(("LMHeadModel", "ChatGLMModel")):
        return Purpose(files.name, f"{_EMBEDDING} or another without a head ({name})", True)
    return None
