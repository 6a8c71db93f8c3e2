"""What `_core.backends` says of each backend."""

from typing import TypedDict


class Backend(TypedDict):
    name: str
    installed: bool
    loaded: bool
    error: str | None
    devices: list[str]
    details: dict[str, str]
