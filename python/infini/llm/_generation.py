"""An answer that is being written."""

import threading
import time
from collections.abc import Iterator
from typing import Literal

from infini import _core

from ._options import Sampling
from ._tokenizer import TextStream

FinishReason = Literal["stop", "length", "context"]


class Generation(Iterator[str]):
    """Yields pieces of text, and computes each when it is asked for. `Model.generate` makes it.

    Its part of the cache is returned when it ends, is closed or is dropped.
    """

    def __init__(
        self,
        sequence: _core.DecoderSequence,
        prompt_token_ids: list[int],
        sampling: Sampling,
        stop_token_ids: frozenset[int],
        limit: tuple[int, FinishReason],
        stream: TextStream | None,
    ) -> None:
        self._sequence: _core.DecoderSequence | None = sequence
        self._prompt_token_ids = prompt_token_ids
        self._sampling = sampling
        self._stop_token_ids = stop_token_ids
        self._limit = limit
        self._stream = stream
        self._token_ids: list[int] = []
        self._pieces: list[str] = []
        self._seconds: list[float] = []
        self._finish_reason: FinishReason | None = None
        self._stepping = threading.RLock()

    @property
    def prompt_token_ids(self) -> list[int]:
        """The prompt as the model sees it, chat template included."""
        return list(self._prompt_token_ids)

    @property
    def token_ids(self) -> list[int]:
        """The new tokens so far, with the stop token if one came."""
        return list(self._token_ids)

    @property
    def text(self) -> str:
        """The pieces so far, joined."""
        return "".join(self._pieces)

    @property
    def finish_reason(self) -> FinishReason | None:
        """ "stop" for a stop token, "length" for `max_new_tokens`, "context" if that is full."""
        return self._finish_reason

    @property
    def prefill_tokens_per_second(self) -> float:
        """Prompt tokens over the time to the first new token; 0 until then."""
        return len(self._prompt_token_ids) / self._seconds[0] if self._seconds else 0.0

    @property
    def decode_tokens_per_second(self) -> float:
        """Of the tokens after the first, without the caller's time; 0 if there are none."""
        steps = self._seconds[1:]
        return len(steps) / sum(steps) if steps else 0.0

    def finish(self) -> str:
        """Computes the rest, and returns the whole text."""
        for _ in self:
            pass
        return self.text

    def close(self) -> None:
        """Stops early. What has been written stays readable."""
        sequence, self._sequence = self._sequence, None
        # If another thread is in a step, the sequence is cleared when that thread drops it.
        if sequence is not None and self._stepping.acquire(blocking=False):
            try:
                sequence.clear()
            finally:
                self._stepping.release()

    def __enter__(self) -> "Generation":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __next__(self) -> str:
        with self._stepping:
            while (sequence := self._sequence) is not None:
                try:
                    piece = self._step(sequence)
                except BaseException:
                    # The cache may hold part of the step.
                    self.close()
                    raise
                if piece:
                    self._pieces.append(piece)
                    return piece
        raise StopIteration

    def _step(self, sequence: _core.DecoderSequence) -> str:
        start = time.perf_counter()
        token = sequence.sample(self._token_ids[-1:] or self._prompt_token_ids, *self._sampling)
        self._seconds.append(time.perf_counter() - start)
        self._token_ids.append(token)

        stops = token in self._stop_token_ids
        most_tokens, reason = self._limit
        if stops or len(self._token_ids) == most_tokens:
            self._finish_reason = "stop" if stops else reason
            self.close()
        if self._stream is None:
            return ""
        piece = "" if stops else self._stream.push(token)
        return piece + self._stream.held_text() if self._finish_reason else piece
