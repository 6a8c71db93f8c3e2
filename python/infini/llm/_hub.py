"""Models on the Hugging Face hub. What is in the cache is used without asking the network."""

import sys
from contextlib import suppress
from functools import cached_property
from http import HTTPStatus
from pathlib import Path
from typing import Any

from huggingface_hub import (
    errors,
    get_hf_file_metadata,
    hf_hub_download,
    hf_hub_url,
    try_to_load_from_cache,
)
from huggingface_hub.utils.tqdm import tqdm

from ._files import CONFIG, Files


class _Progress(tqdm):
    """The hub's own bar shows only on a terminal. A log gets this one too, less often."""

    def __init__(self, **options: Any) -> None:
        interval = 0.1 if sys.stderr.isatty() else 5
        super().__init__(**options | {"disable": False, "mininterval": interval})  # type: ignore[no-untyped-call]


class HubFiles(Files):
    """Fetches each file when it is first asked for, all from one commit."""

    are_remote = True

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._commit: str | None = None
        self._offline = False
        self._obstacle = "Hugging Face cannot be reached"
        absent = f"model {name} is not a folder"
        try:
            config = self.find(CONFIG)
        except errors.HFValidationError as error:
            raise FileNotFoundError(f"{absent}, and not a Hugging Face id") from error
        except errors.GatedRepoError as error:
            raise PermissionError(
                f"model {name} is gated: accept its terms on Hugging Face, then run `hf auth login`"
            ) from error
        except errors.RepositoryNotFoundError as error:
            raise FileNotFoundError(
                f"{absent}, and was not found on Hugging Face (a private one needs `hf auth login`)"
            ) from error
        if config is None:
            cause = f"is not cached, and {self._obstacle}"
            raise FileNotFoundError(
                f"{absent}, {cause if self._offline else f'and has no {CONFIG} on Hugging Face'}"
            )
        self._commit = config.parent.name
        self._absences = config.parents[2] / ".no_exist" / self._commit

    def missing(self, what: str) -> FileNotFoundError:
        cause = f" in the cache, and {self._obstacle}" if self._offline else ""
        return super().missing(what + cause)

    def find(self, filename: str) -> Path | None:
        cached = try_to_load_from_cache(self.name, filename, revision=self._commit)
        if isinstance(cached, str):
            return Path(cached)
        known_absent = cached is not None
        if known_absent or self._offline:
            return None
        if not self._hub_answers:
            self._offline = True
            return None
        try:
            return Path(
                hf_hub_download(self.name, filename, revision=self._commit, tqdm_class=_Progress)
            )
        except errors.LocalEntryNotFoundError as error:
            cause = error.__cause__
            status = cause.response.status_code if isinstance(cause, errors.HfHubHTTPError) else 0
            if status == HTTPStatus.NOT_FOUND and self._commit is not None:
                self._remember_absence(filename)
                return None
            self._offline = True
            if status:
                self._obstacle = f"Hugging Face answered with HTTP status {status}"
        except errors.EntryNotFoundError:
            pass
        except (OSError, ValueError):
            raise
        except Exception as error:
            # The hub's HTTP client has exceptions of its own, which differ between its versions.
            raise ConnectionError(f"cannot download {filename} of {self.name}: {error}") from error
        return None

    def _remember_absence(self, filename: str) -> None:
        """A mirror's plain 404 is not noted in the cache by the hub's client, as the hub's is."""
        with suppress(OSError):  # The cache may be read-only.
            self._absences.mkdir(parents=True, exist_ok=True)
            (self._absences / filename).touch()

    @cached_property
    def _hub_answers(self) -> bool:
        """Asks once, where a download would go on retrying for half a minute."""
        try:
            get_hf_file_metadata(hf_hub_url(self.name, CONFIG))
        except Exception as error:
            return isinstance(error, errors.HfHubHTTPError)
        return True
