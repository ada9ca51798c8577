"""How often each lesson is right on a real model: the local one, or the endpoint in your settings.

uv run benchmarks/quality.py tuning [NN ...]      while you change a prompt
uv run benchmarks/quality.py held_out [NN ...]    once, to publish

A held-out run saves each result as it comes, and the same command carries on after a stop. Its
baseline is the same model with no history and no tools: lesson 09, sent each case's last line and
scored on that reply. For lesson 21 the baseline is the first try.
"""

import argparse
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
import hashlib
import json
from multiprocessing.pool import ThreadPool
import os
from pathlib import Path
from tempfile import TemporaryDirectory
import threading
from typing import IO

from agent_lessons import catalog, console
from agent_lessons.catalog import LessonFile
from agent_lessons.debugger.child import NEW_SESSION, DrivenLesson
from agent_lessons.debugger.served import ServedLesson
from agent_lessons.exercises.scripted import Server
from agent_lessons.kit.errors import LessonError
from agent_lessons.record.record import Turn
from agent_lessons.services import endpoint
from agent_lessons.settings import load_settings, make_folder
from agent_lessons.storage.connection import connect
from agent_lessons.storage.log import TurnLog
from agent_lessons.terminal.json_lines import Orders
from cases import SETS, Case, load

# The commands that leave a lesson as if it had just started. The others have to be restarted.
CLEARED_BY: dict[str, list[str]] = {
    **{number: [] for number in ("02", "07", "09", "14", "19", "21")},
    **{number: [NEW_SESSION] for number in ("10", "12", "13", "15", "18", "20")},
    "11": [NEW_SESSION, "/forget all"],
}
BASELINE = "09"
CASES_A_PROCESS = 4  # with --jobs, so that one long lesson does not keep the rest waiting

Conversation = tuple[Case, list[Turn], list[str]]  # the last is what was booked


@dataclass(frozen=True)
class Result:
    case: str  # from key_of
    lesson: str
    kind: str
    is_baseline: bool
    setup: str  # a saved result stands only while the model and the lesson's file are the same
    misses: list[str]
    transcript: list[str]
    calls: int  # in the last turn


def key_of(value: object) -> str:
    return hashlib.sha256(str(value).encode()).hexdigest()[:16]


def for_baseline(case: Case) -> Case:
    """Nothing earlier can matter to it. Nor is it asked to be one of the lesson's agents."""
    if case.repeats:  # the first reply is needed, to compare with
        return replace(case, lines=[case.lines[0], case.lines[-1]])
    return replace(case, lines=case.lines[-1:], earlier=(), agents=())


def conversations(number: str, cases: Sequence[Case]) -> Iterator[Conversation]:
    with Server() as collector, TemporaryDirectory() as folder:
        environment = os.environ | {
            "LESSONS_DATABASE_URL": f"sqlite:///{folder}/lessons.db",
            "PHOENIX_COLLECTOR_ENDPOINT": collector.url,
        }
        with Path(folder, "stderr.txt").open("wb") as stderr:
            talk = over_http if number == "22" else by_pipe
            for case, turns in talk(catalog.original(number), cases, environment, stderr):
                yield case, turns, take_bookings(environment["LESSONS_DATABASE_URL"])


def take_bookings(database: str) -> list[str]:
    """A city for each ticket in the ledger, which is then empty for the next case."""
    with connect(replace(load_settings(), database_url=database)) as connection:
        if not connection.has_table("ticket_ledger"):
            return []
        rows = connection.execute("DELETE FROM ticket_ledger RETURNING city, tickets").fetchall()
    return [city for city, tickets in rows for _ in range(tickets)]


def by_pipe(
    file: LessonFile, cases: Sequence[Case], environment: dict[str, str], stderr: IO[bytes]
) -> Iterator[tuple[Case, list[Turn]]]:
    task = Path(stderr.name).with_name("task.py")
    # Lesson 18 asks only when a booking may be a stranger's order.
    orders = Orders(approve=file.number != "18", folder=str(task.parent))
    with DrivenLesson(file.path, environment, (), stderr, orders) as lesson:
        for case in cases:
            task.write_text(case.file, encoding="utf-8")
            turns = [lesson.say(line.replace(task.name, str(task))) for line in case.lines]
            yield case, [turn for turn in turns if turn.said != NEW_SESSION]
            for command in CLEARED_BY.get(file.number, []):
                lesson.say(command)
            if file.number not in CLEARED_BY:
                lesson.close()


def over_http(
    file: LessonFile, cases: Sequence[Case], environment: dict[str, str], stderr: IO[bytes]
) -> Iterator[tuple[Case, list[Turn]]]:
    log = TurnLog(replace(load_settings(), database_url=environment["LESSONS_DATABASE_URL"]))
    with ServedLesson(file.path, environment, stderr) as lesson:
        for session, case in enumerate(cases):
            for line in case.lines:
                lesson.say(line, "learner", str(session))
            yield case, [log.turn(entry) for entry in reversed(log.entries(session=str(session)))]


def transcript(turns: Sequence[Turn]) -> list[str]:
    lines = []
    for turn in turns:
        written = [call.reply.text for call in turn.calls]
        lines.append(f"{turn.said} -> {written or turn.reply} {turn.error}".strip())
    return lines


