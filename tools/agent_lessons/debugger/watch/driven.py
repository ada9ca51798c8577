"""Runs a file for `test` or `compare`, inside a fence, and plays the person at a script's keyboard.

It is run as `python driven.py PROJECT COPY HOSTS FILE`, and speaks as a lesson's JSON front end.
"""

from collections.abc import Callable
from dataclasses import asdict, replace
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
from typing import Any

from agent_lessons import console
from agent_lessons.chat.closing import reply_call
from agent_lessons.debugger.watch import fence, script
from agent_lessons.debugger.watch.command import Recorder, settings_for, watching
from agent_lessons.patches import patch
from agent_lessons.record.events import Event, Finished
from agent_lessons.record.record import Turn
from agent_lessons.terminal import json_lines, signals
from agent_lessons.text import one_line, redacted, storable
from rich.text import Text

_TIME_TO_ASK = 300  # for its first line
_MOST_PRINTED = 2_000_000
_MOST_ANSWERS = 50  # for one line: a script that cannot read our answer would ask for ever
_YES_OR_NO = re.compile(r"\by(es)?\W{0,2}/\W{0,2}no?\b", re.IGNORECASE)


def main(project: Path, copy: Path, hosts: list[str], file: Path) -> int:
    orders = json_lines.orders_given() or json_lines.Orders()
    settings = settings_for(file, _unsaid)
    if (model := Path(settings.local_model)).is_file():  # the current folder is about to change
        settings = replace(settings, local_model=str(model.resolve()))
    os.environ.update(
        orders.as_environment(),  # these are all for `start`, which reads the settings anew
        LESSONS_ENV_FILE=os.devnull,
        LESSONS_HOME=str(settings.home),
        LESSONS_CACHE=str(settings.cache),
        LESSONS_LOCAL_MODEL=settings.local_model,
    )
    here = Path.cwd().resolve()
    start_in = copy / here.relative_to(project) if here.is_relative_to(project) else copy
    os.chdir(start_in if start_in.is_dir() else copy)
    file, tempfile.tempdir = copy / file.relative_to(project), orders.folder
    fence.hide_databases(copy / ".env", file.with_name(".env"))
    fence.keep_writes_in(Path(orders.folder), settings)
    fence.keep_requests_to(hosts, settings)

    if script.is_a_lesson(source := file.read_bytes()):
        return script.run(source, [str(file)])
    with watching(file, settings, _unsaid) as recorder:
        recorder.session.name = orders.session + recorder.session.name
        patch("watch sees each span end", partial(_label_session, recorder.session.name))
        person = _Person(recorder, orders.approve)
        patch("a script under test may turn out to be a lesson", person.give_way)
        json_lines.tell({"allow": _TIME_TO_ASK})
        return person.leave(script.run(source, [str(file)]))


def _unsaid(remark: str) -> None:
    """Or it would be said again for each run of each case."""


def _label_session(name: str, end: Callable[..., Any], span: Any, args: Any, kwargs: Any) -> None:
    """Or Phoenix would file a test's turns in the script's real session of the same id."""
    if own := span.is_recording() and span.attributes.get("session.id"):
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


