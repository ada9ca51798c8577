"""Starts a lesson that serves, on a free port, and calls it as its chat page does."""

from collections.abc import Mapping
from pathlib import Path
import re
import subprocess
import sys
import threading
from typing import IO, Any, Self
from urllib.parse import parse_qsl

from agent_lessons.errors import LessonError
import httpx2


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
