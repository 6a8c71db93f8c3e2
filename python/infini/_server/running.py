"""The serving process, from its first request to its exit."""

import asyncio
import contextlib
import gc
import logging
import math
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable

import uvicorn

from infini.llm import Model

from .app import make_app
from .connection import Connection
from .errors import ApiError
from .exchange import Service
from .guard import Access
from .request import Conversation, Request
from .stepper import Stepper, Wake

# For clients to be told that their answers have failed.
_FAREWELL_SECONDS = 2
# Longer than clients keep a connection, so that none is closed as a request sets out on it.
_KEEP_ALIVE_SECONDS = 620
_QUIET_SECONDS = 0.2


class Server:
    def __init__(
        self, model: Model, ranks: int, name: str, access: Access, most_answers: int
    ) -> None:
        self._events = asyncio.new_event_loop()
        self._stepper = Stepper(model, ranks, self._hand_over)
        self._service = Service(model, name, self._stepper, most_answers)
        config = uvicorn.Config(
            make_app(self._service, access),
            http=Connection,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        )
        self._http = uvicorn.Server(config)
        self._deadline = math.inf

    def run(self, listener: socket.socket, grace_seconds: float, ready: Callable[[], None]) -> None:
        """Until SIGTERM, Ctrl-C or the loss of the model. The last two raise."""

        def terminate(*_: object) -> None:
            self._http.should_exit = True
            self._deadline = min(self._deadline, time.monotonic() + grace_seconds)

        # It would quote malformed requests, and complain of every client that is dropped.
        logging.getLogger("uvicorn").setLevel(logging.CRITICAL)
        # A step must not wait long for a thread that prepares a prompt.
        sys.setswitchinterval(0.0005)
        gc.freeze()
        gc.set_threshold(10_000)
        serving = self._http.serve([listener])
        thread = threading.Thread(
            target=self._events.run_until_complete, args=[serving], daemon=True
        )
        signal.signal(signal.SIGTERM, terminate)
        thread.start()
        ending = ApiError(503, "the server is shutting down")
        try:
            ready()
            self._step_while(lambda: thread.is_alive() and time.monotonic() < self._deadline)
        except Exception as error:
            ending = ApiError(500, f"the model is lost: {error}")
            raise
        finally:
            self._http.should_exit = True
            last = time.monotonic() + _FAREWELL_SECONDS
            while thread.is_alive() and time.monotonic() < last:
                self._stepper.refuse(ending)
                thread.join(0.02)
            self._service.workers.shutdown(wait=False, cancel_futures=True)
        if self._deadline == math.inf:
            raise RuntimeError("the HTTP server has failed")
        self._stepper.dismiss_followers()

    def _step_while(self, goes_on: Callable[[], bool]) -> None:
        is_warm = False
        while goes_on():
            start = time.monotonic()
            self._stepper.step()
            if not (is_warm or self._service.answers) and time.monotonic() - start > _QUIET_SECONDS:
                is_warm = True
                self._service.workers.submit(_warm_up, self._service.model)

    def _hand_over(self, wakes: set[Wake]) -> None:
        self._events.call_soon_threadsafe(_call_all, wakes)


def _call_all(wakes: set[Wake]) -> None:
    for wake in wakes:
        wake()


def _warm_up(model: Model) -> None:
    """Builds what grammars and quoted special tokens need, which would stall streams later."""
    with contextlib.suppress(ValueError, OSError):
        quoted = "".join(list(model._tokenizer.special_tokens.values())[:1])
        chat = Conversation([{"role": "user", "content": f"{quoted}?"}])
        Request(chat, {"regex": "a"}, streams=False).prepare(model)
