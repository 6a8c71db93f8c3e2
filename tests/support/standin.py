"""The simulated accelerator under a vendor stand-in: see tests/standins/core."""

import contextlib
import ctypes
import gc
from collections import Counter


class Standin:
    def __init__(self, folder):
        self.folder = folder
        self._core = ctypes.CDLL(str(folder / "libstandin_core.so"))
        self._core.standin_counters.restype = ctypes.c_char_p
        self._core.standin_take_faults.restype = ctypes.c_char_p

    def counters(self):
        lines = self._core.standin_counters().decode().splitlines()
        return Counter({name: int(value) for name, value in (line.split("=") for line in lines)})

    def take_faults(self):
        return self._core.standin_take_faults().decode().splitlines()

    @contextlib.contextmanager
    def counting(self):
        """Yields a Counter that, after the block, holds by how much each counter changed."""
        before, change = self.counters(), Counter()
        yield change
        change.update(self.counters())
        change.subtract(before)

    @contextlib.contextmanager
    def no_leaks(self):
        gc.collect()
        with self.counting() as change:
            yield
            gc.collect()
        leaks = {name: n for name, n in change.items() if name.startswith("live ") and n > 0}
        assert not leaks

    @contextlib.contextmanager
    def failing(self, function, code, skip=0):
        """In the block, the call of `function` that follows `skip` others returns `code`."""
        self._core.standin_inject(function.encode(), code, skip)
        try:
            yield
        finally:
            unfired = self._core.standin_clear_injections()
        assert not unfired, f"{function} was not called"

    @contextlib.contextmanager
    def ignoring(self, function):
        """In the block, it is as if the calls of `function` had been removed from the product."""
        self._core.standin_ignore(function.encode(), 1)
        try:
            yield
        finally:
            self._core.standin_ignore(function.encode(), 0)
