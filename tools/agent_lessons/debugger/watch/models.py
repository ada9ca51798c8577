"""Supplies a watched script with a model, and stands in for one that a local server lacks."""

from contextlib import suppress
import os
import sys
import threading
from typing import get_args

from agent_lessons import console
from agent_lessons.kit.errors import LessonError, UsageError
from agent_lessons.record.record import Call
from agent_lessons.services import endpoint
from agent_lessons.services.models import local_model, template
from agent_lessons.settings import Api, Endpoint, Settings
from agent_lessons.settings.addresses import is_loopback
from agent_lessons.terminal import keyboard

# The SDKs are given this for the local model, and each request to it is sent on to the real port.
# So the model is not downloaded for an API that the script never uses.
LATER = "http://local-model.invalid"
PART_OF_RESPONSES = (
    "The local model has only part of the Responses API: no previous_response_id, no schema and "
    "no responses.stream(). Use chat completions. In Agno, that is Agent(model=OpenAIChat())."
)


class Models:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._lock = settings, threading.Lock()
        self._local: Endpoint | None = None
        self._has_warned = False
        self._configured: dict[Api, Endpoint] = {}
        self._stand_ins: dict[tuple[str, str], str] = {}

    def supply(self) -> list[str]:
        """Set the variables that the SDKs read. Returns what to call the models that are set."""
        settings, names = self._settings, []
        for api in get_args(Api):
            prefix = api.upper()
            if api in settings.endpoints:
                # Settings that a lesson would refuse, such as a URL with no model's name beside
                # it, may be all that the script needs. They are left as they are.
                with suppress(UsageError):
                    if f"{prefix}_API_BASE" not in os.environ or f"{prefix}_BASE_URL" in os.environ:
                        self._configured[api] = endpoint.connect(settings, api)
                        names.append(endpoint.describe(settings, api, self._configured[api]))
            elif not settings.endpoints:
                self._local = endpoint.connect(settings, api)
                names.append(endpoint.describe(settings, api, self._local))
            else:
                url = f"{LATER}/v1" if api == "openai" else LATER
                later = {"BASE_URL": url, "API_BASE": url, "API_KEY": "none", "MODEL_ID": "local"}
                os.environ.update({f"{prefix}_{name}": value for name, value in later.items()})
        return list(dict.fromkeys(names))

    def local_for(self, url: str) -> Endpoint | None:
        """The course's model, if the request is for it. It may have left when idle."""
        if not (url.startswith(LATER + "/") or _serves(self._local, url)):
            return None
        with self._lock:
            try:
                if not self._local:
                    self._ask_before_download()
                self._local = local_model.ensure_running(self._settings)
            except LessonError as error:  # an SDK would call it a connection error, and retry
                console.complain(str(error))
                sys.exit(error.exit_status)
            if url.endswith("/responses") and not self._has_warned:
                self._has_warned = True
                console.warn(PART_OF_RESPONSES)
        return self._local

    def stand_in(self, url: str, model: str) -> str | None:
        """The model to ask in place of this one, if its server is known to lack it."""
        if self._local and _serves(self._local, url):
            self._replace(url, model, self._local)
        return self._stand_ins.get((url, model))

    def lacks(self, url: str, model: str, refusal: str) -> bool:
        """Take note of a 404. Returns whether there is now a stand-in to try."""
        for server in self._configured.values():
            if is_loopback(url) and _serves(server, url) and "model" in refusal.lower():
                self._replace(url, model, server)
        return (url, model) in self._stand_ins

    def described(self, call: Call) -> Call:
        return template.described(self._local, call) if self._local else call

    def _replace(self, url: str, model: str, server: Endpoint) -> None:
        with self._lock:
            if model != server.model_id and (url, model) not in self._stand_ins:
                self._stand_ins[url, model] = server.model_id
                console.warn(f"The local server has no {model}, so {server.model_id} answers.")

    def _ask_before_download(self) -> None:
        api = next(api for api in get_args(Api) if api not in self._settings.endpoints)
        console.note(f"No {api.upper()}_* setting is set, so the local model answers this call.")
        must_ask = keyboard.is_person() and endpoint.avoidable_download(self._settings, api)
        if must_ask and not keyboard.confirm("Download it? It is several gigabytes."):
            raise LessonError(f"Nothing was downloaded. Set {api.upper()}_API_KEY in .env.")


def _serves(server: Endpoint | None, url: str) -> bool:
    """Only its API: the course's own requests, such as /health, pass through the same clients."""
    return server is not None and url.startswith(server.url.removesuffix("/v1") + "/v1/")
