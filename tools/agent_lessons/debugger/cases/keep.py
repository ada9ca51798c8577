"""`lessons keep`."""

from collections.abc import Sequence
from itertools import pairwise, takewhile
from pathlib import Path
import shlex

from agent_lessons import console
from agent_lessons.chat.commands import is_command
from agent_lessons.debugger.cases.case import Case
from agent_lessons.debugger.cases.file import add_case
from agent_lessons.debugger.saved import saved_turn, was_sent_memories
from agent_lessons.debugger.watch.watched_turn import NO_LINE, SAME_LINE
from agent_lessons.kit.errors import UsageError
from agent_lessons.record import bodies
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
    typed, earlier = _lines(log, turn)
    expect, reject, tools = (
        tuple(redacted(storable(text)) for text in texts) for texts in (expect, reject, tool)
    )
    case = Case(one_line(turn.said, 60), (*earlier, *typed), expect, reject, tools)
    comment = f"From turn {turn.trace_id[:8]} of {turn.lesson}"
    number, is_new = add_case(path, case, comment, make_folder(settings.home / "run"))
    if is_new:
        say(console.out, f"Kept {count(len(case.say), 'line')} as case {number} in {path}.")
    else:
        say(console.out, f"That is already case {number} in {path}.")

    if earlier:
        console.note(
            f"It starts with {count(len(earlier), 'line')} from before that run, as the model was "
            "sent them. Take out any that you did not type."
        )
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
    if NO_LINE in turn.notes:
        console.warn(f"{file} read no line, so `lessons test` cannot type one. Use input() in it.")
    else:
        console.note(f"Run it with `lessons test {shlex.join([str(file), *flags])}`.")
    return 0


def _lines(log: TurnLog, turn: Turn) -> tuple[list[str], list[str]]:
    """What was typed in its session up to that turn, and in the history that this began with."""
    if not _typeable([turn.said]):
        raise UsageError("That turn has no line that a test could type. Choose another turn.")
    only = {"lesson": turn.lesson, "user_id": turn.user, "session": turn.session}
    entries = takewhile(lambda e: e.id != turn.trace_id, reversed(log.entries(None, **only)))
    turns = [*filter(_left_a_mark, map(log.turn, entries)), turn]
    typed = [each.said for each in turns if SAME_LINE not in each.notes] or [turn.said]
    return _typeable(typed), _typeable(_history_of(turns[0]))


def _history_of(turn: Turn) -> list[str]:
    """A script may keep its own, and the log has each of its runs as a session."""
    if not turn.calls:
        return []
    request = turn.calls[(turn.reply_call or 1) - 1].request
    before = bodies.entries(request)[: max(0, bodies.question_in(request, turn.said) - 1)]
    answered = (entry for entry, after in pairwise(before) if not bodies.is_users(after))
    return [bodies.message_of(entry).content for entry in answered if bodies.is_users(entry)]


def _left_a_mark(turn: Turn) -> bool:
    """A turn that failed is left out of the history, but what its tools did stays done."""
    return not turn.error or any(step.label == "Result" for step in turn.steps)


def _typeable(lines: list[str]) -> list[str]:
    return [line for line in map(str.strip, lines) if line and not is_command(line)]
