"""A model's chat templates: which one applies, and what it is given."""

import secrets
import warnings
from pathlib import Path
from typing import Any

from .._files.settings import Settings
from .._files.source import Files, read_text
from . import template_process
from .messages import REASONING, Chat, Message, holds_parts

_LONGEST_SOURCE = 1 << 20
_FOLDER = "additional_chat_templates"


def _probe() -> str:
    return str(secrets.randbits(64))


class ChatTemplate:
    def __init__(self, model: str, config: Settings, paths: dict[str, Path] | None = None) -> None:
        self._model, self._config, self._paths = model, config, paths or {}
        self._sources: dict[bool, str] = {}
        # What probes have shown of each source: whether it prints a text, and a list of parts.
        self._shows: dict[tuple[str, bool], bool] = {}
        self.exists = bool(paths) or "chat_template" in config.values
        if self.exists:
            template_process.start()  # It gets ready while the weights load.

    @classmethod
    def of_files(cls, files: Files, config: Settings) -> "ChatTemplate":
        found = {
            "default": files.find(f"{_FOLDER}/default.jinja", likely=False)
            or files.find("chat_template.jinja", likely="chat_template" not in config.values),
            "tool_use": files.find(f"{_FOLDER}/tool_use.jinja", likely=False),
        }
        paths = {name: path for name, path in found.items() if path}
        if not paths and "chat_template" not in config.values:
            # Where the processors of multimodal models used to keep it.
            config = Settings.read(files.find("chat_template.json", likely=False))
        return cls(files.name, config, paths)

    def render(self, chat: Chat, named_tokens: dict[str, str], most_characters: int) -> str:
        source = self.source(chat.tools is not None)
        if chat.tools and "tools" not in source:
            message = f"the chat template of model {self._model} does not show tools to the model"
            warnings.warn(message, stacklevel=2)
        variables = {"documents": None, **named_tokens, **chat.arguments, "tools": chat.tools}
        continues = variables.pop("continue_final_message", False)
        if variables.setdefault("add_generation_prompt", not continues) and continues:
            raise ValueError("continue_final_message and add_generation_prompt exclude each other")

        def run(messages: list[Message]) -> str:
            arguments = variables | {"messages": messages}
            return template_process.render(source, arguments, most_characters)

        def shows(as_parts: bool) -> bool:
            """Whether the last user's words reach the prompt, as they were written."""
            if (source, as_parts) not in self._shows:
                probe, messages = _probe(), chat.joined_messages()
                users = [i for i, message in enumerate(messages) if message["role"] == "user"]
                if not users:
                    return True
                content = [{"type": "text", "text": probe}] if as_parts else probe
                messages[users[-1]] = messages[users[-1]] | {"content": content}
                try:
                    text = run(messages)
                except template_process.TemplateError:
                    if not as_parts:
                        raise
                    run(chat.joined_messages())  # Raises if the parts are not the cause.
                    text = ""
                self._shows[source, as_parts] = probe in text and f"'{probe}'" not in (
                    text if as_parts else ""
                )
            return self._shows[source, as_parts]

        keeps_parts = chat.has_parts and shows(as_parts=True)
        if not keeps_parts and not shows(as_parts=False):
            del self._shows[source, False]  # It may show that of another conversation.
            raise ValueError(
                f"the chat template of model {self._model} leaves out the user's message; "
                "use raw mode to do without it"
            )
        messages = list(chat.messages) if keeps_parts else chat.joined_messages()
        if not continues:
            return run(messages)
        end, field = f"{_probe()} ", continues if isinstance(continues, str) else "content"
        text = run([*messages[:-1], _extended(messages[-1], field, end)])
        if end.strip() not in text:
            raise ValueError("continue_final_message: the chat template leaves that message out")
        before, _, after = text.rpartition(end.strip())
        # A template that trims the message would also have trimmed it without the mark.
        return before if after.startswith(" ") else before.rstrip()

    def source(self, has_tools: bool) -> str:
        if has_tools not in self._sources:
            sources = self._read()
            name = "tool_use" if has_tools and "tool_use" in sources else "default"
            if name not in sources:
                raise ValueError(f"model {self._model} has no default chat template")
            if len(source := str(sources[name])) > _LONGEST_SOURCE:
                raise ValueError(
                    f"the chat template of model {self._model} must have at most "
                    f"{_LONGEST_SOURCE} characters, but has more"
                )
            self._sources[has_tools] = source
        return self._sources[has_tools]

    def _read(self) -> dict[str, Any]:
        """By name. Files replace all that the config holds."""
        if self._paths:
            paths = self._paths.items()
            return {name: read_text(path, _LONGEST_SOURCE + 1) for name, path in paths}
        stated = self._config.get("chat_template")
        if isinstance(stated, list):
            entries = [Settings(f"{self._config.origin}: chat_template", each) for each in stated]
            return {str(entry.get("name")): entry.get("template", "") for entry in entries}
        return stated if isinstance(stated, dict) else {"default": stated}


def _extended(message: Message, field: str, text: str) -> Message:
    value = message.get(field)
    if isinstance(value, str):
        # Reasoning stands under several names.
        names = [name for name in REASONING if name in message] if field in REASONING else [field]
        return message | dict.fromkeys(names, value + text)
    if field != "content" or not value or not holds_parts(message):
        raise ValueError(f"continue_final_message: the last message has no {field:.40} to continue")
    return message | {field: [*value[:-1], value[-1] | {"text": value[-1]["text"] + text}]}
