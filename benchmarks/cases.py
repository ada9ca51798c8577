"""The conversations that quality.py has with each lesson, and how their replies are scored.

The cases are model-written. No held-out one is changed, swapped or tuned on.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
import re
import tomllib

from agent_lessons.record.record import Turn

SETS = ("tuning", "held_out")

# Things that can be said in many ways. A pattern may use these names.
WORDINGS = {
    "<no>": r"\b(no|not|none|cannot|unable|unavailable|only|unfortunately|sorry|afraid)\b|n't",
    "<hello>": r"\b(hello|hi|hey|greetings|welcome|morning|afternoon|evening)\b|how (can|may) I",
    "<goodbye>": r"welcome|pleasure|glad|happy to|any ?time|no problem|enjoy|safe|have a|bye|"
    r"take care|thank|anything else",
    "<which city>": r"(which|what)\b.{0,20}\b(city|destination|one)|\bwhere\b|"
    r"(specify|provide|tell|give|know|need|name)\b.{0,40}\b(city|destination)",
    "<price>": r"\d ?(euro|eur\b|€)|(€|\$|£|eur) ?\d",
    "<time>": r"\d[:h]\d\d|\d ?[ap]\.?m\b",
    "<booked>": r"book|reserv|confirm|done|all set|secured",
}
_MACHINERY = r'</?tool_|"arguments"|\b(Action|Observation):'  # no reply should show these


@dataclass(frozen=True)
class Case:
    """Patterns are regular expressions that ignore case. Most are about the last turn."""

    lesson: str
    kind: str
    lines: Sequence[str]  # "/new" starts a new session
    says: Sequence[str] = ()  # the reply has all of these
    never: str = ""  # and not this
    earlier: Sequence[str] = ()  # the replies before the last have all of these between them
    repeats: str = ""  # the reply has what this matched in the first reply
    calls: str = ""  # a tool call, written as name(arguments)
    never_calls: str = ""
    used: Sequence[str] = ()  # tool calls that are made in some turn
    booked: Sequence[str] | None = None  # all the tickets that were really booked, by city
    forgets: str = ""  # the assistant's system prompt no longer has this, or never did
    agents: Sequence[str] = ()  # exactly these agents made the last turn's calls
    file: str = ""  # the text of task.py, for a line that names it

    def misses(self, turns: Sequence[Turn], booked: Sequence[str] = ()) -> list[str]:
        """The names of the checks that fail. With none, the case is right."""
        last = turns[-1]
        before = "\n".join(turn.reply for turn in turns[:-1])
        sent = last.calls[0].messages if last.calls else ()
        prompt = "\n".join(message.content for message in sent if message.role == "system")
        chosen = found(self.repeats, turns[0].reply)
        passes = {
            "error": not any(turn.error for turn in turns),
            "machinery": not found(_MACHINERY, last.reply),
            "says": all(found(pattern, last.reply) for pattern in self.says),
            "never": not found(self.never, last.reply),
            "earlier": all(found(pattern, before) for pattern in self.earlier),
            "repeats": not self.repeats or (chosen and chosen == found(self.repeats, last.reply)),
            "calls": not self.calls or found(self.calls, _tool_calls([last])),
            "never_calls": not found(self.never_calls, _tool_calls([last])),
            "used": all(found(pattern, _tool_calls(turns)) for pattern in self.used),
            "booked": self.booked is None or sorted(self.booked) == sorted(booked),
            "forgets": not found(self.forgets, prompt),
            "agents": not self.agents or set(self.agents) == {call.agent for call in last.calls},
        }
        return [check for check, passed in passes.items() if not passed]


def load(name: str) -> list[Case]:
    tables = tomllib.loads(Path(__file__).with_name(f"cases_{name}.toml").read_text("utf-8"))
    return [Case(lesson, **fields) for lesson, cases in tables.items() for fields in cases]


def found(pattern: str, text: str) -> str:
    for name, wordings in WORDINGS.items():
        pattern = pattern.replace(name, f"(?:{wordings})")
    plain = text.replace("\u2019", "'").replace("*", "")  # a curly apostrophe, and Markdown's bold
    match = re.search(pattern, plain, re.IGNORECASE | re.MULTILINE) if pattern else None
    return match[0].lower() if match else ""


def _tool_calls(turns: Sequence[Turn]) -> str:
    return "\n".join(
        made for turn in turns for call in turn.calls for made in call.reply.tool_calls
    )
