"""How an answer's tokens are chosen: the caller's options, over the checkpoint's settings."""

import secrets
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from .. import _numbers
from .._files.settings import Settings
from .._replies.reply import Reply
from .options import CHECKS, Options
from .token_rules import TokenRules

if TYPE_CHECKING:
    from .._text.grammar import Grammar

_NEW_TOKENS = 512
_TOP_K = 50
# Passing any of these chooses the strategy: greedy or plain sampling.
_STRATEGY = ("temperature", "top_k", "top_p", "min_p")
# Transformers' other strategies, with the values at which each is off.
_OTHER_STRATEGIES = {
    "num_beams": (1,),
    "constraints": ([],),
    "force_words_ids": ([],),
    "dola_layers": (),
    "guidance_scale": (1,),
    "watermarking_config": (),
    "token_healing": (False,),
    "encoder_repetition_penalty": (1,),
    "exponential_decay_length_penalty": (),
}
_OTHER_GREEDY_STRATEGIES = {"penalty_alpha": (0,)}
_OTHER_FILTERS = {"typical_p": (1,), "epsilon_cutoff": (0,), "eta_cutoff": (0,), "top_h": ()}


class Sampling(NamedTuple):
    """As the engine takes it."""

    temperature: float
    top_k: int
    top_p: float
    min_p: float
    repetition_penalty: float
    presence_penalty: float
    frequency_penalty: float
    seed: int = 0


GREEDY = Sampling(0.0, 0, 1.0, 0.0, 1.0, 0.0, 0.0)


class GenerationSettings:
    """Each is checked when it is needed, so that an argument can replace a faulty one."""

    def __init__(self, config: Settings, path: Path | None = None) -> None:
        """`path` is that of `generation_config.json`."""
        self._config = config
        # As in Transformers, the newer file replaces the settings in the older one as a whole.
        self.chosen = config if path is None else Settings.read(path)

    def end_token_ids(self) -> frozenset[int]:
        files = (self.chosen, self._config)
        stated = [token for each in files for token in each.integers("eos_token_id")]
        return frozenset([*stated, *self._config.integers("text_eos_token_id")])


class Decoding:
    """What the answers of one call have in common."""

    def __init__(
        self,
        settings: Settings,
        options: Options,
        stop_token_ids: frozenset[int],
        vocabulary: int,
        grammar: "Grammar | None",
        reply: Reply,
    ) -> None:
        self._settings, self._options = settings, options
        self.stop_token_ids, self.grammar, self.reply = stop_token_ids, grammar, reply
        self.cache_salt = options.cache_salt or ""
        # If so, an answer for which the cache is too small is refused, and not cut short.
        self.promises_length = options.max_new_tokens is not None
        self.logprobs, self.prompt_logprobs = (
            count and min(count, vocabulary)
            for count in (options.logprobs, options.prompt_logprobs)
        )
        self.stop_strings: tuple[str, ...] = self._value("stop", (), key="stop_strings")
        self._sampling = self._filters()._replace(
            repetition_penalty=self._value("repetition_penalty", 1.0),
            presence_penalty=self._value("presence_penalty", 0.0),
            frequency_penalty=self._value("frequency_penalty", 0.0),
        )
        self.rules = TokenRules(settings, options.logit_bias, stop_token_ids, vocabulary)
        if options.max_new_tokens is None:
            self._refuse({"max_time": ()}, "max_new_tokens")

    def sampling(self, variant: int) -> Sampling:
        """Without a seed from the caller, each answer gets its own. With one, each variant."""
        seed = self._options.seed
        seed = secrets.randbits(63) if seed is None else (seed + variant) % 2**63
        return self._sampling._replace(seed=seed)

    def most_new_tokens(self, name: str, prompt_length: int) -> int:
        settings = self._settings
        if (stated := self._value("max_new_tokens", None)) is not None:
            return int(stated)
        if "max_length" not in settings.values:
            return _NEW_TOKENS
        total = int(settings.checked("max_length", CHECKS["max_new_tokens"]))
        if total <= prompt_length:
            raise ValueError(
                f"the {name} has {prompt_length} tokens, but {settings.origin}: max_length allows "
                f"{total} with the answer; pass max_new_tokens to override it"
            )
        return total - prompt_length

    def _filters(self) -> Sampling:
        options, settings = self._options, self._settings
        if all(getattr(options, name) is None for name in _STRATEGY):
            samples = settings.choice("do_sample", False, True)
            others = _OTHER_FILTERS if samples else _OTHER_GREEDY_STRATEGIES
            self._refuse(_OTHER_STRATEGIES | others, "temperature (0 is greedy)")
            temperature = self._value("temperature", 1.0) if samples else 0
        elif options.temperature is None:  # A filter asks for sampling.
            temperature = self._value("temperature", 1.0) or 1.0
        else:
            temperature = options.temperature
        if temperature == 0:
            return GREEDY
        # Transformers takes any top_p above 1 for no filter.
        top_p = options.top_p if options.top_p is not None else min(settings.real("top_p", 1), 1)
        return GREEDY._replace(
            temperature=temperature,
            top_k=min(max(self._value("top_k", _TOP_K), 0), _numbers.LARGEST_COUNT),
            top_p=float(top_p),
            min_p=self._value("min_p", 0.0),
        )

    def _value(self, name: str, default: Any, key: str | None = None) -> Any:
        if (given := getattr(self._options, name)) is not None:
            return given
        key = key or name
        return (
            self._settings.checked(key, CHECKS[name]) if key in self._settings.values else default
        )

    def _refuse(self, strategies: dict[str, Any], instead: str) -> None:
        for key, off in strategies.items():
            if (value := self._settings.get(key)) is not None and value not in off:
                raise NotImplementedError(
                    f"{self._settings.origin}: {key} {value!r:.40} asks for a way of decoding that "
                    f"is not supported; pass {instead} to do without it"
                )
