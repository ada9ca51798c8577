"""Runs a lesson that serves in a process of its own, and talks to it by HTTP."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
import re
from typing import IO, Any, Self
from urllib.parse import parse_qsl

from agent_lessons.debugger.child import TIME_TO_START, Child
from agent_lessons.kit.errors import LessonError
import httpx2


class ServedLesson:
    """Starts a lesson that serves, on a free port, and calls it as its chat page does."""

    def __init__(
        self,
        path: Path,
        environment: Mapping[str, str],
        stderr: IO[bytes] | None = None,
        port: int = 0,
        time_limit: float = TIME_TO_START,
    ) -> None:
        command = [str(path), "--port", str(port)]
        with ExitStack() as stack:
            child = Child(path, command, time_limit, env=environment, stderr=stderr)
            self.process, self.printed = stack.enter_context(child).process, ""
            for line in child.lines():
                self.printed += line.rstrip() + "\n"
                if found := re.search(r"(http\S+)/chat#(\S+)", line):
                    break
            else:
                raise LessonError(f"{path.name} stopped before it served. Run it to see why.")
            self.link, self.url, fields = found[0], found[1], dict(parse_qsl(found[2]))
            self.runs = f"/agents/{fields['agent']}/runs"
            key = {"Authorization": f"Bearer {fields['key']}"}
            http = httpx2.Client(
                base_url=self.url, headers=key, timeout=time_limit, trust_env=False
            )
            self.http = stack.enter_context(http)
            self._running = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._running.close()
        if isinstance(error, httpx2.TransportError):
            raise LessonError("The lesson stopped answering. Run it to see why.") from None

    def say(self, message: str, user: str, session: str) -> dict[str, Any]:
        """The run, as AgentOS gives it. For a refusal, only its words, as the content."""
        fields = {"message": message, "user_id": user, "session_id": session, "stream": "false"}
        answer = self.http.post(self.runs, data=fields)
        return dict(answer.json()) if answer.is_success else {"content": answer.text}
