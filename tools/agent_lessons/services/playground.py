"""Lets the Playground of the course's own Phoenix run the local model. This runs inside Phoenix.

The Playground opens a span with its provider, OpenAI or Anthropic, and its model's name. Phoenix's
own way to another server is a "custom provider", which the learner would have to choose by hand
each time, and which would go stale with the model's port. So a request for the local model's name
is sent to it here, and every other request goes Phoenix's usual way. No setting of the learner's
is read: the only key is the one that the course made up for its own server.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from agent_lessons.patches import patch
from agent_lessons.services.background import Running, started_services

_TIMEOUT = 900  # Phoenix allows 30 s, and a small CPU may need minutes to read a request


def connect(home: Path) -> None:
    from phoenix.server.api.exceptions import BadRequest
    from phoenix.server.api.helpers import playground_clients

    clients: Any = playground_clients

    async def local_first(usual: Callable[..., Any], _: Any, args: Any, asked: Any) -> Any:
        started = (service.last_started() for service in started_services(home))
        provider = asked["model_provider"].name
        name = asked["model_name"].removeprefix(f"{provider.lower()}/")  # as litellm writes it
        named = [model for model in started if model and model.label == name]
        if not named or provider not in ("OPENAI", "ANTHROPIC"):
            return await usual(*args, **asked)
        if not (running := next((model for model in named if model.process()), None)):
            raise BadRequest("The local model has stopped. Run `lessons up`, and try again.")
        kind = (
            clients.OpenAIChatCompletionsClient if provider == "OPENAI" else clients.AnthropicClient
        )
        factory = clients.LLMClientFactory(lambda: _sdk(provider, running), running.port)
        return kind(client_factory=factory, model_name=running.label, provider=provider.lower())

    patch("the Playground runs the local model", local_first)
    patch("the Playground waits for the local model", _patiently)


def _patiently(create_task: Callable[..., Any], _: Any, args: Any, options: Any) -> Any:
    """Whatever the client allows, Phoenix gives up when it has waited 90 s for the next word."""
    return create_task(*args, **options | {"timeout_in_seconds": _TIMEOUT})


def _sdk(provider: str, model: Running) -> Any:
    import httpx2

    url, direct = f"http://127.0.0.1:{model.port}", httpx2.AsyncClient(trust_env=False)
    options: dict[str, Any] = {"api_key": model.key, "timeout": _TIMEOUT, "http_client": direct}
    if provider == "OPENAI":
        from openai import AsyncOpenAI

        return AsyncOpenAI(base_url=f"{url}/v1", **options)
    from anthropic import AsyncAnthropic

    return AsyncAnthropic(base_url=url, **options)
