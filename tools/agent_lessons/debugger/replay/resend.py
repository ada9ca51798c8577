"""Sends a saved call again, to the endpoint in today's settings. Nothing is saved, no tool runs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
import os
from urllib.parse import urlsplit

from agent_lessons.chat.failures import explain
from agent_lessons.chat.opening import unsaved
from agent_lessons.kit.errors import UsageError
from agent_lessons.record import refusals
from agent_lessons.record.record import Call, Json, Turn
from agent_lessons.services import endpoint
from agent_lessons.settings import Api, Endpoint, Settings
from agent_lessons.settings.addresses import is_loopback
from agent_lessons.text import count, redacted
import httpx2

_PATHS = {"messages": "/v1/messages", "responses": "/responses"}


def call_number(turn: Turn, asked: int | None) -> int:
    """The call that was asked for, or else the one that wrote the reply."""
    if not turn.calls:
        raise UsageError("No request is recorded for that turn. Choose another from `lessons log`.")
    if asked and asked > len(turn.calls):
        has = count(len(turn.calls), "call")
        raise UsageError(f"That turn has {has}. Give --call a number from 1 to {len(turn.calls)}.")
    return asked or turn.reply_call or len(turn.calls)


@dataclass(frozen=True)
class Destination:
    api: Api
    server: Endpoint
    url: str
    model: str
    local: bool  # the course's own model
    original: Call

    @classmethod
    def of(cls, settings: Settings, call: Call, model: str | None = None) -> "Destination":
        kind = call.url.rpartition("/")[2]
        api: Api = "anthropic" if kind == "messages" else "openai"
        if advice := endpoint.avoidable_download(settings, api):
            raise UsageError(advice.replace("This lesson", "That call", 1))
        server, local = endpoint.connect(settings, api), api not in settings.endpoints
        if local and model not in (None, server.model_id):
            raise UsageError(
                f"The local server has only {server.model_id}, whatever name it is sent. For "
                f"{model}, set LESSONS_LOCAL_MODEL or {api.upper()}_BASE_URL in .env."
            )
        url = server.url + _PATHS.get(kind, "/chat/completions")
        # At the same address the model stays as it was, so that a replay changes one thing.
        usual = call.model if url == call.url and not local else server.model_id
        return cls(api, server, url, model or usual, local, call)

    @property
    def name(self) -> str:
        return _name(self.model, self.url, self.local)

    @property
    def may_cost_money(self) -> bool:
        """A server on this machine that wants a key may be a gateway to one that charges."""
        return not self.local and not (is_loopback(self.url) and self.server.key == "none")

    def notes(self) -> Iterator[str]:
        was = self.original
        stayed = was.local and was.model == self.model if self.local else was.url == self.url
        if not stayed:
            yield (
                f"This goes to {self.name}, as today's settings say. That is not the original's "
                f"endpoint: it went to {_name(was.model, was.url, was.local)}."
            )
        elif self.model == was.model != self.server.model_id:
            yield f"This goes to {was.model}, as the original did, not to {self.server.model_id}."

    def send(self, request: Json) -> Call:
        """The call as the tap recorded it. If it failed, its `error` says why."""
        headers = {"Authorization": f"Bearer {self.server.key}"}
        if self.api == "anthropic":
            headers = {"x-api-key": self.server.key, "anthropic-version": "2023-06-01"}

        def post() -> None:
            httpx2.post(
                self.url,
                json=request | {"model": self.model},
                headers=headers,
                timeout=int(os.environ["LESSONS_TIMEOUT"]),
                trust_env=not is_loopback(self.url),
                verify=self.url.startswith("https") and httpx2.create_ssl_context(),
            )

        turn = unsaved(post)
        call = turn.calls[-1].call
        if isinstance(turn.failure, httpx2.HTTPError):
            problem = refusals.unreachable(turn.failure, self.api.upper())
        else:
            problem = explain(turn)
        return replace(
            call, error=redacted(call.error or problem, words_too=True), local=self.local
        )


def _name(model: str, url: str, local: bool) -> str:
    return f"{model} on this machine" if local else f"{model} at {urlsplit(url).netloc}"
