"""The lesson files. A docstring is the only copy of a lesson's idea and of its `Try` turns."""

import ast
from dataclasses import dataclass
from pathlib import Path
import re

from agent_lessons.kit.errors import UsageError

PACKAGE = Path(__file__).resolve().parent
DATA = PACKAGE / "data"  # the samples that lessons read
_BUNDLED = PACKAGE / "bundled"  # put there when a wheel is built
ORIGINALS = _BUNDLED if _BUNDLED.is_dir() else PACKAGE.parents[1]
COMMAND = "lessons" if _BUNDLED.is_dir() else "uv run lessons"


@dataclass(frozen=True)
class LessonFile:
    path: Path

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def number(self) -> str:
        return self.name[:2]

    def is_called(self, which: str) -> bool:
        """By its number, such as 9, 09 or P1, or by its name, with or without the .py."""
        return which.zfill(2).lower() in (self.number, self.name, self.path.name)

    @property
    def idea(self) -> str:
        return read_docstring(self.path).partition("\n")[0].split(": ", 1)[-1].rstrip(".")

    @property
    def turns_to_try(self) -> list[str]:
        return try_turns(read_docstring(self.path))


def lessons_in(folder: Path) -> list[LessonFile]:
    return [LessonFile(path) for path in sorted(folder.glob("[0-9][0-9]-*.py"))]


def read_docstring(path: Path) -> str:
    try:
        return ast.get_docstring(ast.parse(path.read_bytes())) or ""
    except SyntaxError as error:
        raise UsageError(f"{path}, line {error.lineno}: {error.msg}. Correct it.") from None


def try_turns(docstring: str) -> list[str]:
    """The lines under `Try` that start with "> "."""
    section = re.search(r"^Try\b.*\n((?:[ \t].*\n?|\n)*)", docstring, re.MULTILINE)
    return re.findall(r"^\s+> (.*\S)", section[1], re.MULTILINE) if section else []
