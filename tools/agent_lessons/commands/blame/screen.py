"""The request, with a bar beside each part."""

from collections.abc import Iterator
from itertools import groupby
import math
import re

from agent_lessons.commands.blame.logprobs import MOST_TOKENS, Logprobs
from agent_lessons.commands.blame.parts import NO_RESULT, Divided, Part
from agent_lessons.commands.blame.search import BLAMED, Finding
from agent_lessons.commands.blame.verdict import Blame, Measure
from agent_lessons.record import bodies
from agent_lessons.record.record import Call, Turn
from agent_lessons.terminal.layout import clipped, heading, is_unicode, say
from agent_lessons.text import count, printable
from rich.console import Console
from rich.table import Table
from rich.text import Text

_MARGIN, _BAR, _FIGURE = 14, 14, 7
_STYLES = {"alone": "bold red", "either": "bold yellow"}
_LABELS = {"memory": "memory", "passage": "passage", "result": "result"}
_MOST_IN_A_GROUP = 2
_PLAIN = re.compile(r"[\w .,:;'()?-]{1,80}")

Row = tuple[int, str, str, str, int, Text]  # number, label, words, style, most lines, bar


def show(
    screen: Console, turn: Turn, number: int, divided: Divided, measure: Measure, blame: Blame
) -> None:
    call = turn.calls[number - 1]
    who = f"call {number} of {len(turn.calls)}" if len(turn.calls) > 1 else "it"
    heading(screen, f"What made {who} say: ", measure.text or call.reply.text)
    width = max(12, screen.width - _MARGIN - _BAR - _FIGURE - 1)
    grid = Table.grid()
    for column in (_MARGIN, width + 2, _BAR + _FIGURE - 1):
        grid.add_column(width=column, no_wrap=column != width + 2, overflow="crop")
    grid.add_row("", "", Text("fall without it" * bool(blame.rows), "dim"))
    rows = [*_part_rows(screen, call, measure, blame), *_fixed_rows(call, divided)]
    for n, label, words, style, most_lines, bar in sorted(rows, key=lambda row: row[0]):
        margin = Text(printable(f"{n if label else '':>3} {label}"), style)
        grid.add_row(margin, clipped(screen, words, width, most_lines, style), bar)
    if call.tools:
        grid.add_row("", Text(f"{count(len(call.tools), 'tool')} on offer", "dim"), "")
    reply = clipped(screen, call.reply.text, width, 4, "cyan")
    reply.highlight_words([measure.text] * bool(measure.text), "reverse", case_sensitive=False)
    grid.add_row(Text("    reply", "cyan"), reply, "")
    screen.print(grid)
    screen.print()
    say(screen, blame.summary, "bold")
    if blame.calls:
        say(screen, _method(measure, blame), "dim")
    if blame.causes:
        flags = [
            *_replay_flags(divided, blame),
            *[f"--call {number}"] * (number != turn.reply_call),
        ]
        say(screen, "To see what it would say instead:", "dim")
        say(screen, f"  lessons replay {turn.trace_id[:8]} {' '.join(flags)}")


def _replay_flags(divided: Divided, blame: Blame) -> Iterator[str]:
    """They leave out the strongest cause, or every copy of one."""
    causes = blame.causes if blame.verdict == "either" else blame.causes[:1]
    left = divided.entries_without(map(divided.parts.index, causes))
    for number in sorted({number for part in causes for number in part.messages}):
        if number not in left:
            yield f"--without {number}"
            continue
        text = bodies.message_of(left[number]).content
        # Only what every shell takes as it is, between double quotes.
        yield f'--set {number}="{text if _PLAIN.fullmatch(text) else "NEW TEXT"}"'


def _method(measure: Measure, blame: Blame) -> str:
    what = "those words" if measure.text else "the reply"
    if isinstance(measure, Logprobs):
        what = f"the first {MOST_TOKENS} tokens" if measure.is_shortened else what
        what += " and the ones before them" * measure.is_widened
        how = (
            f"The fall is in the log-probability of {what}: from {measure.enough:.1f} it counts, "
            f"which is {math.exp(measure.enough):,.0f} times less likely."
        )
    else:
        what = "those words" if measure.text else "the words that the reply always has"
        how = f"The fall is the share of {what} that a new reply lost."
    if any(finding.role == "either" for _, finding in blame.rows):
        how += " A pale bar is what that part brings back, when the others are out."
    if any(len(finding.among) > 1 for _, finding in blame.rows):
        how += " A long request is halved, so parts in a bracket were left out together."
    if any(part.kind == "result" for part, _ in blame.rows):
        how += f' A result is replaced by "{NO_RESULT}".'
    return f"Method: {measure.name}, in {count(blame.calls, 'call')}. {how}"


def _part_rows(screen: Console, call: Call, measure: Measure, blame: Blame) -> Iterator[Row]:
    # A fall that does not count should look small, even when it is the largest.
    full = (
        1.0
        if measure.noisy
        else max([4 * measure.enough, *(f.score for _, f in blame.rows if f.role in BLAMED)])
    )
    for _, run in groupby(enumerate(blame.rows), lambda row: row[1][1].among):
        parts, [finding, *_] = zip(*(pair for _, pair in run), strict=True)
        lines = [line for part in parts for line in _lines(call, part)]
        if len(parts) > _MOST_IN_A_GROUP and len(lines) > 4:
            lines[2:-1] = [(lines[2][0], "", f"and {len(lines) - 3} more")]
        style, fancy = _STYLES.get(finding.role, "dim"), is_unicode(screen)
        matters = finding.role in BLAMED
        for place, (number, label, words) in enumerate(lines):
            bracket = " "
            if len(finding.among) > 1:
                bracket = ("┐│┘" if fancy else "+|+")[(place > 0) + (place == len(lines) - 1)]
            bar = _bar(finding, full, measure.noisy, fancy) if place == 0 else ""
            words_style = "bold" if matters else ""
            yield (
                number,
                label,
                words,
                words_style,
                3 if matters else 1,
                Text.assemble((bracket.strip(), "dim"), (bar, style)),
            )


def _lines(call: Call, part: Part) -> Iterator[tuple[int, str, str]]:
    for number in part.messages:
        message = call.messages[number - 1]
        yield number, _LABELS.get(part.kind, message.role), part.text if part.cut else message.text


def _fixed_rows(call: Call, divided: Divided) -> Iterator[Row]:
    """What was never left out."""
    in_parts = {number for part in divided.parts for number in part.messages}
    for number, message in enumerate(call.messages, 1):
        if number == divided.question:
            yield number, "question", divided.question_text, "cyan", 2, Text()
        elif number not in in_parts:
            yield number, message.role, message.text, "cyan", 1, Text()


def _bar(finding: Finding, full: float, as_share: bool, fancy: bool) -> str:
    if finding.role == "unmeasured":
        return "not measured"
    if finding.role == "wording":
        return f"wording only, {finding.score:.1f}"
    score = max(0.0, finding.score)
    sign = ("░" if fancy else ":") if finding.role == "either" else ("█" if fancy else "#")
    bar = sign * round((_BAR - 1) * score / full) or ("▏" if fancy else "")
    return f"{bar} {score:.0%}" if as_share else f"{bar} {score:.1f}"
