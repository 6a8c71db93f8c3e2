"""A model's files, wherever they are."""

from abc import ABC, abstractmethod
from pathlib import Path

CONFIG = "config.json"
GGUF_SUFFIX = ".gguf"


class Files(ABC):
    are_remote = False

    def __init__(self, name: str, wanted_gguf: str | None = None) -> None:
        self.name = name
        # A file's name, or a type such as Q4_K_M. Files of other formats then do not count.
        self.wanted_gguf = wanted_gguf

    @abstractmethod
    def find(self, filename: str, likely: bool = True) -> Path | None:
        """None if the model has no such file. Unless it is `likely` to, nobody hears of a doubt."""

    @abstractmethod
    def size(self, filename: str, insist: bool = False) -> int | None:
        """The same, without fetching it. To `insist` is to doubt a record of its absence."""

    @abstractmethod
    def names(self) -> list[str]:
        """The files that are known to be there."""

    def held_names(self) -> list[str]:
        """Those that need no download."""
        return self.names()

    def holds(self, filename: str) -> bool:
        return self.find(filename) is not None

    def origin(self, filename: str) -> str:
        """What an error calls it."""
        return f"{self.name}/{filename}"

    def read(self, filename: str, offset: int, count: int) -> bytes:
        """Without fetching the rest of it."""
        with self.require(filename).open("rb") as file:
            file.seek(offset)
            return file.read(count)

    def counts(self, filename: str) -> bool:
        return self.wanted_gguf in (None, filename) or filename.endswith(GGUF_SUFFIX)

    def require(self, filename: str) -> Path:
        path = self.find(filename)
        if path is None:
            raise self.missing(filename)
        return path

    def missing(self, what: str) -> FileNotFoundError:
        return FileNotFoundError(f"model {self.name} has no {what}")

    def report_doubts(self) -> None:  # noqa: B027 - a folder has none.
        """Tells the user of files that `find` could neither get nor rule out."""


def read_text(path: Path, most_characters: int = -1) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            return file.read(most_characters)
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8: {error}") from error
