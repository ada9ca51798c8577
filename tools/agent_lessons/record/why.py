"""Why did the model not know that? One verdict, which claims no more than the record proves."""

from collections.abc import Sequence
from dataclasses import dataclass
import re
from typing import Literal

from agent_lessons.record import bodies
from agent_lessons.record.record import Call, Turn
from agent_lessons.text import count, folded, one_line

Place = Literal["this session", "a memory", "another session", "a failed turn"]


@dataclass(frozen=True)
class Saying:
    """A place, before the turn in question, where something was said or kept."""

    text: str
    where: str
    place: Place


@dataclass(frozen=True)
class Verdict:
    name: Literal[
        "never said", "not sent", "sent", "cannot tell", "in no document", "not retrieved"
    ]
    reason: str
    advice: str
    evidence: tuple[str, ...] = ()


def find(text: str, wanted: str) -> re.Match[str] | None:
    """`age` is not in "message", nor `47` in "470", but `seat` is in "seats"."""
    wanted = folded(wanted)
    starts = r"(?<![^\W_])" if re.match(r"[0-9a-zß-ӿ]", wanted) else ""
    ends = r"(?!\d)" if wanted[-1:].isdigit() else ""
    return re.search(starts + re.escape(wanted) + ends, folded(text))


def why(
    wanted: str, turn: Turn | None, sayings: Sequence[Saying] | None, memories: bool
) -> Verdict:
    """Judge the request that wrote the reply. `sayings` is None if the log cannot be read."""
    if not turn or not turn.reply_call:
        return Verdict("cannot tell", _no_request(turn), "Ask a question, then /why again.")
    call = turn.calls[turn.reply_call - 1]
    told = _who_was_told(wanted, turn)
    in_question = 0
    for number, message in enumerate(call.messages, 1):
        if find(_beside_the_question(call, turn, number), wanted):
            evidence = f"{message.role}: {_excerpt(message.text, wanted)}"
            where = f"message {number} of {len(call.messages)}"
            return _sent(wanted, turn, call, where, (evidence, *told))
        if find(message.text, wanted):
            in_question = number
    if tool := next((tool for tool in call.tools if find(tool, wanted)), None):
        return _sent(wanted, turn, call, "a tool's schema", (_excerpt(tool, wanted), *told))

    others = [other for other in turn.calls[: turn.reply_call] if other.agent != call.agent]
    if not in_question and (others := [other for other in others if _has(other, wanted)]):
        return Verdict(
            "not sent",
            f"{_name(call)} wrote the reply, and was not told.",
            f"Have {_name(others[0])} pass it on: an agent knows only what it is sent.",
            told,
        )
    found = [s for s in sayings or () if find(s.text, wanted) and s.text != turn.said]
    if found:
        order = ("this session", "a memory", "another session", "a failed turn")
        saying = min(found, key=lambda saying: order.index(saying.place))
        evidence = f"{saying.where}: {_excerpt(saying.text, wanted)}"
        return Verdict("not sent", *_why_not_sent(saying, call, memories), (evidence, *told))
    if sayings is None:
        reason = "It was not in the request, apart from any question, and the log cannot be read."
        return Verdict("cannot tell", reason, "Run `lessons doctor`.", told)
    if in_question:
        reason = f"Except in the question itself, which was sent as message {in_question}."
    elif find(turn.said, wanted):
        reason = "It is in your line, but the lesson sent the model other words."
        return Verdict("not sent", reason, "Type /sent to see them.", told)
    else:
        reason = "It is in none of your earlier turns, and none of your memories."
        if find(call.reply.text, wanted):
            reason += " The model brought it up by itself."
    advice = "If the agent should know more, tell it, or give it a tool that can look it up."
    if unused := ", ".join(_tools_not_called(turn)):
        reason += f" It was offered {unused}, and did not call {'them' if ',' in unused else 'it'}."
        advice = "If a tool has the fact, say when to call it, in its description or instructions."
    return Verdict("never said", reason, advice, told)


def _tools_not_called(turn: Turn) -> list[str]:
    """The record has no result of theirs, so it cannot say whether one has the fact."""
    calls = turn.calls[: turn.reply_call]
    called = {made.name for call in calls for made in call.reply.tool_calls}
    requests = (bodies.as_chat_completion(call.request) for call in calls)
    offered = (tool["function"]["name"] for sent in requests for tool in sent.get("tools") or [])
    return [name for name in dict.fromkeys(offered) if name and name not in called]


