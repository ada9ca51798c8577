"""`lessons`, `lessons run` and `lessons diff`: list the lessons, run one, or compare two."""

import ast
import difflib
from pathlib import Path
import runpy
import sys

from agent_lessons import catalog
from agent_lessons.console import out
from agent_lessons.docstring import COMMAND, read_docstring
from agent_lessons.settings.course import course_settings
from agent_lessons.storage import progress
from agent_lessons.text import printable
from rich.table import Table
from rich.text import Text

_DIFF_STYLES = {"+": "green", "-": "red", "@": "dim"}


def run(lesson: str, flags: list[str]) -> int:
    path = catalog.find(lesson).path
    sys.argv = [str(path), *flags]
    sys.path.insert(0, str(path.parent))  # as `python FILE` does
    runpy.run_path(str(path), run_name="__main__")
    return 0


def show_course() -> int:
    settings = course_settings()
    table = Table(box=None, pad_edge=False, show_header=False, padding=(0, 1, 0, 0))
    for keeps_one_line in (True, False, True):
        table.add_column(no_wrap=keeps_one_line)

    def list_with_tick(file: catalog.LessonFile) -> str:
        passed, ran = (progress.has(settings, file.name, what) for what in ("passed", "ran"))
        tick = "passed" if passed else "ran" if ran else ""
        table.add_row(Text(file.number, "cyan"), file.idea, Text(tick, "green"))
        return tick

    practice = {file.number: file for file in catalog.practice()}
    skipped: list[str] = []
    ahead: list[str] = []  # of the furthest lesson that was run
    to_pass = []
    for place, lesson in enumerate(catalog.originals()):
        if part := catalog.PARTS.get(lesson.number):
            table.add_row("", part, style="bold")
        tick = list_with_tick(lesson)
        if tick:
            skipped += ahead
            ahead = []
        else:
            ahead.append(lesson.number)
        if place and tick == "ran":
            to_pass.append(lesson.number)
        project = catalog.PROJECTS.get(lesson.number)
        if project and list_with_tick(practice.pop(project)) != "passed" and tick:
            to_pass.append(project)
    table.add_row("", "Your own agent", style="bold")
    cases = [number for number, case in practice.items() if list_with_tick(case) != "passed"]
    table.add_row("", "a project that needs nothing from the course")
    out.print(table)
    steps = [*(f"run {n}" for n in ahead + skipped), *(f"exercise {n}" for n in cases)]
    step = steps[0] if steps else "new my-agent"
    out.print(f"\nNext for {printable(settings.user)}: {COMMAND} {step}", style="bold")
    if to_pass:
        out.print(f"Or practise: {COMMAND} exercise {to_pass[-1]}")
    out.print(f"`{COMMAND} --help` lists every command.", style="dim")
    return 0


def show_diff(first: str, second: str) -> int:
    paths = catalog.find(first).path, catalog.find(second).path
    print_diff(_code(paths[0]), _code(paths[1]), paths[0].name, paths[1].name)
    return 0


def print_diff(old: list[str], new: list[str], old_name: str, new_name: str) -> None:
    for line in difflib.unified_diff(old, new, old_name, new_name, lineterm=""):
        out.print(Text(printable(line), _DIFF_STYLES.get(line[:1], "")), soft_wrap=True)


def _code(path: Path) -> list[str]:
    """The file's lines after its docstring, which always differs."""
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    if read_docstring(path):
        return lines[ast.parse(path.read_bytes()).body[0].end_lineno :]
    return lines
