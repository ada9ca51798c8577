"""The chat's slash commands. None of them calls a model."""

from collections.abc import Iterator
import re
from typing import TYPE_CHECKING

from agent_lessons import console
from agent_lessons.lesson.sent_view import show_sent
from agent_lessons.text import count
from agent_lessons.turns.why import Saying, mentions, why

if TYPE_CHECKING:
    from agent_lessons.lesson.running import Lesson

_COMMAND = re.compile(r"/([A-Za-z]+)(?:\s+(.*))?", re.DOTALL)
EXIT_COMMANDS = ("/exit", "/quit")
EXIT_WORDS = ("exit", "quit", "bye")


def is_command(line: str) -> bool:
    return bool(_COMMAND.fullmatch(line)) or line.lower() in EXIT_WORDS


def run_command(lesson: "Lesson", line: str) -> bool:
    """Carry out the line if it is a command. Returns whether it was."""
    if not (command := _COMMAND.fullmatch(line)):
        return False
    memories = lesson._abilities.memories
    match command[1].lower(), command[2] or "":
        case "sent", _ if lesson._turns:
            show_sent(lesson._turns[-1])
        case "sent", _:
            console.note("Nothing has been sent yet. Say something first.")
        case "why", "":
            console.note("Name a word that the model should have known, as in /why Porto.")
        case "why", wanted:
            _show_why(lesson, wanted.strip("\"'"))
        case "new", _ if lesson._session:
            lesson._start_new_session()
        case "memories", _ if memories:
            _list_memories(lesson)
        case "forget", which if memories:
            _forget(lesson, which)
        case name, _:
            if name != "help":
                console.warn(f"This lesson has no /{name}, and nothing was sent.")
            console.note("\n".join(_help(lesson)), "none")
    return True


def _help(lesson: "Lesson") -> Iterator[str]:
    yield "/sent        every request of the last turn, in full"
    yield "/why TEXT    why the model did not know TEXT"
    if lesson._session:
        yield "/new         start a new session"
    if lesson._abilities.memories:
        yield "/memories    list what is remembered about you"
        yield "/forget N    forget memory N, or all of them with /forget all"
    yield "/exit        leave; so does Ctrl-D. Ctrl-C cancels a reply."


def _list_memories(lesson: "Lesson") -> None:
    assert lesson._session
    lines = [f"{n}. {memory.memory}" for n, memory in enumerate(lesson._session.memories(), 1)]
    console.note("\n".join(lines) or f"Nothing is remembered about {lesson.user_id}.", "none")


def _forget(lesson: "Lesson", which: str) -> None:
    assert lesson._session
    memories = lesson._session.memories()
    choices = {str(n): [memory] for n, memory in enumerate(memories, 1)} | {"all": memories}
    if which not in choices:
        console.warn("Say /forget all, or /forget with a number from /memories.")
        return
    lesson._session.forget(choices[which])
    console.note(f"Forgot {count(len(choices[which]), 'memory', 'memories')}.", "none")


def _show_why(lesson: "Lesson", wanted: str) -> None:
    last = lesson._turns[-1] if lesson._turns else None
    stored = lesson._session.sayings() if lesson._session else ()
    sayings = [saying for saying in (*stored, *_said_here(lesson)) if mentions(saying.text, wanted)]
    if last:  # the last turn is the one in question, and no source for itself
        sayings = [saying for saying in sayings if saying.text not in (last.said, last.reply)]
    verdict = why(wanted, last, sayings, lesson._abilities)
    console.note(f"{verdict.name.capitalize()}. {verdict.reason}", "bold")
    if verdict.evidence:
        console.note(f"  {verdict.evidence}", "none")
    console.note(verdict.advice, "none")
    source = lesson._file.read_text(encoding="utf-8", errors="replace").splitlines()
    for number, line in enumerate(source, 1):
        if verdict.line_with and line.strip().startswith(verdict.line_with):
            console.note(f"  {lesson._file.name}:{number}  {line.strip()}")


def _said_here(lesson: "Lesson") -> Iterator[Saying]:
    for number, turn in enumerate(lesson._turns[:-1], 1):
        for text, who in ((turn.reply, "the reply to"), (turn.said, "you, in")):
            yield Saying(
                text, f"{who} turn {number}", "a failed turn" if turn.error else "this session"
            )
