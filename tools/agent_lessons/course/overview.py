"""`lessons` and `lessons diff`: the course at a glance, and what changes from lesson to lesson."""

import ast
import difflib
from pathlib import Path

from agent_lessons.console import out
from agent_lessons.course import catalog
from agent_lessons.material.docstring import read_docstring
from agent_lessons.settings import Settings
from agent_lessons.storage import progress
from agent_lessons.text import printable
from rich.table import Table
from rich.text import Text

_DIFF_STYLES = {"+": "green", "-": "red", "@": "dim"}


def show_course(settings: Settings) -> int:
    table = Table("Lesson", "Idea", "You", box=None, pad_edge=False)
    table.columns[0].no_wrap = table.columns[2].no_wrap = True
    not_run = []
    for lesson in catalog.originals():
        passed, ran = (progress.has(settings.home, lesson.name, what) for what in ("passed", "ran"))
        table.add_row(lesson.name, lesson.idea, Text("passed" if passed else "ran" * ran, "green"))
        not_run += [] if passed or ran else [lesson.number]
    out.print(table)
    out.print(f"\nNext: lessons run {not_run[0]}" if not_run else "\nYou have run every lesson.")
    out.print("Practise with `lessons exercise NN`. `lessons --help` lists the rest.", style="dim")
    return 0


def show_diff(first: str, second: str) -> int:
    paths = catalog.find(first).path, catalog.find(second).path
    names = paths[0].name, paths[1].name
    for line in difflib.unified_diff(_code(paths[0]), _code(paths[1]), *names, lineterm=""):
        out.print(Text(printable(line), _DIFF_STYLES.get(line[:1], "")), soft_wrap=True)
    return 0


def _code(path: Path) -> list[str]:
    """The file's lines after its docstring, which always differs."""
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    if read_docstring(path):
        return lines[ast.parse(path.read_bytes()).body[0].end_lineno :]
    return lines
