"""Models on the Hugging Face hub. Only its own client writes into its cache."""

import sys
import warnings
from contextlib import suppress
from functools import cached_property
from http import HTTPStatus
from pathlib import Path
from typing import Any

from huggingface_hub import (
    constants,
    errors,
    get_cached_repo_tree,
    get_hf_file_metadata,
    get_session,
    hf_hub_download,
    hf_hub_url,
    hf_raise_for_status,
    list_repo_files,
    snapshot_download,
    try_to_load_from_cache,
)
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]
from huggingface_hub.utils.tqdm import tqdm

from .source import CONFIG, GGUF_SUFFIX, Files

_UNREACHABLE = "Hugging Face cannot be reached"


class _Progress(tqdm):
    """The hub's own bar shows only on a terminal. A log gets this one too, less often."""

    def __init__(self, **options: Any) -> None:
        interval = 0.1 if sys.stderr.isatty() else 5
        super().__init__(**options | {"disable": False, "mininterval": interval})  # type: ignore[no-untyped-call]


class _NoProgress(tqdm):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options | {"disable": True})  # type: ignore[no-untyped-call]


class _UnreachableError(Exception):
    """The network is down or turned off, so no file can be asked for."""


class HubFiles(Files):
    """Fetches each file when it is first asked for, all from one commit.

    A cached file is used without asking the network. That a file does not exist is known from the
    commit's listing, or from the client's note of the hub's answer. A mirror may offer neither.
    """

    are_remote = True

    def __init__(self, name: str, wanted_gguf: str | None = None) -> None:
        super().__init__(name, wanted_gguf)
        self._snapshot: Path | None = None
        self._reachable = True
        self._found: dict[str, Path | None] = {}
        # Why the hub could not be asked for a file, and those files that may matter.
        self._unanswered: dict[str, str] = {}
        self._doubts: list[str] = []
        absent = f"model {name} is not a folder"
        try:
            self._found[CONFIG] = self._open()
        except errors.HFValidationError as error:
            raise FileNotFoundError(f"{absent}, and not a Hugging Face id") from error
        except errors.RepositoryNotFoundError as error:
            raise FileNotFoundError(
                f"{absent}, and was not found on Hugging Face (a private one needs `hf auth login`)"
            ) from error
        except _UnreachableError:
            raise FileNotFoundError(f"{absent}, is not cached, and {_UNREACHABLE}") from None

    def _open(self) -> Path | None:
        """Settles the commit, if a file is cached or there is a config. Returns the config."""
        if self.wanted_gguf is None and (config := self._cached(CONFIG)):
            self._snapshot = config.parent
            return config
        with suppress(errors.LocalEntryNotFoundError):
            cached = snapshot_download(self.name, local_files_only=True, allow_patterns=[])
            self._snapshot = Path(cached) if any(Path(cached).rglob(f"*{GGUF_SUFFIX}")) else None
        if self._snapshot is None:
            exists = self._ask(CONFIG) is not None  # That also tells if the repository does.
            return self._download(CONFIG) if exists and self.counts(CONFIG) else None
        return self.find(CONFIG, likely=False)

    @property
    def _commit(self) -> str | None:
        return None if self._snapshot is None else self._snapshot.name

    def find(self, filename: str, likely: bool = True) -> Path | None:
        if filename not in self._found:
            exists = self.size(filename) is not None
            self._found[filename] = self.require(filename) if exists else None
            if likely and filename in self._unanswered:
                self._doubts.append(filename)
        return self._found[filename]

    def size(self, filename: str, insist: bool = False) -> int | None:
        if not self.counts(filename):
            return None
        if cached := self._cached(filename):
            return cached.stat().st_size
        noted_absent = try_to_load_from_cache(self.name, filename, revision=self._commit)
        if noted_absent is not None and not insist:
            return None
        if filename in self._listing or (self._listing and not insist):
            return self._listing.get(filename)
        try:
            return self._ask(filename, note_absence=not insist)
        except _UnreachableError:
            self._unanswered[filename] = _UNREACHABLE
        except OSError as error:
            # A cached model keeps working while the hub fails or refuses.
            if insist or not self._has_weights():
                raise
            self._unanswered[filename] = str(error)
        return None

    def names(self) -> list[str]:
        if self._listing:
            return list(self._listing)
        with suppress(Exception):  # A mirror without that API may answer with anything.
            self._ask(CONFIG)  # Unlike the next call, it gives up on a silent network.
            return list_repo_files(self.name, revision=self._commit)
        return self.held_names()

    def held_names(self) -> list[str]:
        if (snapshot := self._snapshot) is None:
            return []
        return [str(path.relative_to(snapshot)) for path in snapshot.rglob("*") if path.is_file()]

    def holds(self, filename: str) -> bool:
        return self._cached(filename) is not None

    def read(self, filename: str, offset: int, count: int) -> bytes:
        if self.holds(filename):
            return super().read(filename, offset, count)
        wanted = {"Range": f"bytes={offset}-{offset + count - 1}", "Accept-Encoding": "identity"}
        url, data = hf_hub_url(self.name, filename, revision=self._commit), bytearray()
        try:
            with get_session().stream(
                "GET",
                url,
                headers=build_hf_headers(headers=wanted),
                timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT,
            ) as response:
                hf_raise_for_status(response)
                # A mirror may send the whole file.
                skipped = 0 if response.status_code == HTTPStatus.PARTIAL_CONTENT else offset
                for chunk in response.iter_bytes():
                    data += chunk[skipped:]
                    skipped = max(skipped - len(chunk), 0)
                    if len(data) >= count:
                        return bytes(data[:count])
        except Exception as error:
            raise self._unavailable(filename, str(error)) from error
        raise self._unavailable(filename, f"{count} bytes were asked for, but {len(data)} came")

    def require(self, filename: str) -> Path:
        return self._cached(filename) or self._download(filename)

    def missing(self, what: str) -> FileNotFoundError:
        if self._commit is None:
            return FileNotFoundError(
                f"model {self.name} is not a folder, and has no {what} on Hugging Face"
            )
        where = "" if self._reachable else f" in the cache, and {_UNREACHABLE}"
        return super().missing(what + where)

    def report_doubts(self) -> None:
        if self._doubts:
            warnings.warn(
                f"model {self.name} is loaded without {', '.join(self._doubts)} (not cached, and "
                f"{self._unanswered[self._doubts[0]]}); if it has that, its answers may differ",
                stacklevel=5,
            )

    def _has_weights(self) -> bool:
        """They come last, so whoever fetched them had settled the other files."""
        return any(name.endswith((".safetensors", GGUF_SUFFIX)) for name in self.held_names())

    def _cached(self, filename: str) -> Path | None:
        if self._snapshot is None:
            path = try_to_load_from_cache(self.name, filename)
            return Path(path) if isinstance(path, str) else None
        # The client would prefer an older note of its absence to the file.
        return self._snapshot / filename if (self._snapshot / filename).is_file() else None

    @cached_property
    def _listing(self) -> dict[str, int]:
        """Sizes by name; empty where there is no listing. The client keeps it in the cache."""
        for fetch in (False, True) if self._found.get(CONFIG) else ():
            with suppress(Exception):
                if fetch:
                    self._ask(CONFIG)  # Unlike the next call, it gives up on a silent network.
                    snapshot_download(
                        self.name,
                        revision=self._commit,
                        allow_patterns=[CONFIG],
                        tqdm_class=_NoProgress,
                    )
                tree = get_cached_repo_tree(self.name, revision=self._commit)
                sizes = {file.path: file.size for file in tree}
                return sizes if CONFIG in sizes else {}
        return {}

    def _ask(self, filename: str, note_absence: bool = False) -> int | None:
        """The size, or None for a 404. It asks once, where a download retries for half a minute."""
        if not self._reachable:
            raise _UnreachableError
        try:
            url = hf_hub_url(self.name, filename, revision=self._commit)
            return get_hf_file_metadata(url).size or 0
        except errors.GatedRepoError as error:
            raise PermissionError(
                f"model {self.name} is gated, and its {filename} is not cached: accept its terms "
                "on Hugging Face, then run `hf auth login`"
            ) from error
        except errors.HfHubHTTPError as error:
            status = error.response.status_code
            if isinstance(error, errors.RepositoryNotFoundError) and self._commit is None:
                raise
            if status == HTTPStatus.NOT_FOUND:
                if note_absence and isinstance(error, errors.RemoteEntryNotFoundError):
                    with suppress(Exception):  # The client notes that only when it downloads.
                        hf_hub_download(self.name, filename, revision=self._commit)
                return None
            raise self._unavailable(
                filename, f"the hub answered with HTTP status {status}"
            ) from error
        except Exception as error:
            # The hub's HTTP client has exceptions of its own, which differ between its versions.
            self._reachable = False
            raise _UnreachableError from error

    def _download(self, filename: str) -> Path:
        try:
            if self._ask(filename) is None:
                raise self.missing(filename)
        except _UnreachableError:
            raise self._unavailable(filename, _UNREACHABLE) from None
        try:
            path = Path(
                hf_hub_download(self.name, filename, revision=self._commit, tqdm_class=_Progress)
            )
        except Exception as error:
            raise self._unavailable(filename, str(error)) from error
        self._snapshot = self._snapshot or path.parents[filename.count("/")]
        return path

    def _unavailable(self, filename: str, cause: str) -> ConnectionError:
        return ConnectionError(f"cannot download {filename} of {self.name}: {cause}")
