"""Runs the same turns through two real lessons, in sessions that are thrown away."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict
import json
import os
from pathlib import Path
import sys
import tempfile

from agent_lessons import console
from agent_lessons.course import catalog
from agent_lessons.course.catalog import LessonFile
from agent_lessons.errors import UsageError
from agent_lessons.settings import load_settings
from agent_lessons.terminal.commands import is_command
from agent_lessons.turns.record import Turn
from agent_lessons.workbench import compare_screen
from agent_lessons.workbench.driver import NEW_SESSION, DrivenLesson

Pair = tuple[Turn, Turn]


def compare(first: str, second: str, say: Sequence[str], as_json: bool) -> int:
    lessons = catalog.find(first), catalog.find(second)
    for lesson in lessons:
        if lesson.name in ("01-echo-loop", "16-evals"):
            raise UsageError(f"{lesson.name} does not chat with a model. Choose from 02 to 15.")
    lines = [_checked(line) for line in say] or lessons[0].turns_to_try
    if not set(lines) - {NEW_SESSION}:
        raise UsageError('There is nothing to say. Add a turn with --say "TEXT".')
    for note in load_settings(lessons[0].path.parent).notes:
        console.note(note)

    names = lessons[0].name, lessons[1].name
    pairs: list[Pair] = []
    records = []
    for pair, new_session in _run(lessons, lines):
        pairs.append(pair)
        if as_json:
            results = [_as_json(turn) for turn in pair]
            records.append({"said": pair[0].said, "new_session": new_session, "results": results})
        else:
            compare_screen.show_turn(names, len(pairs), pair, new_session)
    if as_json:
        json.dump({"lessons": names, "turns": records}, sys.stdout, indent=2)
        print()
    else:
        compare_screen.show_tokens(names, pairs)
    return int(any(turn.error for pair in pairs for turn in pair))


def _checked(line: str) -> str:
    line = " ".join(line.splitlines()).strip()
    if not line or (is_command(line) and line != NEW_SESSION):
        raise UsageError(f'--say takes a message for the model, or {NEW_SESSION}, not "{line}".')
    return line


def _run(lessons: Sequence[LessonFile], lines: Sequence[str]) -> Iterator[tuple[Pair, bool]]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        sides = []
        for side, lesson in enumerate(lessons):
            database = {"LESSONS_DATABASE_URL": f"sqlite:///{folder / f'{side}.db'}"}
            sides.append(stack.enter_context(DrivenLesson(lesson.path, os.environ | database)))
        new_session = False
        for line in lines:
            turns = []
            for lesson, driven in zip(lessons, sides, strict=True):
                if line == NEW_SESSION:
                    driven.close()
                    continue
                driven.start()
                console.show_spinner(f"{lesson.name} is answering")
                turns.append(driven.say(line))
                console.hide_spinner()
            if turns:
                yield (turns[0], turns[1]), new_session
            new_session = not turns


def _as_json(turn: Turn) -> dict[str, object]:
    return asdict(turn) | {"tokens_in": turn.tokens_in, "tokens_out": turn.tokens_out}
