"""`lessons keep`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
import shlex

from agent_lessons import console
from agent_lessons.commands.arguments import on_a_turn, repeated
from agent_lessons.commands.cases.case import Case
from agent_lessons.commands.cases.file import add_case
from agent_lessons.commands.saved import turn_asked_for, was_sent_memories
from agent_lessons.errors import UsageError
from agent_lessons.record.record import Turn
from agent_lessons.settings import make_folder
from agent_lessons.storage.log import TurnLog
from agent_lessons.terminal.commands import is_command
from agent_lessons.terminal.layout import say
from agent_lessons.text import count, one_line, redacted, storable


def add_keep(parser: ArgumentParser) -> None:
    on_a_turn(parser)
    repeated(parser, "--expect", "TEXT", "the last reply must say this")
    repeated(parser, "--reject", "TEXT", "the last reply must not say this")
    repeated(parser, "--tool", "NAME", "the last turn must call this tool")
    parser.add_argument(
        "--cases", type=Path, default="cases.toml", metavar="PATH", help="if not cases.toml"
    )
    parser.set_defaults(carry_out=_keep)


def _keep(asked: Namespace) -> int:
    settings, turn = turn_asked_for(asked)
    path, expect, reject, tools = asked.cases, asked.expect, asked.reject, asked.tool
    log = TurnLog(settings)
    checks = (
        tuple(redacted(storable(text)) for text in texts) for texts in (expect, reject, tools)
    )
    case = Case(one_line(turn.said, 60), tuple(_lines(log, turn)), *checks)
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


def _lines(log: TurnLog, turn: Turn) -> Iterator[str]:
    """An earlier turn that failed was never replayed, so it is no part of the conversation."""
    if not turn.said.strip() or is_command(turn.said.strip()):
        raise UsageError("That turn has no line that a test could type. Choose another turn.")
    only = {"lesson": turn.lesson, "user_id": turn.user, "session": turn.session}
    for entry in reversed(log.entries(None, **only)):
        line = entry.said.strip()
        if entry.id == turn.trace_id:
            break
        if line and not entry.error and not is_command(line):
            yield line
    yield turn.said.strip()
