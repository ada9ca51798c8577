"""Fits a turn's words, and the question before a tool runs, to the screen."""

import re
import unicodedata

from agent_lessons.record.open_turn import written_call
from agent_lessons.record.record import Json
from agent_lessons.text import one_line, printable
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

_BLANK_LETTERS = "\u115f\u1160\u2800\u3164\uffa0"


def heading(screen: Console, title: str, words: str) -> None:
    shown = one_line(printable(words), max(10, screen.width - len(title) - 6))
    screen.rule(Text.assemble((title, "dim"), (shown, "bold")), align="left", style="dim")


def clipped(screen: Console, text: str, width: int, most_lines: int, style: str = "") -> Text:
    """The text, wrapped, with an ellipsis where there was no more room."""
    words = Text(one_line(printable(text), (most_lines + 1) * width))
    lines = list(words.wrap(screen, width))
    if len(lines) > most_lines:
        lines[most_lines - 1 :] = [Text(" ").join(lines[most_lines - 1 :])]
        lines[-1].truncate(width, overflow="ellipsis")
    shown = Text("\n", style).join(lines)
    return shown if is_unicode(screen) else Text(shown.plain.replace("…", "~"), style)


def two_columns(screen: Console) -> tuple[Table, int]:
    """An empty grid, and the width of each column."""
    grid, width = Table.grid(padding=(0, 3, 0, 0)), (screen.width - 3) // 2
    for _ in range(2):
        grid.add_column(width=width, overflow="fold")
    return grid, width


def say(screen: Console, text: str, style: str = "") -> None:
    """A line with a link or a command is never broken, so that it can still be used."""
    if not text:
        return
    unbroken = "://" in text or text.lstrip().startswith("lessons ") or not screen.is_terminal
    screen.print(Text(printable(text), style), soft_wrap=unbroken)


def is_unicode(screen: Console) -> bool:
    return screen.encoding.startswith("utf")


def question(tool: str, arguments: Json, width: int) -> list[str]:
    """The lines to show. The last one asks, fits the screen, and has the tool's name.

    No argument can pass for another question.
    """
    call = _spelled_out(written_call(tool, arguments))
    if cell_len(f"Allow {call}? [y/N] yes") < width:
        return [f"Allow {call}?"]
    return [call, f"Allow {_spelled_out(tool)}, with the arguments above?"]


def _spelled_out(text: str) -> str:
    plain = "".join(ascii(letter)[1:-1] if _is_odd(letter) else letter for letter in text)
    return re.sub(" {3,}", lambda spaces: f"<{len(spaces[0]):,} spaces>", plain)


def _is_odd(letter: str) -> bool:
    invisible = unicodedata.category(letter) in ("Mn", "Me") or letter in _BLANK_LETTERS
    return invisible or not letter.isprintable()
