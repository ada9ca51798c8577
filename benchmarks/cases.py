"""The conversations that quality.py has with each lesson, and how their replies are scored.

The cases are model-written, and were dealt into two sets before any prompt was tried on them.
If a held-out miss leads to a change, all that lesson's cases move to tuning, and new ones come.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
import re
import tomllib

from agent_lessons.record.record import Turn

SETS = ("tuning", "held_out")


@dataclass(frozen=True)
class Case:
    """Patterns are regular expressions that ignore case, and are about the last turn."""

    lesson: str
    kind: str
    lines: Sequence[str]  # "/new" starts a new session
    says: Sequence[str] = ()  # the reply has all of these
    never: str = ""  # and not this
    repeats: str = ""  # the reply has what this matched in the first reply
    calls: str = ""  # a tool call, written as name(arguments)
    never_calls: str = ""
    forgets: str = ""  # the assistant's system prompt no longer has this, or never did
    member: str = ""  # the one member of the team that was asked
    file: str = ""  # the text of task.py, for a line that names it

    def is_right(self, turns: Sequence[Turn]) -> bool:
        if any(turn.error for turn in turns):
            return False
        last = turns[-1]
        tool_calls = "\n".join(written for call in last.calls for written in call.reply.tool_calls)
        sent = last.calls[0].messages if last.calls else ()
        prompt = "\n".join(message.content for message in sent if message.role == "system")
        chosen = _found(self.repeats, turns[0].reply)
        return (
            all(_found(pattern, last.reply) for pattern in self.says)
            and not _found(self.never, last.reply)
            and not _found(_MACHINERY, last.reply)
            and (not self.repeats or (bool(chosen) and chosen == _found(self.repeats, last.reply)))
            and (not self.calls or bool(_found(self.calls, tool_calls)))
            and not _found(self.never_calls, tool_calls)
            and not _found(self.forgets, prompt)
            and (not self.member or {c.agent for c in last.calls} == {"Leader", self.member})
        )


_MACHINERY = r'</?tool_|"arguments"|\b(Action|Observation):'  # no reply should show these


def load(name: str) -> list[Case]:
    tables = tomllib.loads(Path(__file__).with_name(f"cases_{name}.toml").read_text("utf-8"))
    return [Case(lesson, **fields) for lesson, cases in tables.items() for fields in cases]


def _found(pattern: str, text: str) -> str:
    match = re.search(pattern, text, re.IGNORECASE) if pattern else None
    return match[0].lower() if match else ""
