"""Traces a watched script's Agno runs, from its first run on. Their spans mark out the turns."""

from collections.abc import Callable
from functools import cache
import threading
from typing import Any

from agent_lessons.chat.loop import running
from agent_lessons.chat.opening import reach_threads
from agent_lessons.debugger.watch.grouping import AGNO
from agent_lessons.debugger.watch.spans import Spans
from agent_lessons.patches import patch
from agent_lessons.tracing import instrumentor
import wrapt


class _Named(wrapt.ObjectProxy[Any]):
    """Only the instrumentor sees it. To name the workflow itself would change its id."""

    @property
    def name(self) -> str:
        return self.__wrapped__.name or "Workflow"


def trace_runs(spans: Spans) -> None:
    """Nothing is imported for a script that does not use Agno."""
    lock = threading.Lock()

    @cache
    def are_ours_to_trace() -> bool:
        reach_threads()  # Agno updates memories on one
        if ours := not (spans.script_has_a_provider or running):
            _instrument(spans)
        return ours

    def run_begins(initialize: Callable[..., Any], _: Any, args: Any, kwargs: Any) -> Any:
        with lock:
            are_ours_to_trace()
        return initialize(*args, **kwargs)

    def workflow_runs(run: Callable[..., Any], workflow: Any, args: Any, kwargs: Any) -> Any:
        with lock:
            is_traced = are_ours_to_trace()
        if not is_traced:
            return run(*args, **kwargs)
        from openinference.instrumentation.agno._workflow_wrapper import _WorkflowWrapper

        traced = getattr(_WorkflowWrapper(spans.tracing.provider.get_tracer(AGNO)), run.__name__)
        return traced(run, _Named(workflow), args, kwargs)

    patch("watch sees an agent's first run", run_begins)
    patch("watch makes a workflow's run one turn", workflow_runs)


def _instrument(spans: Spans) -> None:
    """Agents, teams and tools only: it would crash on a workflow or a step that has no name."""
    from agno.workflow import Parallel, Step, Workflow
    from openinference.instrumentation.agno import AgnoInstrumentor

    agno = AgnoInstrumentor()
    if agno.is_instrumented_by_opentelemetry:  # with no provider, so it exports nothing
        agno.uninstrument()
    untraced = {part: dict(vars(part)) for part in (Workflow, Step, Parallel)}
    with instrumentor.without_models():
        agno.instrument(tracer_provider=spans.tracing.provider)
    for part, members in untraced.items():
        for name, member in members.items():
            if vars(part)[name] is not member:
                setattr(part, name, member)
