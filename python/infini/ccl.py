"""Collectives on tensors, between threads and between processes."""

from ._core import Communicator, finalize, get_unique_id, group

__all__ = ["Communicator", "finalize", "get_unique_id", "group"]
