"""How another program reaches the course's Phoenix, and how we know our own addresses again."""

from contextlib import suppress
from dataclasses import replace
from urllib.parse import urlsplit

from agent_lessons.kit.errors import UsageError
from agent_lessons.services import phoenix
from agent_lessons.services.background import started_services
from agent_lessons.settings import Settings
from agent_lessons.settings.addresses import is_loopback
from agent_lessons.settings.endpoints import Endpoints
import psutil


def with_ours_recognised(settings: Settings) -> Settings:
    """What `lessons env` printed may be in force. Those servers are still ours to start."""
    last = phoenix.service_for(settings).last_started()
    if last and settings.phoenix_url == f"http://127.0.0.1:{last.port}":
        settings = replace(settings, starts_phoenix=True)
    started = (service.last_started() for service in started_services(settings.home))
    our_keys = {running.key for running in started if running and running.key}
    theirs: dict[str, str] = {}
    for api in settings.endpoints:
        try:
            endpoint = settings.endpoints[api]
        except UsageError:
            return settings
        if not (endpoint.key in our_keys and is_loopback(endpoint.url)):
            parts = {"BASE_URL": endpoint.url, "API_KEY": endpoint.key}
            parts["MODEL_ID"] = endpoint.model_id
            theirs |= {f"{api.upper()}_{name}": value for name, value in parts.items()}
    ours = tuple(f"{api.upper()}_" for api in settings.endpoints if api not in Endpoints(theirs))
    sources = {name: place for name, place in settings.sources.items() if not name.startswith(ours)}
    return replace(settings, endpoints=Endpoints(theirs), sources=sources)


def phoenix_variables(settings: Settings) -> dict[str, str]:
    variables = {"PHOENIX_COLLECTOR_ENDPOINT": settings.phoenix_url}
    running = phoenix.service_for(settings).running()
    if running and running.port == urlsplit(settings.phoenix_url).port and settings.starts_phoenix:
        # phoenix.otel.register() sends by gRPC, to 4317 unless it is told where ours listens.
        with suppress(psutil.Error, KeyError):
            port = psutil.Process(running.pid).environ()["PHOENIX_GRPC_PORT"]
            variables["PHOENIX_GRPC_PORT"] = port
    return variables
