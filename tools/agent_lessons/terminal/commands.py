"""The chat's slash commands. None of them changes a conversation."""

from collections.abc import Iterator
import re
from typing import TYPE_CHECKING

from agent_lessons import console
from agent_lessons.kit.errors import UsageError
from agent_lessons.record.why import Verdict, why, why_not_retrieved
from agent_lessons.terminal.chat import Chat
from agent_lessons.terminal.layout import say
from agent_lessons.terminal.sent_view import show_raw, show_sent
from agent_lessons.text import count, redacted
from rich.console import Console

if TYPE_CHECKING:
    from agent_lessons.storage.store import Store

_COMMAND = re.compile(r"/([A-Za-z]+)(?:\s+(.*))?", re.DOTALL)
EXIT_COMMANDS = ("/exit", "/quit")
EXIT_WORDS = ("exit", "quit", "bye")


def is_command(line: str) -> bool:
    return bool(_COMMAND.fullmatch(line)) or line.lower() in EXIT_WORDS


def run_command(chat: Chat, line: str) -> bool:
    """Carry out the line if it is a command. Returns whether it was."""
    if not (command := _COMMAND.fullmatch(line)):
        return False
    try:
        _carry_out(chat, command[1].lower(), (command[2] or "").strip("\"' "))
    except UsageError as error:
        console.warn(str(error))
    return True


def _carry_out(chat: Chat, name: str, argument: str) -> None:
    match name:
        case "sent" | "raw":
            if not (turn := chat.turn(argument)):
                console.note("Nothing has been sent yet. Say something first.")
            elif name == "sent":
                show_sent(turn, raw_command=f"/raw {argument}".strip())
            else:
                show_raw(turn, chat.settings)
        case "why" if argument:
            _show_why(chat, argument)
        case "why":
            console.note("Name a word that the model should have known, as in /why Porto.")
        case "new" if chat.store:
            chat.start_anew()
            console.note(chat.greeting())
        case "memories" if chat.store:
            lines = [f"{n}. {memory.memory}" for n, memory in enumerate(chat.store.memories(), 1)]
            nothing = f"Nothing is remembered about {chat.session.user}."
            console.note("\n".join(lines) or nothing, "none")
        case "forget" if chat.store:
            _forget(chat.store, argument)
        case _ if name in chat.more_commands:
            chat.more_commands[name].carry_out(chat, argument)
        case _:
            if name != "help":
                console.warn(f"This lesson has no /{name}, and nothing was sent.")
            console.note("\n".join(_help(chat)), "none")


def _help(chat: Chat) -> Iterator[str]:
    yield "/sent [N]      every request of the last turn, or of turn N"
    yield "/raw [N]       the same, as the one text that the model read"
    yield "/why TEXT      why the model did not know TEXT"
    for name, command in chat.more_commands.items():
        yield f"/{name} {command.arguments}".ljust(15) + command.does
    if chat.store:
        yield "/new           start a new session"
    if chat.uses_memories:
        yield "/memories      list what is remembered about you"
        yield "/forget N      forget memory N, or all of them with /forget all"
    yield "/exit          leave; so does Ctrl-D. Ctrl-C cancels a reply."


def _forget(store: "Store", which: str) -> None:
    memories = store.memories()
    choices = {str(n): [memory] for n, memory in enumerate(memories, 1)} | {"all": memories}
    if which not in choices:
        raise UsageError("Say /forget all, or /forget with a number from /memories.")
    store.forget(choices[which])
    console.note(f"Forgot {count(len(choices[which]), 'memory', 'memories')}.", "none")


def _show_why(chat: Chat, wanted: str) -> None:
    last = chat.turn()
    verdict = why(wanted, last, chat.sayings(last), chat.uses_memories)
    if last and not last.error and chat.ranking and chat.ranking[0] == last.said:
        verdict = why_not_retrieved(wanted, last, chat.ranking[1]) or verdict
    show_verdict(verdict, console.err)


def show_verdict(verdict: Verdict, screen: Console) -> None:
    say(screen, redacted(f"{verdict.name.capitalize()}. {verdict.reason}"), "bold")
    for line in verdict.evidence:
        say(screen, redacted(f"  {line}"))
    say(screen, verdict.advice)
