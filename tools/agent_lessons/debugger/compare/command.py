"""Runs the same turns through two real lessons, in sessions that are thrown away."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
import os
from pathlib import Path

from agent_lessons import catalog, console
from agent_lessons.chat.commands import is_command
from agent_lessons.debugger.cases.throwaway import thrown_away
from agent_lessons.debugger.child import NEW_SESSION
from agent_lessons.debugger.compare import screen
from agent_lessons.debugger.saved import print_json
from agent_lessons.debugger.viewer import page
from agent_lessons.debugger.watch.command import settings_for
from agent_lessons.docstring import LessonFile
from agent_lessons.kit.errors import UsageError
from agent_lessons.record.record import Turn
from agent_lessons.settings.course import course_settings

Pair = tuple[Turn, Turn]


def compare(
    names: list[str], say: list[str], as_json: bool, allow: list[str], html: Path | None
) -> int:
    if html:
        page.check_target(html)
    if len(names) not in (0, 2):
        raise UsageError("Name two lessons, as in `compare 02 03`, or none for 09 and 10.")
    first, second = names or ("09", "10")
    lessons = catalog.chatting(first), catalog.chatting(second)
    lines = [_checked(line) for line in say] or lessons[0].turns_to_try
    if not set(lines) - {NEW_SESSION}:
        raise UsageError('There is nothing to say. Add a turn with --say "TEXT".')

    labels, pairs, records = _labels(lessons), list[Pair](), []
    for pair, new_session in _run(lessons, lines, allow):
        pairs.append(pair)
        if as_json:
            results = [turn.as_json() for turn in pair]
            records.append({"said": pair[0].said, "new_session": new_session, "results": results})
        else:
            screen.show_turn(labels, len(pairs), pair, new_session)
    if as_json:
        print_json({"lessons": [lesson.name for lesson in lessons], "turns": records})
    else:
        screen.show_tokens(labels, pairs)
    if html:
        sides = list(zip(labels, zip(*pairs, strict=True), strict=True))
        page.write_page(html, course_settings(), sides, len(pairs) - 1)
    return int(any(turn.error for pair in pairs for turn in pair))


def _labels(lessons: tuple[LessonFile, LessonFile]) -> tuple[str, str]:
    first, second = lessons
    if first.name != second.name:
        return first.name, second.name
    if first.path.parent.name == second.path.parent.name:
        return f"{first.name} (left)", f"{second.name} (right)"
    return f"{first.path.parent.name}/{first.name}", f"{second.path.parent.name}/{second.name}"


def _checked(line: str) -> str:
    line = line.strip()
    if not line or (is_command(line) and line != NEW_SESSION):
        raise UsageError(f'--say takes a message for the model, or {NEW_SESSION}, not "{line}".')
    return line


def _run(
    lessons: Sequence[LessonFile], lines: Sequence[str], allow: Sequence[str]
) -> Iterator[tuple[Pair, bool]]:
    environment = dict(os.environ)  # each side reads its own .env
    settings = settings_for(lessons[0].path, console.note)
    first, second = (
        thrown_away(each.path, settings, environment, "compare", allow) for each in lessons
    )
    with first as left, second as right:
        turns = left.converse(lines, lessons[0].name), right.converse(lines, lessons[1].name)
        for before, line in pairwise(["", *lines]):
            if line != NEW_SESSION:
                yield (next(turns[0]), next(turns[1])), before == NEW_SESSION
