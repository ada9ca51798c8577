"""`lessons blame` and /blame."""

from functools import partial
from typing import Any

from agent_lessons import console
from agent_lessons.debugger.blame import screen
from agent_lessons.debugger.blame.logprobs import LocalModel, Logprobs
from agent_lessons.debugger.blame.measure import Asking
from agent_lessons.debugger.blame.parts import divide
from agent_lessons.debugger.blame.search import usual_calls
from agent_lessons.debugger.blame.verdict import MOST_CALLS, Blame
from agent_lessons.debugger.replay.resend import Destination, call_number
from agent_lessons.debugger.saved import print_json, saved_turn
from agent_lessons.kit.errors import LessonError, UsageError
from agent_lessons.record.record import Call, Json, Turn
from agent_lessons.record.why import find
from agent_lessons.settings import Settings
from agent_lessons.terminal import keyboard
from agent_lessons.text import count, one_line
from rich.console import Console


def in_a_chat(settings: Settings, turn: Turn, text: str) -> None:
    _blame(settings, turn, text, console.err)


def blame(which: str, user: str | None, text: str, **options: Any) -> int:
    return _blame(*saved_turn(which, user), text, console.out, **options)


def _blame(
    settings: Settings,
    turn: Turn,
    text: str,
    shown_on: Console,
    call: int | None = None,
    max_calls: int | None = None,
    yes: bool = False,
    as_json: bool = False,
) -> int:
    number, text = call_number(turn, call), " ".join(text.split())
    made = _checked(turn, number, text)
    divided, destination = divide(made.request, turn.said), Destination.of(settings, made)
    for note in destination.notes():
        console.warn(note)
    scoring = Logprobs.of(LocalModel(destination.server), made, text) if destination.local else None
    measure = scoring or Asking(partial(_ask, destination), text, made.reply.text)

    size, most = len(divided.parts), max_calls or MOST_CALLS
    if most <= measure.tries:
        raise UsageError(f"Raise --max-calls above {measure.tries}, or no part is tried.")
    usual = min(most, usual_calls(size) + 2 * measure.tries - 1)
    if size and destination.may_cost_money:
        tokens = f", of up to {made.tokens_in:,} tokens each" if made.tokens_in else ""
        console.note(
            f"This takes about {count(usual, 'call')} to {destination.name}{tokens}, and more for "
            f"a long cause's sentences. It stops at {most} at most. That may cost money.",
            "none",
        )
        if keyboard.is_person() and not yes and not keyboard.confirm("Go ahead?"):
            console.note("Nothing was sent.")
            return 1

    def show_progress() -> None:
        about = f"about {usual}" if measure.calls <= usual else f"{most} at most"
        console.show_spinner(f"Leaving out parts: call {measure.calls} of {about} (Ctrl-C stops)")

    measure.on_call = show_progress
    try:
        with console.working(f"Trying the request without each of its {count(size, 'part')}"):
            found = Blame(divided, measure, most)
            found.find_sentences()
    except KeyboardInterrupt:
        console.note(f"Stopped at call {measure.calls}. Nothing was changed.")
        raise
    if as_json:
        print_json({"id": turn.trace_id, "call": number, "reply": made.reply.text, **_json(found)})
    else:
        screen.show(shown_on, turn, number, found)
    return 0


def _checked(turn: Turn, number: int, text: str) -> Call:
    call = turn.calls[number - 1]
    if call.failed or not call.reply.text.strip():
        raise UsageError("That call gave no reply, so there is nothing to blame. Choose another.")
    if text and not find(call.reply.text, text):
        others = [n for n, other in enumerate(turn.calls, 1) if find(other.reply.text, text)]
        advice = "Give words that it has. For why it did not say them, use /why in the chat."
        if others:
            advice = f"Try `lessons blame {turn.trace_id[:8]} TEXT --call {others[-1]}`."
        reply = one_line(call.reply.text, 120)
        raise UsageError(f'"{one_line(text, 40)}" is not in the reply, "{reply}". {advice}')
    return call


def _ask(destination: Destination, request: Json) -> str:
    call = destination.send(request)
    if call.error:
        raise LessonError(call.error)
    if call.cut_by_server:
        raise LessonError(
            f"The request does not fit the context of {destination.name}, so more went unread "
            "than blame left out. Use a model with a longer context."
        )
    return call.reply.text


def _json(found: Blame) -> Json:
    parts = [
        {
            "messages": part.messages,
            "text": part.text,
            "score": round(finding.score, 3),
            "kind": part.kind,
            "matters": finding.role,
            "left_out_with": max(0, len(finding.among) - 1),
            "sentences": finding.sentences,
        }
        for part, finding in found.ranked
    ]
    measure = found.measure
    how = {"text": measure.text, "method": measure.name, "threshold": round(measure.enough, 3)}
    outcome = {"verdict": found.verdict, "summary": found.summary, "complete": found.complete}
    return how | outcome | {"calls": measure.calls, "parts": parts}
