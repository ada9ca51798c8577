"""What every screen that shows a turn has in common."""

from agent_lessons.text import one_line, printable
from rich.console import Console
from rich.text import Text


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


def say(screen: Console, text: str, style: str = "") -> None:
    """A line with a link or a command is never broken, so that it can still be used."""
    if not text:
        return
    unbroken = "://" in text or text.lstrip().startswith("lessons ") or not screen.is_terminal
    screen.print(Text(printable(text), style), soft_wrap=unbroken)


def is_unicode(screen: Console) -> bool:
    return screen.encoding.startswith("utf")
