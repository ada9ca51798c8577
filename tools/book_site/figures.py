"""The live parts of a page: a viewer in a transcript's place, and a question to answer."""

import html
import re

from agent_lessons.debugger.viewer.page import figure
from agent_lessons.kit.errors import LessonError
from agent_lessons.record.record import Json
from transcript_blocks import place_in, saved, what_ifs_of

QUESTION = re.compile(
    r"(?s)<!-- predict[^\n]*-->\n(?P<asked>.+?)\n\n(?P<choices>- .+?)\n\n"
    r"<details><summary>[^<]*</summary>\n\n(?P<why>\*\*(?P<right>.+?)\.\*\*.*?)\n\n</details>"
)


def of_transcript(name: str, marker: str, words: str) -> str:
    """Blank for one that is only a terminal's text, and stays that."""
    run = saved(name)
    options: Json = {}
    match marker.partition("; ")[0].split():
        case ["request" | "calls", place]:
            runs = [run]
        case ["raw"]:
            runs, place, options = [run], "1", {"view": "raw"}
        case ["beside", other]:
            runs, place = [run, saved(other)], str(len(run["turns"]))
        case ["what", "if", place]:
            runs = [run]
            options["switches"] = [
                {"label": one.label, "change": one.change, "turns": its["turns"]}
                for one, its in what_ifs_of(name)
            ]
        case _:
            return ""
    models = {call["model"] for one in runs for turn in one["turns"] for call in turn["calls"]}
    credit = (
        f"Every reply was recorded from {' and '.join(sorted(models))}, and is shown as it came."
    )
    sides = [{"title": one["lesson"], "turns": one["turns"]} for one in runs]
    plain = html.escape("\n".join(words.splitlines()[1:-1]))
    viewer = figure(sides, start=place_in(run, place), credit=credit, **options)
    return f"{viewer}<noscript><pre>{plain}</pre></noscript>"


def with_questions(text: str) -> str:
    def question(found: re.Match[str]) -> str:
        choices = [line.removeprefix("- ") for line in found["choices"].splitlines()]
        if found["right"] not in choices:
            raise LessonError(f"The answer {found['right']} is not among {choices}. Add it.")
        buttons = "".join(
            f'<button type="button" data-right="{choice == found["right"]}">'
            f"{html.escape(choice)}</button>"
            for choice in choices
        )
        return (
            f'<div class="predict" markdown>\n\n{found["asked"]}\n\n'
            f'<div class="choices">{buttons}</div>\n<p class="verdict" role="status"></p>\n'
            f"<details markdown><summary>The answer</summary>\n\n{found['why']}\n\n</details>"
            "\n</div>"
        )

    return QUESTION.sub(question, text)