class _Person:
    """Types each line that the program sends, and reports all that followed from it as one turn."""

    def __init__(self, recorder: Recorder, approves: bool) -> None:
        self._recorder, self._answer = recorder, "yes" if approves else "no"
        self._turns: list[Turn] = []
        self._answered: list[str] = []  # a note on each question since the last line
        self._line: str | None = None  # typed, and not yet reported
        self._prompt, self._typed_at = "", datetime.now()
        self._crash: BaseException | None = None
        self._lines, self._printed = os.fdopen(os.dup(0), encoding="utf-8"), _Printed()
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # so that nothing waits on it
        sys.stdin, sys.stdout = (
            _Keyboard(self.type),
            io.TextIOWrapper(self._printed, "utf-8", "replace"),
        )
        sys.excepthook, recorder.listener = self._crashed, self._hear

    def type(self) -> str:
        """As `readline` would return it."""
        shown = self._seen()
        above, _, prompt = shown.rpartition("\n")
        self._printed.clear()
        if asked := _YES_OR_NO.search(prompt):
            if len(self._answered) == _MOST_ANSWERS:
                sys.exit(f"The script asked {_MOST_ANSWERS} times, and took no answer: {prompt}")
            answer = self._answer if asked[1] else self._answer[0]
            self._answered.append(f'The test answered {answer} to "{one_line(prompt, 200)}".')
            self._printed.write(f"{above}\n".encode())  # the question is no part of the reply
            return f"{answer}\n"
        if self._line is None:
            self._prompt = prompt
        self._recorder.grouping.close_waiting()
        # A reply with no line end runs into the prompt, which is known from the first time.
        self._report(shown.removesuffix(self._prompt) if shown.endswith(self._prompt) else above)
        json_lines.tell({"ready": True})
        if not (quoted := self._lines.readline()):
            return ""
        self._line, self._typed_at = json.loads(quoted), datetime.now()
        return f"{self._line}\n"

    def give_way(self, start: Any, _: Any, args: Any, kwargs: Any) -> Any:
        """A script that got `start` by way of another module speaks for itself."""
        sys.stdin, sys.stdout = self._lines, sys.__stdout__
        return start(*args, **kwargs)

    def leave(self, status: int) -> int:
        if self._line is None and isinstance(self._crash, EOFError):  # how a loop on input() ends
            status = 0
        if self._line is None and status and (last_words := self._seen().strip()):
            json_lines.tell({"warn": redacted(last_words)})
        crash = f" ({one_line(repr(self._crash), 300)})" if self._crash else ""
        self._recorder.grouping.finish()
        self._report(
            self._seen(), f"The script ended with status {status}{crash}." if status else ""
        )
        json_lines.tell({"ended": True})
        return status

    def _hear(self, event: Event) -> None:
        if isinstance(event, Finished):
            self._turns.append(event.turn)

    def _crashed(self, kind: Any, error: BaseException, frames: Any) -> None:
        self._crash = error
        if not isinstance(error, EOFError):
            sys.__excepthook__(kind, error, frames)

    def _seen(self) -> str:
        """Without the codes that colour it."""
        sys.stdout.flush()
        text = self._printed.getvalue().decode(errors="replace").replace("\r\n", "\n")
        return "\n".join(Text.from_ansi(line).plain for line in text.split("\n"))

    def _report(self, shown: str, error: str = "") -> None:
        """The reply is what the script showed, whatever the model wrote."""
        turns, answered, self._turns, self._answered = self._turns, self._answered, [], []
        if self._line is None:
            return
        last = turns[-1] if turns else Turn("", "", (), trace_id=secrets.token_hex(16))
        reply, calls = redacted(storable(shown.strip())), tuple(c for t in turns for c in t.calls)
        notes = [*(note for turn in turns for note in turn.notes), *map(redacted, answered)]
        turn = replace(
            last,
            said=redacted(storable(self._line)),
            reply=reply,
            calls=calls,
            reply_call=reply_call(reply, calls) if reply else None,
            steps=tuple(step for turn in turns for step in turn.steps),
            error=last.error or redacted(storable(error), words_too=True),
            notes=tuple(dict.fromkeys(notes)),
            time=self._typed_at.astimezone().isoformat(),
            seconds=(datetime.now() - self._typed_at).total_seconds(),
            lesson=self._recorder.session.lesson,
            user=self._recorder.session.user,
            session=self._recorder.session.name,
        )
        json_lines.tell({"turn": asdict(turn)})
        self._line = None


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
        project, copy, hosts, file = sys.argv[1:]
        sys.exit(main(Path(project), Path(copy), hosts.lower().split(","), Path(file)))
