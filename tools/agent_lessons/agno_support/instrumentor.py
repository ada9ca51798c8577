"""Workarounds for OpenInference's instrumentor of Agno."""

from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from functools import wraps
import threading
from typing import Any

from agent_lessons.patches import patch
from agent_lessons.record.open_turn import written_call
from agent_lessons.tracing.llm_span import KIND
from opentelemetry import context, trace
import wrapt

_tracer = trace.get_tracer(__name__)
_leaving_models_out = threading.Event()


def install(for_a_lesson: bool) -> None:
    """A watched script keeps the spans that it would have without the course."""
    patch("the instrumentor needs a name for each part of a workflow", _with_a_name)
    patch("an agent in a workflow's step holds its own calls", _with_its_context)
    if for_a_lesson:
        patch("the instrumentor traces only some model classes", _imported_models)
        patch("a step that holds steps has a span", _traced_if_instrumented)
        patch("a parallel step's span has its steps' results", _in_place_of_the_instrumentors)
        patch("an agent with no database is in no session", _without_a_made_up_session)
        patch("a paused run's span says what it waits for", _what_it_waits_for)


@contextmanager
def without_models() -> Iterator[None]:
    """For `watch`, which makes its LLM spans from what was sent."""
    patch("the instrumentor traces only some model classes", _imported_models)
    install(for_a_lesson=False)
    _leaving_models_out.set()
    try:
        yield
    finally:
        _leaving_models_out.clear()


def _imported_models(*_: Any) -> list[type]:
    """It would import every provider's SDK to find the model classes, for seconds."""
    from agno.models.base import Model

    found: list[Any] = [] if _leaving_models_out.is_set() else list(Model.__subclasses__())
    for model in found:
        found += [subclass for subclass in model.__subclasses__() if subclass not in found]
    # Subclasses first, or a method that they inherit would be wrapped twice.
    return sorted(found, key=lambda model: -len(model.__mro__))


class _Named(wrapt.ObjectProxy[Any]):
    @property
    def name(self) -> str:
        return self.__wrapped__.name or type(self.__wrapped__).__name__


def _with_a_name(traced: Callable[..., Any], _: Any, args: Any, options: Any) -> Any:
    """It crashes on a name that is None. To give one would change what the next step is sent."""
    method, part, *rest = args
    return traced(method, _Named(part), *rest, **options)


def _with_its_context(traced: Callable[..., Any], _: Any, args: Any, options: Any) -> Any:
    """At each event it makes the step's span the current one, over the agent's that is open."""
    method, *rest = args

    @wraps(method)
    def execute(*args: Any, **options: Any) -> Any:
        result = method(*args, **options)
        return _in_own_context(result) if isinstance(result, Generator) else result

    return traced(execute, *rest, **options)


def _in_own_context(events: Generator[Any, None, None]) -> Iterator[Any]:
    """Whichever span was current when it yielded is current again when it goes on."""
    own = context.get_current()
    try:
        while True:
            token = context.attach(own)
            try:
                event = next(events)
            except StopIteration:
                return
            finally:
                own = context.get_current()
                context.detach(token)
            yield event
    finally:
        token = context.attach(own)
        events.close()
        context.detach(token)


def _traced_if_instrumented(execute: Callable[..., Any], part: Any, args: Any, options: Any) -> Any:
    """It has no span for a Router, a Loop, a Condition or Steps, so a trace shows no choice."""
    from agno.workflow import Step

    if not hasattr(Step.execute, "__wrapped__"):
        return execute(*args, **options)
    return _traced(execute, part, args, options)


def _in_place_of_the_instrumentors(_theirs: Any, _: Any, args: Any, options: Any) -> Any:
    """Its output is every streamed piece of every step, and it is OK when a step has failed."""
    return _traced(*args, **options)


def _traced(execute: Callable[..., Any], part: Any, args: Any, options: Any) -> Any:
    from agno.workflow.types import StepOutput

    name = f"{part.name or type(part).__name__}.{execute.__name__}"
    given = args[0] if args else options["step_input"]
    attributes = {KIND: "CHAIN", "input.value": str(given.previous_step_content or given.input)}

    def describe(span: trace.Span, output: Any) -> Any:
        if isinstance(output, StepOutput):
            span.set_attribute("output.value", _result_of(output))
            span.set_status(trace.StatusCode.OK if output.success else trace.StatusCode.ERROR)
        return output

    def stream() -> Generator[Any, None, None]:
        with _tracer.start_as_current_span(name, attributes=attributes) as span:
            for event in execute(*args, **options):
                yield describe(span, event)

    if execute.__name__ == "execute_stream":
        return _in_own_context(stream())
    with _tracer.start_as_current_span(name, attributes=attributes) as span:
        return describe(span, execute(*args, **options))


def _result_of(output: Any) -> str:
    """A step that holds steps says only how many there were."""
    if not output.steps:
        return str(output.content)
    if output.step_type == "Parallel":
        return "\n".join(f"{step.step_name}: {_result_of(step)}" for step in output.steps)
    return _result_of(output.steps[-1])


def _without_a_made_up_session(attributes: Callable[..., Any], _: Any, args: Any, __: Any) -> Any:
    """Agno gives every agent a session id, and Phoenix would show its turns as a conversation."""
    runner = args[0].get("agent") or args[0].get("team")
    is_stored = getattr(runner, "db", True)
    return [(key, value) for key, value in attributes(*args) if is_stored or key != "session.id"]


def _what_it_waits_for(output_of: Callable[..., str], _: Any, args: Any, __: Any) -> str:
    """Agno makes up a reply for a paused run, which reads as if the model had written it."""
    run = args[0]
    if not getattr(run, "is_paused", False):
        return output_of(run)
    tools = (requirement.tool_execution for requirement in run.active_requirements)
    calls = ", ".join(written_call(tool.tool_name, tool.tool_args or {}) for tool in tools if tool)
    return f"(paused before {calls})"
