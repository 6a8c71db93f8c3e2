"""Answers that are being written, alone or in a batch."""

import math
import threading
import time
import weakref
from array import array
from collections import deque
from collections.abc import Iterator
from typing import Literal, NamedTuple

from infini import _core

from ._decoding import Decoding, Sampling
from ._text_stream import StopStrings, TextStream

FinishReason = Literal["stop", "length", "context", "error"]


class Request(NamedTuple):
    """What one answer is to be."""

    prompt_token_ids: list[int]
    decoding: Decoding
    limit: tuple[int, FinishReason]
    stream: TextStream | None
    stop_strings: StopStrings | None


class Batch:
    """Generations that take their steps together. One that is dropped leaves it."""

    def __init__(self, decoder: _core.Decoder) -> None:
        self.stepping = threading.RLock()
        self.decoder = decoder
        self._members: list[weakref.ref[Generation]] = []

    def join(self, generation: "Generation") -> None:
        self._members.append(weakref.ref(generation))

    def step(self) -> None:
        """Gives each unfinished member one more token. Needs `stepping`."""
        live = [
            (member, sequence)
            for reference in self._members
            if (member := reference()) is not None and (sequence := member._sequence) is not None
        ]
        self._members = [weakref.ref(member) for member, _ in live]
        try:
            start = time.perf_counter()
            tokens = self.decoder.batch_sample(
                [(sequence, member._next_input()) for member, sequence in live],
                [member._next_sampling() for member, _ in live],
            )
            seconds = time.perf_counter() - start
            for (member, _), token in zip(live, tokens, strict=True):
                member._accept(token, seconds)
        except BaseException:
            # The cache may hold part of the step.
            for member, _ in live:
                member.close()
            raise


class Generation(Iterator[str]):
    """Yields pieces of text, and computes each when it is asked for. `Model.generate` makes it.

    In a batch, each step also advances the others, which keep their pieces until they are read.
    Its part of the cache is returned when it ends, is closed or is dropped.
    """

    def __init__(
        self, batch: Batch, request: Request, kept: _core.DecoderSequence | None = None
    ) -> None:
        """`kept` holds the start of the prompt already, and is left uncleared for its owner."""
        self._batch = batch
        self._request = request
        self._owns_sequence = kept is None
        self._sequence: _core.DecoderSequence | None = kept or _core.DecoderSequence(batch.decoder)
        self._new_prompt = request.prompt_token_ids[0 if kept is None else kept.length :]
        # The prompt, then the answer.
        self._all_tokens = array("i", request.prompt_token_ids)
        self._sampling = request.decoding.sampling(len(self._all_tokens))
        self._pieces: list[str] = []
        self._unread: deque[str] = deque()
        self._seconds: list[float] = []
        self._finish_reason: FinishReason | None = None
        self._failure = ""
        batch.join(self)

    @property
    def prompt_token_ids(self) -> list[int]:
        """The prompt as the model sees it, chat template included."""
        return list(self._request.prompt_token_ids)

    @property
    def token_ids(self) -> list[int]:
        """The new tokens so far, with the stop token if one came."""
        return self._all_tokens[self._sampling.prompt_length :].tolist()

    @property
    def text(self) -> str:
        """The pieces so far, joined."""
        return "".join(self._pieces)

    @property
    def finish_reason(self) -> FinishReason | None:
        """ "stop" (token or string), "length" (`max_new_tokens`), "context" (full) or "error"."""
        return self._finish_reason

    @property
    def prefill_tokens_per_second(self) -> float:
        """Prompt tokens over the time to the first new token; 0 until then."""
        return len(self._new_prompt) / self._seconds[0] if self._seconds else 0.0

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
        stepping = self._batch.stepping
        if sequence is not None and self._owns_sequence and stepping.acquire(blocking=False):
            try:
                sequence.clear()
            finally:
                stepping.release()

    def __enter__(self) -> "Generation":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __next__(self) -> str:
        with self._batch.stepping:
            while not self._unread and self._sequence is not None:
                self._batch.step()
            if self._unread:
                return self._unread.popleft()
        if self._finish_reason == "error":
            raise RuntimeError(self._failure)
        raise StopIteration

    @property
    def _written(self) -> int:
        return len(self._all_tokens) - self._sampling.prompt_length

    def _next_input(self) -> list[int]:
        return [self._all_tokens[-1]] if self._written else self._new_prompt

    def _next_sampling(self) -> Sampling:
        bias = self._request.decoding.rules.bias(self._all_tokens, self._sampling.prompt_length)
        return self._sampling._replace(bias=bias) if bias else self._sampling

    def _accept(self, token: int, seconds: float) -> None:
        if token < 0:
            self._finish_reason, self._failure = "error", self._likely_cause()
            self.close()
            return
        decoding, (most_tokens, reason) = self._request.decoding, self._request.limit
        is_last = self._written + 1 == most_tokens
        forced = decoding.rules.forced(len(self._all_tokens), is_last and reason == "length")
        token = token if forced is None else forced
        self._seconds.append(seconds)
        self._all_tokens.append(token)

        stops, piece = token in decoding.stop_token_ids, ""
        if (stream := self._request.stream) is not None:
            piece = "" if stops else stream.push(token)
            piece += stream.flush() if stops or is_last else ""
        if (stop_strings := self._request.stop_strings) is not None:
            piece = stop_strings.push(token, piece, final=stops or is_last)
            stops = stops or stop_strings.matched
        if piece:
            self._pieces.append(piece)
            self._unread.append(piece)
        if stops or is_last:
            self._finish_reason = "stop" if stops else reason
            self.close()

    def _likely_cause(self) -> str:
        decoder = self._batch.decoder
        causes = ["a weight in the checkpoint is NaN or infinite"]
        if "float16" in (decoder.dtype, decoder.kv_dtype):
            option = "dtype" if decoder.dtype == "float16" else "kv_dtype"
            causes.insert(0, f"float16 overflowed (use another {option}: bfloat16 or float32)")
        bans = sum(value == -math.inf for _, value in self._next_sampling().bias)
        if bans == self._request.decoding.rules.vocabulary:
            return "no token can be chosen: logit_bias and the model's settings ban them all"
        return (
            f"the logits for token {self._written + 1} of the answer are NaN or infinite; "
            f"most likely {', or '.join(causes)}"
        )
