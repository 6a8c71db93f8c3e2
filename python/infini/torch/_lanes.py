"""Calls that run in order, beside the caller."""

import queue
import threading
from collections import deque
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from ._agreement import reworded

Job = Callable[[], None]


class Work(dist.Work):
    """A call's progress. It starts as pending, and ends once."""

    __slots__ = ("_ended", "_error", "_listeners", "_on_interrupt", "outputs")

    def __init__(self, outputs: list[torch.Tensor], on_interrupt: Job) -> None:
        super().__init__()
        self._on_interrupt = on_interrupt
        self.outputs = outputs
        self._error: Exception | None = None
        self._ended = False
        self._listeners: deque[Job] = deque()

    def end(self, error: Exception | None = None) -> None:
        self._error = error
        self._ended = True

    def listen(self, listener: Job) -> None:
        self._listeners.append(listener)
        if self._ended:
            self.tell_listeners()

    def tell_listeners(self) -> None:
        """Two threads may race here; each listener goes to one of them."""
        while self._listeners:
            try:
                listener = self._listeners.popleft()
            except IndexError:
                return
            listener()

    def wait(self, timeout: timedelta | None = None) -> bool:
        if not self._ended:
            # To PyTorch, a timeout of zero means none.
            seconds = timeout.total_seconds() if timeout and timeout > timedelta(0) else -1
            gate = threading.Lock()
            gate.acquire()
            # Ahead of the futures, whose callbacks may take long.
            self._listeners.appendleft(gate.release)
            try:
                ended = self._ended or gate.acquire(timeout=seconds)
            except BaseException:
                # From a signal's handler. Left running, the call would take what a retry awaits.
                self._on_interrupt()
                raise
            if not ended:
                raise RuntimeError(f"the call is still running after a wait of {seconds} s")
        if self._error is not None:
            raise self._error
        return True

    def result(self) -> list[torch.Tensor]:
        self.wait()
        return self.outputs

    def get_future(self) -> torch.futures.Future[list[torch.Tensor]]:
        # C++ callers would take `set_exception` for a result, but not a callback that raises.
        ended: torch.futures.Future[None] = torch.futures.Future()
        future = ended.then(lambda _: self.result())
        self.listen(lambda: ended.set_result(None))
        return future

    def is_completed(self) -> bool:
        return self._ended

    def is_success(self) -> bool:
        return self._error is None

    def exception(self) -> Any:
        return self._error


class Lane:
    """Runs jobs one at a time, in the order given, on a thread that starts when first needed."""

    def __init__(self, on_interrupt: Job) -> None:
        self._on_interrupt = on_interrupt
        self._pending: deque[tuple[Job, Work]] = deque()
        self._turn = threading.Lock()
        self._running = False
        self._doorbell: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self._starting = threading.Lock()
        self._worker: threading.Thread | None = None

    def is_busy(self) -> bool:
        return bool(self._pending) or self._running

    def run(self, job: Job, outputs: list[torch.Tensor]) -> Work:
        """For a caller that will wait anyway: on its own thread, unless jobs are ahead of it."""
        if self._pending:
            return self.start(job, outputs)
        with self._turn:
            self._running = True
            try:
                job()
            except (RuntimeError, ValueError) as error:
                raise reworded(error) from None
            finally:
                self._running = False
        work = Work(outputs, self._on_interrupt)
        work.end()
        return work

    def start(self, job: Job, outputs: list[torch.Tensor]) -> Work:
        work = Work(outputs, self._on_interrupt)
        self._pending.append((job, work))
        if threading.current_thread() is self._worker:
            # From a future's callback, which may go on to wait for this job.
            self._drain()
            return work
        with self._starting:
            if self._worker is None:
                self._worker = threading.Thread(target=self._serve, name="infini-ccl", daemon=True)
                self._worker.start()
            self._doorbell.put(True)
        return work

    def finish(self) -> None:
        """Waits for the jobs, and for the thread to end."""
        with self._starting:
            worker = self._worker
        if worker is None or worker is threading.current_thread():
            return
        self._doorbell.put(False)
        worker.join()
        self._worker = None

    def _serve(self) -> None:
        while self._doorbell.get():
            self._drain()

    def _drain(self) -> None:
        while self._pending:
            error = None
            with self._turn:
                self._running = True
                job, work = self._pending.popleft()
                try:
                    job()
                except Exception as failure:
                    error = reworded(failure)
                self._running = False
                work.end(error)
            work.tell_listeners()
