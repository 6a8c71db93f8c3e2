"""LLM operators, collectives and a device runtime for tensor-parallel inference."""

from . import ccl, ops, rt
from ._core import __version__, get_num_threads, set_num_threads
from ._prefix import get_prefix

__all__ = ["__version__", "ccl", "get_num_threads", "get_prefix", "ops", "rt", "set_num_threads"]
