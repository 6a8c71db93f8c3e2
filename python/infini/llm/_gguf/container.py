"""The keys and tensors of one model, which may be split over several files."""

from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .._files.source import Files
from .header import Entry, Header, read_header


class Container:
    """Until `fetch`, it reads only the bytes that it needs."""

    def __init__(self, files: Files, filenames: list[str]) -> None:
        self._files, self._filenames = files, filenames
        self.origin = files.origin(filenames[0])
        self.entries: dict[str, Entry] = {}
        self._homes: dict[str, str] = {}
        self._remote = [name for name in filenames if not files.holds(name)]
        self._tables: dict[str, list[Entry]] = {}
        for index, filename in enumerate(filenames):
            header = self._header(filename)
            if index == 0:
                self.keys = header.keys
            self._add(index, filename, header)
        count = self.keys.get("split.tensors.count", len(self.entries))
        if type(count) is not int or count != len(self.entries):
            raise ValueError(
                f"{self.origin}: split.tensors.count is {count!r:.40}, but its files hold "
                f"{len(self.entries)} tensors"
            )

    def __contains__(self, name: str) -> bool:
        return name in self.entries

    def entry(self, name: str) -> Entry:
        if name not in self.entries:
            raise ValueError(f"{self.origin} has no tensor {name}")
        return self.entries[name]

    def fetch(self) -> None:
        for filename in self._remote:
            self._files.require(filename)
            if self._header(filename).tensors != self._tables[filename]:
                raise ConnectionError(f"{self._files.origin(filename)} changed while it was read")

    def path(self, entry: Entry) -> Path:
        return self._files.require(self._homes[entry.name])

    def floats(self, entry: Entry) -> NDArray[np.float32]:
        """Of a small tensor, in one row."""
        data = self._files.read(self._homes[entry.name], entry.offset, entry.size)
        if entry.type == "bfloat16":
            return (np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32)
        return np.frombuffer(data, entry.type).astype(np.float32)

    def _header(self, filename: str) -> Header:
        files = self._files
        if (size := files.size(filename, insist=True)) is None:
            raise files.missing(filename)
        return read_header(files.origin(filename), size, partial(files.read, filename))

    def _add(self, index: int, filename: str, header: Header) -> None:
        origin, count = self._files.origin(filename), len(self._filenames)
        stated = header.keys.get("split.no", 0), header.keys.get("split.count", 1)
        # Merging the parts leaves a count of 0.
        if any(type(each) is not int for each in stated) or (
            (stated[0], stated[1] or 1) != (index, count)
        ):
            raise ValueError(
                f"{origin}: split.no and split.count must be {index} and {count} according to its "
                f"name, but are {stated[0]!r:.20} and {stated[1]!r:.20}; parts are named like "
                "NAME-00001-of-00002.gguf"
            )
        self._tables[filename] = header.tensors
        for entry in header.tensors:
            if entry.name in self.entries:
                raise ValueError(f"{origin} has a second tensor {entry.name}")
            self.entries[entry.name], self._homes[entry.name] = entry, filename
