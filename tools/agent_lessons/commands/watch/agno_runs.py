"""Traces a watched script's Agno runs, from its first run on. Their spans mark out the turns."""

from collections.abc import Callable
from functools import partial
import threading
from types import ModuleType
from typing import Any
from unittest.mock import patch

from agent_lessons.agno_support.runner import keep_threads_in_the_turn
from agent_lessons.commands.watch.spans import Spans
import wrapt

_RUNNERS = {
    "agno.agent.agent": "Agent",
    "agno.team.team": "Team",
    "agno.workflow.workflow": "Workflow",
}


def trace_runs(spans: Spans) -> None:
    """Nothing is imported for a script that does not use Agno."""
    lock, decided = threading.Lock(), threading.Event()

    def run(name: str, method: Callable[..., Any], runner: Any, args: Any, kwargs: Any) -> Any:
        with lock:
            is_first = not decided.is_set()
            if is_first and not spans.script_has_a_provider:
                _instrument(spans)
                method = partial(_again, runner, name)
            decided.set()
        keep_threads_in_the_turn()
        return method(*args, **kwargs)

    def wrap(module: ModuleType) -> None:
        for name in ("run", "arun", "continue_run", "acontinue_run"):
            if hasattr(runner := getattr(module, _RUNNERS[module.__name__]), name):
                wrapt.wrap_function_wrapper(runner, name, partial(run, name))

    for module in _RUNNERS:
        wrapt.register_post_import_hook(wrap, module)


def _again(runner: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    """The instrumentor has just replaced some methods, so this one is looked up anew."""
    return getattr(runner, name)(*args, **kwargs)


def _instrument(spans: Spans) -> None:
    from openinference.instrumentation import agno
    from openinference.instrumentation.agno import _workflow_wrapper

    vars(_workflow_wrapper)["getattr"] = _or_default_name
    instrumentor = agno.AgnoInstrumentor()
    if instrumentor.is_instrumented_by_opentelemetry:  # with no provider, so it exports nothing
        instrumentor.uninstrument()
    # No model class is traced: the LLM spans are made from what was sent.
    with patch.object(agno, "find_model_subclasses", list):
        instrumentor.instrument(tracer_provider=spans.provider)


def _or_default_name(part: object, attribute: str, *default: object) -> object:
    """The instrumentor crashes on a workflow or a step whose name is None.

    To name them would change the script: a step's name is in what the next step is sent.
    """
    value = getattr(part, attribute, *default)
    return default[0] if attribute == "name" and value is None and default else value
