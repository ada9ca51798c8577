"""Right answers and tokens for lessons 24 to 27, on the local model or the one in your settings.

uv run benchmarks/context.py held_out [NN ...]
uv run benchmarks/context.py tuning [NN ...]      (other cases, to change a lesson by)

Each result is saved as it comes, and the same command carries on after a stop.
"""

import argparse
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
import json
from multiprocessing.pool import ThreadPool
import os
from pathlib import Path
import shutil
from statistics import fmean
from tempfile import TemporaryDirectory
import tomllib

from agent_lessons import catalog, console
from agent_lessons.debugger.child import DrivenLesson
from agent_lessons.exercises.scripted import Server
from agent_lessons.kit.errors import LessonError
from agent_lessons.record.record import Turn
from agent_lessons.services import endpoint
from agent_lessons.settings import load_settings, make_folder
from agent_lessons.terminal.json_lines import Orders
from cases import SETS, Case
from quality import key_of, share, transcript

SAMPLE = catalog.PACKAGE / "data" / "ticket-shop"
LESSONS = ("24", "25", "26", "27")
BASELINES = {"25": "25 --send-all", "26": "09"}  # lesson 09 has no tools


@dataclass(frozen=True)
class ProjectCase(Case):
    edited: str = ""  # the one line of the sample project that is new afterwards


@dataclass(frozen=True)
class Result:
    key: str  # it stands only while the case, the lesson's file and the model are the same
    row: str
    lines: Sequence[str]
    right: bool
    last_request: int  # tokens, of the agent that the user talks to
    tokens_in: int
    tokens_out: int
    calls: int
    transcript: list[str]


def load_cases(name: str) -> list[ProjectCase]:
    file = Path(__file__).with_name(f"cases_context_{name}.toml")
    tables = tomllib.loads(file.read_text("utf-8"))
    return [ProjectCase(number, **fields) for number, cases in tables.items() for fields in cases]


def commands_for(number: str, set_name: str) -> list[str]:
    """What a lesson's cases are run on. Only a figure to publish needs a baseline."""
    if set_name == "held_out" and number in BASELINES:
        return [number, BASELINES[number]]
    return [number]


def key_for(case: Case, command: str, model: str) -> str:
    return key_of((case, command, model, catalog.original(command[:2]).path.read_text("utf-8")))


def lines_in(project: Path) -> set[str]:
    return {line for file in project.glob("*.*") for line in file.read_text("utf-8").splitlines()}


def converse(case: Case, command: str) -> tuple[list[Turn], set[str]]:
    """The turns, with every edit approved, and the lines that they added to the project."""
    number, *flags = command.split()
    with Server() as collector, TemporaryDirectory() as folder:
        project = shutil.copytree(SAMPLE, Path(folder, "project"))
        flags += ["--project", str(project)] if number in ("26", "27") else []
        environment = os.environ | {
            "LESSONS_DATABASE_URL": f"sqlite:///{folder}/lessons.db",
            "PHOENIX_COLLECTOR_ENDPOINT": collector.url,
        }
        file = catalog.original(number).path
        with DrivenLesson(file, environment, flags, orders=Orders(approve=True)) as lesson:
            turns = [lesson.say(line) for line in case.lines]
        return turns, lines_in(project) - lines_in(SAMPLE)


def both_ways(turn: Turn) -> dict[str, Turn]:
    """Lesson 24's first call has no thinking. The rest of the turn has."""
    quick, *careful = turn.calls
    return {
        "24, thinking off": replace(turn, reply=quick.reply.content, calls=(quick,), error=""),
        "24, thinking on": replace(turn, calls=tuple(careful)),
    }


def measure(job: tuple[ProjectCase, str], model: str) -> list[Result]:
    case, command = job
    turns, added = converse(case, command)
    if failed := [turn for turn in turns if any(call.failed for call in turn.calls)]:
        raise LessonError(f"The server failed, so this case is not scored. {failed[0].error}")
    rows = {command: turns}
    if command == "24":
        rows = {row: [turn] for row, turn in both_ways(turns[0]).items()}
    return [
        Result(
            key=key_for(case, command, model),
            row=row,
            lines=case.lines,
            right=not case.misses(scored) and added == {case.edited} - {""},
            last_request=scored[-1].main_calls[-1].tokens_in or 0,
            tokens_in=sum(turn.tokens_in or 0 for turn in scored),
            tokens_out=sum(turn.tokens_out or 0 for turn in scored),
            calls=sum(len(turn.calls) for turn in scored),
            transcript=transcript(scored),
        )
        for row, scored in rows.items()
    ]


def table_row(name: str, results: Sequence[Result]) -> str:
    counts = ("last_request", "tokens_in", "tokens_out")
    means = [f"{fmean(getattr(one, count) for one in results):,.0f}" for count in counts]
    calls = f"{fmean(one.calls for one in results):.1f}"
    return f"| {' | '.join([name, share([one.right for one in results]), calls, *means])} |"


def print_table(results: Sequence[Result]) -> None:
    print("| Lesson | Right | Calls | Last request | Tokens in | Tokens out |\n" + "|---" * 6 + "|")
    rows = {row: [one for one in results if one.row == row] for row in {r.row for r in results}}
    for name in sorted(rows):
        print(table_row(name, rows[name]))
    for name, other in (("26", "27"), ("27", "26")):
        theirs = [one.lines for one in rows.get(other, [])]
        if shared := [one for one in rows.get(name, []) if one.lines in theirs]:
            print(table_row(f"{name}, shared cases", shared))


def saved_in(log: Path) -> list[Result]:
    return [Result(**json.loads(line)) for line in log.read_text("utf-8").splitlines()]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("set", choices=SETS)
    parser.add_argument("lessons", nargs="*", metavar="NN")
    parser.add_argument("--log", type=Path, help="save results here, and resume from it")
    parser.add_argument("--jobs", type=int, default=1, help="how many processes to run at once")
    options = parser.parse_args()
    if options.jobs < 1 or not set(options.lessons) <= set(LESSONS):
        parser.error("choose from lessons 24 to 27, and 1 job or more")
    with console.named_errors():
        settings = load_settings()
        log = options.log or make_folder(settings.home) / "context.jsonl"
        log.touch()
        console.note(f"Results are kept in {log}")
        model = endpoint.connect(settings, "openai").model_id
        jobs = {
            key_for(case, command, model): (case, command)
            for number in options.lessons or LESSONS
            for command in commands_for(number, options.set)
            for case in load_cases(options.set)
            if case.lesson == number
        }
        done = {result.key for result in saved_in(log)}
        left = [job for key, job in jobs.items() if key not in done]
        with ThreadPool(options.jobs) as pool:
            for results in pool.imap_unordered(partial(measure, model=model), left):
                with log.open("a", encoding="utf-8") as file:
                    file.writelines(f"{json.dumps(asdict(result))}\n" for result in results)
                for result in results:
                    verdict = "right" if result.right else "WRONG"
                    console.note("\n    ".join([f"{result.row} {verdict}", *result.transcript]))
        print(f"Model: {model}\n")
        print_table([result for result in saved_in(log) if result.key in jobs])


if __name__ == "__main__":
    main()
