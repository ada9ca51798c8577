"""/sent and /raw: every request of a turn, in full."""

from collections.abc import Iterator
import json

from agent_lessons import console
from agent_lessons.record.record import Call, Json, Turn
from agent_lessons.services.models import template
from agent_lessons.settings import Settings
from agent_lessons.terminal.layout import say
from agent_lessons.text import count, one_line, printable
from rich.console import Console
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

_MARK_STYLES = {"new": "green", "replayed": "magenta", "dropped": "dim", "offered": "cyan"}
_SOURCE_STYLES = {"request": "", "special": "bold cyan", "template": "yellow"}


def show_sent(turn: Turn, screen: Console = console.err, raw_command: str = "/raw") -> None:
    for call in _with_headings(turn, screen):
        if screen.is_terminal:
            screen.print(_table(call))
        else:
            for number, mark, role, text in _rows(call):
                say(screen, f"{number:>3} {mark:9}{role:10}{text}")
        for mend in call.mends:
            say(screen, f"The course {mend}.", "yellow")
        if call.template_words:
            words = count(len(call.template_words.split()), "word")
            start = one_line(call.template_words, 60)
            say(screen, f'The chat template adds {words}: "{start}". See {raw_command}.', "yellow")


def show_raw(turn: Turn, settings: Settings, screen: Console = console.err) -> None:
    for call in _with_headings(turn, screen):
        if call.local:
            _show_reading(call, settings, screen)
        else:
            say(screen, json.dumps(call.request, indent=2, ensure_ascii=False))
            unseen = "The server's chat template turns it into one text, which cannot be seen."
            say(screen, f"That is the JSON body sent to {call.url}.\n{unseen}", "dim")


def show_to_player(call: Call, tools: list[Json]) -> None:
    """All that the model gets, for the learner who is playing it."""
    screen, table = console.err, Table.grid(padding=(0, 1))
    table.add_column(style="cyan", no_wrap=True)
    table.add_column(overflow="fold")
    rows = [(f"{n} {message.role}", message.text) for n, message in enumerate(call.messages, 1)]
    for tool in tools:
        properties = (tool.get("parameters") or {}).get("properties", {})
        lines = [f"{tool['name']}({', '.join(properties)}): {tool.get('description', '')}"]
        lines += [
            f"  {n}: {p['description']}" for n, p in properties.items() if p.get("description")
        ]
        rows.append(("  offered", "\n".join(lines)))
    if wanted := call.request.get("response_format"):
        rows.append(("  reply as", json.dumps(wanted, ensure_ascii=False)))
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    screen.print(Panel(table, title="The model is sent", title_align="left", border_style="dim"))
    if tools:
        say(screen, "Type a reply, or the name of a tool to call it. Tab completes a name.", "dim")


def _with_headings(turn: Turn, screen: Console) -> Iterator[Call]:
    if not turn.calls:
        say(screen, "No request is recorded for this turn.")
    for number, call in enumerate(turn.calls, 1):
        facts = [f"Request {number} of {len(turn.calls)}", call.agent, call.model]
        sent = count(len(call.messages), "message")
        dropped = len(call.dropped) + call.older_dropped
        facts += [f"{sent} sent, {dropped:,} dropped" if dropped else sent]
        if call.tokens_in:
            facts.append(f"{call.tokens_in:,} tokens in")
        if call.failed:
            facts.append("failed")
        if number == turn.reply_call and len(turn.calls) > 1:
            facts.append("wrote the reply")
        say(screen, "\n" + " · ".join(filter(None, facts)), "bold")
        yield call


def _show_reading(call: Call, settings: Settings, screen: Console) -> None:
    from agent_lessons.services.models.local_model import ensure_running

    reading = template.reading(ensure_running(settings), call)
    coloured = screen.is_terminal and not screen.no_color
    text = Text()
    for source, piece in reading.pieces:
        if source == "template" and not coloured:
            piece = piece.replace(piece.strip(), f"«{piece.strip()}»")
        text.append(printable(piece), _SOURCE_STYLES[source])
    screen.print(text, soft_wrap=True)
    own = ("template's own words", "yellow") if coloured else "«template's own words»"
    key = Text.assemble(("<|special tokens|>", "bold cyan"), " and the ", own, " are set apart.")
    screen.print(Text.assemble(f"The model read this one text: {reading.tokens:,} tokens.\n", key))
    if call.tokens_in not in (None, reading.tokens):
        changed = "the model or its template has changed since, so this text is not exact."
        say(screen, f"At the time it counted {call.tokens_in:,}: {changed}", "yellow")


def _table(call: Call) -> Table:
    table = Table.grid(padding=(0, 1))
    table.add_column(justify="right", style="dim", no_wrap=True)
    table.add_column(width=8)
    table.add_column(width=9)
    table.add_column(overflow="fold")
    for number, mark, role, text in _rows(call):
        style = "dim" if mark == "dropped" else ""
        words = (Text(printable(part), style) for part in (role, text))
        table.add_row(number, Text(mark, _MARK_STYLES[mark]), *words)
    return table


def _rows(call: Call) -> Iterator[tuple[str, str, str, str]]:
    """Dropped messages have no number, and stand after the system prompt, as they would have."""
    rows = [(str(n), m.mark, m.role, m.text.rstrip("\n")) for n, m in enumerate(call.messages, 1)]
    prompt = 1 if call.messages and call.messages[0].role == "system" else 0
    yield from rows[:prompt]
    if call.older_dropped:
        yield "", "dropped", "", f"({count(call.older_dropped, 'older message')})"
    yield from (("", "dropped", m.role, m.text.rstrip("\n")) for m in call.dropped)
    yield from rows[prompt:]
    yield from (("", "offered", "tool", schema) for schema in call.tools)
    if "response_format" in call.parameters or "tool_choice" in call.parameters:
        yield "", "offered", "options", call.parameters
