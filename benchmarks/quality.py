"""How often each lesson is right on a real model: the local one, or the endpoint in your settings.

uv run benchmarks/quality.py tuning [NN ...]      while you change a prompt
uv run benchmarks/quality.py held_out [NN ...]    once, to publish
"""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
import hashlib
from itertools import groupby
import json
from multiprocessing.pool import ThreadPool
import os
from pathlib import Path
from tempfile import TemporaryDirectory
import threading
from typing import IO

from agent_lessons import console
from agent_lessons.commands import catalog
from agent_lessons.commands.catalog import LessonFile
from agent_lessons.commands.child import NEW_SESSION, DrivenLesson, ServedLesson
from agent_lessons.errors import LessonError
from agent_lessons.record.record import Turn
from agent_lessons.services import endpoint
from agent_lessons.settings import load_settings
from agent_lessons.storage.log import TurnLog
from agent_lessons.testing import Server
from cases import SETS, Case, load

# The commands that leave a lesson as if it had just started. The others have to be restarted.
CLEARED_BY: dict[str, list[str]] = {
    **{number: [] for number in ("02", "07", "09", "14", "17", "19", "21")},
    **{number: [NEW_SESSION] for number in ("10", "12", "13", "15", "18", "20")},
    "11": [NEW_SESSION, "/forget all"],
}
CASES_A_PROCESS = 5  # with --jobs, so that one long lesson does not keep the rest waiting


@dataclass(frozen=True)
class Result:
    key: str
    lesson: str
    kind: str
    right: bool
    transcript: list[str]
    calls: int = 0  # in the last turn


def key_of(case: Case, model: str) -> str:
    """A saved result stands only while the case, the lesson's file and the model are the same."""
    source = catalog.original(case.lesson).path.read_bytes()
    return hashlib.sha256(f"{case}{model}".encode() + source).hexdigest()[:16]


def conversations(number: str, cases: Sequence[Case]) -> Iterator[tuple[Case, list[Turn]]]:
    with Server() as collector, TemporaryDirectory() as folder:
        environment = os.environ | {
            "LESSONS_DATABASE_URL": f"sqlite:///{folder}/lessons.db",
            "PHOENIX_COLLECTOR_ENDPOINT": collector.url,
        }
        with Path(folder, "stderr.txt").open("wb") as stderr:
            talk = over_http if number == "22" else by_pipe
            yield from talk(catalog.original(number), cases, environment, stderr)


def by_pipe(
    file: LessonFile, cases: Sequence[Case], environment: dict[str, str], stderr: IO[bytes]
) -> Iterator[tuple[Case, list[Turn]]]:
    task = Path(stderr.name).with_name("task.py")
    with DrivenLesson(file.path, environment, (), stderr) as lesson:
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
    return [
        f"{turn.said} -> {[call.reply.text for call in turn.calls]} {turn.error}".strip()
        for turn in turns
    ]


class Log:
    """Each result is added as it comes, so a run that was stopped can go on."""

    def __init__(self, path: Path) -> None:
        lines = path.read_text("utf-8").splitlines() if path.exists() else []
        self.saved = {result.key: result for result in (Result(**json.loads(x)) for x in lines)}
        self._path, self._lock = path, threading.Lock()

    def add(self, result: Result) -> None:
        with self._lock, self._path.open("a", encoding="utf-8") as file:
            self.saved[result.key] = result
            print(json.dumps(asdict(result), ensure_ascii=False), file=file)


def measure(cases: Sequence[Case], model: str, log: Log, show: bool) -> list[Result]:
    """Run those of one lesson's cases that the log does not have yet."""
    keys = {key_of(case, model): case for case in cases}
    left = {key: case for key, case in keys.items() if key not in log.saved}
    talks = conversations(cases[0].lesson, list(left.values()))
    for key, (case, turns) in zip(left, talks, strict=True):
        if failed := [turn for turn in turns if any(call.failed for call in turn.calls)]:
            raise LessonError(f"The run stopped, and this case is not scored. {failed[0].error}")
        right = case.is_right(turns)
        log.add(Result(key, case.lesson, case.kind, right, transcript(turns), len(turns[-1].calls)))
        verdict = f"{case.lesson} {'right' if right else 'WRONG'} ({case.kind})"
        console.note("\n    ".join([verdict, *(transcript(turns) if show else [])]))
    return [log.saved[key] for key in keys]


def row(name: str, results: Sequence[Result]) -> str:
    right = sum(result.right for result in results)
    return f"| {name} | {right}/{len(results)} | {right / len(results):.0%} |"


def print_table(heading: str, results: Sequence[Result]) -> None:
    print(f"\n| {heading.title()} | Right | Share |\n|---|---|---|")
    for name in sorted({getattr(result, heading) for result in results}):
        print(row(name, [result for result in results if getattr(result, heading) == name]))
    print(row("All", results))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("set", choices=SETS)
    parser.add_argument("lessons", nargs="*", metavar="NN")
    parser.add_argument("--log", type=Path, help="save results here, and resume from it")
    parser.add_argument("--show", action="store_true", help="print every conversation")
    parser.add_argument("--jobs", type=int, default=1, help="how many processes to run at once")
    options = parser.parse_args()
    if options.jobs < 1:
        parser.error("--jobs must be 1 or more")
    with console.named_errors(), TemporaryDirectory() as scratch:
        cases = load(options.set)
        wanted = [catalog.original(number).number for number in options.lessons]
        if wanted:
            cases = [case for number in wanted for case in cases if case.lesson == number]
        if not cases:
            parser.error(f"the {options.set} set has no case for those lessons")
        model = endpoint.connect(load_settings(), "openai").model_id
        log = Log(options.log or Path(scratch, "results.jsonl"))
        lessons = [list(group) for _, group in groupby(cases, lambda case: case.lesson)]
        size = CASES_A_PROCESS if options.jobs > 1 else len(cases)
        lessons = [group[n : n + size] for group in lessons for n in range(0, len(group), size)]
        with ThreadPool(options.jobs) as pool:
            each = partial(measure, model=model, log=log, show=options.show)
            results = [result for some in pool.imap(each, lessons) for result in some]
        print(f"Model: {model}")
        print_table("lesson", results)
        print_table("kind", results)
        if coded := [result for result in results if result.lesson == "21"]:
            first = sum(result.right and result.calls == 1 for result in coded)
            print(f"\nLesson 21 at the first try: {first}/{len(coded)}")


if __name__ == "__main__":
    main()
