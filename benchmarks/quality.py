"""How often each lesson is right on a real model: the local one, or the endpoint in your settings.

uv run benchmarks/quality.py [NN ...]              varied turns
uv run benchmarks/quality.py --try 10 [NN ...]     each lesson's own Try turns, ten times
"""

import argparse
from collections.abc import Iterator
from contextlib import ExitStack
import os
import sys
from tempfile import TemporaryDirectory

from agent_lessons import console
from agent_lessons.course import catalog
from agent_lessons.turns.record import Turn
from agent_lessons.workbench.driver import DrivenLesson
from cases import TRY_POINTS, VARIED, Case, Row


def conversations(row: Row) -> Iterator[tuple[Case, list[Turn]]]:
    """Each case gets an empty database and, if the lesson keeps anything, its own process."""
    path = catalog.original(row.lesson).path
    for group in [row.cases] if row.stateless else [[case] for case in row.cases]:
        with ExitStack() as stack:
            database = f"sqlite:///{stack.enter_context(TemporaryDirectory())}/lessons.db"
            environment = os.environ | {"LESSONS_DATABASE_URL": database}
            lesson = stack.enter_context(DrivenLesson(path, environment, row.flags))
            for case in group:
                yield case, lesson.converse(case.lines)


def measure(row: Row, show_all: bool) -> str:
    right, also, seconds, largest = 0, 0, [], 0
    for case, turns in conversations(row):
        is_right = not any(turn.error for turn in turns) and case.is_right(turns)
        right += is_right
        also += bool(is_right and case.also and case.also(turns))
        seconds += [turn.seconds for turn in turns]
        largest = max([largest, *(call.tokens_in or 0 for call in turns[0].calls[:1])])
        if show_all or not is_right:
            console.note(f"{row.lesson} {'right' if is_right else 'WRONG'}:")
            for turn in turns:
                written = " | ".join(call.reply.text for call in turn.calls)
                console.note(f"    {turn.said} -> {written!r} {turn.error}")
    score, mean = f"{right}/{len(row.cases)}", sum(seconds) / len(seconds)
    score += f" ({also}/{len(row.cases)})" if row.cases[0].also else ""
    return f"| {row.lesson} | {row.what} | {score} | {mean:.1f} | {largest} |"


def try_rows(runs: int) -> Iterator[Row]:
    for number, check in TRY_POINTS.items():
        cases = [Case(catalog.original(number).turns_to_try, check)] * runs
        stateless = any(row.stateless for row in VARIED if row.lesson == number)
        yield Row(number, "its Try turns show its point", cases, stateless=stateless)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("lessons", nargs="*", metavar="NN")
    parser.add_argument("--try", dest="runs", type=int, default=0, metavar="RUNS")
    parser.add_argument("--show", action="store_true", help="print every reply, right ones too")
    options = parser.parse_args()
    with console.named_errors():
        wanted = [catalog.original(number).number for number in options.lessons]
        print("| Lesson | What is scored | Right | Seconds a turn | First request, tokens |")
        print("|---|---|---|---|---|")
        for row in try_rows(options.runs) if options.runs > 0 else VARIED:
            if not wanted or row.lesson in wanted:
                print(measure(row, options.show))
                sys.stdout.flush()


if __name__ == "__main__":
    main()
