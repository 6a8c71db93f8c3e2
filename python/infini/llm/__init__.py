"""Runs language models, on one device or shared among several."""

from ._generation import Generation
from ._model import Model

__all__ = ["Generation", "Model"]
