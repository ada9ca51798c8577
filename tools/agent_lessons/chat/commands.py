"""The chat's slash commands. None of them changes a conversation."""

from collections.abc import Callable, Iterator
import re
import shlex
from typing import Any

from agent_lessons import catalog, console
from agent_lessons.chat import recall
from agent_lessons.chat.loop import Chat
from agent_lessons.kit.errors import UsageError
from agent_lessons.record.record import Turn
from agent_lessons.record.why import Verdict, why, why_not_retrieved
from agent_lessons.settings import Settings
from agent_lessons.storage.connection import named_errors
from agent_lessons.storage.sessions import memories_of
from agent_lessons.terminal.layout import say
from agent_lessons.terminal.sent_view import show_raw, show_sent
from agent_lessons.text import count, redacted
from rich.console import Console

Blame = Callable[[Settings, Turn, str], object]

_COMMAND = re.compile(r"/([A-Za-z]+)(?:\s+(.*))?", re.DOTALL)
EXIT_COMMANDS = ("/exit", "/quit")
EXIT_WORDS = ("exit", "quit", "bye")


def is_command(line: str) -> bool:
    return bool(_COMMAND.fullmatch(line)) or line.lower() in EXIT_WORDS


def run_command(chat: Chat, line: str, blame: Blame) -> bool:
    """Carry out the line if it is a command. Returns whether it was."""
    if not (command := _COMMAND.fullmatch(line)):
        return False
    try:
        _carry_out(chat, command[1].lower(), (command[2] or "").strip("\"' "), blame)
    except UsageError as error:
        console.warn(str(error))
    return True


def _carry_out(chat: Chat, name: str, argument: str, blame: Blame) -> None:
    match name:
        case "sent":
            show_sent(_turn(chat, argument), raw_command=f"/raw {argument}".strip())
        case "raw":
            show_raw(_turn(chat, argument), chat.settings)
        case "blame":
            blame(chat.settings, _turn(chat), argument)
        case "why" if argument:
            _show_why(chat, argument)
        case "why":
            console.note("Name a word that the model should have known, as in /why Porto.")
        case "new" if chat.db:
            chat.start_anew()
            console.note(recall.greeting(chat.engine.log, chat.session))
        case "memories" if chat.db:
            lines = [f"{n}. {memory.memory}" for n, memory in enumerate(_memories(chat), 1)]
            nothing = f"Nothing is remembered about {chat.session.user}."
            console.note("\n".join(lines) or nothing, "none")
        case "forget" if chat.db:
            _forget(chat, argument)
        case _:
            if name != "help":
                console.warn(f"This lesson has no /{name}, and nothing was sent.")
            console.note("\n".join(_help(chat)), "none")


def _help(chat: Chat) -> Iterator[str]:
    yield "/sent [N]      every request of the last turn, or of turn N"
    yield "/raw [N]       the same, as the one text that the model read"
    yield "/why TEXT      why the model did not know TEXT"
    yield "/blame [TEXT]  what made the model say that, or say TEXT"
    if chat.db:
        yield "/new           start a new session"
    if _uses_memories(chat):
        yield "/memories      list what is remembered about you"
        yield "/forget N      forget memory N, or all of them with /forget all"
    yield "/exit          leave; so does Ctrl-D. Ctrl-C cancels a reply."


def _uses_memories(chat: Chat) -> bool:
    """The chat cannot see the options of an agent that a lesson's function runs."""
    return chat.uses_memories or chat.session.lesson == catalog.KEEPS_MEMORIES


def _turn(chat: Chat, number: str = "") -> Turn:
    if not (turn := recall.turn_of(chat.engine.log, chat.session, number)):
        raise UsageError("Nothing has been sent yet. Say something first.")
    return turn


def _memories(chat: Chat) -> list[Any]:
    with named_errors(chat.settings):
        return memories_of(chat.db, chat.session.user) if chat.db else []


def _forget(chat: Chat, which: str) -> None:
    memories = _memories(chat)
    choices = {str(n): [memory] for n, memory in enumerate(memories, 1)} | {"all": memories}
    if which not in choices:
        raise UsageError("Say /forget all, or /forget with a number from /memories.")
    with named_errors(chat.settings):
        chat.db.delete_user_memories([memory.memory_id for memory in choices[which]])
    console.note(f"Forgot {count(len(choices[which]), 'memory', 'memories')}.", "none")
    if choices[which]:
        file = str(chat.engine.file and chat.engine.file.name)
        reset = shlex.join(["lessons", "reset", "--lesson", file, "--user", chat.session.user])
        console.note(f"Your words are still in saved turns and in traces. `{reset}` removes those.")


def _show_why(chat: Chat, wanted: str) -> None:
    last = recall.turn_of(chat.engine.log, chat.session)
    memories = [memory.memory for memory in _memories(chat)]
    sayings = recall.sayings(chat.engine.log, chat.session, memories, last)
    verdict = why(wanted, last, sayings, _uses_memories(chat))
    if last and not last.error and chat.ranking and chat.ranking[0] == last.said:
        verdict = why_not_retrieved(wanted, last, chat.ranking[1]) or verdict
    show_verdict(verdict, console.err)


def show_verdict(verdict: Verdict, screen: Console) -> None:
    say(screen, redacted(f"{verdict.name.capitalize()}. {verdict.reason}"), "bold")
    for line in verdict.evidence:
        say(screen, redacted(f"  {line}"))
    say(screen, verdict.advice)