def why_not_retrieved(wanted: str, turn: Turn, ranking: Sequence[str]) -> Verdict | None:
    """None if the request had it: then the search did its part, and `why` has the verdict."""
    for call in turn.calls:
        numbers = range(1, len(call.messages) + 1)
        if any(find(_beside_the_question(call, turn, number), wanted) for number in numbers):
            return None
    for rank, passage in enumerate(ranking, 1):
        if find(passage, wanted):
            reason = f"It is in the index, at rank {rank:,} of {len(ranking):,}, and was not sent."
            advice = (
                "/sent shows what was chosen. Mend the ranking, or ask in the document's words."
            )
            return Verdict("not retrieved", reason, advice, (_excerpt(passage, wanted),))
    reason = f"None of the {count(len(ranking), 'passage')} in the index has it."
    return Verdict("in no document", reason, "Add it to a document, or try another word for it.")


def _beside_the_question(call: Call, turn: Turn, number: int) -> str:
    """The question may name the thing. That is no proof that the fact was sent."""
    text, said = folded(call.messages[number - 1].text), folded(turn.said)
    if text == said:  # asked now, or asked before in the same words
        return ""
    if said and said in text and number == bodies.question_in(call.request, turn.said):
        before, _, after = text.rpartition(said)
        return f"{before} {after}"
    return text


def _no_request(turn: Turn | None) -> str:
    if not turn:
        return "This session has no turn yet."
    if turn.error:
        return "The last turn failed, so no request wrote a reply."
    if not turn.calls:
        return "No request is recorded for the last turn."
    return "The reply is not the words of any one call, so no one request can be judged."


def _sent(wanted: str, turn: Turn, call: Call, where: str, evidence: tuple[str, ...]) -> Verdict:
    reason = f"It was in {where} of the request that wrote the reply."
    if call.cut_by_server:
        reason += " But the server read only part of that request, and does not say which."
        advice = "Give the server a longer context. For Ollama, raise OLLAMA_CONTEXT_LENGTH."
        return Verdict("cannot tell", reason, advice, evidence)
    if find(turn.reply, wanted):
        return Verdict("sent", reason, "The reply has it too.", evidence)
    first = call.messages[0]
    prompt = f' ("{one_line(first.content, 50)}")' if first.role == "system" else ""
    advice = f"If the reply needed it, reword {_name(call)}'s instructions{prompt}"
    return Verdict("sent", reason, f"{advice}, or try a stronger model.", evidence)


def _why_not_sent(saying: Saying, call: Call, memories: bool) -> tuple[str, str]:
    if saying.place == "a failed turn":
        return "That turn failed, so it was left out of the history.", "Say it again."
    if saying.place == "a memory":
        if memories:
            return "It is a memory now, but was not one when the request was sent.", "Ask again."
        return "It is a memory, and this agent was sent none.", "See add_memories_to_context."
    if memories:
        return "It was not kept as a memory.", "Change what the agent is told to remember."
    if saying.place == "another session":
        advice = "Resume that session, or keep facts as memories, which reach every session."
        return "It was said in another session.", advice
    if replayed := sum(m.role == "user" and m.mark == "replayed" for m in call.messages):
        reason = f"The request had only {count(replayed, 'earlier turn')}, and none had it."
        return reason, "Widen the window (num_history_runs), or keep it in a summary."
    advice = "Send the earlier turns again: a list, or a db with add_history_to_context=True."
    return "The request had no history: it stood alone.", advice


def _has(call: Call, wanted: str) -> bool:
    return any(find(message.text, wanted) for message in call.messages)


def _name(call: Call) -> str:
    return call.agent or "the agent"


def _who_was_told(wanted: str, turn: Turn) -> tuple[str, ...]:
    """For a team. A helper that ran after the reply had no part in it."""
    calls = [call for call in turn.calls[: turn.reply_call] if not call.failed]
    agents = dict.fromkeys(map(_name, calls))
    told = {_name(call) for call in calls if _has(call, wanted)}
    if len(agents) < 2:
        return ()
    return tuple(
        f"{label}: {', '.join(name for name in agents if (name in told) == was_told) or 'nobody'}"
        for label, was_told in (("Told", True), ("Not told", False))
    )


def _excerpt(text: str, wanted: str) -> str:
    line, found = " ".join(text.split()), find(text, wanted)
    start = max(0, (found.start() if found else 0) - 40)
    end = start + len(wanted) + 80
    return ("…" if start else "") + line[start:end] + ("…" if end < len(line) else "")
