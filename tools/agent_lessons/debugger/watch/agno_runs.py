"""Traces a watched script's Agno runs, from its first run on. Their spans mark out the turns."""

from collections.abc import Callable
import threading
from typing import Any

from agent_lessons.chat.loop import running
from agent_lessons.chat.opening import reach_threads
from agent_lessons.debugger.watch.spans import Spans
from agent_lessons.patches import patch
from agent_lessons.tracing import instrumentor


def trace_runs(spans: Spans) -> None:
    """Nothing is imported for a script that does not use Agno."""
    lock, decided = threading.Lock(), threading.Event()

    def run(method: Callable[..., Any], runner: Any, args: Any, kwargs: Any) -> Any:
        with lock:
            if not (decided.is_set() or spans.script_has_a_provider or running):
                _instrument(spans)
                method = getattr(runner, method.__name__)  # which may just have been replaced
            decided.set()
        reach_threads()  # Agno updates memories on one
        return method(*args, **kwargs)

    patch("a run begins", run)
    patch("a run goes on", run)


def _instrument(spans: Spans) -> None:
    from openinference.instrumentation.agno import AgnoInstrumentor

    agno = AgnoInstrumentor()
    if agno.is_instrumented_by_opentelemetry:  # with no provider, so it exports nothing
        agno.uninstrument()
    with instrumentor.without_models():
        agno.instrument(tracer_provider=spans.tracing.provider)
