"""`lessons test`: each run of a case gets a new process and an empty database."""

from argparse import ArgumentParser, Namespace
import ast
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
import os
from pathlib import Path
import tempfile

from agent_lessons import console
from agent_lessons.commands import catalog
from agent_lessons.commands.arguments import positive
from agent_lessons.commands.cases.case import Case, Result, Run, tools_called
from agent_lessons.commands.cases.experiment import log_experiment
from agent_lessons.commands.cases.file import read_cases
from agent_lessons.commands.child import NEW_SESSION, DrivenLesson
from agent_lessons.commands.saved import SHORT_ID, print_json
from agent_lessons.console import out
from agent_lessons.content.docstring import LessonFile
from agent_lessons.errors import LessonError, UsageError
from agent_lessons.record.record import Json, Turn
from agent_lessons.settings import export, load_settings
from agent_lessons.storage.log import TurnLog
from agent_lessons.terminal.layout import clipped, say
from agent_lessons.text import count, one_line, printable
from rich.padding import Padding
from rich.text import Text

_INDENT = 6


def add_test(parser: ArgumentParser) -> None:
    parser.add_argument("lesson", metavar="FILE", help="a lesson's number, or a file")
    parser.add_argument("--times", type=positive, default=1, metavar="K", help="run each K times")
    parser.add_argument("--json", action="store_true", help="print the results as JSON")
    parser.add_argument(
        "--cases", type=Path, default="cases.toml", metavar="PATH", help="if not cases.toml"
    )
    parser.set_defaults(carry_out=_test)


def _test(asked: Namespace) -> int:
    return run_cases(catalog.chatting(asked.lesson), asked.cases, asked.times, asked.json)


def run_cases(lesson: LessonFile, path: Path, times: int, as_json: bool) -> int:
    cases, environment = read_cases(path), dict(os.environ)
    _check_is_lesson(lesson.path)
    settings = load_settings(lesson.path.parent)
    export(settings)
    for note in settings.notes:
        console.note(note)

    results, log_problem = [], ""
    for number, case in enumerate(cases, 1):
        runs = []
        for time in range(1, times + 1):
            label = f"Case {number} of {len(cases)}" + f", run {time} of {times}" * (times > 1)
            turns = _converse(lesson.path, case, environment, label)
            try:
                for turn in turns:
                    if turn.trace_id:
                        as_test = replace(turn, session=f"test-{turn.session}")
                        TurnLog(settings).add(as_test, lesson.path)
            except LessonError as error:
                log_problem = str(error)
            runs.append(Run(turns, tuple(case.misses(turns[-1]))))
        results.append(Result(case, runs))
        if not as_json:
            _show(results[-1])

    passed = sum(result.passed == times for result in results)
    if not as_json:
        _show_totals(results, passed, times)
    if log_problem:
        console.warn(f"These turns did not reach `lessons log`. {log_problem}")
    link = log_experiment(settings, lesson.name, results)
    if as_json:
        about = {"lesson": lesson.name, "times": times, "passed": passed, "total": len(results)}
        print_json(about | {"cases": list(map(_as_json, results)), "experiment": link or None})
    elif link:
        say(out, f"The experiment in Phoenix: {link}", "dim")
    return int(passed < len(results))


def _check_is_lesson(path: Path) -> None:
    """Any other script would wait for a line while we waited for it to ask, for ever."""
    with suppress(SyntaxError, ValueError):  # Python's own message will say where
        for node in ast.walk(ast.parse(path.read_bytes())):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            names += [node.module or ""] if isinstance(node, ast.ImportFrom) else []
            if any(name.partition(".")[0] == "agent_lessons" for name in names):
                return
        raise UsageError(
            f"{path.name} does not use the course's start(), so it cannot be given a throwaway "
            "session. Name a lesson or a copy of one, or test this script with pytest."
        )


def _converse(file: Path, case: Case, environment: Mapping[str, str], label: str) -> list[Turn]:
    """The turns up to the last, or up to the first that failed."""
    turns: list[Turn] = []
    with tempfile.TemporaryDirectory() as folder:
        database = {"LESSONS_DATABASE_URL": f"sqlite:///{Path(folder) / 'test.db'}"}
        with DrivenLesson(file, {**environment, **database}) as driven:
            for line in case.say:
                if line == NEW_SESSION:
                    driven.close()
                    continue
                driven.start()
                console.show_spinner(f"{label}: {one_line(line, 40)}")
                turns.append(driven.say(line))
                console.hide_spinner()
                if turns[-1].error:
                    break
    return turns


def _show(result: Result) -> None:
    times = len(result.runs)
    word, style = ("pass", "green") if result.passed == times else ("MISS", "bold red")
    rate = f"{result.passed}/{times}  " * (times > 1)
    out.print(Text.assemble((f"{word}  {rate}", style), printable(result.case.name)))
    alike: dict[object, list[Run]] = {}
    for run in result.runs:
        if run.misses:
            alike.setdefault((run.misses, run.turns[-1].reply), []).append(run)
    for runs in alike.values():
        turn, width = runs[0].turns[-1], max(10, out.width - _INDENT)
        lines = [Text(printable(miss)) for miss in runs[0].misses]
        if turn.reply.strip():
            lines.append(clipped(out, f"Reply: {turn.reply}", width, 6, "bold"))
        ids = [run.turns[-1].trace_id[:SHORT_ID] for run in runs if run.turns[-1].trace_id]
        if ids:
            lines.append(Text(f"Turn{'s' * bool(ids[1:])} {', '.join(ids)}", "cyan"))
        for line in lines:
            out.print(Padding(line, (0, 0, 0, _INDENT), expand=False))


def _show_totals(results: list[Result], passed: int, times: int) -> None:
    line = f"{passed} of {count(len(results), 'case')} passed"
    if times > 1:
        good, runs = sum(result.passed for result in results), times * len(results)
        line += f" every time; {good} of {runs} runs ({good / runs:.0%})"
    say(out, f"\n{line}.", "bold")
    missed = (run.turns[-1].trace_id for result in results for run in result.runs if run.misses)
    if first := next(filter(None, missed), ""):
        say(out, f"`lessons show {first[:SHORT_ID]}` shows what was sent.", "dim")


def _as_json(result: Result) -> Json:
    runs = [
        {
            "passed": not run.misses,
            "misses": run.misses,
            "id": run.turns[-1].trace_id,
            "reply": run.turns[-1].reply,
            "tools": tools_called(run.turns[-1]),
        }
        for run in result.runs
    ]
    return vars(result.case) | {"pass_rate": result.passed / len(runs), "runs": runs}
