"""Points the SDKs at the right model, through the variables that they read in any project."""

import os
from typing import Any
from urllib.parse import urlsplit

from agent_lessons.settings import DEFAULT_MODEL_IDS, Api, Endpoint, Settings
from agent_lessons.settings.addresses import is_loopback
from agent_lessons.settings.endpoints import PROVIDER_URLS

DEFAULT_TIMEOUT = 120
SAME_MACHINE_TIMEOUT = 900  # a small CPU needs minutes to read a long conversation


def connect(settings: Settings, api: Api) -> Endpoint:
    """Use the endpoint in the settings, or else start the local model."""
    endpoint = settings.endpoints.get(api) or _local(settings, api)
    prefix = api.upper()
    os.environ[f"{prefix}_BASE_URL"] = endpoint.url
    os.environ[f"{prefix}_API_BASE"] = endpoint.url  # litellm looks here first
    os.environ[f"{prefix}_API_KEY"] = endpoint.key
    os.environ[f"{prefix}_MODEL_ID"] = endpoint.model_id
    nearby = is_loopback(endpoint.url)
    timeout = settings.timeout or (SAME_MACHINE_TIMEOUT if nearby else DEFAULT_TIMEOUT)
    os.environ["LESSONS_TIMEOUT"] = str(timeout)
    return endpoint


def describe(settings: Settings, api: Api, endpoint: Endpoint) -> str:
    if api in settings.endpoints:
        return f"{endpoint.model_id} at {urlsplit(endpoint.url).netloc}"
    ignored = f"{api.upper()}_MODEL_ID"
    unused = f" ({ignored} needs a key or a URL beside it)" if ignored in settings.sources else ""
    return f"{endpoint.model_id}, running on this machine{unused}"


def avoidable_download(settings: Settings, api: Api) -> str:
    """If only the other API is set and the local model is not here yet, the lines that avoid it."""
    other: Api = "anthropic" if api == "openai" else "openai"
    if api in settings.endpoints or other not in settings.endpoints:
        return ""
    from agent_lessons.services.models.model_files import chosen_model

    if chosen_model(settings).path.exists():
        return ""
    theirs, prefix = settings.endpoints[other], api.upper()
    lines = [f"{prefix}_API_KEY=(a key for that API)"]
    if theirs.url != PROVIDER_URLS["openai"]:  # Anthropic, Ollama and many others speak both
        root = theirs.url.removesuffix("/v1")
        url = f"{root}/v1" if api == "openai" else root
        lines = [f"{prefix}_BASE_URL={url}", f"{prefix}_MODEL_ID={theirs.model_id}"]
        if theirs.key != "none":
            lines.append(f"{prefix}_API_KEY=(the same key)")
    return (
        f"This lesson reads the {prefix}_* settings, and you have set only {other.upper()}_*. "
        "So it would download the local model, which is several gigabytes. To avoid that, put "
        "this in .env, if your server speaks both APIs:\n  " + "\n  ".join(lines)
    )


def model_id(api: Api = "openai") -> str:
    """OPENAI_MODEL_ID or ANTHROPIC_MODEL_ID. With no key or URL set, the local model's name."""
    return os.environ.get(f"{api.upper()}_MODEL_ID") or DEFAULT_MODEL_IDS[api]


def client_limits() -> dict[str, Any]:
    """Left alone, the SDKs wait ten minutes for each try."""
    return {"timeout": int(os.environ.get("LESSONS_TIMEOUT") or DEFAULT_TIMEOUT), "max_retries": 2}


def model_settings() -> dict[str, Any]:
    """For Agno's OpenAILike: the model's id, the server's URL and key, and the limits."""
    server = {"base_url": os.getenv("OPENAI_BASE_URL"), "api_key": os.getenv("OPENAI_API_KEY")}
    return {"id": model_id(), **server, **client_limits()}


def _local(settings: Settings, api: Api) -> Endpoint:
    from agent_lessons.services.models.local_model import ensure_running

    os.environ.pop("ANTHROPIC_AUTH_TOKEN", None)  # the SDK would send it in place of our key
    local = ensure_running(settings)
    url = local.url if api == "openai" else local.url.removesuffix("/v1")
    return Endpoint(url, local.key, local.model_id)
