"""Downloads from the Hugging Face hub that carry on after an interruption.

huggingface_hub finds the files and signs the requests. Its own download starts from nothing in
every new process, which is too much to lose at several gigabytes.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
import hashlib
from pathlib import Path
import re
import time

from agent_lessons import console
from agent_lessons.kit.errors import LessonError
import httpx2
from huggingface_hub import get_hf_file_metadata, get_token, hf_hub_url
from huggingface_hub.errors import HfHubHTTPError, OfflineModeIsEnabled
from huggingface_hub.utils import build_hf_headers, http_stream_backoff  # type: ignore[attr-defined]

_TIMEOUT = 60
_REFUSED = (401, 403, 404)
_PAUSES = (1, 2, 4, 8, 16)  # in seconds, after each try in a row that brought nothing new


class NotOnHubError(LessonError):
    """The hub answered, and will not serve this file."""


@dataclass(frozen=True)
class HubFile:
    repo: str
    name: str
    size: int
    etag: str
    token: bool | None = None  # False leaves out the learner's token, as huggingface_hub spells it

    def partial(self, folder: Path) -> Path:
        # The etag is in the name, so a file that changed on the hub is never spliced.
        version = hashlib.sha256(self.etag.encode()).hexdigest()[:12]
        return folder / f"{Path(self.name).name}.{version}.part"

    def bytes_missing(self, folder: Path) -> int:
        places = (folder / Path(self.name).name, self.partial(folder))
        return self.size - next((path.stat().st_size for path in places if path.exists()), 0)


def look_up(repo: str, name: str) -> HubFile:
    try:
        return _look_up(repo, name, token=None)
    except NotOnHubError:
        if not get_token():
            raise
        return _look_up(repo, name, token=False)  # a stale token is refused even a public file


def _look_up(repo: str, name: str, token: bool | None) -> HubFile:
    url = hf_hub_url(repo, name)
    with _named_errors(repo, name):
        try:  # once at first, so that a machine with no network is told so at once
            found = get_hf_file_metadata(url, token, _TIMEOUT)
        except (HfHubHTTPError, httpx2.RemoteProtocolError, httpx2.ReadError) as error:
            if isinstance(error, HfHubHTTPError) and error.response.status_code in _REFUSED:
                raise
            found = get_hf_file_metadata(url, token, _TIMEOUT, retry_on_errors=True)
    if found.size is None:
        raise LessonError(f"The hub gave no size for {repo}/{name}. Check HF_ENDPOINT.")
    return HubFile(repo, name, found.size, found.etag or "", token)


def download(file: HubFile, folder: Path, advance: Callable[[int], object]) -> Path:
    """Fetch what is still missing. The file gets its real name only when it is whole."""
    target, partial = folder / Path(file.name).name, file.partial(folder)
    if target.exists():
        return target
    partial.touch()
    most, pauses = partial.stat().st_size, list(_PAUSES)
    with _named_errors(file.repo, file.name):
        while partial.stat().st_size < file.size:
            try:
                _fetch_the_rest(file, partial, advance)
            except httpx2.TransportError:
                if partial.stat().st_size > most:
                    most, pauses = partial.stat().st_size, list(_PAUSES)
                if not pauses:
                    raise
                console.note(f"The download broke off. Carrying on in {pauses[0]} s.")
                time.sleep(pauses.pop(0))
    has_checksum = re.fullmatch("[0-9a-f]{64}", file.etag)  # only large files have one
    if partial.stat().st_size != file.size or (has_checksum and sha256(partial) != file.etag):
        partial.unlink()
        raise LessonError(f"{file.name} arrived damaged, and was removed. Run the command again.")
    return partial.replace(target)


def _fetch_the_rest(file: HubFile, partial: Path, advance: Callable[[int], object]) -> None:
    """The library waits out a 429 or a 5xx for as long as the hub asks, and says so."""
    headers = build_hf_headers(token=file.token) | {"Accept-Encoding": "identity"}
    if have := partial.stat().st_size:
        headers["Range"] = f"bytes={have}-"
    url = hf_hub_url(file.repo, file.name)
    with http_stream_backoff(
        "GET", url, headers=headers, timeout=_TIMEOUT, retry_on_exceptions=()
    ) as response:
        response.raise_for_status()
        resumed = response.status_code == httpx2.codes.PARTIAL_CONTENT
        advance(0 if resumed else -have)
        with partial.open("ab" if resumed else "wb") as part:
            for chunk in response.iter_bytes():
                advance(part.write(chunk))
    if partial.stat().st_size < file.size:  # a proxy may end a reply early, as if it were whole
        raise httpx2.ReadError("the reply ended early")


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def _named_errors(repo: str, name: str) -> Iterator[None]:
    try:
        yield
    except (HfHubHTTPError, httpx2.HTTPStatusError) as error:
        status = error.response.status_code
        if status in _REFUSED:
            token = ", and for a private file, your Hugging Face token" if status != 404 else ""
            raise NotOnHubError(
                f"The hub will not serve {repo}/{name} ({status}). "
                f"Check LESSONS_LOCAL_MODEL{token}."
            ) from None
        raise LessonError(f"The hub failed ({status}). Try again in a while.") from None
    except (httpx2.RequestError, OfflineModeIsEnabled) as error:
        raise LessonError(
            f"Cannot download the model from the Hugging Face hub ({error or 'no answer'}). "
            "Check your network and run the command again: the download carries on where it "
            "stopped. To work offline, set LESSONS_LOCAL_MODEL to a GGUF file."
        ) from None
