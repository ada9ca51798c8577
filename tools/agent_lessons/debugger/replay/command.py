"""`lessons replay`. A replay is a trace, and no turn: it stays out of the log."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections import Counter
from contextlib import suppress
import json

from agent_lessons import console
from agent_lessons.cli.arguments import on_a_call, positive, repeated, words
from agent_lessons.debugger.replay import screen
from agent_lessons.debugger.replay.changes import Changed, changed
from agent_lessons.debugger.replay.resend import Destination, call_number
from agent_lessons.debugger.saved import print_json, turn_asked_for
from agent_lessons.kit.errors import LessonError
from agent_lessons.record.record import Call, Json, Turn
from agent_lessons.services import phoenix
from agent_lessons.tracing.llm_span import llm_attributes
from agent_lessons.tracing.provider import Tracing
from agent_lessons.wire import notices
from opentelemetry import trace


def add_replay(parser: ArgumentParser) -> None:
    on_a_call(parser)
    repeated(parser, "--without", "N", "leave out message N", positive)
    repeated(parser, "--set", "N=TEXT", "send TEXT as message N", _new_text)
    does = "change these words, wherever they are; repeat it for more"
    parser.add_argument(
        "--replace", nargs=2, action="append", default=[], metavar=("OLD", "NEW"), help=does
    )
    parser.add_argument("--model", type=words, metavar="M", help="ask this model")
    parser.add_argument("--times", type=positive, default=1, metavar="K", help="ask K times")
    parser.add_argument("--json", action="store_true", help="print the replies as JSON")
    parser.set_defaults(carry_out=_replay)


def _new_text(given: str) -> tuple[int, str]:
    number, _, text = given.partition("=")
    if not text.strip():
        raise ArgumentTypeError('give a number and its new text, as in --set 1="Be brief."')
    return positive(number.strip()), text


def _replay(asked: Namespace) -> int:
    settings, turn = turn_asked_for(asked)
    number = call_number(turn, asked.call)
    original = turn.calls[number - 1]
    change = changed(original.request, asked.without, asked.set, asked.replace)
    destination = Destination.of(settings, original, asked.model)
    notes = [*change.notes, *destination.notes()]
    for note in notes:
        console.warn(note)
    if not asked.json:
        screen.show_change(turn, number, change, destination.model)
    with suppress(LessonError):  # the replay can go on, and its delivery will say why not
        phoenix.ensure_started(settings)

    tracing = Tracing(turn.lesson, settings)
    made: list[tuple[Call, str]] = []
    try:
        try:
            # After a failure, each further try would only fail in the same way.
            while len(made) < asked.times and not (made and made[-1][0].error):
                console.show_spinner(f"Replay {len(made) + 1} of {asked.times}")
                made.append(_traced(tracing, turn, number, change, destination))
        finally:  # after Ctrl-C too, the replies so far are shown
            console.hide_spinner()
            calls, links = [c for c, _ in made], [tracing.link("traces", t) for _, t in made]
            notes += (later := list(dict.fromkeys(n for c in calls for n in _remarks(c))))
            groups = Counter(call.reply.text.strip() for call in calls if not call.error)
            if asked.json:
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
    remarks = [*notices.about(call), *(f"The course {mend}." for mend in call.mends)]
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
        with trace.get_tracer("agent_lessons").start_as_current_span("model call") as span:
            call = destination.send(change.request)
            span.set_attributes(llm_attributes(call))
            for each in (root, span):
                each.set_attribute("output.value", call.reply.text)
                status = trace.StatusCode.ERROR if call.error else trace.StatusCode.OK
                each.set_status(status, call.error or None)
    return call, trace.format_trace_id(root.get_span_context().trace_id)
