"""Watches a script for `test` or `compare`, and plays the person at its keyboard.

It is run as `python driven.py PROJECT COPY FILE`, and speaks as a lesson's JSON front end does.
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from functools import partial
import io
import json
import os
from pathlib import Path
import re
import secrets
import sys
import tempfile
from typing import Any, TextIO

from agent_lessons import console
from agent_lessons.debugger.watch import fence, script
from agent_lessons.debugger.watch.command import Recorder, settings_for, watching
from agent_lessons.patches import patch
from agent_lessons.record.events import Event, Finished
from agent_lessons.record.record import Turn
from agent_lessons.terminal import json_lines, signals
from agent_lessons.text import folded, one_line, redacted, storable

_TIME_TO_ASK = 300  # for its first line
_MOST_PRINTED = 2_000_000
_MOST_ANSWERS = 50  # for one line: a script that cannot read our answer would ask for ever
_YES_OR_NO = re.compile(r"\by(es)?\W{0,2}/\W{0,2}no?\b", re.IGNORECASE)


def main(project: Path, copy: Path, file: Path) -> int:
    orders = json_lines.orders_given() or json_lines.Orders()
    settings = settings_for(file, _unsaid)
    if (model := Path(settings.local_model)).is_file():  # the current folder is about to change
        settings = replace(settings, local_model=str(model.resolve()))
    with watching(file, settings, _unsaid) as recorder:
        recorder.session.name = orders.session + recorder.session.name
        here = Path.cwd().resolve()
        start_in = copy / here.relative_to(project) if here.is_relative_to(project) else copy
        os.chdir(start_in if start_in.is_dir() else copy)
        file = copy / file.relative_to(project)
        tempfile.tempdir = orders.folder
        person = _Person(recorder, orders.approve, os.fdopen(os.dup(0), encoding="utf-8"))
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # so that nothing waits on it
        person.notes += fence.hide_databases(copy / ".env", file.with_name(".env"))
        fence.put_up(Path(orders.folder), settings, person.notes.append)
        patch("watch sees each span end", partial(_label_session, recorder.session.name))

        sys.stdin, sys.stdout = _Keyboard(person.type), person.screen
        sys.excepthook, recorder.listener = person.crashed, person.hear
        patch("a script under test may turn out to be a lesson", partial(person.give_way, orders))
        json_lines.tell({"allow": _TIME_TO_ASK})
        status = script.run(file.read_bytes(), [str(file)])
        recorder.grouping.finish()
        person.leave(status)
    return status


def _unsaid(remark: str) -> None:
    """Or it would be said again for each run of each case."""


def _label_session(name: str, end: Callable[..., Any], span: Any, args: Any, kwargs: Any) -> None:
    """Or Phoenix would file a test's turns in the script's real session of the same id."""
    own = span.is_recording() and span.attributes.get("session.id")
    if own:
        span.set_attribute("session.id", f"{name}:{own}")
    end(*args, **kwargs)


class _Printed(io.BytesIO):
    def write(self, data: Any) -> int:
        if self.tell() > _MOST_PRINTED:
            self.clear()
        return super().write(data)

    def clear(self) -> None:
        self.seek(0)
        self.truncate()

    def fileno(self) -> int:
        return 1

    def close(self) -> None:
        """A script may wrap it anew, and the old wrapper would close it."""


@dataclass(eq=False)
class _Person:
    """Types each line that the program sends, and reports all that followed from it as one turn."""

    recorder: Recorder
    approves: bool
    lines: TextIO
    notes: list[str] = field(default_factory=list)
    _turns: list[Turn] = field(default_factory=list)
    _answers: int = 0
    _line: str | None = None  # typed, and not yet reported
    _typed_at: datetime = field(default_factory=datetime.now)
    _crash: str = ""
    _has_left: bool = False

    def __post_init__(self) -> None:
        self._printed = _Printed()
        self.screen = io.TextIOWrapper(self._printed, "utf-8", "replace", newline="\n")

    def type(self) -> str:
        """As `readline` would return it."""
        printed, _, prompt = self._seen().rpartition("\n")
        if asked := _YES_OR_NO.search(prompt):
            self._answers += 1
            if self._answers > _MOST_ANSWERS:
                sys.exit(f"The script asked {_MOST_ANSWERS} times, and took no answer: {prompt}")
            answer = "yes" if self.approves else "no"
            answer = answer if asked[1] else answer[0]
            self.notes.append(f'The test answered {answer} to "{one_line(prompt, 200)}".')
            self._printed.write(b"\n")
            return f"{answer}\n"
        self.recorder.grouping.close_waiting()
        self._report(printed)
        json_lines.tell({"ready": True})
        if not (quoted := self.lines.readline()):
            self._has_left = True
            return ""
        self._line, self._typed_at = json.loads(quoted), datetime.now()
        return f"{self._line}\n"

    def hear(self, event: Event) -> None:
        if isinstance(event, Finished):
            self._turns.append(event.turn)

    def give_way(
        self, orders: json_lines.Orders, start: Any, _: Any, args: Any, kwargs: Any
    ) -> Any:
        """A script that got `start` by way of another module speaks for itself."""
        sys.stdin, sys.stdout = self.lines, sys.__stdout__
        os.environ.update(orders.as_environment())
        return start(*args, **kwargs)

    def crashed(self, kind: Any, error: BaseException, frames: Any) -> None:
        if not (self._has_left and isinstance(error, EOFError)):  # how many a loop on input() ends
            self._crash = f" ({one_line(f'{kind.__name__}: {error}', 300)})"
            sys.__excepthook__(kind, error, frames)

    def leave(self, status: int) -> None:
        if self._line is None and status and not self._has_left:
            console.warn("\n".join([*dict.fromkeys(self.notes), self._seen()]).strip())
        error = f"The script ended with status {status}{self._crash}." if status else ""
        self._report(self._seen(), error)
        json_lines.tell({"ended": True})

    def _seen(self) -> str:
        sys.stdout.flush()
        return self._printed.getvalue().decode(errors="replace")

    def _report(self, printed: str, error: str = "") -> None:
        turns, self._turns, self._answers = self._turns, [], 0
        self._printed.clear()
        if self._line is None:
            return
        session, seconds = self.recorder.session, (datetime.now() - self._typed_at).total_seconds()
        blank = Turn("", "", (), trace_id=secrets.token_hex(16))
        blank = replace(blank, lesson=session.lesson, user=session.user, session=session.name)
        turn = _joined(turns, redacted(storable(printed.strip())), blank)
        turn = replace(
            turn,
            said=redacted(storable(self._line)),
            error=turn.error or redacted(storable(error), words_too=True),
            notes=tuple(dict.fromkeys([*turn.notes, *map(redacted, self.notes)])),
            time=self._typed_at.astimezone().isoformat(),
            seconds=seconds,
        )
        json_lines.tell({"turn": asdict(turn)})
        self._line = None
        self.notes.clear()


def _joined(turns: list[Turn], printed: str, blank: Turn) -> Turn:
    """The reply is the model's, if the script printed that. If not, it is what was printed."""
    words = _words(printed)
    shown = [turn for turn in turns if turn.reply.strip() and _words(turn.reply) <= words]
    # The longest, because a router's one-word reply may well be among the answer's words.
    main = max(reversed(shown), key=lambda turn: len(turn.reply), default=[blank, *turns][-1])
    earlier = turns[: turns.index(main)] if turns else []
    is_models = bool(shown) or not printed or bool(main.error)
    number = main.reply_call and main.reply_call + sum(len(turn.calls) for turn in earlier)
    return replace(
        main,
        reply=main.reply if is_models else printed,
        reply_call=number if is_models or len(turns) == 1 else None,
        calls=tuple(call for turn in turns for call in turn.calls),
        steps=tuple(step for turn in turns for step in turn.steps),
        notes=tuple(note for turn in turns for note in turn.notes),
    )


