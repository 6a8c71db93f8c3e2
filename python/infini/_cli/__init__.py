"""The `infini` command. It takes charge of Ctrl-C before it imports anything slow."""

import os
import signal
from collections.abc import Sequence
from types import FrameType

_INTERRUPTED = 128 + signal.SIGINT


def main(argv: Sequence[str] | None = None) -> int:
    interrupted = False

    def interrupt(_: int, frame: FrameType | None) -> None:
        nonlocal interrupted
        interrupted = True
        # A module that is being imported may swallow the exception, or print one of its own.
        while frame is not None:
            if frame.f_code.co_filename.startswith("<frozen importlib"):
                os._exit(_INTERRUPTED)
            frame = frame.f_back
        raise KeyboardInterrupt

    previous = signal.getsignal(signal.SIGINT)
    try:
        if previous != signal.SIG_IGN:  # A background job goes on ignoring it.
            signal.signal(signal.SIGINT, interrupt)
        from .commands import run

        status = run(argv, lambda: interrupted)
    except BaseException as error:
        if interrupted or isinstance(error, KeyboardInterrupt):  # A line editor reads it as a key.
            return _INTERRUPTED
        raise
    finally:
        signal.signal(signal.SIGINT, previous)
    return _INTERRUPTED if interrupted else status