class Log:
    """Each result is added as it comes, so a run that was stopped can go on."""

    def __init__(self, path: Path) -> None:
        lines = path.read_text("utf-8").splitlines() if path.exists() else []
        results = (Result(**json.loads(line)) for line in lines)
        self._saved = {(result.case, result.is_baseline): result for result in results}
        self._path, self._lock = path, threading.Lock()

    def get(self, case: Case, is_baseline: bool) -> Result | None:
        return self._saved.get((key_of(case), is_baseline))

    def add(self, result: Result) -> None:
        with self._lock, self._path.open("a", encoding="utf-8") as file:
            self._saved[result.case, result.is_baseline] = result
            print(json.dumps(asdict(result)), file=file)


def measure(job: tuple[Sequence[Case], bool], model: str, log: Log, show: bool) -> None:
    """Run those of one lesson's cases that the log does not have yet."""
    cases, is_baseline = job
    number = BASELINE if is_baseline else cases[0].lesson
    setup = f"{model} {key_of(catalog.original(number).path.read_text('utf-8'))}"
    left = [c for c in cases if not (saved := log.get(c, is_baseline)) or saved.setup != setup]
    talks = conversations(number, [for_baseline(case) if is_baseline else case for case in left])
    for case, (asked, turns, booked) in zip(left, talks, strict=True):
        name = f"{case.lesson}{' baseline' if is_baseline else ''} ({case.kind})"
        if failed := [turn for turn in turns if turn.calls and turn.calls[-1].failed]:
            console.complain(f"{name} is not scored, since the server failed. {failed[0].error}")
            continue
        result = Result(
            case=key_of(case),
            lesson=case.lesson,
            kind=case.kind,
            is_baseline=is_baseline,
            setup=setup,
            misses=asked.misses(turns, booked),
            transcript=transcript(turns),
            calls=len(turns[-1].calls),
        )
        log.add(result)
        verdict = f"WRONG: {', '.join(result.misses)}" if result.misses else "right"
        console.note("\n    ".join([f"{name} {verdict}", *(result.transcript if show else [])]))


def jobs_for(cases: Sequence[Case], size: int, baseline: bool) -> Iterator[tuple[list[Case], bool]]:
    for number in dict.fromkeys(case.lesson for case in cases):
        own = [case for case in cases if case.lesson == number]
        for first in range(0, len(own), size):
            yield own[first : first + size], False
        if baseline and number != "21":
            yield own, True


def share(verdicts: Sequence[bool]) -> str:
    if not verdicts:
        return "-"
    return f"{sum(verdicts)}/{len(verdicts)} ({sum(verdicts) / len(verdicts):.0%})"


def row(name: str, cases: Sequence[Case], log: Log) -> str:
    results = [result for case in cases if (result := log.get(case, is_baseline=False))]
    baseline = [not result.misses for case in cases if (result := log.get(case, is_baseline=True))]
    baseline += [not one.misses and one.calls == 1 for one in results if one.lesson == "21"]
    return f"| {name} | {share([not result.misses for result in results])} | {share(baseline)} |"


def length_of(case: Case) -> str:
    return "3 or more" if sum(line != NEW_SESSION for line in case.lines) >= 3 else "1 or 2"


def print_tables(cases: Sequence[Case], log: Log) -> None:
    groupings: dict[str, Callable[[Case], str]] = {
        "Lesson": lambda case: case.lesson,
        "Kind": lambda case: case.kind,
        "Turns": length_of,
    }
    models = {one.setup.rpartition(" ")[0] for case in cases if (one := log.get(case, False))}
    print(f"Model: {', '.join(sorted(models))}")
    for heading, group_of in groupings.items():
        print(f"\n| {heading} | Right | Baseline |\n|---|---|---|")
        for name in sorted(set(map(group_of, cases))):
            print(row(name, [case for case in cases if group_of(case) == name], log))
        print(row("All", cases, log))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("set", choices=SETS)
    parser.add_argument("lessons", nargs="*", metavar="NN")
    parser.add_argument("--log", type=Path, help="save results here, and resume from it")
    parser.add_argument("--show", action="store_true", help="print every conversation")
    parser.add_argument("--table", action="store_true", help="print what is saved, and run nothing")
    parser.add_argument("--no-baseline", action="store_true", help="run only the lessons")
    parser.add_argument("--jobs", type=int, default=1, help="how many processes to run at once")
    options = parser.parse_args()
    if options.jobs < 1:
        parser.error("--jobs must be 1 or more")
    with console.named_errors(), TemporaryDirectory() as scratch:
        cases = load(options.set)
        wanted = [catalog.original(number).number for number in options.lessons]
        if wanted:
            cases = [case for n in dict.fromkeys(wanted) for case in cases if case.lesson == n]
        if not cases:
            parser.error(f"the {options.set} set has no case for those lessons")
        settings, is_held_out = load_settings(), options.set == "held_out"
        path = options.log or Path(settings.home if is_held_out else scratch, "quality.jsonl")
        make_folder(path.parent)
        log = Log(path)
        if options.log or is_held_out:
            console.note(f"Results are kept in {path}")
        if not options.table:
            model = endpoint.connect(settings, "openai").model_id
            size = CASES_A_PROCESS if options.jobs > 1 else len(cases)
            with ThreadPool(options.jobs) as pool:
                each = partial(measure, model=model, log=log, show=options.show)
                baseline = is_held_out and not options.no_baseline
                list(pool.imap(each, jobs_for(cases, size, baseline)))
        print_tables(cases, log)
        if missing := sum(not log.get(case, is_baseline=False) for case in cases):
            raise LessonError(f"{missing} of {len(cases)} cases have no result. Run them again.")


if __name__ == "__main__":
    main()
