"""Finds a model by its name: in a folder, or on the Hugging Face hub."""

import os
import re
from pathlib import Path

from .source import CONFIG, GGUF_SUFFIX, Files

_WITH_TYPE = re.compile(r"(.+):([\w.-]+)")
_WITH_FILE = re.compile(r"([^/]+/[^/]+)/(.+\.gguf)")


class _FolderFiles(Files):
    def __init__(self, name: str, folder: Path, wanted_gguf: str | None = None) -> None:
        super().__init__(name, wanted_gguf)
        self._folder = folder

    def find(self, filename: str, likely: bool = True) -> Path | None:
        if not self.counts(filename):
            return None
        path = self._folder / filename
        if path.is_symlink() and not path.exists():  # As in a copy of the hub's cache.
            raise FileNotFoundError(f"{path} is a link to a file that does not exist")
        return path if path.is_file() else None

    def size(self, filename: str, insist: bool = False) -> int | None:
        path = self.find(filename)
        return None if path is None else path.stat().st_size

    def names(self) -> list[str]:
        if self.wanted_gguf is None:
            own = sorted(path.name for path in self._folder.iterdir())
            if any(name.endswith((GGUF_SUFFIX, ".safetensors")) for name in own):
                return own
            return own + self._ggufs("*/*")
        if self.holds(self.wanted_gguf):
            return [self.wanted_gguf]
        return self._ggufs("*") + self._ggufs("*/*")

    def _ggufs(self, stem: str) -> list[str]:
        """The parts of one type often have a folder of their own."""
        found = self._folder.glob(stem + GGUF_SUFFIX)
        return sorted(str(path.relative_to(self._folder)) for path in found)

    def origin(self, filename: str) -> str:
        return str(self._folder / filename)


def locate(id_or_folder: str | os.PathLike[str]) -> Files:
    name = os.fspath(id_or_folder)
    if not name:
        raise ValueError("the model must be a Hugging Face id or a folder, but is empty")
    path = _expanded(name)
    if path.is_dir():
        return _FolderFiles(name, path)
    if path.exists():
        if not path.is_file() or not _is_gguf(path):
            raise NotADirectoryError(
                f"model {name} is a file, but not in GGUF; give the folder that holds {CONFIG}"
            )
        return _FolderFiles(name, path.parent, path.name)
    typed = _WITH_TYPE.fullmatch(name)
    if typed and _expanded(typed[1]).is_dir():
        return _FolderFiles(typed[1], _expanded(typed[1]), typed[2])
    is_file = name.endswith(GGUF_SUFFIX)
    is_path = (
        name.startswith(("/", ".", "~")) or "/../" in name or (is_file and path.parent.is_dir())
    )
    if is_path or not isinstance(id_or_folder, str):
        raise FileNotFoundError(f"model {'file' if is_file else 'folder'} {name} does not exist")

    from .hub import HubFiles

    found = typed or _WITH_FILE.fullmatch(name)
    return HubFiles(found[1], found[2]) if found else HubFiles(name)


def _expanded(name: str) -> Path:
    # Unlike pathlib's, it leaves an unknown user alone.
    return Path(os.path.expanduser(name)).absolute()  # noqa: PTH111


def _is_gguf(path: Path) -> bool:
    """Some programs keep them under a hash."""
    with path.open("rb") as file:
        return path.suffix == GGUF_SUFFIX or file.read(4) == b"GGUF"
