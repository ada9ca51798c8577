"""Runs a learner's file against the scripted server, and gives a check what it sent."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
import json
import os
from pathlib import Path
from tempfile import TemporaryDirectory

from agent_lessons.debugger.child import Child
from agent_lessons.debugger.served import ServedLesson
from agent_lessons.exercises.experiments import ExperimentServer
from agent_lessons.exercises.scripted import Json, Reply, Server, Span, without_settings
from agent_lessons.kit.errors import LessonError
from agent_lessons.terminal.json_lines import Orders

TIME_LIMIT = 60


@dataclass
class MismatchError(Exception):
    what: str
    expected: object
    found: object
    hint: str = ""


@contextmanager
def rule(number: int, hint: str) -> Iterator[None]:
    """Whatever fails in the block, a crash too, breaks this rule of a project."""
    hint = f"Rule {number}. {hint}"
    try:
        yield
    except MismatchError as mismatch:
        raise replace(mismatch, hint=hint) from None
    except LessonError as error:
        raise MismatchError("how the program ended", "no error", error, hint) from None


def expect(what: str, expected: object, found: object) -> None:
    if expected != found:
        raise MismatchError(what, expected, found)


def expect_in(what: str, wanted: str, found: str) -> None:
    if wanted.casefold() not in found.casefold():
        raise MismatchError(what, f"text with {wanted!r} in it", found)


@dataclass(frozen=True)
class Sent:
    """What one run of the file sent: its requests, its spans, and its evaluators' scores."""

    requests: Sequence[Json]
    spans: Sequence[Span]
    scores: Sequence[Json]

    def request(self, number: int) -> Json:
        if number > len(self.requests):
            raise MismatchError("the number of requests", f"{number} or more", len(self.requests))
        return self.requests[number - 1]

    def chat(self, number: int) -> list[str]:
        """The request's messages as "role: text", less the system prompt."""
        messages = self.request(number)["messages"]
        return [f"{m['role']}: {_text(m.get('content'))}" for m in messages if not _is_system(m)]

    def lines(self, number: int) -> list[str]:
        """What the user says in the request."""
        messages = self.request(number)["messages"]
        return [_text(m.get("content")) for m in messages if m["role"] == "user"]

    @property
    def replies(self) -> list[str]:
        """What the learner would have read, in each turn."""
        roots = sorted((s for s in self.spans if not s.parent_id), key=lambda span: span.start)
        return [root.attributes.get("output.value", "") for root in roots]

    def last(self, number: int) -> str:
        return _text(self.request(number)["messages"][-1].get("content"))

    def system(self, number: int) -> str:
        request = self.request(number)
        texts = [_text(m.get("content")) for m in request["messages"] if _is_system(m)]
        return _text(request.get("system")) + "".join(texts)

    def tools(self, number: int) -> dict[str, Json]:
        functions = [tool.get("function", {}) for tool in self.request(number).get("tools", [])]
        return {function.get("name", ""): function for function in functions}

    def arguments(self, tool: str) -> list[str]:
        return list(self.tools(1)[tool].get("parameters", {}).get("properties", {}))


@dataclass(frozen=True)
class Trial:
    file: Path
    home: Path

    def run(
        self,
        *lines: str,
        script: Sequence[Reply | str] = (),
        respond: Callable[[Json], str] | None = None,
        flags: Sequence[str] = (),
        approve: bool = False,
    ) -> Sent:
        """Type the lines into the file. Once `script` is used up, the model says "Reply N."."""
        with ExperimentServer(*script) as server:
            server.respond = respond or server.respond
            environment = self._environment(server)
            if approve:  # piped lines never do, but a program's orders can
                environment |= Orders(approve=True).as_environment()
                lines = tuple(map(json.dumps, lines))
            self._execute("".join(f"{line}\n" for line in lines), flags, environment)
        return Sent(server.requests, server.spans, server.scores)

    @contextmanager
    def served(self) -> Iterator[ServedLesson]:
        """For a file that serves HTTP, where the others chat."""
        with Server() as server, (self.home / "stderr.txt").open("wb") as stderr:
            environment = self._environment(server)
            with ServedLesson(self.file, environment, stderr, time_limit=TIME_LIMIT) as served:
                yield served

    def _environment(self, server: Server) -> dict[str, str]:
        folders = ("LESSONS_HOME", "LESSONS_CACHE", "TMPDIR", "TEMP", "TMP")
        places = dict.fromkeys(folders, str(self.home))
        offline = {"HF_HUB_OFFLINE": "1", "PYTHONUTF8": "1", "LESSONS_USER": "learner"}
        # With keys set too, a load_dotenv() in the file has nothing left to fill in.
        keys = {"OPENAI_API_KEY": "none", "ANTHROPIC_API_KEY": "none"}
        return without_settings(os.environ) | server.settings() | places | offline | keys

    def _execute(self, typed: str, flags: Sequence[str], environment: dict[str, str]) -> None:
        keys, log = self.home / "stdin.txt", self.home / "stderr.txt"
        keys.write_bytes(typed.encode())
        with keys.open("rb") as stdin, log.open("wb") as stderr:
            options = {"env": environment, "cwd": self.home, "stdin": stdin, "stderr": stderr}
            with Child(self.file, [str(self.file), *flags], TIME_LIMIT, **options) as child:
                status = child.wait()
        if status:
            raise LessonError(
                f"{self.file.name} failed: {_last_complaint(log, self.file)}\n"
                "Put that right, and check it again."
            )


@contextmanager
def trial_of(file: Path) -> Iterator[Trial]:
    with TemporaryDirectory(ignore_cleanup_errors=True) as home:
        yield Trial(file.resolve(), Path(home))


def _last_complaint(log: Path, file: Path) -> str:
    lines = log.read_text(encoding="utf-8", errors="replace").strip().splitlines()
    places = [line.split(", ")[-2:] for line in lines if line.startswith(f'  File "{file}"')]
    numbers = [part for place in places for part in place if part.startswith("line ")]
    words = [line for line in lines if "/redirects/" not in line] or ["it gave no reason"]
    return f"{words[-1]} ({numbers[-1]})" if numbers else words[-1]


def _is_system(message: Json) -> bool:
    return message["role"] in ("system", "developer")


def _text(content: str | list[Json] | None) -> str:
    if isinstance(content, list):
        return "".join(part.get("text", "") for part in content)
    return content or ""
