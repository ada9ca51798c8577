"""What a lesson says as it ends: its exercise, and the next lesson."""

from pathlib import Path

from agent_lessons import console
from agent_lessons.content.docstring import COMMAND, ORIGINALS, LessonFile, lessons_in
from agent_lessons.terminal import keyboard


def say_what_is_next(path: Path) -> None:
    """Only to a person, and only for a file with the name of one of the course's lessons."""
    lessons = lessons_in(ORIGINALS)
    names = [lesson.name for lesson in lessons]
    if not keyboard.is_person() or path.stem not in names:
        return
    place, steps = names.index(path.stem), []
    if place:  # the echo loop has no exercise
        is_copy = path.resolve().parent.name == "exercises"
        command = f"{'check' if is_copy else 'exercise'} {LessonFile(path).number}"
        steps += [f"Exercise: {COMMAND} {command}"]
    if following := lessons[place + 1 :]:
        steps += [f"Next:     {COMMAND} run {following[0].number}", f"{'':10}{following[0].idea}"]
    else:
        steps += [f"Next:     {COMMAND} new my-agent", f"{'':10}an agent of your own"]
    console.note("\n".join(["", *steps]))
