"""LLM operators, collectives and a device runtime for tensor-parallel inference."""

from . import ops, rt
from ._core import __version__, get_num_threads, set_num_threads

__all__ = ["__version__", "get_num_threads", "ops", "rt", "set_num_threads"]
