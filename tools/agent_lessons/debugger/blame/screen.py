"""The request, with a bar beside each part."""

from collections.abc import Iterator
from itertools import groupby
import math
import re

from agent_lessons.debugger.blame.logprobs import MOST_TOKENS, Logprobs
from agent_lessons.debugger.blame.parts import NO_RESULT, Part
from agent_lessons.debugger.blame.search import BLAMED, Finding
from agent_lessons.debugger.blame.verdict import Blame
from agent_lessons.record import bodies
from agent_lessons.record.record import Call, Turn
from agent_lessons.terminal.layout import clipped, heading, is_unicode, say
from agent_lessons.text import count, printable
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

_MARGIN, _BARS, _LONGEST_BAR = 14, 20, 13
_STYLES = {"alone": "bold red", "either": "bold yellow"}
_IN_ASCII = str.maketrans("┐│┘░█", "+|+:#", "▏")
_PLAIN = re.compile(r"[\w .,:;'()?-]{1,80}")  # what every shell takes as it is, in double quotes

Row = tuple[int, str, str, str, int, Text]  # number, label, words, style, most lines, bar


def show(screen: Console, turn: Turn, number: int, blame: Blame) -> None:
    call, text = turn.calls[number - 1], blame.measure.text
    who = f"call {number} of {len(turn.calls)}" if len(turn.calls) > 1 else "it"
    heading(screen, f"What made {who} say: ", text or call.reply.text)
    width = max(12, screen.width - _MARGIN - _BARS - 2)
    margin, bars = (Column(width=n, no_wrap=True, overflow="crop") for n in (_MARGIN, _BARS))
    grid = Table.grid(margin, Column(width=width + 2, overflow="crop"), bars)
    grid.add_row("", "", Text("fall without it" if blame.rows else "", "dim"))
    rows = sorted([*_part_rows(call, blame), *_fixed_rows(call, blame)], key=lambda row: row[0])
    for n, label, words, style, most_lines, bar in rows:
        if not is_unicode(screen):
            bar.plain = bar.plain.translate(_IN_ASCII)
        title = Text(printable(f"{n if label else '':>3} {label}"), style)
        grid.add_row(title, clipped(screen, words, width, most_lines, style), bar)
    if call.tools:
        grid.add_row("", Text(f"{count(len(call.tools), 'tool')} on offer", "dim"), "")
    reply = clipped(screen, call.reply.text, width, 4, "cyan")
    reply.highlight_words([text] if text else [], "reverse", case_sensitive=False)
    grid.add_row(Text("    reply", "cyan"), reply, "")
    screen.print(grid, "")
    say(screen, blame.summary, "bold")
    if blame.measure.calls:
        say(screen, " ".join(_method(blame)), "dim")
    if blame.causes:
        flags = " ".join(_replay_flags(blame))
        chosen = "" if number == turn.reply_call else f" --call {number}"
        say(screen, "To see what it would say instead:", "dim")
        say(screen, f"  lessons replay {turn.trace_id[:8]} {flags}{chosen}")


def _replay_flags(blame: Blame) -> Iterator[str]:
    """They leave out the strongest cause, or every copy of one."""
    causes = blame.causes if blame.verdict == "either" else blame.causes[:1]
    left = blame.divided.entries_without(causes)
    for number in sorted({number for part in causes for number in part.messages}):
        if number in left:
            text = bodies.message_of(left[number]).content
            yield f'--set {number}="{text if _PLAIN.fullmatch(text) else "NEW TEXT"}"'
        else:
            yield f"--without {number}"


def _method(blame: Blame) -> Iterator[str]:
    measure = blame.measure
    yield f"Method: {measure.name}, in {count(measure.calls, 'call')}."
    if isinstance(measure, Logprobs):
        what = "those words" if measure.text else "the reply"
        what = f"the first {MOST_TOKENS} tokens" if measure.is_shortened else what
        what = f"{what} and the ones before them" if measure.is_widened else what
        yield f"The fall is in the log-probability of {what}: from {measure.enough:.1f} it counts,"
        yield f"which is {math.exp(measure.enough):,.0f} times less likely."
    else:
        what = "those words" if measure.text else "the words that the reply always has"
        yield f"The fall is the share of {what} that a new reply lost."
    if any(finding.role == "either" for _, finding in blame.rows):
        yield "A pale bar is what that part brings back, when the others are out."
    if any(len(finding.among) > 1 for _, finding in blame.rows):
        yield "A long request is halved, so parts in a bracket were left out together."
    if any(finding.sentences for _, finding in blame.rows):
        yield "A cause's sentences, below it, are enough without its others."
    if any(part.kind == "result" for part, _ in blame.rows):
        yield f'A result is replaced by "{NO_RESULT}".'


def _part_rows(call: Call, blame: Blame) -> Iterator[Row]:
    for _, run in groupby(blame.rows, lambda row: row[1].among):
        parts, (finding, *_) = zip(*run, strict=True)
        lines = [line for part in parts for line in _lines(call, part)]
        if len(parts) > 2 and len(lines) > 4:
            lines[2:-1] = [(lines[2][0], "", f"and {len(lines) - 3} more")]
        brackets = ["┐", *["│"] * (len(lines) - 2), "┘"] if len(finding.among) > 1 else []
        style, most_lines = ("bold", 3) if finding.role in BLAMED else ("", 1)
        for place, line in enumerate(lines):
            bar = Text(brackets[place] if brackets else "", "dim")
            if place == 0:
                bar.append(_bar(finding, blame), f"not dim {_STYLES.get(finding.role, 'dim')}")
            yield *line, style, 1 if finding.sentences else most_lines, bar
        for sentence in finding.sentences:
            yield lines[-1][0], "", f"> {sentence}", _STYLES[finding.role], 3, Text()


def _lines(call: Call, part: Part) -> Iterator[tuple[int, str, str]]:
    for number in part.messages:
        message = call.messages[number - 1]
        label = part.kind if part.kind in ("memory", "passage", "result") else message.role
        yield number, label, part.text if part.cut else message.text


def _fixed_rows(call: Call, blame: Blame) -> Iterator[Row]:
    """What was never left out."""
    for number, message in enumerate(call.messages, 1):
        if number == blame.divided.question:
            yield number, "question", blame.divided.question_text, "cyan", 2, Text()
        elif not any(number in part.messages for part, _ in blame.rows):
            yield number, message.role, message.text, "cyan", 1, Text()


def _bar(finding: Finding, blame: Blame) -> str:
    if finding.role == "unmeasured":
        return "not measured"
    if finding.role == "wording":
        return f"wording only, {finding.score:.1f}"
    score = max(0.0, finding.score)
    full, figure = 1.0, f"{score:.0%}"
    if isinstance(blame.measure, Logprobs):
        # A fall that does not count should look small, even when it is the largest.
        scores = [found.score for _, found in blame.rows if found.role in BLAMED]
        full, figure = max([4 * blame.measure.enough, *scores]), f"{score:.1f}"
    sign = "░" if finding.role == "either" else "█"
    return f"{sign * round(_LONGEST_BAR * score / full) or '▏'} {figure}"
