"""Four ways to carry one long session, on a real model: uv run benchmarks/compaction.py

Each is lesson 29 with one line changed, and gets the same lines. Results are capped in all four.
Run nothing else on the model meanwhile, since other work would push its prompts out of the cache.
"""

from argparse import ArgumentParser
import os
from pathlib import Path
from tempfile import TemporaryDirectory

from agent_lessons import catalog, console
from agent_lessons.debugger.cases.reading import says
from agent_lessons.debugger.child import DrivenLesson
from agent_lessons.exercises.answers import edited
from agent_lessons.record.record import Turn
from agent_lessons.terminal.json_lines import Orders

COMPACTS = "    compact(turns, view)"
WAYS = {
    "No compaction": "",
    "A window of three turns": "    view.summarised = max(0, len(turns) - 3)",
    "Cleared results": "    if size(history(turns, view)) > BUDGET: view.cleared = len(turns) - 1",
    "Cleared, then a summary": COMPACTS,
}
TASK = [  # model-written, before any run
    "My name is Ada, and my railcard's number is 5821. When is the first train to Porto?",
    "Look up the first train to Faro.",
    "I am bringing a cello. Look up the first train to Braga.",
    "Book me a ticket to Braga.",
    "Look up the first train to Coimbra.",
    "Look up the trains to Porto from 9 o'clock.",
    "Look up the trains to Faro from 10 o'clock.",
]
FACTS = {  # asked in this order, after the task
    "What is my railcard's number?": "5821",
    "Which instrument am I bringing?": "cello",
    "Which city have I booked a ticket to?": "Braga",
    "What is my name?": "Ada",
}


def session(change: str) -> list[Turn]:
    lesson = catalog.original("29").path
    source = edited(lesson.read_text(encoding="utf-8"), [(COMPACTS, change)])
    assert source, f"Lesson 29 no longer has the line {COMPACTS}"
    with TemporaryDirectory() as folder:
        (file := Path(folder, lesson.name)).write_text(source, encoding="utf-8")
        environment = os.environ | {"LESSONS_DATABASE_URL": f"sqlite:///{folder}/lessons.db"}
        with DrivenLesson(file, environment, orders=Orders(approve=True, folder=folder)) as driven:
            return [driven.say(line) for line in [*TASK, *FACTS]]


def row(name: str, turns: list[Turn]) -> str:
    calls = [call for turn in turns for call in turn.calls]
    sent = sum(call.tokens_in or 0 for call in calls)
    cached = sum(call.tokens_cached or 0 for call in calls)
    answers = zip(turns[len(TASK) :], FACTS.values(), strict=True)
    kept = [(turn, fact) for turn, fact in answers if turn.calls]
    in_request = sum(any(says(m.text, f) for m in t.calls[-1].messages) for t, f in kept)
    in_reply = sum(says(turn.reply, fact) for turn, fact in kept)
    largest = max(call.tokens_in or 0 for call in calls)
    figures = f"{largest:,} | {sent - cached:,} | {cached:,}"
    return f"| {name} | {figures} | {in_request} of {len(FACTS)} | {in_reply} of {len(FACTS)} |"


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--show", action="store_true", help="print every conversation")
    show = parser.parse_args().show
    print("| Way | Largest request | Tokens read | Cached | Facts sent | Facts given |")
    print("|---|---|---|---|---|---|")
    with console.named_errors():
        for name, change in WAYS.items():
            turns = session(change)
            for turn in turns if show else ():
                console.note(f"{turn.said} -> {[call.reply.text for call in turn.calls]}")
            print(row(name, turns), flush=True)
