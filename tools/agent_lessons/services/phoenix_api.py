"""Phoenix's HTTP API. Its own client package loads the whole server when it is imported."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any
from urllib.parse import quote

from agent_lessons.errors import LessonError
from agent_lessons.settings import Settings
from agent_lessons.settings.addresses import is_loopback
import httpx2


class PhoenixUnreachableError(LessonError):
    """No answer, or a busy one: worth trying again."""

    def __init__(self, url: str, only_busy: bool = False) -> None:
        super().__init__(f"Phoenix does not answer at {url}. Try again in a moment.")
        self.only_busy = only_busy


class PhoenixApi:
    def __init__(self, settings: Settings) -> None:
        self.url = settings.phoenix_url
        self._key = settings.phoenix_key

    @cached_property
    def _client(self) -> httpx2.Client:
        return httpx2.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
            timeout=httpx2.Timeout(60, connect=5),
            trust_env=not is_loopback(self.url),
            verify=self.url.startswith("https"),  # plain HTTP need not load the certificates
        )

    def link(self, kind: str, name: str) -> str:
        """A link to one of Phoenix's `projects`, `traces` or `sessions`."""
        return f"{self.url}/redirects/{kind}/{quote(name, safe='')}"

    def answers(self) -> bool:
        try:
            response = self._client.get("/arize_phoenix_version", timeout=3)
        except httpx2.HTTPError:
            return False
        return response.is_success and response.text[:1].isdigit()

    def check_key(self) -> None:
        self._request("GET", "/v1/projects", params={"limit": 1})

    def send_spans(self, protobuf: bytes) -> None:
        headers = {"Content-Type": "application/x-protobuf"}
        self._request("POST", "/v1/traces", content=protobuf, headers=headers)

    def each(self, path: str, **params: str) -> Iterator[dict[str, Any]]:
        """Every item of a listing, through all its pages."""
        while response := self._request("GET", path, missing_ok=True, params=params):
            page = response.json()
            yield from page["data"]
            if not page.get("next_cursor"):
                return
            params["cursor"] = page["next_cursor"]

    def delete(self, *paths: str) -> None:
        for path in paths:
            self._request("DELETE", path, missing_ok=True)

    def _request(
        self, method: str, path: str, missing_ok: bool = False, **options: Any
    ) -> httpx2.Response | None:
        try:
            response = self._client.request(method, path, **options)
        except httpx2.HTTPError:
            raise PhoenixUnreachableError(self.url) from None
        status = response.status_code
        if response.is_success or (missing_ok and status == 404):
            return response if response.is_success else None
        if status in (401, 403):
            raise LessonError(f"Phoenix refused the key ({status}). Check PHOENIX_API_KEY in .env.")
        if status in (429, 502, 503, 504):
            raise PhoenixUnreachableError(self.url, only_busy=status in (429, 503))
        raise LessonError(f"{self.url} answered {status}. Check PHOENIX_COLLECTOR_ENDPOINT.")
