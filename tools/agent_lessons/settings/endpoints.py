"""The model servers that the settings name, one for each API."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
import re
from typing import Literal, get_args

from agent_lessons.kit.errors import UsageError
from agent_lessons.settings import addresses
from agent_lessons.text import keep_secret

Api = Literal["openai", "anthropic"]

PROVIDER_URLS = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com"}
DEFAULT_MODEL_IDS = {"openai": "gpt-5.4-mini", "anthropic": "claude-haiku-4-5"}


@dataclass(frozen=True)
class Endpoint:
    """A model server: where it is, and which of its models to ask."""

    url: str
    key: str = field(repr=False)
    model_id: str

    def as_settings(self) -> dict[str, str]:
        return {"base_url": self.url, "api_key": self.key, "model": self.model_id}


class Endpoints(Mapping[Api, Endpoint]):
    """An API whose settings are wrong is in here too, and raises only when it is asked for.

    Other programs read the same variables, so a shell may have some that no lesson in hand needs.
    """

    def __init__(self, values: Mapping[str, str]) -> None:
        self._found: dict[Api, Endpoint | UsageError] = {}
        for api in get_args(Api):
            try:
                if endpoint := _endpoint(api, values):
                    self._found[api] = endpoint
            except UsageError as error:
                self._found[api] = error
        self.urls = [found.url for found in self._found.values() if isinstance(found, Endpoint)]

    def __getitem__(self, api: Api) -> Endpoint:
        if isinstance(found := self._found[api], UsageError):
            raise found
        return found

    def __contains__(self, api: object) -> bool:
        return api in self._found

    def __iter__(self) -> Iterator[Api]:
        return iter(self._found)

    def __len__(self) -> int:
        return len(self._found)


def checked_key(values: Mapping[str, str], name: str) -> str:
    key = values.get(name, "").removeprefix("Bearer ").strip()
    keep_secret(key)
    if not re.fullmatch("[!-~]*", key):
        raise UsageError(f"{name} has a space or an unusual character in it. Paste it again.")
    return key


def _endpoint(api: Api, values: Mapping[str, str]) -> Endpoint | None:
    prefix = api.upper()
    key = checked_key(values, f"{prefix}_API_KEY")
    url = values.get(f"{prefix}_BASE_URL")
    if not key and not url:
        return None
    normalise = addresses.openai_url if api == "openai" else addresses.root_url
    url = normalise(f"{prefix}_BASE_URL", url or PROVIDER_URLS[api])
    model_id = values.get(f"{prefix}_MODEL_ID")
    if not model_id and url != PROVIDER_URLS[api]:
        raise UsageError(
            f"{prefix}_BASE_URL is set, but {prefix}_MODEL_ID is not. "
            "Set it to the name of a model on that server."
        )
    # The SDKs refuse to run without a key, even for a server that wants none.
    return Endpoint(url, key or "none", model_id or DEFAULT_MODEL_IDS[api])
