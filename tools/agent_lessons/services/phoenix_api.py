"""Phoenix's HTTP API. Its own client package loads the whole server when it is imported."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
import ssl
from typing import Any
from urllib.parse import quote

from agent_lessons.kit.errors import LessonError, UsageError
from agent_lessons.settings import Settings
from agent_lessons.settings.addresses import is_loopback
import httpx2


class PhoenixUnreachableError(LessonError):
    """No answer, or a busy one: worth trying again."""

    def __init__(self, url: str, only_busy: bool = False) -> None:
        super().__init__(f"Phoenix does not answer at {url}. Try again in a moment.")
        self.only_busy = only_busy


class PhoenixForbiddenError(LessonError):
    """The key is good, but its owner may not do this."""


class PhoenixNotDeletedError(PhoenixForbiddenError):
    def __init__(self, left: Sequence[str]) -> None:
        super().__init__("Phoenix does not let your key delete that (403). Ask one of its admins.")
        self.left = left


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
            verify=self.url.startswith("https") and _trusted_certificates(),
        )

    def link(self, kind: str, name: str) -> str:
        """A link to one of Phoenix's `projects`, `traces` or `sessions`."""
        return f"{self.url}/redirects/{kind}/{quote(name, safe='')}"

    def answers(self) -> bool:
        """Raises if it is there, but its certificate is not trusted: waiting will not cure that."""
        try:
            response = self._send("GET", "/arize_phoenix_version", timeout=3)
        except PhoenixUnreachableError:
            return False
        return response.is_success and response.text[:1].isdigit()

    def check_key(self) -> None:
        self._request("GET", "/v1/projects", params={"limit": 1})

    def send_spans(self, protobuf: bytes) -> None:
        headers = {"Content-Type": "application/x-protobuf"}
        self._request("POST", "/v1/traces", content=protobuf, headers=headers)

    def get(self, path: str, **params: str) -> Any:
        return self._data(self._request("GET", path, params=params))

    def post(self, path: str, body: dict[str, Any]) -> Any:
        return self._data(self._request("POST", path, json=body))

    def each(self, path: str, **params: str) -> Iterator[dict[str, Any]]:
        """Every item of a listing, through all its pages."""
        while response := self._request("GET", path, missing_ok=True, params=params):
            page = response.json()
            yield from page["data"]
            if not page.get("next_cursor"):
                return
            params["cursor"] = page["next_cursor"]

    def runs_of(self, experiment: str) -> list[dict[str, Any]]:
        response = self._request("GET", f"/v1/experiments/{experiment}/json", missing_ok=True)
        return list(response.json()) if response else []

    def delete(self, *paths: str) -> None:
        """Delete all that the key may, and then raise if anything was left."""
        left = []
        for path in paths:
            try:
                self._request("DELETE", path, missing_ok=True)
            except PhoenixForbiddenError:
                left.append(path)
        if left:
            raise PhoenixNotDeletedError(left)

    def _data(self, response: httpx2.Response | None) -> Any:
        with suppress(ValueError, LookupError, TypeError):
            if response is not None:
                return response.json()["data"]
        raise LessonError(f"{self.url} did not answer as Phoenix does. Check its version.")

    def _send(self, method: str, path: str, **options: Any) -> httpx2.Response:
        try:
            return self._client.request(method, path, **options)
        except httpx2.HTTPError as error:
            cause: BaseException | None = error
            while cause and not isinstance(cause, ssl.SSLCertVerificationError):
                cause = cause.__cause__ or cause.__context__
            if not cause:
                raise PhoenixUnreachableError(self.url) from None
            reason = str(getattr(cause, "verify_message", cause)).rstrip(".")
            raise LessonError(
                f"The certificate of {self.url} is not trusted ({reason}). If it is a private one, "
                "set SSL_CERT_FILE to a PEM file of the usual authorities, with its own added."
            ) from None

    def _request(
        self, method: str, path: str, missing_ok: bool = False, **options: Any
    ) -> httpx2.Response | None:
        response = self._send(method, path, **options)
        status = response.status_code
        if response.is_success or (missing_ok and status == 404):
            return response if response.is_success else None
        if status in (401, 403):
            kind = PhoenixForbiddenError if status == 403 else LessonError
            raise kind(f"Phoenix refused the key ({status}). Check PHOENIX_API_KEY in .env.")
        if status in (429, 502, 503, 504):
            raise PhoenixUnreachableError(self.url, only_busy=status in (429, 503))
        raise LessonError(f"{self.url} answered {status}. Check PHOENIX_COLLECTOR_ENDPOINT.")


def _trusted_certificates() -> ssl.SSLContext:
    """Made apart from the client, which would ignore SSL_CERT_FILE when it ignores the proxy."""
    try:
        return httpx2.create_ssl_context()
    except OSError:
        raise UsageError(
            "SSL_CERT_FILE is not a PEM file of certificates. Correct or unset it."
        ) from None
