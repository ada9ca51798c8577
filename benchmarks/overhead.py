"""What the course's own code costs, against a scripted server that answers at once."""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import count, islice
import os
from pathlib import Path
import pty
import resource
import sqlite3
from statistics import median
import subprocess
import sys
from tempfile import TemporaryDirectory
import time
from typing import Any, NamedTuple
from uuid import uuid4

from agent_lessons import catalog
from agent_lessons.exercises.scripted import Server, without_settings
from baselines import BARE_AGNO, USUAL_SCRIPT
import psutil

Row = tuple[str, str]  # what, and what was measured
LAST_WORD = "ZZZ"
SDKS = {"anthropic": ["02", "03"], "litellm": ["04", "05"], "openai": ["06", "07", "08"]}


class Cost(NamedTuple):
    seconds: float
    stored: int
    resident: int


@contextmanager
def scripted() -> Iterator[tuple[Server, dict[str, str]]]:
    with Server() as server, TemporaryDirectory() as home:
        only_the_latest: Any = deque(maxlen=1)
        server.requests = server.spans = server.headers = only_the_latest
        environment = without_settings(os.environ) | server.settings()
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        yield (
            server,
            environment | {"LESSONS_HOME": home, "OPENAI_API_KEY": "none", "TERM": "xterm"},
        )


def lesson(number: str) -> list[str]:
    return [str(catalog.original(number).path)]


def markdown(words: int) -> str:
    block = "## A heading\n\n- some **bold** words and `code` here\n- and then six more words\n\n"
    return block * (words // len(block.split())) + LAST_WORD


def cpu_to_reply(arguments: Sequence[str], reply: str, runs: int) -> tuple[float, float]:
    """CPU seconds on a terminal: from launch to the reply's last word, and from the request."""
    with scripted() as (server, environment):
        results = [_one_reply(arguments, reply, server, environment) for _ in range(runs)]
    return median(whole for whole, _ in results), median(part for _, part in results)


def _one_reply(
    arguments: Sequence[str], reply: str, server: Server, environment: dict[str, str]
) -> tuple[float, float]:
    ours, theirs = pty.openpty()
    command = [sys.executable, *arguments]
    process = psutil.Popen(command, env=environment, stdin=theirs, stdout=theirs, stderr=theirs)
    os.close(theirs)
    at_request = []

    def respond(_request: object) -> str:
        at_request.append(sum(process.cpu_times()[:2]))
        return reply

    server.respond = respond
    try:
        os.write(ours, b"Hello\n")
        seen = b""
        while LAST_WORD.encode() not in seen:
            seen = seen[-10:] + os.read(ours, 65536)
        spent = sum(process.cpu_times()[:2])
        return spent, spent - at_request[0]
    finally:
        process.kill()
        process.wait()
        os.close(ours)


def replies() -> Iterator[Row]:
    cases = [
        ("a one-word reply", LAST_WORD),
        ("2,000 words of Markdown", markdown(2000)),
    ]
    for what, reply in cases:
        bare, ours = (cpu_to_reply(a, reply, 5)[0] for a in (["-c", BARE_AGNO], lesson("09")))
        usual, _ = cpu_to_reply(["-c", USUAL_SCRIPT], reply, 1)
        measured = f"{ours / bare:.2f}x (the usual script: {usual / bare:.1f}x)"
        yield f"Lesson 09, launch to {what}, CPU against bare Agno", measured
    short, long = (cpu_to_reply(lesson("09"), markdown(n), 3)[1] for n in (2000, 20_000))
    yield (
        "A 20,000-word reply against 2,000, CPU from the request on",
        f"{long / short:.1f}x",
    )


def starts() -> Iterator[Row]:
    def cpu(arguments: Sequence[str], environment: dict[str, str]) -> float:
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        command = [sys.executable, *arguments]
        subprocess.run(command, env=environment, input=b"", capture_output=True, check=True)
        return float(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)

    with scripted() as (_, environment):
        for sdk, numbers in SDKS.items():
            commands = [["-c", f"import {sdk}"], *map(lesson, numbers)]
            alone, *ours = (median(cpu(c, environment) for _ in range(3)) for c in commands)
            ratios = ", ".join(f"{seconds / alone:.2f}x" for seconds in ours)
            yield (
                f"Lessons {', '.join(numbers)}, start and exit, CPU against `import {sdk}`",
                ratios,
            )


def _chat(number: str, database: str) -> Generator[Cost, None, None]:
    """One endless chat, which takes a turn each time that it is asked for that turn's cost."""
    with scripted() as (server, environment):
        server.respond = lambda _: "A short reply, of about the usual length for a chat."
        environment |= {"LESSONS_DATABASE_URL": database, "LESSONS_USER": f"benchmark-{uuid4()}"}
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = [sys.executable, *lesson(number)]
        file = Path(environment["LESSONS_HOME"]) / "lessons.db"
        process = psutil.Popen(command, env=environment, stdout=subprocess.DEVNULL, **pipes)
        try:
            for turn in count(1):
                began = time.perf_counter()
                print(f"This is line {turn} of a long chat.", file=process.stdin, flush=True)
                next(line for line in process.stderr if "/redirects/traces/" in line)
                seconds = time.perf_counter() - began
                yield Cost(seconds, 0 if database else _bytes_in(file), process.memory_info().rss)
        finally:
            process.communicate()
            assert process.returncode == 0, "a turn failed"


def _thousand_turns(number: str, database: str = "") -> tuple[float, float, int]:
    """Turn 1,000 against turn 100 (medians of 20), bytes stored likewise, and peak memory.

    Two chats take their last 20 turns alternately, because a machine's speed drifts.
    """
    with closing(_chat(number, database)) as long, closing(_chat(number, database)) as short:
        late, early = list(islice(long, 980)), list(islice(short, 80))
        for _ in range(20):
            late.append(next(long))
            early.append(next(short))
    slow, quick = (median(cost.seconds for cost in costs[-20:]) for costs in (late, early))
    growth = 0 if database else late[-1].stored / early[-1].stored
    return slow / quick, growth, max(cost.resident for cost in late)


def _bytes_in(file: Path) -> int:
    with closing(sqlite3.connect(file)) as connection:
        query = "SELECT page_count * page_size FROM pragma_page_count(), pragma_page_size()"
        return int(connection.execute(query).fetchone()[0])


def long_chats(postgres: str) -> Iterator[Row]:
    for name, url in [("SQLite", ""), *([("PostgreSQL", postgres)] if postgres else [])]:
        ratio, _, _ = _thousand_turns("15", url)
        yield f"Lesson 15, turn 1,000 against turn 100, {name}", f"{ratio:.2f}x"
    ratio, growth, resident = _thousand_turns("10")
    what = "Lesson 10, turn 1,000 against turn 100: time, and bytes stored"
    yield what, f"{ratio:.1f}x, {growth:.1f}x"
    yield "Lesson 10, most memory over 1,000 turns", f"{resident / 1e6:.0f} MB"
