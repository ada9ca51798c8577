"""`lessons env`: settings on standard output, and nothing else, so that a shell can take them."""

from argparse import ArgumentParser
from collections.abc import Callable
import os
import sys
from typing import get_args

from agent_lessons import console
from agent_lessons.commands import quoting
from agent_lessons.commands.arguments import course_settings
from agent_lessons.commands.watch import reach
from agent_lessons.errors import UsageError
from agent_lessons.services import phoenix
from agent_lessons.services.models import local_model
from agent_lessons.settings import Api, Settings
from agent_lessons.text import redacted

_LINES: dict[str, Callable[[str, str], str]] = {
    "sh": lambda name, value: f"export {name}={quoting.for_sh(value)}",
    "powershell": lambda name, value: f"$env:{name} = {quoting.for_powershell(value)}",
    "dotenv": lambda name, value: f"{name}={quoting.for_dotenv(value)}",
}


def add_env(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--format",
        choices=list(_LINES),
        default="powershell" if sys.platform == "win32" else "sh",
        help="for a shell, or for a .env file (%(default)s)",
    )
    parser.set_defaults(carry_out=lambda asked: print_settings(course_settings(), asked.format))


def print_settings(settings: Settings, form: str) -> int:
    settings = reach.with_ours_recognised(settings)
    variables, withheld = _configured(settings)
    phoenix.ensure_started(settings)
    if "openai" not in settings.endpoints:  # as for `lessons up`
        variables = _local(settings) | variables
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
    print(*(_LINES[form](name, value) for name, value in variables.items()), sep="\n")
    if withheld:
        console.note(f"Your own secrets are never printed. Set {' and '.join(withheld)} yourself.")
    return 0


def _configured(settings: Settings) -> tuple[dict[str, str], list[str]]:
    """The servers that the learner chose, and the names of the settings that are left out."""
    variables, withheld = {}, []
    for api, endpoint in settings.endpoints.items():
        values = {"BASE_URL": endpoint.url, "API_KEY": endpoint.key, "MODEL_ID": endpoint.model_id}
        for ending, value in values.items():
            name = f"{api.upper()}_{ending}"
            # "none" is what the course gives the SDKs for a server that wants no key.
            if value != "none" if ending == "API_KEY" else redacted(value) != value:
                withheld.append(name)
            else:
                variables[name] = value
    return variables, withheld


def _local(settings: Settings) -> dict[str, str]:
    local, variables = local_model.ensure_running(settings), dict[str, str]()
    for api in get_args(Api):
        if api not in settings.endpoints:
            url = local.url if api == "openai" else local.url.removesuffix("/v1")
            values = {"BASE_URL": url, "API_KEY": local.key, "MODEL_ID": local.model_id}
            variables |= {f"{api.upper()}_{ending}": value for ending, value in values.items()}
    return variables
