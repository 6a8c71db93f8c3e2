"""A model's JSON files."""

import json
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from . import _numbers

_Number = TypeVar("_Number", int, float)


class Settings:
    """A JSON object whose errors name the file and the key. A null counts as absent."""

    def __init__(self, origin: str, values: object) -> None:
        if not isinstance(values, dict):
            raise ValueError(f"{origin} must be a JSON object, but is {values!r:.40}")
        self.origin = origin
        self.values = {key: value for key, value in values.items() if value is not None}

    @classmethod
    def read(cls, path: Path | None) -> "Settings":
        """No file gives no settings."""
        if path is None:
            return cls("", {})
        try:
            values = json.loads(path.read_bytes())
        except ValueError as error:
            raise ValueError(f"{path} is not valid JSON: {error}") from error
        return cls(str(path), values)

    def get(self, key: str, default: Any = None) -> Any:
        return self.values.get(key, default)

    def with_defaults(self, defaults: Mapping[str, object]) -> "Settings":
        return Settings(self.origin, {**defaults, **self.values})

    def section(self, key: str) -> "Settings":
        return Settings(f"{self.origin}: {key}", self.get(key, {}))

    def count(self, key: str, default: int | None = None, lowest: int = 1) -> int:
        return self._number(_numbers.integer, key, default, lowest, _numbers.LARGEST_COUNT)

    def real(self, key: str, default: float | None = None, highest: float = math.inf) -> float:
        return self._number(_numbers.real, key, default, 0, highest)

    def positive(self, key: str, default: float | None = None) -> float:
        value = self.real(key, default)
        if value == 0:
            raise ValueError(f"{self.origin}: {key} must be above 0, but is 0")
        return value

    def choice(self, key: str, *supported: Any) -> Any:
        """The first of `supported` is the default."""
        value = self.get(key, supported[0])
        if value not in supported:
            raise NotImplementedError(
                f"{self.origin}: {key} {json.dumps(value):.80} is not supported; "
                f"it must be {' or '.join(map(json.dumps, supported))}"
            )
        return value

    def _number(
        self,
        check: Callable[[str, object, int, float], _Number],
        key: str,
        default: _Number | None,
        lowest: int,
        highest: float,
    ) -> _Number:
        value = self.get(key, default)
        if value is None:
            raise ValueError(f"{self.origin}: {key} is missing")
        try:
            return check(f"{self.origin}: {key}", value, lowest, highest)
        except TypeError as error:
            raise ValueError(str(error)) from None
