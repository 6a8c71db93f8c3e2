"""A method of one object that does not keep the object alive."""

import inspect
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any


class WeakMethod:
    """A bound method among its owner's attributes would be a cycle, and outlive `del owner`.

    A shallow copy of the owner, or a caller who kept the method, may still call it afterwards. So
    it holds the owner's other attributes, and then runs on a new object made of those.
    """

    def __init__(self, function: Callable[..., Any], owner: object, state: dict[str, Any]) -> None:
        self._function = function
        self._owner = weakref.ref(owner)
        self._kind = type(owner)
        self._state = state

    def _receiver(self) -> object:
        owner = self._owner()
        if owner is None:
            owner = object.__new__(self._kind)
            vars(owner).update(self._state)
        return owner

    def __call__(self, /, *arguments: Any, **options: Any) -> Any:
        return self._function(self._receiver(), *arguments, **options)

    def __reduce__(self) -> tuple[Any, ...]:
        """A deep copy or a pickle of the owner gets a method of its own."""
        return WeakMethod, (self._function, self._receiver(), self._state)

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(partial(self._function, None))


def override(owner: object, name: str, function: Callable[..., Any]) -> None:
    """Makes `owner.name(...)` call `function(owner, ...)`."""
    state = {key: value for key, value in vars(owner).items() if key != name}
    vars(owner)[name] = WeakMethod(function, owner, state)
