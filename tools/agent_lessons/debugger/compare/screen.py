"""The course's central picture: what two lessons were sent, and what each replied."""

from collections.abc import Iterator, Sequence

from agent_lessons.console import out
from agent_lessons.record.record import Call, Message, Turn
from agent_lessons.terminal.layout import clipped, heading, is_unicode, two_columns
from agent_lessons.text import count, printable
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

Names = tuple[str, str]

_MARK_STYLES = {"new": "", "replayed": "magenta", "dropped": "dim"}
_SIDE_STYLES = ("cyan", "yellow")
_SIGNS = {"new": "+", "replayed": "↻", "dropped": "-", "bar": "█", "more": "░"}
_PLAIN_SIGNS = {"replayed": "=", "bar": "#", "more": ":"}
_MOST_REPLAYED = 6
_MOST_PROMPT_LINES = 14
_MOST_REPLY_LINES = 12  # or one rambling reply pushes the requests off the screen


def show_turn(names: Names, number: int, pair: tuple[Turn, Turn], new_session: bool) -> None:
    if number == 1:
        key = [(f"   {_sign(mark)} {mark}", style) for mark, style in _MARK_STYLES.items()]
        out.print(Text.assemble(("What each model was sent:", "dim"), *key))
    out.print()
    heading(out, f"Turn {number}{', in a new session' if new_session else ''}: ", pair[0].said)

    grid, width = two_columns(out)
    sides = list(zip(names, pair, _SIDE_STYLES, strict=True))
    grid.add_row(*(Text(printable(name), f"bold {style}") for name, _, style in sides))
    grid.add_row(*(Group(*_sent(turn, width)) for turn in pair))
    grid.add_row(*(Text(_tokens(turn, " tokens in"), style) for _, turn, style in sides))
    grid.add_row()
    grid.add_row(*(Group(*_reply(turn, width)) for turn in pair))
    out.print(grid)
    out.print()
    numbered = all(name[:2].isdigit() for name in names) and names[0][:2] != names[1][:2]
    for name, turn, style in sides:
        label = name[:2] if numbered else printable(name)
        out.print(Text.assemble((f"{label} ", style), (turn.link, "dim")), soft_wrap=True)


def show_tokens(names: Names, pairs: Sequence[tuple[Turn, Turn]]) -> None:
    """Every turn on one scale, so that a request that grows looks like it."""
    out.print()
    out.rule(Text("Input tokens by turn", "bold"), align="left", style="dim")
    grid, width = two_columns(out)
    most = max(turn.tokens_in or 0 for pair in pairs for turn in pair)
    grid.add_row(
        *(Text(printable(n), f"bold {s}") for n, s in zip(names, _SIDE_STYLES, strict=True))
    )
    for number, pair in enumerate(pairs, 1):
        bars = (_bar(t, most, width - 12, s) for t, s in zip(pair, _SIDE_STYLES, strict=True))
        grid.add_row(*(Text.assemble((f"{number:2} ", "dim"), bar) for bar in bars))
    out.print(grid)
    if any(len(turn.calls) > 1 for pair in pairs for turn in pair):
        out.print(
            f"{_sign('bar')} a turn's first call   {_sign('more')} its other calls", style="dim"
        )


def _sent(turn: Turn, width: int) -> Iterator[RenderableType]:
    """The first request message by message, and a line for each call that followed it."""
    if not turn.calls:
        return
    first, *later = turn.calls
    prompt = [message for message in first.messages if message.role == "system"]
    rest = [message for message in first.messages if message.role != "system"]
    replayed = [message for message in rest if message.mark == "replayed"]
    hidden = replayed[2 : 2 - _MOST_REPLAYED] if len(replayed) > _MOST_REPLAYED + 1 else []
    for message in prompt:
        yield _row(message, width, _MOST_PROMPT_LINES if message.mark == "new" else 1)
    if first.tools:
        yield Text(f"  {count(len(first.tools), 'tool')} on offer", "dim")
    if first.dropped:
        yield Text(
            f"{_sign('dropped')} {count(len(first.dropped), 'earlier message')}, not sent", "dim"
        )
    hidden_ids = set(map(id, hidden))
    for message in rest:
        if id(message) not in hidden_ids:
            yield _row(message, width, 2 if message is rest[-1] else 1)
        elif message is hidden[0]:
            yield Text(f"{_sign('replayed')} and {len(hidden)} more", "magenta")
    for call in later:
        yield _later_call(call, first, width)


def _row(message: Message, width: int, most_lines: int) -> RenderableType:
    words, style = clipped(out, message.text, width - 12, most_lines), _MARK_STYLES[message.mark]
    row = Table.grid()
    row.add_column(width=12)
    row.add_column(overflow="fold")
    row.add_row(f"{_sign(message.mark)} {message.role}", words, style=style)
    return row


def _later_call(call: Call, first: Call, width: int) -> Text:
    what = call.agent if call.agent != first.agent else call.messages[-1].text
    return clipped(out, f"then a call: {what}", width, 1, "dim")


def _reply(turn: Turn, width: int) -> Iterator[Text]:
    if turn.reply:
        lines = list(Text(printable(turn.reply.strip()), "bold").wrap(out, width))
        yield from lines[:_MOST_REPLY_LINES]
        if rest := lines[_MOST_REPLY_LINES:]:
            yield Text(f"and {count(len(rest), 'more line')}, in the trace", "dim")
    yield from (Text(printable(note), "yellow") for note in turn.notes)
    if turn.error:
        yield Text(printable(turn.error), "red")


def _tokens(turn: Turn, unit: str = "") -> str:
    """Bars come only at the end, when one scale can be chosen for every turn."""
    if not turn.calls and not turn.error:
        return "no model call"
    return f"{turn.tokens_in:,}{unit}" if turn.tokens_in else "tokens unknown"


def _bar(turn: Turn, most: int, width: int, style: str) -> Text:
    if not turn.tokens_in:
        return Text(_tokens(turn), "dim")
    first = next(call.tokens_in or 0 for call in turn.calls if not call.failed)
    whole, solid = (max(1, round(width * tokens / most)) for tokens in (turn.tokens_in, first))
    bar = _sign("bar") * solid + _sign("more") * (whole - solid)
    return Text(f"{bar} {_tokens(turn)}", style)


def _sign(name: str) -> str:
    return (_SIGNS if is_unicode(out) else _SIGNS | _PLAIN_SIGNS)[name]
