"""The simulated accelerator under a vendor stand-in: see tests/standins/core."""

import contextlib
import ctypes
import gc
from collections import Counter

# A release that fails has not released. The others are questions, whose failure is an answer.
NEVER_FAILED = (
    "Free Destroy Release Error PointerGetAttr CaptureGetInfo CaptureInfo IsCapturing "
    "SetCurrentContext GetSocName ExecutorRepeatable"
)


class Standin:
    # That of this run, if it has one.
    current = None

    def __init__(self, folder):
        self.folder = folder
        self._core = ctypes.CDLL(str(folder / "libstandin_core.so"))
        self._core.standin_counters.restype = ctypes.c_char_p
        self._core.standin_take_faults.restype = ctypes.c_char_p
        self._core.standin_take_failed_function.restype = ctypes.c_char_p
        self._core.standin_allocate_sparse.restype = ctypes.c_void_p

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
    def always_failing(self, function, code):
        self._core.standin_inject(function.encode(), code, -1)
        try:
            yield
        finally:
            self._core.standin_clear_injections()

    def fail_each_new_site(self, action, spared=NEVER_FAILED, error=RuntimeError, settle=None):
        """Repeats `action(failing)` until no call fails, and returns its result.

        In a `with failing():`, the first vendor's call fails that comes from a place in the product
        which this process has not yet made fail. The action must raise `error`, and have
        leaked nothing once `settle` has run.
        """

        def attempt():
            failed = []

            @contextlib.contextmanager
            def failing():
                self._core.standin_fail_new_site(spared.encode())
                try:
                    yield
                finally:
                    failed.extend(self._core.standin_take_failed_function().decode().split())
                assert not failed, f"a failure of {failed[0]} went unreported"

            with self.counting() as change:
                try:
                    return None, action(failing)
                except error:
                    if not failed:
                        raise
                if settle:
                    settle()
            return failed[0], {x: n for x, n in change.items() if x.startswith("live ") and n > 0}

        while True:
            function, outcome = attempt()
            if function and outcome:
                # A first call may keep something for later ones, but a leak repeats.
                self._core.standin_forget_failed_site()
                again, outcome = attempt()
                assert again != function or not outcome, f"{function} fails, and leaks {outcome}"
                function = again
            if not function:
                return outcome

    @contextlib.contextmanager
    def sparse_memory(self):
        """Yields a function from a size to that much of device 0, which the host may touch."""
        with contextlib.ExitStack() as stack:

            def allocate(size):
                address = self._core.standin_allocate_sparse(ctypes.c_size_t(size))
                assert address, f"cannot map {size} bytes"
                stack.callback(self._core.standin_free_sparse, ctypes.c_void_p(address))
                return address

            yield allocate

    @contextlib.contextmanager
    def ignoring(self, function):
        """In the block, it is as if the calls of `function` had been removed from the product."""
        self._core.standin_ignore(function.encode(), 1)
        try:
            yield
        finally:
            self._core.standin_ignore(function.encode(), 0)