def _words(text: str) -> set[str]:
    """Without what a script may change to lay a reply out: its marks, and where its lines end."""
    return set(re.findall(r"[0-9a-z]+|[^\W_]", folded(text)))


class _Keys(io.RawIOBase):
    """For a script that reads `sys.stdin.buffer`."""

    def __init__(self, next_line: Callable[[], str]) -> None:
        self._next_line, self._unread = next_line, b""

    def readable(self) -> bool:
        return True

    def isatty(self) -> bool:
        return True  # a careful script asks for approval only at a terminal

    def fileno(self) -> int:
        return 0

    def readinto(self, buffer: Any) -> int:
        data = self._unread or self._next_line().encode()
        size = min(len(buffer), len(data))
        buffer[:size], self._unread = data[:size], data[size:]
        return size


class _Keyboard(io.TextIOWrapper):
    """One read is one of a case's lines, with any line breaks that it has."""

    def __init__(self, next_line: Callable[[], str]) -> None:
        super().__init__(io.BufferedReader(_Keys(next_line)), "utf-8")
        self._next_line = next_line

    def readline(self, size: int = -1, /) -> str:  # type: ignore[override]
        return self._next_line()

    def read(self, size: int | None = -1, /) -> str:
        """A script that reads to the end gets one line, and is started again for the next."""
        if size is not None and size >= 0:
            return super().read(size)
        line, self._next_line = self._next_line(), str
        return line

    def readlines(self, hint: int = -1, /) -> list[str]:  # type: ignore[override]
        return self.read().splitlines(keepends=True)


if __name__ == "__main__":
    # Or a script's own models.py would be taken for the one in this folder.
    sys.path[:] = [folder for folder in sys.path if Path(folder) != Path(__file__).resolve().parent]
    with console.named_errors(), signals.handled():
        sys.exit(main(*map(Path, sys.argv[1:])))
