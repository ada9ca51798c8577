"""What the learner sees of a turn: the reply, the steps on the way, and the line of counts."""

from dataclasses import asdict
import json
import os
import sys

from agent_lessons import console
from agent_lessons.terminal.markdown import MarkdownStream
from agent_lessons.text import count, one_line, printable, redacted
from agent_lessons.turns.record import Turn
from rich.text import Text

# Set by course/driver.py, which wants each turn's record on standard output in place of all this.
DRIVEN = bool(os.environ.pop("LESSONS_DRIVEN", ""))
RECORD_PREFIX = "\x1e"
_STEP_LENGTH = 300


class _Reply:
    """The reply that is being written: styled on a terminal, and exactly as written elsewhere."""

    def __init__(self) -> None:
        self._markdown: MarkdownStream | None = None
        self._open_line = False

    def write(self, text: str) -> None:
        if DRIVEN or not text:
            return
        self._open_line = not text.endswith("\n")
        if sys.stdout.isatty():
            plain = (
                console.out.no_color or console.out.legacy_windows or not console.out.color_system
            )
            self._markdown = self._markdown or MarkdownStream(console.out.width, not plain)
            text = self._markdown.feed(text)
        if text:
            console.hide_spinner()
            print(text, end="", flush=True)

    def end(self) -> None:
        console.hide_spinner()
        rest = self._markdown.finish() if self._markdown else ""
        print(rest, end="\n" if self._open_line else "", flush=True)
        self._markdown, self._open_line = None, False


reply = _Reply()


def remark(message: str) -> None:
    """A note that only someone who is chatting with the lesson needs."""
    if not DRIVEN:
        console.note(message)


def show_waiting() -> None:
    reply.end()
    console.show_spinner("The model is reading")


def show_step(label: str, text: str) -> None:
    """Show something that happened on the way to the reply, such as a tool call."""
    if DRIVEN:
        return
    reply.end()
    words = printable(one_line(redacted(text), _STEP_LENGTH))
    step = Text.assemble((f"  {printable(label)}: ", "cyan"), (words, "dim"))
    console.err.print(step, soft_wrap=not console.err.is_terminal)
    show_waiting()


def show_outcome(turn: Turn) -> None:
    reply.end()
    if DRIVEN:
        tell_driver({"turn": asdict(turn)})
        return
    for note in turn.notes:
        console.warn(note)
    if turn.error:
        console.complain(turn.error)
    line = f"{counts(turn)} · {turn.link}"
    fits = len(line) <= console.err.width or not console.err.is_terminal
    console.note(line if fits else f"{counts(turn)}\n{turn.link}")


def counts(turn: Turn) -> str:
    messages = sum(len(call.messages) for call in turn.calls)
    tokens = "tokens unknown"
    if turn.tokens_in is not None:
        written = "unknown" if turn.tokens_out is None else f"{turn.tokens_out:,}"
        tokens = f"{turn.tokens_in:,} tokens in, {written} out"
    calls = count(len(turn.calls), "call")
    return f"{calls} · {count(messages, 'message')} · {tokens} · {turn.seconds:.1f} s"


def tell_driver(event: dict[str, object]) -> None:
    print(f"\n{RECORD_PREFIX}{json.dumps(event)}", flush=True)
