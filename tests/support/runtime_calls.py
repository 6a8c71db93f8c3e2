"""The C++ calls of `infini::rt::runtime` on this thread's platform, through ctypes."""

import contextlib
import ctypes
import functools
import re
import subprocess
from pathlib import Path

import numpy as np
from infini import _core

LIBRARY = "libinfinirt-stack.so.1"
HOST_TO_HOST, TO_DEVICE, TO_HOST, ON_DEVICE = range(4)
INVALID_VALUE, NO_MEMORY, NOT_READY, NOT_SUPPORTED, UNKNOWN = 1, 2, 600, 801, 999


class CallError(Exception):
    def __init__(self, code, message):
        super().__init__(message)
        self.code = code


@functools.cache
def _symbols():
    library = Path(_core.__file__).parent / "lib" / LIBRARY
    return subprocess.check_output(["nm", "--dynamic", library], text=True)


@functools.cache
def _function(name):
    symbol = re.search(rf"_ZN6infini2rt7runtime\d+{name}E\w+", _symbols())[0]
    function = ctypes.CDLL(LIBRARY)[symbol]
    function.restype = ctypes.c_char_p if name == "GetLastErrorMessage" else ctypes.c_int16
    return function


def status(name, *arguments):
    """An array is passed as its address, and an integer in a whole register."""
    plain = [each.ctypes.data if isinstance(each, np.ndarray) else each for each in arguments]
    return _function(name)(*(ctypes.c_void_p(x) if isinstance(x, int) else x for x in plain))


def call(name, *arguments):
    if code := status(name, *arguments):
        raise CallError(code, _function("GetLastErrorMessage")().decode())


def result(name, *arguments, kind=ctypes.c_void_p):
    """Of a call that writes it through its first argument."""
    value = kind()
    call(name, ctypes.byref(value), *arguments)
    return value.value


def current_device():
    return result("GetDevice", kind=ctypes.c_int)


@contextlib.contextmanager
def on_device(index):
    previous = current_device()
    call("SetDevice", index)
    try:
        yield
    finally:
        call("SetDevice", previous)


class Resources(contextlib.ExitStack):
    """Makes things on the current device, and releases them at the end."""

    def _own(self, make, release, *arguments):
        handle = result(make, *arguments)
        self.callback(call, release, handle)
        return handle

    def stream(self, non_blocking=False):
        if non_blocking:
            return self._own("StreamCreateWithFlags", "StreamDestroy", 1)
        return self._own("StreamCreate", "StreamDestroy")

    def event(self):
        return self._own("EventCreate", "EventDestroy")

    def zeros(self, size):
        address = self._own("Malloc", "Free", size)
        call("Memset", address, 0, size)
        return address

    def pinned(self, size):
        array = np.ctypeslib.as_array(
            (ctypes.c_uint8 * size).from_address(self._own("MallocHost", "FreeHost", size))
        )
        array[:] = 0
        return array


def download(address, size):
    array = np.zeros(size, np.uint8)
    call("Memcpy", array, address, size, TO_HOST)
    return array
