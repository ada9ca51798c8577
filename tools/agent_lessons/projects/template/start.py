"""The program around the agent: its command line, the chat, and one trace for each turn.

Replies go to standard output, and all else to standard error. The exit status is 0, 1 if a turn
failed, 2 for a wrong flag or setting, and 130 after Ctrl-C on piped input.
"""

from argparse import ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
import io
import json
import re
import sys
import traceback
from typing import Any, Self

from agent_lessons import dialects
from agent_lessons.kit.errors import LessonError, TurnFailed
from agent_lessons.kit.history import take_back
from agent_lessons.projects.template import settings
from opentelemetry import trace

# With these, a model's text could give orders to the terminal, or show its words out of order.
CONTROLS = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
tracer = trace.get_tracer(__name__)


class Screen(io.StringIO):
    """Standard output, with control characters spelt out."""

    is_mid_line = False

    def write(self, text: str) -> int:
        print(printable(text), end="", flush=True)
        self.is_mid_line = not text.endswith("\n") if text else self.is_mid_line
        return len(text)

    def end_line(self) -> None:
        self.write("\n" if self.is_mid_line else "")


class Keyboard(io.StringIO):
    """Standard input, less the commands, which it carries out."""

    def __init__(self) -> None:
        self.commands: dict[str, Callable[[], None]] = {}

    def next_line(self, prompt: str = "") -> str | None:
        """None at /exit, or at the end of input."""
        with suppress(EOFError):
            while (line := input(prompt).strip()) != "/exit":
                if line in self.commands:
                    self.commands[line]()
                elif re.match(r"/[A-Za-z]+(\s|$)", line):
                    note(f"Nothing was sent. Commands: {' '.join([*self.commands, '/exit'])}")
                else:
                    return line
        return None

    def readline(self, size: int = -1, /) -> str:  # type: ignore[override]
        return "" if (line := self.next_line()) is None else f"{line}\n"


@dataclass
class Turn:
    said: str
    is_shown: bool = True  # as it is written
    reply: str = ""
    error: str = ""
    link: str = ""  # to its trace
    notes: list[str] = field(default_factory=list)
    tools_run: list[str] = field(default_factory=list)
    failure: BaseException | None = None  # one that a library caught, and only logged

    def write(self, words: str) -> None:
        self.reply += words
        if self.is_shown:
            screen.write(words)


screen = Screen()
current: ContextVar[Turn | None] = ContextVar("turn", default=None)
errors: list[str] = []  # of the turns that failed


def printable(text: str) -> str:
    return CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def note(text: str) -> None:
    screen.end_line()
    print(printable(settings.without_keys(text)), file=sys.stderr)


def show_step(label: str, text: str) -> None:
    """Show something that happened on the way to the reply."""
    note(f"  {label}: {' '.join(settings.without_keys(text).split())[:300]}")


def explain(error: BaseException) -> str:
    if isinstance(error, LessonError):
        return str(error)
    cause = f" ({error.__cause__})" if error.__cause__ else ""  # "Connection error" says little
    return f"{type(error).__name__}: {error}{cause}"


@contextmanager
def turn(said: str, ids: Mapping[str, str] | None = None, is_shown: bool = True) -> Iterator[Turn]:
    """Make the block one trace. If it raises, the turn fails with a message, and we go on."""
    attributes = {"openinference.span.kind": "CHAIN", "input.value": said, **(ids or {})}
    token = current.set(this := Turn(said, is_shown))
    with tracer.start_as_current_span("turn", attributes=attributes) as span:
        if trace_id := span.get_span_context().trace_id:
            this.link = f"{settings.phoenix_url()}/redirects/traces/{trace_id:032x}"
        try:
            yield this
            if this.failure:
                raise this.failure
        except KeyboardInterrupt:
            this.error = "Cancelled."
            if not sys.stdin.isatty():  # on a pipe, the other lines are not wanted either
                raise
        except Exception as error:
            this.error = settings.without_keys(explain(error))
            errors.append(this.error)
            span.set_attribute("traceback", settings.without_keys(traceback.format_exc()))
        finally:
            current.reset(token)
            if this.error and this.tools_run:  # a failure takes back no tool
                this.error += f"\nBefore that, {', '.join(this.tools_run)} did run."
            span.set_attribute("output.value", this.error or this.reply)
            span.set_status(trace.StatusCode.ERROR if this.error else trace.StatusCode.OK)
            if is_shown:
                show_outcome(this)


def show_outcome(ended: Turn) -> None:
    screen.end_line()
    for line in filter(None, [ended.error or "\n".join(ended.notes), ended.link]):
        note(line)


