"""`lessons keep`."""

from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
import shlex

from agent_lessons import console
from agent_lessons.chat.commands import is_command
from agent_lessons.debugger.cases.case import Case
from agent_lessons.debugger.cases.file import add_case
from agent_lessons.debugger.saved import saved_turn, was_sent_memories
from agent_lessons.debugger.watch.watched_turn import SAME_LINE
from agent_lessons.kit.errors import UsageError
from agent_lessons.record.record import Turn
from agent_lessons.settings import make_folder
from agent_lessons.storage.log import TurnLog
from agent_lessons.terminal.layout import say
from agent_lessons.text import count, one_line, redacted, storable


def keep(
    which: str,
    user: str | None,
    expect: Sequence[str],
    reject: Sequence[str],
    tool: Sequence[str],
    cases: Path,
) -> int:
    settings, turn = saved_turn(which, user)
    path, log = cases, TurnLog(settings)
    expect, reject, tools = (
        tuple(redacted(storable(text)) for text in texts) for texts in (expect, reject, tool)
    )
    case = Case(one_line(turn.said, 60), tuple(_lines(log, turn)), expect, reject, tools)
    comment = f"From turn {turn.trace_id[:8]} of {turn.lesson}"
    number, is_new = add_case(path, case, comment, make_folder(settings.home / "run"))
    if is_new:
        say(console.out, f"Kept {count(len(case.say), 'line')} as case {number} in {path}.")
    else:
        say(console.out, f"That is already case {number} in {path}.")

    if not (expect or reject or tools):
        console.warn("It checks only that no turn fails. Fill in its expect, or use --expect.")
    elif misses := " ".join(case.misses([turn])):
        console.note(f"The saved turn misses it. {misses}")
    else:
        console.note("The saved turn passes it.")
    if len(case.say) == 1 and was_sent_memories(turn):
        console.warn(
            "That turn was sent memories, and a test starts with none. Put the lines that "
            'taught them, and then "/new", at the start of its say.'
        )
    file = Path(log.last_file(turn.lesson, turn.user) or "FILE")
    file = file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file
    flags = [] if path == Path("cases.toml") else ["--cases", str(path)]
    console.note(f"Run it with `lessons test {shlex.join([str(file), *flags])}`.")
    return 0


def _lines(log: TurnLog, turn: Turn) -> list[str]:
    """What was typed in its session, up to that turn."""
    if not _can_be_typed(turn.said):
        raise UsageError("That turn has no line that a test could type. Choose another turn.")
    only = {"lesson": turn.lesson, "user_id": turn.user, "session": turn.session}
    entries = takewhile(lambda e: e.id != turn.trace_id, reversed(log.entries(None, **only)))
    earlier = filter(_left_a_mark, map(log.turn, entries))
    lines = [each.said for each in (*earlier, turn) if SAME_LINE not in each.notes]
    return [line.strip() for line in lines or [turn.said] if _can_be_typed(line)]


def _left_a_mark(turn: Turn) -> bool:
    """A turn that failed is taken out of the history, unless a tool had run."""
    return not turn.error or any(step.label == "Result" for step in turn.steps)


def _can_be_typed(line: str) -> bool:
    return bool(line.strip()) and not is_command(line.strip())
