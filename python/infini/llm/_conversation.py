"""A chat whose cache lasts from turn to turn."""

from infini import _core

from ._generation import Batch, Generation
from ._messages import Message
from ._model import Model
from ._options import Options


def _common_length(first: list[int], second: list[int]) -> int:
    differing = (index for index, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differing, min(len(first), len(second)))


class Conversation:
    """Computes only what follows the tokens that a turn has in common with the one before.

    That is not always all of them: a template may rewrite history, and an answer's text may be
    split into other tokens than it was written in.
    """

    def __init__(self, model: Model, options: Options, system: str | None = None) -> None:
        model._tokenizer.require_template()
        self._model = model
        self._decoding = model._decoding(options)
        self._sequence = _core.DecoderSequence(model._decoder)
        self._opening = [] if system is None else [{"role": "system", "content": system}]
        # The messages before the latest answer's own.
        self._messages: list[Message] = []
        self._answer: Generation | None = None
        if system:
            # One that is faulty or too long would have every message refused.
            tokens = model._tokenizer.encode_turn("system prompt", "?", system)
            model._request("system prompt", tokens, True, self._decoding)
            model._tokenizer.require_system_prompt()

    def ask(self, text: str) -> Generation:
        """Ends the previous answer where it stands. A refused or failed turn is not remembered."""
        model, messages, cached = self._model, list(self._messages), []
        if (previous := self._answer) is not None:
            previous.close()
            cached = (previous.prompt_token_ids + previous.token_ids)[: self._sequence.length]
            if previous.finish_reason == "error":
                del messages[-1:]
            elif messages:
                messages.append({"role": "assistant", "content": previous.text})
        messages.append({"role": "user", "content": text})
        tokens = model._tokenizer.encode_chat("conversation", self._opening + messages)
        request = model._request("conversation", tokens, True, self._decoding)
        # The last token is computed in any case, for its logits.
        self._sequence.truncate(_common_length(cached, tokens[:-1]))
        self._messages = messages
        self._answer = Generation(Batch(model._decoder), request, self._sequence)
        return self._answer

    def clear(self) -> None:
        """Forgets every turn. The system prompt stays, and so does its part of the cache."""
        self._messages = []
