"""`lessons env`: settings on standard output, and nothing else, so that a shell can take them."""

from collections.abc import Callable
import os
import shlex
from typing import get_args

from agent_lessons import console
from agent_lessons.debugger.watch import reach
from agent_lessons.kit.errors import UsageError
from agent_lessons.services import phoenix
from agent_lessons.services.models import local_model
from agent_lessons.settings import Api, Endpoint, Settings, quoting
from agent_lessons.settings.course import course_settings
from agent_lessons.text import redacted

_LINES: dict[str, Callable[[str, str], str]] = {
    "sh": lambda name, value: f"export {name}={shlex.quote(value)}",
    "powershell": lambda name, value: f"$env:{name} = {quoting.for_powershell(value)}",
    "dotenv": lambda name, value: f"{name}={quoting.for_dotenv(value)}",
}


def print_settings(syntax: str, embeddings: bool, reranker: bool) -> int:
    settings = reach.with_ours_recognised(course_settings())
    variables, withheld = _configured(settings)
    if "openai" not in settings.endpoints:  # as for `lessons up`
        variables = _local(settings) | variables
    small = {"EMBEDDING": local_model.connect_embedder(settings)} if embeddings else {}
    small |= {"RERANK": local_model.connect_reranker(settings)} if reranker else {}
    for prefix, server in small.items():
        variables |= _named(prefix, server)
        if redacted(server.url) != server.url:
            withheld.append(f"{prefix}_BASE_URL")
            del variables[f"{prefix}_BASE_URL"]
    if settings.starts_phoenix:
        phoenix.ensure_ready(settings)
    variables |= reach.phoenix_variables(settings)
    if settings.phoenix_key:
        withheld.append("PHOENIX_API_KEY")
    if bypass := os.environ.get("no_proxy"):  # or curl would ask a proxy for this machine
        variables["no_proxy"] = bypass
    for name, value in variables.items():
        if not value.isprintable():
            raise UsageError(f"{name} has a control character in it. Correct it.")
    print(*(_LINES[syntax](name, value) for name, value in variables.items()), sep="\n")
    if withheld:
        console.note(f"Your own secrets are never printed. Set {' and '.join(withheld)} yourself.")
    return 0


def _configured(settings: Settings) -> tuple[dict[str, str], list[str]]:
    """The servers that the learner chose, and the names of the settings that are left out."""
    variables, withheld = {}, []
    for api, endpoint in settings.endpoints.items():
        for name, value in _named(api, endpoint).items():
            # "none" is what the course gives the SDKs for a server that wants no key.
            if value != "none" if name.endswith("API_KEY") else redacted(value) != value:
                withheld.append(name)
            else:
                variables[name] = value
    return variables, withheld


def _local(settings: Settings) -> dict[str, str]:
    local, variables = local_model.ensure_running(settings), dict[str, str]()
    for api in get_args(Api):
        if api not in settings.endpoints:
            url = local.url if api == "openai" else local.url.removesuffix("/v1")
            variables |= _named(api, Endpoint(url, local.key, local.model_id))
    return variables


def _named(prefix: str, server: Endpoint) -> dict[str, str]:
    values = {"BASE_URL": server.url, "API_KEY": server.key, "MODEL_ID": server.model_id}
    return {f"{prefix.upper()}_{ending}": value for ending, value in values.items()}
