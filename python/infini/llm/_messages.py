"""A conversation, as the tokenizers take it."""

from collections.abc import Mapping, Sequence

# Each has a "role" and a "content".
Messages = Sequence[Mapping[str, str]]
