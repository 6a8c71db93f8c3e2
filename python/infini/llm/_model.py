"""A loaded model."""

import itertools
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence, Set, Sized
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import NDArray

from . import _loading
from ._replies.dialect import Dialect
from ._replies.functions import ToolChoice
from ._requests.answer import Answer
from ._requests.answer_maker import AnswerMaker, plain
from ._requests.generation import Generation
from ._requests.loop import Loop
from ._requests.options import OptionArguments, Options

if TYPE_CHECKING:
    from typing_extensions import Unpack

_Objects = Sequence[Mapping[str, Any]]


def _as_batch(prompt: Any) -> tuple[Iterable[Any], bool]:
    """The prompts, and whether they came as a list of them."""
    prompt = plain(prompt)
    if isinstance(prompt, str | bytes | Set | Mapping) or not isinstance(prompt, Iterable):
        return [prompt], False
    rest = iter(prompt)
    first = list(itertools.islice(rest, 1))
    items = itertools.chain(first, rest)
    if first and isinstance(plain(first[0]), Iterable):
        return items, True
    return [prompt if isinstance(prompt, Sized) else items], False


class Model:
    """A language model on one or more devices. `Model.load` makes it; threads may share it."""

    def __init__(self, *_: object, **__: object) -> None:
        raise TypeError("a Model is made by Model.load(id_or_folder), not by Model(...)")

    def _open(self, parts: _loading.Parts, loop: Loop, has_budget: bool) -> None:
        self._stack, self._settings, self._tokenizer, self._runner = parts
        self._loop = loop
        self._dialect = Dialect(self._tokenizer)
        self._answers = AnswerMaker(self._stack, self._settings, self._tokenizer, loop, has_budget)

    @classmethod
    def load(
        cls,
        id_or_folder: str | os.PathLike[str],
        device: str = "cpu",
        tp: int = 1,
        dtype: object = None,
        *,
        pp: int = 1,
        kv_dtype: object = None,
        quantize: str | None = None,
        adapter: str | os.PathLike[str] | None = None,
        context_length: int | None = None,
        cache_tokens: int | None = None,
        speculate: bool | None = None,
        draft: str | os.PathLike[str] | None = None,
    ) -> "Model":
        """Loads a checkpoint from a folder, a GGUF file or the Hugging Face hub.

        `tp` ranks share the model, on consecutive devices from `device` on. `dtype` is that of the
        activations: by default the checkpoint's, but for a 16-bit one on the CPU "mixed", which is
        float32 with products and a cache in bfloat16. `kv_dtype` is that of the KV cache.
        `quantize`, "int8" or "int4", converts the weights as they are loaded. `adapter` is a
        LoRA adapter's id or folder. `context_length`
        replaces the config's. `cache_tokens` is the size of the KV cache. `speculate`, the default
        on the CPU, checks guessed tokens in each step, and changes no answer; the guesses come from
        the text so far, or from the smaller model `draft`.

        `pp` stages of `tp` ranks each share out the layers.
        Under `mpirun -n <tp * pp>` each process holds one rank, and all must make the same calls.
        """
        model = cls.__new__(cls)
        formats, engine = (dtype, kv_dtype, quantize), (cache_tokens, speculate, draft)
        parts, loop = _loading.load(
            id_or_folder, device, tp, pp, *formats, context_length, *engine, adapter
        )
        model._open(parts, loop, has_budget=cache_tokens is not None)
        return model

    @property
    def context_length(self) -> int:
        """The most tokens in a prompt and its answer together."""
        return self._stack.context

    @property
    def vocab_size(self) -> int:
        return self._stack.vocabulary

    @property
    def dtype(self) -> str:
        """The dtype of the activations, or "mixed"."""
        return self._runner.dtype

    def logits(self, token_ids: Iterable[int]) -> NDArray[np.float32]:
        """Row `i` scores each token as the one after `token_ids[: i + 1]`."""
        tokens = self._answers.sequence("token_ids", token_ids)
        if not tokens:
            raise ValueError("at least one token is needed, but there are none")
        size = len(tokens) * self.vocab_size * np.float32().itemsize
        self._runner.require_host_memory(size, "the logits need", "ask for fewer tokens at once")
        logits = np.empty((len(tokens), self.vocab_size), np.float32)
        self._loop.run(self._loop.engine.request(tokens, 0, scored=len(tokens) - 1, logits=logits))
        return logits

    def tokenize(
        self,
        text: str | _Objects,
        *,
        add_special_tokens: bool = True,
        tools: _Objects | None = None,
        tool_choice: ToolChoice = None,
        template_arguments: Mapping[str, Any] | None = None,
    ) -> list[int]:
        """The prompt that `generate(text, raw=True)` would use, or `chat` for a list of messages.

        `add_special_tokens` puts what the tokenizer wants around a text, such as a start token.
        """
        if not isinstance(text, str):
            if not isinstance(text, Sequence) or isinstance(text, bytes):
                raise TypeError(f"text must be a text or a list of messages, but is {text!r:.40}")
            chat = text, tools, tool_choice, True, template_arguments
            return self._dialect.prompt(*chat, fit=False)[0]
        if any(each is not None for each in (tools, tool_choice, template_arguments)):
            raise ValueError(
                "tools, tool_choice and template_arguments need a list of messages, not a text"
            )
        return self._tokenizer.encode("text", text, enclose=add_special_tokens, fit=False)

    def detokenize(self, token_ids: Iterable[int], *, skip_special_tokens: bool = False) -> str:
        """The text of the tokens. Bytes that form no character become U+FFFD."""
        checked = self._answers.checked("token_ids", token_ids)
        return self._tokenizer.decode(checked, skip_special_tokens)

    @overload
    def generate(  # type: ignore[overload-overlap]
        self,
        prompt: str | Iterable[int],
        *,
        system: str | None = ...,
        raw: bool = ...,
        **options: "Unpack[OptionArguments]",
    ) -> Generation: ...

    @overload
    def generate(
        self,
        prompt: Iterable[str | Iterable[int]],
        *,
        system: str | None = ...,
        raw: bool = ...,
        **options: "Unpack[OptionArguments]",
    ) -> list[Generation]: ...

    def generate(
        self,
        prompt: str | Iterable[int] | Iterable[str | Iterable[int]],
        *,
        system: str | None = None,
        raw: bool = False,
        max_new_tokens: int | None = None,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        min_p: float | None = None,
        repetition_penalty: float | None = None,
        presence_penalty: float | None = None,
        frequency_penalty: float | None = None,
        logit_bias: Mapping[int, float] | Mapping[str, float] | None = None,
        seed: int | None = None,
        stop: str | Iterable[str] | None = None,
        stop_token_ids: Iterable[int] | None = None,
        json_schema: Mapping[str, Any] | str | None = None,
        regex: str | None = None,
        grammar: str | None = None,
        logprobs: int | None = None,
        prompt_logprobs: int | None = None,
        cache_salt: str | None = None,
    ) -> Generation | list[Generation]:
        """Starts an answer, which is computed as its text is iterated over.

        Text goes through the chat template unless `raw`; token ids are used as they are. What is
        left as None follows the model's own settings. A temperature of 0 is greedy.

        The text follows `json_schema`, `regex` or the Lark `grammar`, if one is given. `logprobs`
        and `prompt_logprobs` ask for each token's logprob, and for those of that many best tokens.
        Prompts with the same `cache_salt` reuse what the cache has of each other.

        A list of prompts gives a list of answers. All live answers of a model share its steps.
        """
        decoding = self._answers.decoding(Options.among(locals()))
        prompts, several = _as_batch(prompt)
        if system is not None:
            if not isinstance(system, str):
                raise TypeError(f"system must be a text, but is {system!r:.40}")
            if system and not raw:
                self._tokenizer.require_system_prompt()
        answers = []
        for index, each in enumerate(prompts):
            name = f"prompt[{index}]" if several else "prompt"
            tokens, templated = self._encode(name, each, system, raw)
            answers.append(self._answers.make(name, tokens, templated, decoding))
        generations = self._start(answers)
        return generations if several else generations[0]

    def chat(
        self,
        messages: _Objects,
        *,
        tools: _Objects | None = None,
        tool_choice: ToolChoice = None,
        parallel_tool_calls: bool = True,
        template_arguments: Mapping[str, Any] | None = None,
        max_new_tokens: int | None = None,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        min_p: float | None = None,
        repetition_penalty: float | None = None,
        presence_penalty: float | None = None,
        frequency_penalty: float | None = None,
        logit_bias: Mapping[int, float] | Mapping[str, float] | None = None,
        seed: int | None = None,
        stop: str | Iterable[str] | None = None,
        stop_token_ids: Iterable[int] | None = None,
        json_schema: Mapping[str, Any] | str | None = None,
        regex: str | None = None,
        grammar: str | None = None,
        logprobs: int | None = None,
        prompt_logprobs: int | None = None,
        cache_salt: str | None = None,
    ) -> Generation:
        """Starts the next answer of a conversation. The other options are those of `generate`.

        The chat template gets `messages`, the function definitions in `tools`, and the variables
        in `template_arguments`. A special token that any of them spells out stays text.
        `tool_choice` is "auto", "none", "required" or a function, as in OpenAI's interface. The
        result's `message` holds its reasoning, content and calls.
        """
        options = Options.among(locals())
        chat = messages, tools, tool_choice, parallel_tool_calls, template_arguments
        tokens, reply = self._dialect.prompt(*chat)
        decoding = self._answers.decoding(options, reply)
        return self._start([self._answers.make("conversation", tokens, True, decoding)])[0]

    def _start(self, answers: list[Answer]) -> list[Generation]:
        return [Generation(self._loop, answer, answers) for answer in answers]

    def _encode(
        self, name: str, prompt: Any, system: str | None, raw: bool
    ) -> tuple[list[int], bool]:
        """The tokens, and whether they went through the chat template."""
        if system is not None and (raw or not isinstance(prompt, str)):
            raise ValueError(
                f"system needs the chat template, but the {name} is "
                + ("raw" if raw else "token ids")
            )
        if not isinstance(prompt, str):
            return self._answers.sequence(name, prompt), False
        if not prompt:
            return [], False
        if system is not None or (not raw and self._tokenizer.has_template):
            return self._tokenizer.encode_turn(name, prompt, system), True
        tokens = self._tokenizer.encode(name, prompt)
        if not raw:
            message = "the model has no chat template, so it continues the prompt as raw text"
            warnings.warn(message, stacklevel=3)
        return tokens, False
