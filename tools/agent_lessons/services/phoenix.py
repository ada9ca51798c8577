"""Starts Phoenix in the background, unless one already answers."""

from contextlib import suppress
import os
import re
import time
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from agent_lessons import console
from agent_lessons.kit.errors import LessonError, UsageError
from agent_lessons.patches import patch
from agent_lessons.services.background import Service, free_port, port_is_taken
from agent_lessons.services.phoenix_api import PhoenixApi
from agent_lessons.settings import Settings, make_folder
import psutil

if TYPE_CHECKING:
    from phoenix.client import Client

START_SECONDS = 300
_SECRET = re.compile("_KEY|_TOKEN$|SECRET|PASSWORD", re.IGNORECASE)


def service_for(settings: Settings) -> Service:
    return Service(settings.home, "phoenix")


def ensure_started(settings: Settings) -> bool:
    """Start Phoenix if that is needed, without waiting for it. Returns whether it was."""
    if not settings.starts_phoenix:
        return False
    service, port = service_for(settings), urlsplit(settings.phoenix_url).port or 6006
    with service.lock():
        running = service.running()
        if running and running.port == port:
            return False
        if port_is_taken(port):
            if not PhoenixApi(settings).answers():
                raise port_held(port)
            if not _is_this_logins(port):
                raise UsageError(
                    f"The Phoenix on port {port} is another login's, or a container's. Set "
                    f"PHOENIX_PORT in .env to a free port, such as {port + 1}. Or, to send your "
                    "traces there, set PHOENIX_COLLECTOR_ENDPOINT."
                )
            return False
        if running:
            raise UsageError(
                f"The course's Phoenix is running on port {running.port}, not {port}. "
                "Run `lessons down`, and it will start on the new port."
            )
        # The Playground would use any provider's key that it found, for whoever opened the page.
        environment = dict.fromkeys(filter(_SECRET.search, os.environ), "") | {
            "PHOENIX_HOST": "127.0.0.1",
            "PHOENIX_PORT": str(port),
            "PHOENIX_GRPC_PORT": str(free_port()),
            "PHOENIX_WORKING_DIR": str(make_folder(settings.home / "phoenix")),
            "PHOENIX_TELEMETRY_ENABLED": "false",
            "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
            "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
            "PHOENIX_AGENTS_DISABLE_BASH": "true",
            "PHOENIX_ENABLE_MCP_SERVER": "false",
        }
        module = "agent_lessons.services.phoenix_server"
        service.start(module, [], environment | _playground(settings), port=port, label="Phoenix")
        return True


def _is_this_logins(port: int) -> bool:
    me = psutil.Process().username()
    for process in psutil.process_iter(["username"]):
        with suppress(psutil.Error):
            ours = process.net_connections("tcp") if process.info["username"] == me else []
            if any(one.status == psutil.CONN_LISTEN and one.laddr.port == port for one in ours):
                return True
    return False


def _playground(settings: Settings) -> dict[str, str]:
    """Points the Playground at the local model, which keeps its port and key from run to run."""
    from agent_lessons.services.models import local_model

    variables = {}
    for api, path in (("openai", "/v1"), ("anthropic", "")):
        if api in settings.endpoints:
            continue
        if model := local_model.service_for(settings).last_started():
            variables[f"{api.upper()}_BASE_URL"] = f"http://127.0.0.1:{model.port}{path}"
            variables[f"{api.upper()}_API_KEY"] = model.key
    return variables


def port_held(port: int) -> UsageError:
    return UsageError(
        f"Port {port} is held by something that is not Phoenix. "
        f"Set PHOENIX_PORT in .env to a free port, such as {port + 1}."
    )


def is_ours_and_alive(settings: Settings) -> bool:
    return settings.starts_phoenix and service_for(settings).running() is not None


def ensure_ready(settings: Settings) -> None:
    """Start Phoenix if that is needed, and wait until it answers."""
    ensure_started(settings)
    api = PhoenixApi(settings)
    if api.answers():
        return
    if is_ours_and_alive(settings):
        deadline = time.monotonic() + START_SECONDS
        with console.working("Waiting for Phoenix to start"):
            while is_ours_and_alive(settings) and time.monotonic() < deadline:
                if api.answers():
                    return
                time.sleep(0.3)
    raise LessonError(why_absent(settings))


def client(settings: Settings) -> "Client":
    """Phoenix's own client, except that one of our errors or Ctrl-C ends an experiment."""
    with console.working("Loading Phoenix's client"):
        from phoenix.client import Client

    patch("our errors end an experiment", _stop_or_name)
    return Client(base_url=settings.phoenix_url, api_key=settings.phoenix_key)


def _stop_or_name(_print: object, _: object, args: Any, options: Any) -> None:
    """Phoenix would print a traceback, try the case three more times, and go on to the next."""
    error = args[0]
    if not isinstance(error, Exception):
        raise error
    if isinstance(error, LessonError):
        console.complain(str(error))
        raise SystemExit(1)  # Phoenix catches any Exception
    console.complain(f"The {options['kind']} raised {type(error).__name__}: {error}")


def why_absent(settings: Settings) -> str:
    if settings.starts_phoenix:
        return f"Phoenix did not start. {service_for(settings).last_words()} Try `lessons up`."
    return (
        f"Phoenix does not answer at {settings.phoenix_url}. Start it, or check "
        "PHOENIX_COLLECTOR_ENDPOINT: left blank, the course runs its own."
    )
