"""The model servers that the settings name, one for each API."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
import re
from typing import Literal, get_args

from agent_lessons.errors import UsageError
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


class Endpoints(Mapping[Api, Endpoint]):
    """An API whose settings are wrong is in here too, and raises only when it is asked for.

    Other programs read the same variables, so a shell may have some that no lesson in hand needs.
    """

    def __init__(self, values: Mapping[str, str]) -> None:
        self._usable: dict[Api, Endpoint] = {}
        self._problems: dict[Api, str] = {}
        for api in get_args(Api):
            try:
                if endpoint := _endpoint(api, values):
                    self._usable[api] = endpoint
            except UsageError as error:
                self._problems[api] = str(error)

    @property
    def urls(self) -> list[str]:
        return [endpoint.url for endpoint in self._usable.values()]

    def __getitem__(self, api: Api) -> Endpoint:
        if api in self._problems:
            raise UsageError(self._problems[api])
        return self._usable[api]

    def __contains__(self, api: object) -> bool:
        return api in self._usable or api in self._problems

    def __iter__(self) -> Iterator[Api]:
        return (api for api in get_args(Api) if api in self)

    def __len__(self) -> int:
        return len(self._usable) + len(self._problems)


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
