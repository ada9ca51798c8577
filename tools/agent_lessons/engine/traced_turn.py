"""Makes a block of code one turn: one trace, one record, and at most one failure."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
import time

from agent_lessons.errors import TurnFailed
from agent_lessons.text import redacted
from agent_lessons.tracing.provider import Tracing
from agent_lessons.turns.attempt import Attempt, in_progress
from agent_lessons.turns.from_spans import calls_in
from agent_lessons.turns.record import Turn
from opentelemetry.trace import StatusCode, format_trace_id

_CUT_SHORT = {
    "length": "The reply was cut off at the model's length limit. Ask for a shorter one.",
    "max_tokens": "The reply was cut off at max_tokens. Ask for a shorter one, or raise it.",
    "content_filter": "The provider's content filter stopped the reply.",
}


@contextmanager
def traced_turn(
    attempt: Attempt,
    tracing: Tracing,
    attributes: Mapping[str, str],
    explain: Callable[[BaseException], str],
) -> Iterator[None]:
    """Whatever the block raises is caught. Afterwards, the record is in `attempt.record`."""
    started, token = time.monotonic(), in_progress.set(attempt)
    with tracing.root({"input.value": attempt.said, **attributes}) as (root, spans):
        try:
            yield
        except BrokenPipeError:
            raise
        except (Exception, KeyboardInterrupt) as error:
            attempt.fail(error)
        finally:
            in_progress.reset(token)
        calls = tuple(calls_in(spans))
        last_words = calls[-1].reply.content if calls else ""
        reply = last_words if attempt.reply is None else attempt.reply
        if not reply.strip():
            attempt.fail(TurnFailed("The model's reply was empty. Try again, in other words."))
        problem = redacted(explain(attempt.failure)) if attempt.failure else ""
        root.set_attribute("output.value", reply)
        root.set_status(StatusCode.ERROR if problem else StatusCode.OK, problem or None)
    cut_short = [_CUT_SHORT[c.finish_reason] for c in calls if c.finish_reason in _CUT_SHORT]
    trace_id = format_trace_id(root.get_span_context().trace_id)
    attempt.record = Turn(
        said=redacted(attempt.said),
        reply=redacted(reply),
        calls=calls,
        seconds=time.monotonic() - started,
        trace_id=trace_id,
        link=tracing.delivery.api.link("traces", trace_id),
        error=problem,
        notes=tuple(dict.fromkeys(attempt.notes + cut_short)),
    )