class Lesson:
    """What `start` gives agent.py."""

    def __init__(self, arguments: dict[str, Any]) -> None:
        self.flags = {name for name, value in arguments.items() if value is True}
        self.options = {name: value for name, value in arguments.items() if isinstance(value, str)}
        self.input, self.output = Keyboard(), screen
        self.collector_url = settings.phoenix_url()
        self.ids: dict[str, str] = {}  # the user's and the session's, for each trace

    @classmethod
    @contextmanager
    def start(
        cls, file: str, *, api: str = "openai", flags: Mapping[str, str] | None = None, **more: Any
    ) -> Iterator[Self]:
        """`flags` maps each of the agent's own, such as "--quiet" or "--docs DIR", to its help."""
        about = sys.modules["__main__"].__doc__
        parser = ArgumentParser(description=about, formatter_class=RawDescriptionHelpFormatter)
        for flag, meaning in (flags or {}).items():
            name, _, value = flag.partition(" ")
            kind: Any = {"metavar": value} if value else {"action": "store_true"}
            parser.add_argument(name, dest=name, help=meaning, **kind)
        arguments = vars(parser.parse_args())
        for stream in (sys.stdin, sys.stdout):
            if isinstance(stream, io.TextIOWrapper):  # on Windows, a pipe is not UTF-8 by default
                stream.reconfigure(encoding="utf-8", errors="replace")
        errors.clear()
        try:
            settings.load(api)
            dialects.install()
            if settings.phoenix_answers():
                settings.trace_to_phoenix()
            else:
                note(f"Nothing is traced: no Phoenix is at {settings.phoenix_url()}.")
            yield cls(arguments, **more)
        except LessonError as error:
            note(str(error))
            sys.exit(error.exit_status)
        except KeyboardInterrupt:
            sys.exit(130)
        if errors:
            sys.exit(1)

    def chat(
        self,
        agent: Any,
        *,
        history: list[Any] | None = None,
        max_tool_rounds: int = 5,
        mask: Callable[[str], str] = str,
        at_once: int = 1,
        read_ahead: bool = False,  # only the course's own model server can
    ) -> None:
        """Answer each line. `agent` is a function that returns the reply, or yields its pieces.

        A failed turn is taken back out of `history`. `mask` rewrites a line before it is traced.
        `at_once` piped lines are answered side by side, and shown in order.
        """
        lines = map(mask, self.lines())
        if at_once > 1 and not sys.stdin.isatty():
            with ThreadPoolExecutor(at_once) as workers:
                for ended in workers.map(partial(self.ask, agent), lines):
                    self.show(ended)
            return
        for line in lines:
            length = len(history or [])
            with turn(line, self.ids) as this:
                try:
                    self.answer(agent, this, max_tool_rounds)
                except BaseException:
                    calls = take_back(history or [], length)
                    this.tools_run += [call for call, finished in calls.items() if finished]
                    raise

    def lines(self) -> Iterator[str]:
        while (line := self.input.next_line("You> " if sys.stdin.isatty() else "")) is not None:
            if line.lower() in ("exit", "quit", "bye"):
                return
            if line:
                yield line

    def ask(self, agent: Any, line: str, *, max_tool_rounds: int = 5) -> Turn:
        """Run one turn without showing it."""
        with turn(line, self.ids, is_shown=False) as this:
            self.answer(agent, this, max_tool_rounds)
        return this

    def show(self, ended: Turn) -> None:
        screen.write("" if ended.error else ended.reply)
        show_outcome(ended)

    def answer(self, agent: Any, this: Turn, max_tool_rounds: int) -> None:
        reply: Iterable[str] = agent(this.said)
        for words in [reply] if isinstance(reply, str) else reply:
            this.write(words)
        if not this.reply.strip():
            raise TurnFailed("The model's reply was empty. Try again, in other words.")

    def approve(self, tool: str, arguments: Mapping[str, Any] | None) -> bool:
        """Only a person can approve: a piped line is no answer to a question it never saw."""
        call = f"{tool}({json.dumps(arguments or {}, ensure_ascii=False)})"
        attributes = {"openinference.span.kind": "GUARDRAIL", "input.value": call}
        with tracer.start_as_current_span("approval", attributes=attributes) as span:
            screen.end_line()
            answer = input(printable(f"Allow {call}? [y/N] ")) if sys.stdin.isatty() else ""
            is_allowed = answer.strip().lower() in ("y", "yes")
            span.set_attribute("output.value", "approved" if is_allowed else "refused")
        if not is_allowed:
            show_step("Refused", f"{call}, which needs a yes at a terminal")
        return is_allowed


start = Lesson.start
