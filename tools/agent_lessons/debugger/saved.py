"""`lessons log`, `lessons show` and `lessons why`."""

from collections import defaultdict
import json
from pathlib import Path
from typing import Any

from agent_lessons import catalog, console
from agent_lessons.chat.commands import show_verdict
from agent_lessons.chat.recall import sayings
from agent_lessons.console import out
from agent_lessons.debugger.blame.parts import divide
from agent_lessons.record.record import Turn
from agent_lessons.record.session import Session
from agent_lessons.record.why import why
from agent_lessons.settings import Settings, checked_name
from agent_lessons.settings.course import course_settings
from agent_lessons.storage.log import Entry, TurnLog
from agent_lessons.storage.sessions import memories_of, session_names
from agent_lessons.terminal.layout import say
from agent_lessons.terminal.screen import status_line
from agent_lessons.terminal.sent_view import show_raw, show_sent
from agent_lessons.text import folded, one_line, printable
from rich.text import Text

ON_A_SCREEN = 20
SHORT_ID = 8


def saved_turn(which: str, user: str | None) -> tuple[Settings, Turn]:
    settings = course_settings()
    return settings, TurnLog(settings).find(which, _whose(settings, user))


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def show_log(
    text: str,
    lesson: str | None,
    session: str | None,
    user: str | None,
    limit: int | None,
    as_json: bool,
) -> int:
    lesson, settings = lesson and catalog.name_of(lesson), course_settings()
    limit = limit or (None if as_json else ON_A_SCREEN)
    session = None if session is None else checked_name("--session", session)
    only = {"lesson": lesson, "session": session, "user_id": _whose(settings, user)}
    entries = TurnLog(settings).entries(None if text or not limit else limit + 1, **only)
    if wanted := folded(text):
        entries = [e for e in entries if wanted in folded(f"{e.said}\n{e.reply}\n{e.error}")]
    if as_json:
        print(json.dumps([entry._asdict() for entry in entries[:limit]]))
        return 0
    sessions = defaultdict(list)
    for entry in entries[:limit]:
        sessions[entry.lesson, entry.user, entry.session].append(entry)
    for (name, owner, which), turns in sessions.items():
        say(out, f"{name} · {owner} · session {which}", "bold")
        for entry in turns:
            _print_entry(entry)
        out.print()
    if not entries:
        filtered = text or lesson or session or user
        console.note("No saved turn matches." if filtered else "No turn is saved yet.")
    else:
        older = " --limit N lists older turns." if limit and len(entries) > limit else ""
        console.note(f"`lessons show {entries[0].id[:SHORT_ID]}` shows what was sent.{older}")
    return 0


def show_turn(which: str, user: str | None, raw: bool, as_json: bool, html: Path | None) -> int:
    settings, turn = saved_turn(which, user)
    if html:
        _write_session(html, settings, turn)
    if as_json:
        print_json(turn.as_json())
    if html or as_json:
        return 0
    say(out, f"{turn.lesson} · {turn.user} · session {turn.session} · {_when(turn.time)}", "dim")
    say(out, f"You> {turn.said}", "bold")
    if raw:
        show_raw(turn, settings, out)
    else:
        show_sent(turn, out, raw_command="--raw")
    out.print()
    for step in turn.steps:
        say(out, f"  {step.label}: {one_line(step.text, 300)}", "cyan")
    for text, style in [(turn.reply, "bold"), *((note, "yellow") for note in turn.notes)]:
        say(out, text, style)
    say(out, turn.error, "red")
    say(out, f"{status_line(turn)}\n{turn.link}" if turn.calls else "", "dim")
    return 0


def _write_session(file: Path, settings: Settings, turn: Turn) -> None:
    from agent_lessons.debugger.viewer import page

    page.check_target(file)
    log = TurnLog(settings)
    entries = log.entries(lesson=turn.lesson, session=turn.session, user_id=turn.user)
    turns = [log.turn(entry) for entry in reversed(entries)]
    place = [one.trace_id for one in turns].index(turn.trace_id)
    page.write_page(file, settings, [(f"{turn.lesson}, session {turn.session}", turns)], place)


def show_why(which: str, user: str | None, text: str) -> int:
    from agent_lessons.storage.database import open_database  # log and show do without Agno

    settings, turn = saved_turn(which, user)
    db, memories = open_database(settings), []
    if turn.session in session_names(settings, turn.lesson, turn.user):  # or they are not its own
        memories = [memory.memory for memory in memories_of(db, turn.user)]
    session = Session(turn.lesson, turn.user, turn.session)
    said_before = sayings(TurnLog(settings), session, memories, turn)
    verdict = why(text, turn, said_before, was_sent_memories(turn))
    show_verdict(verdict, out)
    if verdict.name != "sent" and any(step.kind == "retrieval" for step in turn.steps):
        say(out, "A search's ranking is not saved. /why in the chat says if a document has it.")
    return 0


def was_sent_memories(turn: Turn) -> bool:
    parts = (part for call in turn.calls for part in divide(call.request, turn.said).parts)
    return any(part.kind == "memory" for part in parts)


def _whose(settings: Settings, user: str | None) -> str | None:
    """On a database that others use, one's own turns unless told otherwise."""
    if user is not None:
        return checked_name("--user", user)
    return settings.user if settings.shares_database else None


def _print_entry(entry: Entry) -> None:
    start = f"  {entry.id[:SHORT_ID]}  {_when(entry.time)[5:]}  "
    width = max(20, out.width - len(start))
    said, reply = (one_line(printable(t), width) for t in (entry.said, entry.error or entry.reply))
    out.print(Text.assemble((start, "cyan"), said))
    out.print(Text(" " * len(start) + reply, "red" if entry.error else "dim"))


def _when(time: str) -> str:
    return time[:16].replace("T", " ")
