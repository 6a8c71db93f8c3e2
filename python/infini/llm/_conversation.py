"""A chat whose cache lasts from turn to turn."""

from infini import _core

from ._generation import Batch, Generation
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
        if not model._tokenizer.has_template:
            raise ValueError("the model has no chat template, so it can only continue a text")
        self._model = model
        self._options = options
        self._sequence = _core.DecoderSequence(model._decoder)
        self._messages = [] if system is None else [{"role": "system", "content": system}]
        self._answer: Generation | None = None
        if system:
            # One that is faulty or too long would have every message refused.
            model._request("system prompt", self._opening(system), True, options, frozenset())
            if self._opening("a") == self._opening("b"):
                raise ValueError("the model's chat template leaves out the system prompt")

    def ask(self, text: str) -> Generation:
        """Ends the previous answer where it stands. A refused message is not remembered."""
        model, messages, cached = self._model, list(self._messages), []
        if (previous := self._answer) is not None:
            previous.close()
            messages.append({"role": "assistant", "content": previous.text})
            cached = (previous.prompt_token_ids + previous.token_ids)[: self._sequence.length]
        messages.append({"role": "user", "content": text})
        tokens = self._encode(messages)
        request = model._request("conversation", tokens, True, self._options, model._stops())
        # The last token is computed in any case, for its logits.
        self._sequence.truncate(_common_length(cached, tokens[:-1]))
        self._messages = messages
        self._answer = Generation(Batch(model._decoder), request, self._sequence)
        return self._answer

    def _opening(self, system: str) -> list[int]:
        return self._encode(
            [{"role": "system", "content": system}, {"role": "user", "content": "?"}]
        )

    def _encode(self, messages: list[dict[str, str]]) -> list[int]:
        return self._model._tokenizer.encode_chat(messages, context=self._model.context_length)
