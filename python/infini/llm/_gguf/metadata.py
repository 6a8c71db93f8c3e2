"""A file's keys, a group at a time."""

from typing import Any

import numpy as np

from .._files.settings import Settings
from .header import Strings

_LONGEST_LIST = 1 << 16


class Metadata(Settings):
    """The keys that start with a prefix, without it. It notes which are asked for."""

    def __init__(self, origin: str, keys: dict[str, Any], prefix: str) -> None:
        start = f"{prefix}."
        own = {key.removeprefix(start): keys[key] for key in keys if key.startswith(start)}
        super().__init__(f"{origin}: {prefix}", own)
        self._asked: set[str] = set()

    def get(self, key: str, default: Any = None) -> Any:
        self._asked.add(key)
        value = self.values.get(key, default)
        if not isinstance(value, np.ndarray | Strings):
            return value
        if len(value) > _LONGEST_LIST:
            raise ValueError(
                f"{self.origin}.{key} may have {_LONGEST_LIST} items, but has {len(value)}"
            )
        return value.tolist()

    def flag(self, key: str, default: bool = False) -> bool:
        return bool(self.choice(key, default, not default))

    def by_layer(self, key: str, layers: int, default: int | None = None) -> list[int]:
        """One number may stand for all. Flags count as numbers."""
        if not isinstance(listed := self.get(key), list):
            return [self.count(key, default, lowest=0)] * layers
        if len(listed) < layers or not all(isinstance(each, int) for each in listed):
            raise ValueError(
                f"{self.origin}.{key} must hold {layers} integers, but is {listed!r:.60}"
            )
        return [int(each) for each in listed[:layers]]

    def of_every_layer(self, key: str, layers: int, default: int | None = None) -> int:
        first, *others = listed = self.by_layer(key, layers, default)
        if any(other != first for other in others):
            raise NotImplementedError(
                f"{self.origin}.{key} must be the same for each layer, but is {listed!r:.60}"
            )
        return first

    def ignore(self, *prefixes: str) -> None:
        self._asked |= {key for key in self.values if key.startswith(prefixes)}

    def refuse_the_rest(self) -> None:
        """Any key that nobody has asked for could change the logits. At 0, each is off."""
        for key in sorted(self.values.keys() - self._asked):
            if any(value) if isinstance(value := self.get(key), list) else value:
                raise NotImplementedError(f"{self.origin}.{key} {value!r:.60} is not supported")
