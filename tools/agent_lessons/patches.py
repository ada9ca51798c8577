"""Every name in another library that the course replaces, and why. A test looks each one up."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from agent_lessons.dialects.transport import PATCHED
import wrapt

Wrapper = Callable[[Callable[..., Any], Any, tuple[Any, ...], dict[str, Any]], Any]

_INSTRUMENTOR = "openinference.instrumentation.agno"

# A reason, and the names that are patched for it, as "module:attribute".
PATCHES: Mapping[str, list[str]] = {
    "a provider's dialect is spoken, and the record taken, where a request leaves": PATCHED,
    "a thread belongs to the turn that started it": [
        "threading:Thread.start",
        "concurrent.futures.thread:ThreadPoolExecutor.submit",
    ],
    "a run begins": [
        f"agno.{kind.lower()}.{kind.lower()}:{kind}.{method}"
        for kind in ("Agent", "Team", "Workflow")
        for method in ("run", "arun")
    ],
    "a run goes on": [
        f"agno.{kind.lower()}.{kind.lower()}:{kind}.{method}"
        for kind in ("Agent", "Team", "Workflow")
        for method in ("continue_run", "acontinue_run")
    ],
    "a tool sees the messages of a run that goes on": [
        "agno.agent._tools:ahandle_tool_call_updates",
        "agno.agent._tools:ahandle_tool_call_updates_stream",
    ],
    "a user's message is known from a prompt": [
        "agno.agent._messages:get_user_message",
        "agno.agent._messages:aget_user_message",
        "agno.team._messages:_get_user_message",
        "agno.team._messages:_aget_user_message",
    ],
    "a user's message is no template": [
        "agno.agent._messages:format_message_with_state_variables",
        "agno.team._messages:_format_message_with_state_variables",
    ],
    "a hook's failure fails the turn": [
        "agno.agent._hooks:log_exception",
        "agno.team._hooks:log_exception",
    ],
    "a tool gets its arguments as they were sent": ["agno.utils.tools:get_function_call"],
    "the instrumentor traces only some model classes": [f"{_INSTRUMENTOR}:find_model_subclasses"],
    "the instrumentor needs a name for each part of a workflow": [
        f"{_INSTRUMENTOR}._workflow_wrapper:{name}"
        for name in (
            "_WorkflowWrapper.run",
            "_WorkflowWrapper.arun",
            "_StepWrapper.run",
            "_StepWrapper.arun",
            "_ParallelWrapper.execute",
            "_ParallelWrapper.aexecute",
        )
    ],
    "an agent in a workflow's step holds its own calls": [
        f"{_INSTRUMENTOR}._workflow_wrapper:_StepWrapper.run"
    ],
    "a step that holds steps has a span": [
        f"agno.workflow.{kind.lower()}:{kind}.{method}"
        for kind in ("Router", "Steps", "Loop", "Condition")
        for method in ("execute", "execute_stream")
    ],
    "a parallel step's span has its steps' results": [
        f"{_INSTRUMENTOR}._workflow_wrapper:_ParallelWrapper.execute"
    ],
    "an agent with no database is in no session": [f"{_INSTRUMENTOR}._runs_wrapper:_run_arguments"],
    "a paused run's span says what it waits for": [
        f"{_INSTRUMENTOR}._runs_wrapper:_extract_run_response_output"
    ],
    "our errors end an experiment": [
        "phoenix.client.resources.experiments:_print_experiment_error"
    ],
    "Phoenix listens on loopback": ["grpc.aio:server"],
    "the Playground runs the local model": [
        "phoenix.server.api.helpers.playground_clients:_get_builtin_provider_client"
    ],
    "the Playground waits for the local model": [
        "phoenix.server.api.subscriptions:_create_task_with_timeout"
    ],
    "watch sees a script's own provider": ["opentelemetry.sdk.trace:TracerProvider.__init__"],
    "watch sees each span start": ["opentelemetry.sdk.trace:Span.start"],
    "watch sees each span end": ["opentelemetry.sdk.trace:Span.end"],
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
