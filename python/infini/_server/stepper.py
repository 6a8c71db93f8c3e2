"""Takes the engine's steps for all clients, and waits for none of them."""

import itertools
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent import futures

from infini.llm import Model
from infini.llm._requests.answer import Answer
from infini.llm._requests.loop import Event, Steering

from .errors import as_fault
from .metrics import Metrics
from .mirror import LeadingEngine
from .ticket import Progress, Ticket

# Writing takes a core from a step, so quick tokens are handed over several at a time.
_HANDOVER_SECONDS = 0.02
# An answer that is not streamed is handed over at half of this. At all of it, any is paused.
_MOST_UNREAD = 256
# A grammar that takes longer misses the step.
_MASK_SECONDS = 0.002
_IDLE_SECONDS = 0.25
_PAUSED_SECONDS = 0.01

Wake = Callable[[], None]
_Work = futures.Future[Steering | None]


class Stepper:
    """Any thread may call `submit` and `abandon`. One calls the rest."""

    def __init__(self, model: Model, ranks: int, hand_over: Callable[[set[Wake]], object]) -> None:
        self._counts_of = model._loop.engine.counts
        self._engine = LeadingEngine(model._runner, model._loop.engine)
        self._has_one_rank, self._hand_over = ranks == 1, hand_over
        self.metrics = Metrics(model._loop.engine)
        self._ids = itertools.count()
        self._arrivals: deque[Ticket] = deque()
        self._departures: deque[Ticket] = deque()
        self._alarm = threading.Event()
        self._tickets: dict[int, Ticket] = {}
        # With the grammar's work that each waits for, if any.
        self._paused: dict[Ticket, _Work | None] = {}
        self._maskers = futures.ThreadPoolExecutor(32, "infini-mask", _start_masker)
        self._to_wake: set[Wake] = set()
        self._next_handover = 0.0
        self._refusal: Exception | None = None

    def submit(self, tickets: Iterable[Ticket]) -> None:
        self._arrivals.extend(tickets)
        self._alarm.set()

    def abandon(self, tickets: Iterable[Ticket]) -> None:
        for ticket in tickets:
            if not ticket.progress.ended:
                ticket.is_abandoned = True
                self._departures.append(ticket)
                self._alarm.set()

    def step(self) -> None:
        """With nothing to do, it waits a little. It raises if the model is lost."""
        if len(self._tickets) == len(self._paused) and not self._arrivals:
            self._alarm.wait(_PAUSED_SECONDS if self._paused else _IDLE_SECONDS)
            self._alarm.clear()
        while self._departures:
            self._drop(self._departures.popleft())
        while self._arrivals:
            self._admit(self._arrivals.popleft())
        if self._paused:
            self._resume_ready()
        self.metrics.counts = self._counts_of()
        events = self._engine.advance()
        now = time.monotonic()
        self._record(events, now)
        self.metrics.counts = self._counts_of()
        if self._to_wake and (now >= self._next_handover or self._paused):
            self._next_handover = now + _HANDOVER_SECONDS
            self._flush()

    def refuse(self, refusal: Exception) -> None:
        """Ends every answer with it, and those that come later. It touches no engine."""
        self._refusal = refusal
        tickets, self._tickets, self._paused = self._tickets, {}, {}
        self._arrivals.extend(tickets.values())
        while self._arrivals:
            self._admit(self._arrivals.popleft())
        self._flush()

    def dismiss_followers(self) -> None:
        self._engine.dismiss()

    def _admit(self, ticket: Ticket) -> None:
        if ticket.is_abandoned:
            return
        if self._refusal is not None:
            ticket.answer.fail(self._refusal)
            self._publish(ticket, time.monotonic())
            return
        ticket.answer.id = next(self._ids)
        self._tickets[ticket.answer.id] = ticket
        self._engine.add(ticket.answer)

    def _drop(self, ticket: Ticket) -> None:
        if self._tickets.pop(ticket.answer.id, None) is not None:
            self._paused.pop(ticket, None)
            self._engine.call("cancel", ticket.answer.id)
            self.metrics.count_end(ticket, time.monotonic())

    def _record(self, events: list[Event], now: float) -> None:
        aside = {}
        for event in events:
            answer = (ticket := self._tickets[event.id]).answer
            if event.ending == "lost" and event.failure is not None:
                if not self._has_one_rank or not isinstance(event.failure, MemoryError):
                    raise event.failure
                answer.fail(event.failure)
            if answer.decoding.grammar is None or not event.tokens or len(self._tickets) == 1:
                self._settle(ticket, _take(answer, event), now)
            else:
                aside[ticket] = self._maskers.submit(_take, answer, event)
        if aside:
            futures.wait(aside.values(), _MASK_SECONDS)
        for ticket, work in aside.items():
            if work.done():
                self._settle(ticket, work.result(), now)
            else:
                self._pause(ticket, work)
                work.add_done_callback(lambda _: self._alarm.set())

    def _settle(self, ticket: Ticket, steering: Steering | None, now: float) -> None:
        self._publish(ticket, now)
        if ticket.progress.ended:
            return
        if steering is not None:
            self._engine.call("steer", ticket.answer.id, steering)
        if ticket.unread >= _MOST_UNREAD:
            self._pause(ticket, None)

    def _publish(self, ticket: Ticket, now: float) -> None:
        answer = ticket.answer
        is_first = answer.written > 0 and ticket.progress.tokens == 0
        if is_first:
            ticket.first_token_time = now
            self.metrics.count_start(ticket)
            self._arrivals += ticket.siblings
            ticket.siblings = []
        if answer.ended:
            self._drop(ticket)
        ticket.progress = Progress(answer.written, len(answer.pieces), answer.ended)
        if answer.ended or (is_first and ticket.streams):
            self._next_handover = 0
        if answer.ended or ticket.unread >= (1 if ticket.streams else _MOST_UNREAD // 2):
            self._to_wake.add(ticket.wake)

    def _pause(self, ticket: Ticket, work: _Work | None) -> None:
        self._paused[ticket] = work
        self._engine.call("pause", ticket.answer.id)

    def _resume_ready(self) -> None:
        for ticket, work in list(self._paused.items()):
            if ticket.unread < _MOST_UNREAD and (work is None or work.done()):
                del self._paused[ticket]
                self._engine.call("resume", ticket.answer.id)
                if work is not None:
                    self._settle(ticket, work.result(), time.monotonic())

    def _flush(self) -> None:
        wakes, self._to_wake = self._to_wake, set()
        if wakes:
            self._hand_over(wakes)


def _take(answer: Answer, event: Event) -> Steering | None:
    try:
        return None if answer.ended else answer.take(event)
    except Exception as error:  # A fault in one answer's text is no other's.
        answer.fail(as_fault(error))
        return None


def _start_masker() -> None:
    from infini.llm._text.grammar import release_gil_on_this_thread

    release_gil_on_this_thread()
