"""Where a model's files are: in a folder, or on the Hugging Face hub."""

import io
import os
import re
from abc import ABC, abstractmethod
from pathlib import Path

CONFIG = "config.json"
GGUF = "in GGUF format, which is not supported; use the safetensors checkpoint it was made from"


class Files(ABC):
    are_remote = False

    def __init__(self, name: str) -> None:
        self.name = name

    @abstractmethod
    def find(self, filename: str, likely: bool = True) -> Path | None:
        """None if the model has no such file. Unless it is `likely` to, nobody hears of a doubt."""

    @abstractmethod
    def size(self, filename: str, insist: bool = False) -> int | None:
        """The same, without fetching it. To `insist` is to doubt a record of its absence."""

    @abstractmethod
    def names(self) -> list[str]:
        """The files that are known to be there."""

    def require(self, filename: str) -> Path:
        path = self.find(filename)
        if path is None:
            raise self.missing(filename)
        return path

    def missing(self, what: str) -> FileNotFoundError:
        return FileNotFoundError(f"model {self.name} has no {what}")

    def report_doubts(self) -> None:  # noqa: B027 - a folder has none.
        """Tells the user of files that `find` could neither get nor rule out."""


class _FolderFiles(Files):
    def __init__(self, name: str, folder: Path) -> None:
        super().__init__(name)
        self._folder = folder

    def find(self, filename: str, likely: bool = True) -> Path | None:
        path = self._folder / filename
        if path.is_symlink() and not path.exists():  # As in a copy of the hub's cache.
            raise FileNotFoundError(f"{path} is a link to a file that does not exist")
        return path if path.is_file() else None

    def size(self, filename: str, insist: bool = False) -> int | None:
        path = self.find(filename)
        return None if path is None else path.stat().st_size

    def names(self) -> list[str]:
        return sorted(path.name for path in self._folder.iterdir())


def read_text(path: Path, most_characters: int = -1) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            return file.read(most_characters)
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8: {error}") from error


def locate(id_or_folder: str | os.PathLike[str]) -> Files:
    name = os.fspath(id_or_folder)
    if not name:
        raise ValueError("the model must be a Hugging Face id or a folder, but is empty")
    folder = Path(os.path.expanduser(name))  # noqa: PTH111 - it leaves an unknown user alone.
    if folder.is_dir():
        return _FolderFiles(name, folder.absolute())
    if folder.exists():
        with folder.open("rb") if folder.is_file() else io.BytesIO() as file:
            is_gguf = file.read(4) == b"GGUF"
        if is_gguf or folder.suffix == ".gguf":
            raise NotImplementedError(f"model {name} is {GGUF}")
        raise NotADirectoryError(f"model {name} is a file; give the folder that holds {CONFIG}")
    if not isinstance(id_or_folder, str) or name.startswith(("/", ".", "~")):
        raise FileNotFoundError(f"model folder {name} does not exist")
    if re.fullmatch(r"[^/:]+/[^/:]+(:\w+|/.+\.gguf)", name):
        raise NotImplementedError(f"model {name} is not a folder, and names a model {GGUF}")

    from ._hub import HubFiles

    return HubFiles(name)
