"""What the tests use to run lessons as a learner would: by pipe, or on a terminal."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
import importlib.util
import json
import os
from pathlib import Path
import re
import shutil
import subprocess
import sys
from textwrap import dedent
import time
from unittest.mock import patch
import uuid

from agent_lessons import catalog
from agent_lessons.debugger.child import DrivenLesson
from agent_lessons.exercises.scripted import Reply
from agent_lessons.services.background import free_port, started_services
from agent_lessons.settings import load_settings
from agent_lessons.storage.connection import connect
from agent_lessons.storage.log import TurnLog
from agent_lessons.terminal.json_lines import Orders
import httpx2
import pytest
import warm

ROOT = Path(__file__).resolve().parents[1]
SMALL = "HuggingFaceTB/SmolLM2-360M-Instruct"
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals or terminals")


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def trace_ids(self):
        return re.findall(r"/redirects/traces/(\w+)", self.err)


def _result(status, *streams):
    out, err = (raw.decode(errors="replace").replace(os.linesep, "\n") for raw in streams)
    assert "Traceback" not in out + err, out + err
    return Result(status, out, err)


class _Driven(DrivenLesson):
    def start(self):
        with patch.object(sys, "executable", warm.python()):
            super().start()


class Course:
    """A learner's machine: an empty folder, an empty home, and the given settings."""

    def __init__(self, folder, settings):
        self.folder, self.home = folder, folder / "home"
        places = {"LESSONS_HOME": str(self.home), "LESSONS_CACHE": str(folder / "cache")}
        # A hub that nothing listens on, so that no test can download a model by mistake.
        nowhere = {"HF_ENDPOINT": "http://127.0.0.1:1", "PYTHONUTF8": "1"}
        self.env = {**os.environ, **places, **nowhere, "LESSONS_USER": "ada", **settings}
        self._processes = []

    def python(self, *arguments, stdin="", timeout=400, program=sys.executable, **settings):
        done = subprocess.run(
            [program, *map(str, arguments)],
            input=stdin.encode() if isinstance(stdin, str) else stdin,
            env=self.env | settings,
            cwd=self.folder,
            capture_output=True,
            timeout=timeout,
        )
        return _result(done.returncode, done.stdout, done.stderr)

    def script(self, file, *arguments, **options):
        """`python`, without the seconds that it takes to import the SDKs."""
        return self.python(file, *arguments, program=warm.python(), **options)

    def run(self, lesson, *lines, flags=(), **settings):
        stdin = "".join(f"{line}\n" for line in lines)
        return self.script(path_of(lesson), *flags, stdin=stdin, **settings)

    def lessons(self, *arguments, **options):
        return self.script(ROOT / "tests" / "lessons_command.py", *arguments, **options)

    def driven(self, lesson, *flags, approve=False, **settings):
        """For a test that acts between turns, or reads their records."""
        log = (self.folder / "stderr.txt").open("ab")
        driven = _Driven(path_of(lesson), self.env | settings, flags, log, Orders(approve))
        return driven

    def launch(self, lesson, *flags, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        options = {**pipes, "env": self.env, "cwd": self.folder, **options}
        process = subprocess.Popen([warm.python(), path_of(lesson), *flags], **options)
        return self.own(process)

    def own(self, process):
        """It is stopped when the test ends."""
        self._processes.append(process)
        return process

    def settings(self):
        with patch.dict(os.environ, self.env, clear=True):
            return load_settings()

    def turns(self):
        """Every turn in the log, oldest first."""
        log = TurnLog(self.settings())
        return [log.turn(entry) for entry in reversed(log.entries())]

    def bookings(self):
        """The ledger's tickets, by city."""
        with connect(self.settings()) as connection:
            return dict(connection.execute("SELECT city, tickets FROM ticket_ledger").fetchall())

    def write(self, name, source):
        (file := self.folder / name).parent.mkdir(exist_ok=True)
        file.write_text(dedent(source), encoding="utf-8")
        return file

    def edited(self, lesson, old, new):
        source = path_of(lesson).read_text(encoding="utf-8")
        assert old in source
        copy = self.folder / "my-copy.py"
        copy.write_text(source.replace(old, new), encoding="utf-8")
        return copy

    def stop_everything(self):
        for process in self._processes:
            process.kill()
            process.wait()
        for service in started_services(self.home):
            service.stop()


class Terminal:
    """A lesson on a pseudo-terminal of 80 columns, and what a person would see there."""

    def __init__(self, course, lesson, *flags, keeps_output=False):
        import fcntl
        import pty
        import termios

        import pyte

        self._fd, child = pty.openpty()
        termios.tcsetwinsize(child, (200, 80))
        if keeps_output:  # at Ctrl-C, a terminal throws away the output that is not yet read
            modes = termios.tcgetattr(child)
            modes[3] |= termios.NOFLSH
            termios.tcsetattr(child, termios.TCSANOW, modes)
        self._screen = pyte.Screen(80, 200)
        self._screen.write_process_input = self.type
        self._stream, self.raw, self._text = pyte.ByteStream(self._screen), b"", ""
        self.process = course.launch(
            lesson,
            *flags,
            **dict.fromkeys(("stdin", "stdout", "stderr"), child),
            env=course.env | {"TERM": "xterm-256color"},
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        self.modes = partial(termios.tcgetattr, self._fd)
        os.close(child)
        os.set_blocking(self._fd, False)

    def type(self, keys):
        unsent = keys.encode()
        while unsent:
            try:
                unsent = unsent[os.write(self._fd, unsent) :]
            except BlockingIOError:  # a long paste fills the terminal's buffer
                self._until(lambda: self.text is not None)

    @property
    def text(self):
        seen = len(self.raw)
        with suppress(OSError):
            while data := os.read(self._fd, 65536):
                self.raw += data
                self._stream.feed(data)
        if len(self.raw) > seen:
            self._text = "\n".join(line.rstrip() for line in self._screen.display).rstrip()
        return self._text

    def _until(self, condition):
        def met():
            has_ended, is_met = self.process.poll() is not None, condition()
            assert is_met or not has_ended, self.text
            return is_met

        until(met, lambda: self.text, 60)

    def wait_for(self, words, times=1):
        self._until(lambda: self.text.count(words) >= times)

    def say(self, keys):
        self._until(lambda: self.text.endswith(("You>", "User>")))
        before = self.text
        self.type(keys)
        until(lambda: self.text != before or self.process.poll() is not None)

    def settle(self):
        """Wait until the lesson has dealt with all that was typed, and asks for a line."""
        while True:
            self._until(lambda: self.text.endswith("You>"))
            seen = len(self.raw)
            time.sleep(0.1)
            if self.text and len(self.raw) == seen:
                return

    def exit_status(self):
        until(lambda: self.text is not None and self.process.poll() is not None)
        return self.process.returncode


class Postgres:
    """A real server of our own, on loopback, with a password."""

    password = "correct-horse-battery"

    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        self._bin = Path(found).parent

    def command(self, program, *arguments):
        as_user = ["runuser", "-u", "postgres", "--"] if os.geteuid() == 0 else []
        return [*as_user, self._bin / program, "-D", self.folder / "data", *arguments]

    def _run(self, *arguments):
        subprocess.run(self.command(*arguments), check=True, cwd="/", stdout=subprocess.DEVNULL)

    def create(self):
        (self.folder / "password").write_text(self.password)
        if os.geteuid() == 0:
            shutil.chown(self.folder, "postgres")
        login = ["-U", "class", "-A", "scram-sha-256", "--pwfile", self.folder / "password"]
        self._run("initdb", *login, "-E", "UTF8", "--no-sync")
        self.start()

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self.folder}"
        self._run("pg_ctl", "start", "-w", "-o", options, "-l", self.folder / "log")

    def stop(self):
        self._run("pg_ctl", "stop", "-w", "-m", "fast")

    def url(self, name):
        return f"postgresql://class:{self.password}@127.0.0.1:{self.port}/{name}"

    def sql(self, url, statement):
        import psycopg

        with psycopg.connect(url, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        self.sql(self.url("postgres"), f"CREATE DATABASE {name}")
        return self.url(name)


def path_of(lesson):
    return lesson if isinstance(lesson, Path) else catalog.original(lesson).path


def imported(lesson):
    spec = importlib.util.spec_from_file_location(f"lesson_{lesson}", path_of(lesson))
    module = importlib.util.module_from_spec(spec)
    sys.modules[spec.name] = module
    spec.loader.exec_module(module)
    return module


def until(condition, describe=lambda: "", seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting\n{describe()}"
        time.sleep(0.05)
    return value


def text_of(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


def said(request):
    """The text of each message in a request, less the system prompt."""
    return [text_of(message) for message in request["messages"] if message["role"] != "system"]


def roles(request):
    return [message["role"] for message in request["messages"]]


def system_of(request):
    return request["messages"][0]["content"]


def call(name, /, **arguments):
    return Reply(calls=[(name, json.dumps(arguments))])


def facts(who="I", kind="statement", status="true", **topics):
    """What lesson 11's Extractor replies. A topic that it lacks goes under "other"."""
    found = []
    for topic, value in topics.items():
        if topic not in ("name", "home", "job", "diet", "allergy"):
            topic, value = "other", f"{topic}: {value}"
        found.append({"who": who, "topic": topic, "value": value, "status": status})
    return json.dumps({"kind": kind, "facts": found})


def booking(city="Porto"):
    """What lesson 07's model replies."""
    return json.dumps({"kind": "travel", "booking": {"city": city, "travellers": 1, "day": None}})


def of_kind(server, kind):
    return sorted((span for span in server.spans if span.kind == kind), key=lambda span: span.start)


def roots(server):
    return sorted(
        (span for span in server.spans if not span.parent_id), key=lambda span: span.start
    )


def phoenix_get(url, path, key=None, **params):
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    try:
        response = httpx2.get(f"{url}/v1/{path}", params=params, headers=headers, timeout=60)
    except httpx2.TransportError:  # it is still starting
        return []
    return response.json()["data"] if response.is_success else []


def phoenix_url(course):
    return f"http://127.0.0.1:{course.env['PHOENIX_PORT']}"
