"""Every name in another library that the course replaces, and why. A test looks each one up."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from agent_lessons.dialects.transport import PATCHED
import wrapt

Wrapper = Callable[[Callable[..., Any], Any, tuple[Any, ...], dict[str, Any]], Any]

# A reason, and the names that are patched for it, as "module:attribute".
PATCHES: Mapping[str, list[str]] = {
    "a provider's dialect is spoken, and the record taken, where a request leaves": PATCHED,
    "a thread belongs to the turn that started it": [
        "threading:Thread.start",
        "concurrent.futures.thread:ThreadPoolExecutor.submit",
    ],
    "the instrumentor traces only some model classes": [
        "openinference.instrumentation.agno:find_model_subclasses"
    ],
    "Agno prints the traceback of an error that it then logs": ["traceback:print_exc"],
    "our errors end an experiment": [
        "phoenix.client.resources.experiments:_print_experiment_error"
    ],
    "Phoenix listens on loopback": ["grpc.aio:server"],
    "watch sees a script's own provider": ["opentelemetry.sdk.trace:TracerProvider.__init__"],
    "watch sees each span start": ["opentelemetry.sdk.trace:Span.start"],
    "watch sees each span end": ["opentelemetry.sdk.trace:Span.end"],
    "watch sees an agent's first run": [
        "agno.agent.agent:Agent.initialize_agent",
        "agno.team.team:Team.initialize_team",
    ],
    "watch makes a workflow's run one turn": [
        "agno.workflow.workflow:Workflow.run",
        "agno.workflow.workflow:Workflow.arun",
    ],
    "a script under test stays off other machines": PATCHED,
    "a script under test stays off database servers": [
        "sqlalchemy.engine.default:DefaultDialect.connect",
        "psycopg:connect",
    ],
    "a script under test may turn out to be a lesson": ["agent_lessons.startup:start"],
}


@cache
def patch(reason: str, wrapper: Wrapper) -> None:
    """Wrap each name once, when its module is imported. Nothing is imported for it."""
    for name in PATCHES[reason]:
        module_name, _, attribute = name.partition(":")

        def wrap(module: Any, attribute: str = attribute) -> None:
            wrapt.wrap_function_wrapper(module, attribute, wrapper)

        wrapt.register_post_import_hook(wrap, module_name)
