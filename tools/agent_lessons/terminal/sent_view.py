"""/sent: every request of a turn, in full."""

from collections.abc import Iterator

from agent_lessons import console
from agent_lessons.text import count, printable
from agent_lessons.turns.record import Call, Turn
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

MARK_STYLES = {"new": "green", "replayed": "magenta", "dropped": "dim", "offered": "cyan"}


def show_sent(turn: Turn) -> None:
    for number, call in enumerate(turn.calls, 1):
        facts = [f"Request {number} of {len(turn.calls)}", call.agent, call.model]
        facts += [count(len(call.messages), "message"), "failed" if call.failed else ""]
        facts += [f"{call.tokens_in:,} tokens in" if call.tokens_in else ""]
        console.note("\n" + " · ".join(filter(None, facts)), "bold")
        if console.err.is_terminal:
            console.err.print(_table(call))
        else:
            for mark, role, text in _rows(call):
                console.note(f"{mark:9}{role:10}{text}")


def _table(call: Call) -> RenderableType:
    table = Table.grid(padding=(0, 1))
    table.add_column(width=8)
    table.add_column(width=9)
    table.add_column(overflow="fold")
    for mark, role, text in _rows(call):
        style = "dim" if mark == "dropped" else ""
        table.add_row(
            Text(mark, MARK_STYLES[mark]), Text(role, style), Text(printable(text), style)
        )
    return table


def _rows(call: Call) -> Iterator[tuple[str, str, str]]:
    """Dropped messages stand where they would have been: after the system prompt."""
    prompt = 1 if call.messages and call.messages[0].role == "system" else 0
    for message in (*call.messages[:prompt], *call.dropped, *call.messages[prompt:]):
        yield message.mark, message.role, message.text.rstrip("\n")
    for schema in call.tools:
        yield "offered", "tool", schema
    if "response_format" in call.parameters or "tool_choice" in call.parameters:
        yield "offered", "options", call.parameters
