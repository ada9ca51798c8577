"""`lessons test`: each run of a case gets a new process, with no history."""

from dataclasses import asdict, replace
import os
from pathlib import Path

from agent_lessons import catalog, console
from agent_lessons.console import out
from agent_lessons.debugger.cases.case import Case, Result, Run, calls_in, tools_called
from agent_lessons.debugger.cases.chance import Comparison, compared_with_last, margin
from agent_lessons.debugger.cases.experiment import log_experiment
from agent_lessons.debugger.cases.file import read_cases
from agent_lessons.debugger.cases.throwaway import thrown_away
from agent_lessons.debugger.child import DrivenLesson, OverTimeError
from agent_lessons.debugger.saved import SHORT_ID, print_json
from agent_lessons.debugger.watch.command import settings_for
from agent_lessons.debugger.watch.script import is_a_lesson
from agent_lessons.kit.errors import LessonError
from agent_lessons.record.record import Json, Turn
from agent_lessons.storage.log import TurnLog
from agent_lessons.terminal.layout import clipped, say
from agent_lessons.text import count, printable
from rich.padding import Padding
from rich.text import Text

_INDENT = 6


def run_cases(name: str, times: int, as_json: bool, cases: Path, allow: list[str]) -> int:
    lesson = catalog.chatting(name)
    kept, environment = read_cases(cases), dict(os.environ)
    settings = settings_for(lesson.path, console.note)

    results, log_problem = [], ""
    for number, case in enumerate(kept, 1):
        runs = []
        for time in range(1, times + 1):
            label = f"Case {number} of {len(kept)}"
            if times > 1:
                label += f", run {time} of {times}"
            with thrown_away(
                lesson.path, settings, environment, "test", allow, case.approve
            ) as driven:
                turns = _converse(driven, case, label)
            try:
                for turn in turns:
                    if turn.trace_id:
                        TurnLog(settings).add(turn, lesson.path)
            except LessonError as error:
                log_problem = str(error)
            runs.append(Run(turns, tuple(case.misses(turns))))
        results.append(Result(case, runs))
        if not as_json:
            _show(results[-1])

    passed = sum(result.passed == times for result in results)
    comparison = compared_with_last(settings, cases, lesson.name, results)
    if not as_json:
        _show_totals(results, passed, times, comparison)
    if any(map(_began_with_history, results)) and not is_a_lesson(lesson.path.read_bytes()):
        console.warn(
            "A case's first request already had replies in it. If they are an earlier chat that "
            "the script saved, list that file in .gitignore, so that each case starts without it."
        )
    if log_problem:
        console.warn(f"These turns did not reach `lessons log`. {log_problem}")
    link = log_experiment(settings, lesson.name, results)
    if as_json:
        about = {"lesson": lesson.name, "times": times, "passed": passed, "total": len(results)}
        about |= _rate(results) | {"comparison": asdict(comparison) if comparison else None}
        print_json(about | {"cases": list(map(_as_json, results)), "experiment": link or None})
    elif link:
        say(out, f"The experiment in Phoenix: {link}", "dim")
    return int(passed < len(results))


def _converse(driven: DrivenLesson, case: Case, label: str) -> list[Turn]:
    """The turns up to the last, or up to the first that failed."""
    turns: list[Turn] = []
    try:
        for turn in driven.converse(case.say, label):
            turns.append(turn)
            if turn.error:
                return turns
        if status := _failure_status(driven):
            error = f"The script ended with status {status}. Its own message says why."
            turns[-1] = replace(turns[-1], error=error)
    except OverTimeError as error:
        console.hide_spinner()
        driven.close(at_once=True)
        turns.append(Turn("", "", (), error=str(error)))
    return turns


def _failure_status(driven: DrivenLesson) -> int:
    """A script that catches its own errors and goes on tells of them only as it ends."""
    driven.close()
    if any(driven.statuses):
        driven.start()  # some take the end of their input for an error, so try with no line at all
        driven.close()
    return next((status for status in driven.statuses if status not in (0, driven.statuses[-1])), 0)


def _began_with_history(result: Result) -> bool:
    first = result.runs[0].turns[0].calls[:1]
    return any(message.role == "assistant" for call in first for message in call.messages)


def _show(result: Result) -> None:
    times = len(result.runs)
    word, style = ("pass", "green") if result.passed == times else ("MISS", "bold red")
    rate = f"{result.passed}/{times}  " if times > 1 else ""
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
        notes = dict.fromkeys(note for each in runs[0].turns for note in each.notes)
        lines += [Text(printable(note), "yellow") for note in notes]
        ids = [run.turns[-1].trace_id[:SHORT_ID] for run in runs if run.turns[-1].trace_id]
        if ids:
            lines.append(Text(f"{'Turns' if ids[1:] else 'Turn'} {', '.join(ids)}", "cyan"))
        for line in lines:
            out.print(Padding(line, (0, 0, 0, _INDENT), expand=False))


def _show_totals(
    results: list[Result], passed: int, times: int, comparison: Comparison | None
) -> None:
    line = f"{passed} of {count(len(results), 'case')} passed"
    if times == 1:
        say(out, f"\n{line}.", "bold")
    else:
        good, runs = _score(results)
        low, high = margin(good, runs)
        say(out, f"\n{line} every time; {_runs(good, runs)}.", "bold")
        say(out, f"The true rate on these cases is {low:.0%} to {high:.0%}, at 95% confidence.")
    if comparison:
        say(out, _compared(comparison))
    missed = (run.turns[-1].trace_id for result in results for run in result.runs if run.misses)
    if first := next(filter(None, missed), ""):
        say(out, f"`lessons show {first[:SHORT_ID]}` shows what was sent.", "dim")


def _compared(found: Comparison) -> str:
    before, now = _runs(*found.before), _runs(*found.now)
    words = (
        f"On the same {count(found.cases, 'case')}, the last test ({found.lesson}) passed {before}"
    )
    if found.before[0] * found.now[1] == found.now[0] * found.before[1]:
        return f"{words}: the same rate."
    verdict = "That is unlikely to be chance."
    if found.may_be_chance:
        verdict = "That difference may be chance. To tell, test both with a higher --times."
    return f"{words}, and this one {now}. {verdict}"


def _runs(good: int, runs: int) -> str:
    return f"{good} of {count(runs, 'run')} ({good / runs:.0%})"


def _score(results: list[Result]) -> tuple[int, int]:
    return sum(result.passed for result in results), sum(len(result.runs) for result in results)


def _rate(results: list[Result]) -> Json:
    good, runs = _score(results)
    return {"pass_rate": good / runs, "margin": margin(good, runs)}


def _as_json(result: Result) -> Json:
    runs = [
        {
            "passed": not run.misses,
            "misses": run.misses,
            "id": run.turns[-1].trace_id,
            "reply": run.turns[-1].reply,
            "tools": tools_called(run.turns[-1]),
            "calls": calls_in(run.turns),
        }
        for run in result.runs
    ]
    return vars(result.case) | _rate([result]) | {"runs": runs}
