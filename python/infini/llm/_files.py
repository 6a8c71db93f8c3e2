"""Where a model's files are: in a folder, or on the Hugging Face hub."""

import os
from abc import ABC, abstractmethod
from pathlib import Path

CONFIG = "config.json"


class Files(ABC):
    are_remote = False

    def __init__(self, name: str) -> None:
        self.name = name

    @abstractmethod
    def find(self, filename: str) -> Path | None:
        """None if the model has no such file."""

    def require(self, filename: str) -> Path:
        path = self.find(filename)
        if path is None:
            raise self.missing(filename)
        return path

    def missing(self, what: str) -> FileNotFoundError:
        return FileNotFoundError(f"model {self.name} has no {what}")


class _FolderFiles(Files):
    def __init__(self, name: str, folder: Path) -> None:
        super().__init__(name)
        self._folder = folder

    def find(self, filename: str) -> Path | None:
        path = self._folder / filename
        return path if path.is_file() else None


def locate(id_or_folder: str | os.PathLike[str]) -> Files:
    name = os.fspath(id_or_folder)
    if not name:
        raise ValueError("the model must be a Hugging Face id or a folder, but is empty")
    folder = Path(os.path.expanduser(name))  # noqa: PTH111 - it leaves an unknown user alone.
    if folder.is_dir():
        return _FolderFiles(name, folder.absolute())
    if folder.exists():
        raise NotADirectoryError(f"model {name} is a file; give the folder that holds {CONFIG}")
    if not isinstance(id_or_folder, str) or name.startswith(("/", ".", "~")):
        raise FileNotFoundError(f"model folder {name} does not exist")

    from ._hub import HubFiles

    return HubFiles(name)
