"""The request with its change marked, and then the old reply beside the new."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from os.path import commonprefix

from agent_lessons.console import out
from agent_lessons.debugger.replay.changes import Changed
from agent_lessons.record.record import Call, Turn
from agent_lessons.terminal.layout import clipped, heading, say, two_columns
from agent_lessons.text import count, printable
from rich.console import Group
from rich.table import Table
from rich.text import Text

_MARGIN = 17
_MOST_UNCHANGED = 5  # in a row
_MOST_LINKS = 3


def show_change(turn: Turn, number: int, change: Changed, model: str) -> None:
    call = turn.calls[number - 1]
    which = f", call {number} of {len(turn.calls)}" if len(turn.calls) > 1 else ""
    heading(out, f"Replay of {turn.trace_id[:8]}{which}: ", turn.said)
    grid, width = Table.grid(), max(10, out.width - _MARGIN)
    grid.add_column(width=_MARGIN, no_wrap=True)
    grid.add_column(overflow="fold")

    def add(sign: str, label: str, text: str, style: str, most_lines: int = 1) -> None:
        words = clipped(out, text, width, most_lines, style)
        grid.add_row(Text(printable(f"{sign} {label}"), style), words)

    touched = {*change.without, *change.reads}
    for is_touched, run in groupby(enumerate(call.messages, 1), lambda row: row[0] in touched):
        rows = list(run)
        hidden = range(2, len(rows) - 2) if len(rows) > _MOST_UNCHANGED else range(0)
        for place, (n, message) in enumerate(rows):
            label = f"{n:3} {message.role}"
            if n in change.reads:
                old, new = _from_the_difference(message.text, change.reads[n], width // 2)
                add("-", label, old, "red", 3)
                add("+", label, new, "green", 6)
            elif is_touched:
                add("-", label, message.text, "red", 3)
            elif place not in hidden:
                add(" ", label, message.text, "dim")
            elif place == hidden[0]:
                add(" ", "", f"and {len(hidden)} more, unchanged", "dim")
    if change.redescribed:
        add("+", "    schemas", "the same change, in their descriptions", "green")
    if model != call.model:
        add("-", "    model", call.model, "red")
        add("+", "    model", model, "green")
    out.print(grid)
    if not (touched or change.redescribed) and model == call.model:
        say(out, "Nothing is changed, so any difference is chance.", "dim")


def _from_the_difference(old: str, new: str, lead: int) -> tuple[str, str]:
    """Or a change far into a long message would be clipped away."""
    start = len(commonprefix([old, new])) - lead  # noqa: RUF071
    return (f"...{old[start:]}", f"...{new[start:]}") if start > 0 else (old, new)


def show_replies(
    original: Call,
    calls: Sequence[Call],
    groups: Counter[str],
    notes: Sequence[str],
    links: Sequence[str],
) -> None:
    if groups:
        grid, _ = two_columns(out)
        grid.add_row(_title("Old reply", original, "cyan"), _title("New reply", calls[0], "yellow"))
        old = _words(original.reply.text) if not original.error else _words(original.error, "red")
        grid.add_row(old, Group(*_grouped(groups, original.reply.text.strip())))
        out.print()
        out.print(grid)
    out.print()
    for note in notes:
        say(out, note, "yellow")
    for link in links[:_MOST_LINKS]:
        say(out, link, "dim")
    if rest := links[_MOST_LINKS:]:
        say(out, f"and {count(len(rest), 'more trace')}, beside those", "dim")


def _title(name: str, call: Call, style: str) -> Text:
    tokens = f"  {call.tokens_in:,} tokens in" if call.tokens_in else ""
    return Text.assemble((name, f"bold {style}"), (tokens, style))


def _grouped(groups: Counter[str], old: str) -> Iterator[Text]:
    for place, (reply, times) in enumerate(groups.most_common()):
        same = "the same as the old one" if reply == old else ""
        share = f"{times} of {groups.total()}" if groups.total() > 1 else ""
        if label := ", ".join(filter(None, (share, same))):
            yield Text(f"\n{label}:" if place else f"{label}:", "yellow")
        yield _words(reply)


def _words(text: str, style: str = "bold") -> Text:
    return Text(printable(text.strip()), style) if text.strip() else Text("(nothing)", "dim")
