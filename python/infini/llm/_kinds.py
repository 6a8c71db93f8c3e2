"""Tells a model that writes text from the other things that are stored like one."""

from ._files import CONFIG, GGUF, Files
from ._settings import Settings

_ADAPTER = "adapter_config.json"
# By the end of the class's name in `architectures`.
_HEADS = {
    "ForSequenceClassification": "a classifier, reranker or reward model",
    "ForTokenClassification": "a model that labels tokens",
    "ForQuestionAnswering": "a model that finds answers in a text",
    "ForMaskedLM": "an encoder, as used for embeddings",
}
_EMBEDDING = "an embedding model"


def read_config(files: Files) -> Settings:
    path = files.find(CONFIG)
    if files.size(_ADAPTER) is not None:
        raise _adapter(files, alone=path is None)
    if path is None:
        if any(name.endswith(".gguf") for name in files.names()):
            raise NotImplementedError(f"model {files.name} is {GGUF}")
        if files.size("model_index.json") is not None:
            raise _not_for_text(files, "a Diffusers pipeline")
        raise files.missing(CONFIG)
    config = Settings.read(path)
    if versioned := config.versioned_file("configuration_files"):
        config = Settings.read(files.require(versioned))
    if files.size("modules.json") is not None:
        raise _not_for_text(files, f"{_EMBEDDING} (it has Sentence Transformers' modules.json)")
    for ending, kind in _HEADS.items():
        if (name := _class_name(config)).endswith(ending):
            raise _not_for_text(files, f"{kind} ({name})")
    return config


def refuse_headless(files: Files, config: Settings) -> None:
    """For a checkpoint that cannot be loaded. With a tied head, such a class can still write."""
    name = _class_name(config)
    if name.endswith("Model") and not name.endswith("LMHeadModel"):
        raise _not_for_text(files, f"{_EMBEDDING} or another without an output head ({name})")


def _class_name(config: Settings) -> str:
    names = config.get("architectures")
    return str(names[0]) if isinstance(names, list) and names else ""


def _not_for_text(files: Files, kind: str) -> NotImplementedError:
    return NotImplementedError(f"model {files.name} is {kind}, not a model that writes text")


def _adapter(files: Files, alone: bool) -> NotImplementedError:
    base = Settings.read(files.require(_ADAPTER)).get("base_model_name_or_path")
    what = "is a PEFT adapter" if alone else "has a PEFT adapter beside its weights"
    return NotImplementedError(
        f"model {files.name} {what} ({_ADAPTER}{f', for {base}' if base else ''}), and adapters "
        "are not supported; merge it with PEFT's merge_and_unload, and save that to a new folder"
    )
