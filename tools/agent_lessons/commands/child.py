"""Runs a real lesson file in its own process, and gets each turn's record from it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
import json
import os
from pathlib import Path
import re
import subprocess
import sys
import threading
from typing import IO, Any, Self
from urllib.parse import parse_qsl

from agent_lessons.errors import LessonError
from agent_lessons.record.record import Turn
from agent_lessons.terminal.json_lines import RECORD_PREFIX, SWITCH
import httpx2
from pydantic import TypeAdapter

NEW_SESSION = "/new"
_TURN = TypeAdapter(Turn)


class LessonStoppedError(LessonError):
    def __init__(self, path: Path, status: int) -> None:
        why = "It is not a chat lesson." if status == 0 else "Its own message says why."
        super().__init__(f"{path.name} stopped before it had answered. {why}")
        self.exit_status = 2 if status in (0, 2) else 1


class DrivenLesson:
    def __init__(
        self,
        path: Path,
        environment: Mapping[str, str] | None = None,
        arguments: Sequence[str] = (),
        stderr: IO[bytes] | None = None,
    ) -> None:
        self._path, self._arguments, self._stderr = path, arguments, stderr
        self._environment = {**(os.environ if environment is None else environment)}
        self._environment[SWITCH] = "1"
        self.process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if kind and self.process:  # after a signal, do not wait for a reply that nobody wants
            self.process.terminate()
        self.close()

    def start(self) -> None:
        """Launch the lesson, unless it is running, and wait until it asks for a line."""
        if self.process:
            return
        self.process = subprocess.Popen(
            [sys.executable, str(self._path), *self._arguments],
            env=self._environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._stderr,
        )
        self._until_ready()

    def say(self, line: str) -> Turn:
        self.start()
        assert self.process and self.process.stdin
        line = " ".join(line.splitlines())  # on a pipe, each line would be a turn of its own
        with suppress(OSError):  # if it has died, the read below says so
            self.process.stdin.write(line.encode(errors="replace") + b"\n")
            self.process.stdin.flush()
        return self._until_ready() or Turn(line, "", (), error="The lesson did not send this line.")

    def converse(self, lines: Sequence[str]) -> list[Turn]:
        """Say each line. At /new the lesson is restarted, which works for every kind of history."""
        turns = []
        for line in lines:
            if line == NEW_SESSION:
                self.close()
            else:
                turns.append(self.say(line))
        return turns

    def close(self) -> None:
        if self.process:
            with suppress(OSError):
                self.process.communicate()
            self.process = None

    def _until_ready(self) -> Turn | None:
        assert self.process and self.process.stdout
        turn = None
        for line in self.process.stdout:
            if line.startswith(RECORD_PREFIX.encode() + b"{"):
                event = json.loads(line[1:])
                if "ready" in event:
                    return turn
                turn = _TURN.validate_python(event["turn"])
        raise LessonStoppedError(self._path, self.process.wait())


class ServedLesson:
    def __init__(
        self,
        path: Path,
        environment: Mapping[str, str],
        stderr: IO[bytes] | None = None,
        port: int = 0,
        time_limit: float | None = None,
    ) -> None:
        command = [sys.executable, str(path), "--port", str(port)]
        self.process = subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=stderr,
        )
        assert self.process.stdout
        self._timer = threading.Timer(time_limit or threading.TIMEOUT_MAX, self.process.kill)
        self._timer.daemon = True
        self._timer.start()
        self.printed = ""
        while not (found := re.search(r"(http\S+)/chat#(\S+)\n", self.printed)):
            if not (line := self.process.stdout.readline().decode(errors="replace")):
                self.process.wait()
                raise LessonError(f"{path.name} stopped before it served. Run it to see why.")
            self.printed += line.rstrip() + "\n"
        self.link, self.url, fields = found[0].strip(), found[1], dict(parse_qsl(found[2]))
        self.runs = f"/agents/{fields['agent']}/runs"
        key = {"Authorization": f"Bearer {fields['key']}"}
        self.http = httpx2.Client(base_url=self.url, headers=key, timeout=900, trust_env=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._timer.cancel()
        self.http.close()
        self.process.terminate()
        try:
            self.process.communicate(timeout=30)
        finally:
            self.process.kill()
        if isinstance(error, httpx2.TransportError):
            raise LessonError("The lesson stopped answering. Run it to see why.") from None

    def say(self, message: str, user: str, session: str) -> dict[str, Any]:
        """The run, as AgentOS gives it. For a refusal, only its words, as the content."""
        fields = {"message": message, "user_id": user, "session_id": session, "stream": "false"}
        answer = self.http.post(self.runs, data=fields)
        return dict(answer.json()) if answer.is_success else {"content": answer.text}
