"""`lessons replay`. A replay is a trace, and no turn: it stays out of the log."""

from collections import Counter
from contextlib import suppress
import json
import time

from agent_lessons import console
from agent_lessons.debugger.replay import screen
from agent_lessons.debugger.replay.changes import Changed, changed
from agent_lessons.debugger.replay.resend import Destination, call_number
from agent_lessons.debugger.saved import print_json, saved_turn
from agent_lessons.debugger.watch.spans import add_llm_span
from agent_lessons.kit.errors import LessonError
from agent_lessons.record import notices
from agent_lessons.record.record import Call, Json, Turn
from agent_lessons.services import phoenix
from agent_lessons.tracing.provider import Trace, Tracing
from opentelemetry import trace


def replay(
    which: str,
    user: str | None,
    call: int | None,
    without: list[int],
    texts: list[tuple[int, str]],
    replace: list[list[str]],
    model: str | None,
    times: int,
    as_json: bool,
) -> int:
    settings, turn = saved_turn(which, user)
    number = call_number(turn, call)
    original = turn.calls[number - 1]
    change = changed(original.request, without, texts, replace)
    destination = Destination.of(settings, original, model)
    notes = [*change.notes, *destination.notes()]
    for note in notes:
        console.warn(note)
    if not as_json:
        screen.show_change(turn, number, change, destination.model)
    with suppress(LessonError):  # the replay can go on, and its delivery will say why not
        phoenix.ensure_started(settings)

    tracing = Tracing(turn.lesson, settings)
    made: list[tuple[Call, str]] = []
    try:
        try:
            # After a failure, each further try would only fail in the same way.
            while len(made) < times and not (made and made[-1][0].error):
                console.show_spinner(f"Replay {len(made) + 1} of {times}")
                made.append(_traced(tracing, turn, number, change, destination))
        finally:  # after Ctrl-C too, the replies so far are shown
            console.hide_spinner()
            calls, links = [c for c, _ in made], [tracing.link("traces", t) for _, t in made]
            notes += (later := list(dict.fromkeys(n for c in calls for n in _remarks(c))))
            groups = Counter(call.reply.text.strip() for call in calls if not call.error)
            if as_json:
                about = {"id": turn.trace_id, "call": number, "original": original.reply.text}
                about |= change.as_json() | {"notes": notes}
                about |= {"model": destination.model, "url": destination.url}
                replies = [_as_json(*pair, link) for pair, link in zip(made, links, strict=True)]
                grouped = [{"reply": reply, "times": n} for reply, n in groups.most_common()]
                print_json(about | {"replies": replies, "groups": grouped})
            elif made:
                screen.show_replies(original, calls, groups, later, links)
    finally:
        tracing.shutdown()
    if error := made[-1][0].error:
        raise LessonError(error)
    return 0


def _remarks(call: Call) -> list[str]:
    if call.error:
        return []
    remarks = [*notices.about(call), *notices.cut_short([call])]
    remarks += [f"The course {mend}." for mend in call.mends]
    if call.reply.tool_calls:
        remarks.append("The model asked for a tool. A replay shows the call, and never runs it.")
    return remarks


def _as_json(call: Call, trace_id: str, link: str) -> Json:
    reply = {"reply": call.reply.content, "tool_calls": call.reply.tool_calls, "error": call.error}
    counts = {"tokens_in": call.tokens_in, "tokens_out": call.tokens_out}
    return reply | counts | {"trace_id": trace_id, "link": link, "request": call.request}


def _traced(
    tracing: Tracing, turn: Turn, number: int, change: Changed, destination: Destination
) -> tuple[Call, str]:
    origin = {"replay_of": turn.trace_id, "original": tracing.link("traces", turn.trace_id)}
    metadata = origin | {"call": number} | change.as_json()
    attributes = {"input.value": turn.said, "user.id": turn.user, "metadata": json.dumps(metadata)}
    with tracing.root(attributes) as (root, _):
        root.update_name(f"replay of {turn.trace_id[:8]}")
        began, call = time.monotonic(), destination.send(change.request)
        add_llm_span(tracing, call, began, root)
        Trace("", "", [], root).end_with(call.reply.text, call.error)
    return call, trace.format_trace_id(root.get_span_context().trace_id)
