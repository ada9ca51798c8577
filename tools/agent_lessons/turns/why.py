"""Why did the model not know that? One verdict, from the record and the store."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal
import unicodedata

from agent_lessons.turns.record import Turn


@dataclass(frozen=True)
class Saying:
    """A place where the text was said or kept."""

    text: str
    where: str
    place: Literal["this session", "another session", "a failed turn", "a memory"]


@dataclass(frozen=True)
class Abilities:
    """How the running lesson remembers."""

    history: bool = False
    window: int | None = None
    memories: bool = False


@dataclass(frozen=True)
class Verdict:
    name: Literal["never said", "not sent", "sent"]
    reason: str
    evidence: str
    advice: str
    line_with: str = ""  # text that finds the line of the lesson to change


def mentions(text: str, wanted: str) -> bool:
    return _folded(wanted) in _folded(text)


def why(wanted: str, last: Turn | None, sayings: Sequence[Saying], can: Abilities) -> Verdict:
    """Judge the last turn's request. `sayings` are the other places that mention `wanted`."""
    calls = last.main_calls if last else ()
    if last and calls:
        messages = calls[-1].messages
        for number, message in enumerate(messages, 1):
            # The question itself may name the thing; that is no proof that the fact was sent.
            is_question = message.mark == "new" and message.content == last.said
            if mentions(message.text, wanted) and not (is_question and sayings):
                return Verdict(
                    "sent",
                    f"It was in message {number} of {len(messages)} of the last request. "
                    "If the reply missed it, the model ignored it.",
                    f"{message.role}: {_excerpt(message.text, wanted)}",
                    "Word the instructions more plainly, or try a stronger model.",
                    "instructions=",
                )
    if not sayings:
        return Verdict(
            "never said",
            "It is in none of your turns and none of your memories.",
            "",
            "Tell the agent, or give it a tool that can look it up (lesson 12).",
        )
    order = ("this session", "a memory", "another session", "a failed turn")
    saying = min(reversed(sayings), key=lambda saying: order.index(saying.place))
    reason, advice, line_with = _why_not_sent(saying, can, asked=bool(calls))
    evidence = f"{saying.where}: {_excerpt(saying.text, wanted)}"
    return Verdict("not sent", reason, evidence, advice, line_with)


def _why_not_sent(saying: Saying, can: Abilities, asked: bool) -> tuple[str, str, str]:
    if saying.place == "a failed turn":
        return "That turn failed, and a failed turn is never replayed.", "Say it again.", ""
    if not asked:
        return "This session has sent no request yet.", "Ask a question, then /why again.", ""
    if can.memories and saying.place == "a memory":
        return "It became a memory after the last request was sent.", "Ask again.", ""
    if can.memories:
        advice = "Change what the extractor is told to keep."
        return "It was not kept as a memory.", advice, "extractor = "
    if saying.place != "this session":
        advice = "Resume that session with --session, or keep facts as memories (lesson 11)."
        return "It was said in another session.", advice, ""
    if not can.history:
        advice = "Lesson 03 replays a list; lesson 10 adds a db and add_history_to_context=True."
        return "This lesson has no history: each request stands alone.", advice, ""
    if can.window:
        reason = f"It fell out of the window of {can.window} turns, and no summary carried it."
        return reason, "Widen the window, or keep it in a summary (lesson 15).", "num_history_runs="
    advice = "A summary keeps old facts in fewer tokens (lesson 15)."
    return "It was left out to fit the model's context, or cleared by a reset.", advice, ""


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def _excerpt(text: str, wanted: str) -> str:
    line = " ".join(text.split())
    start = max(0, _folded(line).find(_folded(wanted)) - 40)
    end = start + len(wanted) + 80
    return ("…" if start else "") + line[start:end] + ("…" if end < len(line) else "")
