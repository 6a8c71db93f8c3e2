"""The processes that run a command together: this one alone, or all that `mpirun` started."""

import json
import warnings
from collections.abc import Callable
from typing import TypeVar, cast

from infini._core import ModelRunner

_Value = TypeVar("_Value")


class Job:
    """Only the leading process has the standard input, and only it writes."""

    def __init__(self) -> None:
        self.size = ModelRunner.job_size()
        self.leads = self.size == 1 or ModelRunner.job_rank() == 0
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
