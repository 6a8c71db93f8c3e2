"""The processes that run a command together: this one alone, or all that `mpirun` started."""

import contextlib
import json
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from typing import TypeVar, cast

from infini._core import ModelRunner
from infini.ccl import Communicator

_Value = TypeVar("_Value")
# How long a process that has failed waits for the others to fail too.
_PATIENCE_SECONDS = 2


class Job:
    """Only the leading process has the standard input, and only it writes."""

    def __init__(self) -> None:
        self.size = ModelRunner.job_size()
        self._rank = 0 if self.size == 1 else ModelRunner.job_rank()
        self.leads = self._rank == 0
        if not self.leads:
            warnings.simplefilter("ignore")

    def agree(self, decide: Callable[[], _Value]) -> _Value:
        """Gives every process what the leader decides, which must survive JSON.

        If the leader finds a mistake, it alone says so, and the launcher ends the waiting others.
        """
        if self.size == 1:
            return decide()
        decision = json.dumps(decide() if self.leads else None)
        return cast("_Value", json.loads(ModelRunner.share_with_job(decision)))

    @contextlib.contextmanager
    def reporting_once(self) -> Iterator[None]:
        """All processes enter it. Of those that fail within, one raises and the rest are ended."""
        if self.size == 1:
            yield
            return
        # It is kept, so that none that waits in it sees a rank leave.
        self._failed = Communicator.init_job()
        try:
            yield
        except Exception as error:
            # A collective's error is likely to follow from another process's.
            if not self._speaks(is_echo=type(error) is RuntimeError):
                time.sleep(5 * _PATIENCE_SECONDS)
                raise SystemExit(1) from None
            if self.leads:
                raise
            raise RuntimeError(f"rank {self._rank}: {error}") from error

    def _speaks(self, is_echo: bool) -> bool:
        """The first with a cause if all have failed, or else the first to tire of waiting."""
        import numpy as np

        is_tired = threading.Event()

        def tire() -> None:
            is_tired.set()
            self._failed.abort()

        timer = threading.Timer(_PATIENCE_SECONDS + is_echo + self._rank / self.size, tire)
        timer.start()
        echoes = np.empty(self.size, np.bool_)
        try:
            self._failed.all_gather(np.array([is_echo]), echoes)
        except RuntimeError:
            return is_tired.is_set()
        finally:
            timer.cancel()
        return int(echoes.argmin()) == self._rank

    def ranks(self, tp: int | None, pp: int) -> int:
        """Those of a stage."""
        if pp < 1:
            raise ValueError(f"--pp must be 1 or more, but is {pp}")
        if self.size == 1:
            return 1 if tp is None else tp
        started = "the number of processes that mpirun started"
        if self.size % pp != 0:
            raise ValueError(f"--pp must divide {self.size}, {started}, but is {pp}")
        if tp not in (None, share := self.size // pp):
            meaning = started if pp == 1 else f"{started} over --pp"
            raise ValueError(f"--tp must be left out or be {share}, {meaning}, but is {tp}")
        return share
