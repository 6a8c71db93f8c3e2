"""The `infini` command. It takes charge of Ctrl-C before it imports anything slow."""

import contextlib
import os
import signal
from collections.abc import Sequence
from types import FrameType

_INTERRUPTED = 128 + signal.SIGINT


def _end_interrupted() -> int:
    """Once MPICH's launcher has passed Ctrl-C on, it may report 0 unless it is told this."""
    if "PMI_FD" in os.environ and "MPI_LOCALNRANKS" in os.environ:
        with contextlib.suppress(OSError):
            os.write(int(os.environ["PMI_FD"]), b"cmd=abort exitcode=%d\n" % _INTERRUPTED)
    return _INTERRUPTED


def main(argv: Sequence[str] | None = None) -> int:
    interrupted = False

    def interrupt(_: int, frame: FrameType | None) -> None:
        nonlocal interrupted
        interrupted = True
        # A module that is being imported may swallow the exception, or print one of its own.
        while frame is not None:
            if frame.f_code.co_filename.startswith("<frozen importlib"):
                os._exit(_end_interrupted())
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
            return _end_interrupted()
        raise
    finally:
        signal.signal(signal.SIGINT, previous)
    return _end_interrupted() if interrupted else status
