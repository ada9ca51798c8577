"""The front end for a person or a pipe: the reply, the steps on the way, and the status line."""

from pathlib import Path
import sys
import threading

from agent_lessons import console
from agent_lessons.docstring import COMMAND, ORIGINALS, LessonFile, lessons_in
from agent_lessons.record.events import Approval, Event, Finished, Waiting, Words
from agent_lessons.record.record import Step, Turn
from agent_lessons.terminal import keyboard
from agent_lessons.terminal.layout import question
from agent_lessons.terminal.markdown import MarkdownStream
from agent_lessons.text import count, one_line, printable, redacted
from rich.text import Text

_STEP_LENGTH = 300


class Screen:
    def __init__(self, is_played: bool = False) -> None:
        self._is_played = is_played  # then the model's lines come between the user's
        self._markdown: MarkdownStream | None = None
        self._open_line = False

    @property
    def waits_for_replies(self) -> bool:
        return keyboard.is_person() or self._is_played

    def read_line(self, prompt: str | None) -> str | None:
        return keyboard.read_line(prompt)

    def remark(self, message: str) -> None:
        """A note that only someone who is chatting with the lesson needs."""
        console.note(message)

    def show(self, event: Event) -> None:
        match event:
            case Words(text):
                self._write(text)
            # A helper on another thread must not break into the reply's line.
            case Waiting() if threading.current_thread() is threading.main_thread():
                self._end_reply()
                self._spin("The model is reading")
            case Step():
                self._end_reply()
                print_step(event)
                self._spin("Working")
            case Approval(tool, arguments) if keyboard.is_person():
                self._end_reply()
                *lines, last = question(tool, arguments, console.err.width)
                for line in lines:
                    console.note(line, "none")
                event.allowed = keyboard.confirm(last)
            case Finished(turn):
                self._end_reply()
                _print_outcome(turn)

    def _spin(self, label: str) -> None:
        if not self._is_played:  # it would draw over what the player is typing
            console.show_spinner(label)

    def _write(self, text: str) -> None:
        """Styled on a terminal, and exactly as written elsewhere."""
        self._open_line = not text.endswith("\n") if text else self._open_line
        if sys.stdout.isatty():
            out = console.out
            plain = out.no_color or out.legacy_windows or not out.color_system
            self._markdown = self._markdown or MarkdownStream(out.width, not plain)
            text = self._markdown.feed(text)
        if text:
            console.hide_spinner()
            print(text, end="", flush=True)

    def _end_reply(self) -> None:
        console.hide_spinner()
        rest = self._markdown.finish() if self._markdown else ""
        end = "\n" if self._open_line else ""
        self._markdown, self._open_line = None, False
        print(rest, end=end, flush=True)


def print_step(step: Step) -> None:
    words = printable(one_line(redacted(step.text), _STEP_LENGTH))
    label = printable(one_line(step.label, _STEP_LENGTH))
    line = Text.assemble((f"  {label}: ", "cyan"), (words, "dim"))
    console.err.print(line, soft_wrap=not console.err.is_terminal)


def status_line(turn: Turn) -> str:
    if not turn.calls and not turn.error:
        return f"no model call · {turn.seconds:.1f} s"
    messages = sum(len(call.messages) for call in turn.calls)
    tokens = "played by you" if turn.played else "tokens unknown"
    if turn.tokens_in is not None:
        written = "unknown" if turn.tokens_out is None else f"{turn.tokens_out:,}"
        tokens = f"{turn.tokens_in:,} tokens in, {written} out"
    calls = count(len(turn.calls), "call")
    return f"{calls} · {count(messages, 'message')} · {tokens} · {turn.seconds:.1f} s"


def _print_outcome(turn: Turn) -> None:
    for note in turn.notes:
        console.warn(note)
    if turn.error:
        console.complain(turn.error)
    line = f"{status_line(turn)} · {turn.link}"
    fits = len(line) <= console.err.width or not console.err.is_terminal
    console.note(line if fits else f"{status_line(turn)}\n{turn.link}")


def say_what_is_next(path: Path) -> None:
    """Only to a person, and only for a file with the name of one of the course's lessons."""
    lessons = lessons_in(ORIGINALS)
    names = [lesson.name for lesson in lessons]
    if not keyboard.is_person() or path.stem not in names:
        return
    place, steps = names.index(path.stem), []
    if place:  # the echo loop has no exercise
        is_copy = path.resolve().parent.name == "exercises"
        command = f"{'check' if is_copy else 'exercise'} {LessonFile(path).number}"
        steps += [f"Exercise: {COMMAND} {command}"]
    if following := lessons[place + 1 :]:
        steps += [f"Next:     {COMMAND} run {following[0].number}", f"{'':10}{following[0].idea}"]
    else:
        steps += [f"Next:     {COMMAND} new my-agent", f"{'':10}an agent of your own"]
    console.note("\n".join(["", *steps]))
