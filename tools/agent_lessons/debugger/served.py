"""Runs a lesson that serves in a process of its own, and talks to it by HTTP."""

from collections.abc import Mapping
from contextlib import ExitStack
import json
from pathlib import Path
import re
import time
from typing import IO, Any, Self
from urllib.parse import parse_qsl

from agent_lessons.debugger.child import TIME_TO_START, Child
from agent_lessons.kit.errors import LessonError
import httpx2


class ServedLesson:
    """Starts a lesson that serves, on a free port, and calls it as its chat page does."""

    runs = "/agents/assistant/runs"

    def __init__(
        self,
        path: Path,
        environment: Mapping[str, str],
        stderr: IO[bytes] | None = None,
        port: int = 0,
        time_limit: float = TIME_TO_START,
    ) -> None:
        command = [str(path), "--port", str(port)]
        stopped = LessonError(f"{path.name} stopped before it served. Run it to see why.")
        deadline = time.monotonic() + time_limit
        with ExitStack() as stack:
            child = Child(path, command, time_limit, env=environment, stderr=stderr)
            self.process, self.printed = stack.enter_context(child).process, ""
            for line in child.lines():
                self.printed += line.rstrip() + "\n"
                if found := re.search(r"(http\S+)/chat#(\S+)", line):
                    break
            else:
                raise stopped
            self.link, self.url, fields = found[0], found[1], dict(parse_qsl(found[2]))
            key = {"Authorization": f"Bearer {fields['key']}"}
            http = httpx2.Client(
                base_url=self.url, headers=key, timeout=time_limit, trust_env=False
            )
            self.http = stack.enter_context(http)
            while not self._is_listening():  # it prints the link just before it listens
                if self.process.poll() is not None or time.monotonic() > deadline:
                    raise stopped
                time.sleep(0.02)
            self._running = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._running.close()
        if isinstance(error, httpx2.TransportError):
            raise LessonError("The lesson stopped answering. Run it to see why.") from None

    def say(self, message: str, user: str, session: str) -> dict[str, Any]:
        """The run, as JSON. For a refusal, only its words, as the content."""
        fields = {"message": message, "user_id": user, "session_id": session, "stream": "false"}
        answer = self.http.post(self.runs, data=fields)
        return dict(answer.json()) if answer.is_success else {"content": answer.text}

    def answer(self, paused: Mapping[str, Any], confirmed: bool, **fields: str) -> httpx2.Response:
        """Say yes or no to the calls that a run is waiting with."""
        tools = json.dumps([tool | {"confirmed": confirmed} for tool in paused["tools"]])
        form = {"user_id": paused["user_id"], "session_id": paused["session_id"], "tools": tools}
        path = f"{self.runs}/{paused['run_id']}/continue"
        return self.http.post(path, data=form | {"stream": "false"} | fields)

    def _is_listening(self) -> bool:
        try:
            self.http.get("/chat")
        except httpx2.ConnectError:
            return False
        return True
