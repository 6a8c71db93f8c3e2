"""The operators: a function and a plan class for each, such as `rms_norm` and `RmsNorm`.

The caller allocates every output. Tensors may be PyTorch's, NumPy's, `infini.rt.Tensor` or any
other that speaks DLPack; none is copied.
"""

import typing as _typing

from . import _core


class _Plan:
    _name: _typing.ClassVar[str]
    _check: _typing.ClassVar[_typing.Any]

    def __init__(self, *args: object) -> None:
        self._check(*args)

    @classmethod
    def active_implementation_indices(cls, device: object) -> list[int]:
        """The slots that the device has, ascending; empty for one that is unknown or absent."""
        return _core.active_slots(cls._name, device)

    @staticmethod
    def clear_cache() -> None:
        """Kernels keep nothing between calls, so there is nothing to discard."""


def _operators() -> dict[str, object]:
    operators: dict[str, object] = {}
    for function, check, run in _core.operators:
        name = function.__name__
        members = {
            "__doc__": f"A plan for `{name}`: make it from positional arguments, then call it.",
            "_name": name,
            "_check": staticmethod(check),
            "__call__": staticmethod(run),
        }
        operators[name] = function
        operators[check.__name__] = type(check.__name__, (_Plan,), members)
    return operators


_OPERATORS = _operators()
__all__ = sorted(_OPERATORS)
globals().update(_OPERATORS)

if _typing.TYPE_CHECKING:
    # An installation has ops.pyi, with each signature. This serves the source tree.
    def __getattr__(name: str) -> _typing.Any: ...
