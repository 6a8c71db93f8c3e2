"""Which GGUF files of a folder or a repository make up the model that is wanted."""

import re

from .source import GGUF_SUFFIX, Files

_PART = re.compile(r"(.*)-(\d{5})-of-(\d{5})\.gguf", re.DOTALL)
# Towers for images, layers for drafting, and the quantiser's statistics.
_NO_MODEL = re.compile(r"mmproj|(^|/)(mtp-|imatrix)", re.IGNORECASE)
_STATISTICS = re.compile(r"(?!.*Q\d_).*[-._]imatrix\.gguf", re.IGNORECASE)
_MOST_LISTED = 30


def chosen(files: Files) -> list[str]:
    """There are none if it is in another format. Cached files are tried before the network."""
    wanted, held = files.wanted_gguf, files.held_names()
    if wanted is None:
        if _has_checkpoint(held) or _has_checkpoint(names := files.names()):
            return []
        models = _models(names)
        return _only(files, models, "") if models else []
    if wanted.endswith(GGUF_SUFFIX) or wanted in held:
        return _parts(wanted)
    if len(found := _with_type(_models(held), wanted)) == 1:
        return _parts(found[0])
    models = _models(files.names())
    if found := _with_type(models, wanted) or _with_type(models, f"UD-{wanted}"):
        return _only(files, found, f" of type {wanted}")
    others = f"; it has {_listed(models)}" if models else ""
    raise FileNotFoundError(f"{files.missing(f'GGUF file of type {wanted}')}{others}")


def _has_checkpoint(names: list[str]) -> bool:
    return all(any(name.endswith(end) for name in names) for end in ("config.json", ".safetensors"))


def _models(names: list[str]) -> list[str]:
    """The first file of each."""
    own = (name for name in names if name.endswith(GGUF_SUFFIX) and not _NO_MODEL.search(name))
    models = sorted({_first_part(name) for name in own})
    # This ending marks the statistics, but also some models that were made with them.
    return [name for name in models if not _STATISTICS.fullmatch(name)] or models


def _with_type(models: list[str], wanted: str) -> list[str]:
    """Q4_K is not Q4_K_M, nor is F16 BF16. Unsloth's own mixes start with UD."""
    pattern = re.compile(rf"(^|[-._/])(?<!UD-){re.escape(wanted)}[-./]", re.IGNORECASE)
    return [name for name in models if pattern.search(name)]


def _only(files: Files, models: list[str], which: str) -> list[str]:
    if len(models) > 1:
        raise ValueError(
            f"model {files.name} has {len(models)} GGUF models{which}: {_listed(models)}; name "
            f"one, as in {files.name}/{models[0]}, or its type after a colon"
        )
    return _parts(models[0])


def _listed(models: list[str]) -> str:
    return ", ".join(models[:_MOST_LISTED] + ["..."] * (len(models) > _MOST_LISTED))


def _first_part(name: str) -> str:
    return _PART.sub(r"\1-00001-of-\3.gguf", name)


def _parts(name: str) -> list[str]:
    if not (found := _PART.fullmatch(name)) or int(found[3]) == 0:
        return [name]
    return [f"{found[1]}-{i + 1:05}-of-{found[3]}{GGUF_SUFFIX}" for i in range(int(found[3]))]
