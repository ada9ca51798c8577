"""The chat's slash commands. None of them calls a model."""

from collections.abc import Iterator
import re
from typing import TYPE_CHECKING

from agent_lessons import console
from agent_lessons.terminal.conversation import Conversation
from agent_lessons.terminal.sent_view import show_sent
from agent_lessons.text import count
from agent_lessons.turns.why import Saying, mentions, why

if TYPE_CHECKING:
    from agent_lessons.storage.session import Session

_COMMAND = re.compile(r"/([A-Za-z]+)(?:\s+(.*))?", re.DOTALL)
EXIT_COMMANDS = ("/exit", "/quit")
EXIT_WORDS = ("exit", "quit", "bye")


def is_command(line: str) -> bool:
    return bool(_COMMAND.fullmatch(line)) or line.lower() in EXIT_WORDS


def run_command(chat: Conversation, line: str) -> bool:
    """Carry out the line if it is a command. Returns whether it was."""
    if not (command := _COMMAND.fullmatch(line)):
        return False
    session, memories = chat.session, chat.abilities.memories
    match command[1].lower(), command[2] or "":
        case "sent", _ if chat.turns:
            show_sent(chat.turns[-1])
        case "sent", _:
            console.note("Nothing has been sent yet. Say something first.")
        case "why", "":
            console.note("Name a word that the model should have known, as in /why Porto.")
        case "why", wanted:
            _show_why(chat, wanted.strip("\"'"))
        case "new", _ if session:
            session.start_anew()
            chat.start_anew()
            console.note(session.description())
        case "memories", _ if session and memories:
            _list_memories(session)
        case "forget", which if session and memories:
            _forget(session, which)
        case name, _:
            if name != "help":
                console.warn(f"This lesson has no /{name}, and nothing was sent.")
            console.note("\n".join(_help(chat)), "none")
    return True


def _help(chat: Conversation) -> Iterator[str]:
    yield "/sent        every request of the last turn, in full"
    yield "/why TEXT    why the model did not know TEXT"
    if chat.session:
        yield "/new         start a new session"
    if chat.abilities.memories:
        yield "/memories    list what is remembered about you"
        yield "/forget N    forget memory N, or all of them with /forget all"
    yield "/exit        leave; so does Ctrl-D. Ctrl-C cancels a reply."


def _list_memories(session: "Session") -> None:
    lines = [f"{n}. {memory.memory}" for n, memory in enumerate(session.memories(), 1)]
    console.note(
        "\n".join(lines) or f"Nothing is remembered about {session.settings.user}.", "none"
    )


def _forget(session: "Session", which: str) -> None:
    memories = session.memories()
    choices = {str(n): [memory] for n, memory in enumerate(memories, 1)} | {"all": memories}
    if which not in choices:
        console.warn("Say /forget all, or /forget with a number from /memories.")
        return
    session.forget(choices[which])
    console.note(f"Forgot {count(len(choices[which]), 'memory', 'memories')}.", "none")


def _show_why(chat: Conversation, wanted: str) -> None:
    last = chat.turns[-1] if chat.turns else None
    stored = chat.session.sayings() if chat.session else ()
    sayings = [saying for saying in (*stored, *_said_here(chat)) if mentions(saying.text, wanted)]
    if last:  # the last turn is the one in question, and no source for itself
        sayings = [saying for saying in sayings if saying.text not in (last.said, last.reply)]
    verdict = why(wanted, last, sayings, chat.abilities)
    console.note(f"{verdict.name.capitalize()}. {verdict.reason}", "bold")
    if verdict.evidence:
        console.note(f"  {verdict.evidence}", "none")
    console.note(verdict.advice, "none")
    source = chat.lesson_file.read_text(encoding="utf-8", errors="replace").splitlines()
    for number, line in enumerate(source, 1):
        if verdict.line_with and line.strip().startswith(verdict.line_with):
            console.note(f"  {chat.lesson_file.name}:{number}  {line.strip()}")


def _said_here(chat: Conversation) -> Iterator[Saying]:
    for number, turn in enumerate(chat.turns[:-1], 1):
        for text, who in ((turn.reply, "the reply to"), (turn.said, "you, in")):
            yield Saying(
                text, f"{who} turn {number}", "a failed turn" if turn.error else "this session"
            )
